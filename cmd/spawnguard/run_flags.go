package main

import (
	"errors"

	"github.com/spawnguard/spawnguard/cmd/spawnguard/internal/project"
	"github.com/spf13/cobra"

	"github.com/spawnguard/spawnguard/profiles"
)

// runOptions are the flags of "spawnguard run".
type runOptions struct {
	profiles.GrantFlags
	call                  profiles.Call
	policy, report, learn string
	explain, noSaved      bool
}

// A nonEmpty flag keeps an unset shell variable from switching it off.
type nonEmpty struct{ value *string }

func (n nonEmpty) String() string { return "" }
func (n nonEmpty) Type() string   { return "value" }

func (n nonEmpty) Set(text string) error {
	if *n.value = text; text == "" {
		return errors.New("it is empty")
	}
	return nil
}

func (o *runOptions) register(command *cobra.Command) {
	addGrantFlags(command, &o.GrantFlags)
	flags := command.Flags()
	flags.SetInterspersed(false)
	flags.BoolVar(&o.noSaved, "no-saved", false, "leave out what was allowed or trusted for the project")
	flags.BoolVar(&o.explain, "explain", false, "print what would be granted and why, and run nothing")
	flags.Var(nonEmpty{&o.call.Dir}, "chdir", "use `DIR` as the working directory")
	flags.Var(nonEmpty{&o.policy}, "policy", "decide and confine by the policy in `FILE`; other flags add to it")
	flags.Var(nonEmpty{&o.call.Stage}, "stage", "keep writes in `DIR`, for spawnguard diff and apply")
	flags.Var(nonEmpty{&o.learn}, "learn", "run the command staged, several times, and propose its smallest policy in `FILE`")
	flags.Var(nonEmpty{&o.report}, "report", "write a JSON report to `FILE`")
}

// gather merges the flags onto their set-ups, and those onto what is saved for the
// project. Under a policy, that is left to the policy.
func (o *runOptions) gather() (adviser profiles.Adviser, err error) {
	adviser.Flags = true
	if adviser.Grant, err = o.Read(); err != nil {
		return adviser, err
	}
	p, noProject := project.Find(o.call.Dir)
	// Every run that can write the project pins it, whatever it gets from it.
	if noProject == nil && !o.explain {
		if err := p.Pin(); err != nil {
			return adviser, err
		}
	}
	switch {
	case o.policy != "":
		return adviser, nil
	case noProject == nil:
		o.call.Project = p.Root
		adviser.Grant, err = p.Include(adviser.Grant)
	default:
		adviser.Grant, err = profiles.Include(adviser.Grant, o.call.Dir)
	}
	if err != nil || o.noSaved || adviser.Grant.NamedOnly || errors.Is(noProject, project.ErrNone) {
		return adviser, err
	} else if noProject != nil {
		return adviser, noProject
	}
	saved, err := p.Grant(o.Warn)
	adviser.Grant, adviser.Remember = profiles.Merge(saved, adviser.Grant), p.Command
	return adviser, err
}
