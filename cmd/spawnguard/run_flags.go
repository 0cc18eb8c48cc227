package main

import (
	"errors"
	"slices"

	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/profiles"
	"github.com/spf13/pflag"
)

// runOptions are the flags of "spawnguard run".
type runOptions struct {
	profiles.GrantFlags
	call                  profiles.Call
	policy, report, learn string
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

func (o *runOptions) register(flags *pflag.FlagSet) {
	flags.SetInterspersed(false)
	flags.SortFlags = false
	o.Add(flags)
	flags.Var(nonEmpty{&o.call.Dir}, "chdir", "use `DIR` as the working directory")
	flags.Var(nonEmpty{&o.policy}, "policy", "decide and confine by the policy in `FILE`; other flags add to it")
	flags.Var(nonEmpty{&o.call.Stage}, "stage", "keep writes in `DIR`, for spawnguard diff and apply")
	flags.Var(nonEmpty{&o.learn}, "learn", "run the command staged, several times, and propose its smallest policy in `FILE`")
	flags.Var(nonEmpty{&o.report}, "report", "write a JSON report to `FILE`")
}

// suitsHeadStart reports that the flags alone show that a spare init would be used.
func (o *runOptions) suitsHeadStart() bool {
	g := &o.Grant
	return o.policy == "" && o.learn == "" && g.Net != profiles.HostNetwork && g.Profile == "" &&
		g.Limits.MemoryBytes == 0 && g.Limits.CPUs == 0 && g.Limits.Processes == 0 && !slices.Contains(g.Require, nsjail.Cgroup)
}
