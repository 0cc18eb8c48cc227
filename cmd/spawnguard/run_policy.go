package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/profiles"
)

// policyOptions are the flags of "spawnguard run" that say where its grants come
// from, besides the other flags.
type policyOptions struct {
	file, cache string
}

func (o *runOptions) registerPolicy(flags *pflag.FlagSet) {
	flags.Var(into(&o.policy.file, nonEmpty), "policy", "decide and confine by the policy in `FILE`; other flags add to it")
	flags.BoolVar(&o.spec.NamedOnly, "named-only", false, "share no working directory or repository that is not named")
	flags.Var(into(&o.policy.cache, nonEmpty), "cache", "keep tools' caches under `NAME`, not under the project")
}

// grant completes a command whose Spec the flags have set.
func (o *runOptions) grant(cmd *nsjail.Cmd) error {
	if o.policy.file != "" {
		return o.applyPolicy(cmd)
	}
	if cmd.NamedOnly && cmd.Dir == "" {
		if here, err := os.Getwd(); err == nil && hostpath.WithinAny(hostpath.Real(here), hostpath.Reals(slices.Concat(cmd.ReadOnly, cmd.Writable))) {
			cmd.Dir = here
		}
	}
	profiles.AddToolchainsWithCache(&cmd.Spec, o.policy.cache)
	return nil
}

func (o *runOptions) applyPolicy(cmd *nsjail.Cmd) error {
	if o.policy.cache != "" {
		return errors.New("--cache cannot be combined with --policy, whose roots have caches of their own")
	}
	policy, err := profiles.Load(profiles.Options{File: o.policy.file})
	if err != nil {
		return err
	}
	sayWarnings(policy)
	if err := o.amend(policy, cmd.Args[0]); err != nil {
		return err
	}
	decision, inPlace, err := decide(policy, cmd.Dir, cmd.Args)
	if err != nil {
		return err
	}
	flags, spec := cmd.Spec, decision.Stages[0].Spec
	if !inPlace {
		// Not the first root: "rm *" must not land where it was not typed.
		say("the policy does not share the working directory, so the command starts in the empty home; choose another with --chdir")
		spec.Dir = ""
	}
	if decision.Question != "" {
		if err := askOnTerminal(decision.Question); err != nil {
			return &statusError{statusNotExecutable, err}
		}
	}
	spec.Limits, spec.PreferredLimits = flags.Limits, spec.PreferredLimits.Tighten(flags.PreferredLimits)
	spec.User, spec.Publish, spec.Require, spec.Seccomp, spec.Stage = flags.User, flags.Publish, flags.Require, flags.Seccomp, flags.Stage
	if spec.Stage != "" || spec.User != nil {
		profiles.DropCache(&spec)
	}
	cmd.Spec, cmd.Path = spec, decision.Stages[0].Path
	return nil
}

// amend adds the flags' grants to the named command, so that the decision knows
// of them.
func (o *runOptions) amend(policy *profiles.Policy, name string) error {
	command, found := policy.Command(name)
	if !found {
		return nil
	}
	var failed error
	absolute := func(paths ...string) (resolved []string) {
		for _, path := range paths {
			path, err := filepath.Abs(path)
			if err == nil {
				_, err = os.Stat(path)
			}
			resolved, failed = append(resolved, path), errors.Join(failed, err)
		}
		return resolved
	}
	if slices.Contains(slices.Concat(o.spec.ReadOnly, o.spec.Writable, o.spec.Hidden, o.spec.Sockets), "") {
		return errors.New("a path to share or hide is empty")
	}
	command.ReadOnly = append(command.ReadOnly, absolute(o.spec.ReadOnly...)...)
	command.Writable = append(command.Writable, absolute(o.spec.Writable...)...)
	command.Hidden = append(command.Hidden, absolute(o.spec.Hidden...)...)
	command.Sockets = append(command.Sockets, absolute(o.spec.Sockets...)...)
	if o.envAll {
		command.Env = slices.Concat(os.Environ(), policy.Env, command.Env)
	}
	command.Env = append(command.Env, o.env...)
	if o.net != "" {
		command.Net, command.AllowedHosts = profiles.Network(o.net), nil
	}
	if len(o.spec.AllowHosts) > 0 {
		if o.net == "host" {
			return errors.New("the host's network reaches everything: use --net host or --allow-host, not both")
		}
		if command.AllowedHosts = append(command.AllowedHosts, o.spec.AllowHosts...); command.Net == profiles.HostNetwork {
			command.Net = profiles.NoNetwork
		}
	}
	if o.spec.AllowExec != nil {
		command.MayRun, command.MayRunAny = []string{}, false
		for _, program := range o.spec.AllowExec {
			if strings.Contains(program, "/") {
				program = absolute(program)[0]
			}
			command.MayRun = append(command.MayRun, program)
		}
	}
	policy.Commands[name] = command
	return failed
}

// askOnTerminal leaves stdin alone: what is piped in is the command's, and is no
// answer.
func askOnTerminal(question string) error {
	terminal, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return errors.New(`the policy asks before this command runs, and there is no terminal to ask on; set its "permission" to "allow"`)
	}
	defer func() { _ = terminal.Close() }()
	var answer string
	_, _ = fmt.Fprintf(terminal, "%s\n[y/N] ", question)
	_, _ = fmt.Fscanln(terminal, &answer)
	if answer = strings.ToLower(answer); answer != "y" && answer != "yes" {
		return errors.New("not approved")
	}
	return nil
}
