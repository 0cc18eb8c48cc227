package main

import (
	"errors"

	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/profiles"
)

// decideByPolicy gives cmd the sandbox that the policy and the flags grant it.
func (o *runOptions) decideByPolicy(cmd *nsjail.Cmd, flags profiles.Grant) (none profiles.Grant, err error) {
	if flags.Cache != "" {
		return none, errors.New("--cache cannot be combined with --policy, whose roots have caches of their own")
	}
	policy, err := profiles.Load(profiles.Options{File: o.policy, Grant: flags})
	if err != nil {
		return none, err
	}
	sayWarnings(policy)
	decision, inPlace, err := decide(policy, o.call.Dir, cmd.Args)
	if err != nil {
		return none, err
	}
	step := decision.Stages[0]
	cmd.Spec, cmd.Path = step.Spec, step.Path
	if !inPlace {
		// Not the first root: "rm *" must not land where it was not typed.
		say("the policy does not share the working directory, so the command starts in the empty home; choose another with --chdir")
		cmd.Dir = ""
	}
	if decision.Question != "" && !o.explain {
		if err := askOnTerminal(decision.Question, `the policy asks before this command runs: set its "permission" to "allow"`); err != nil {
			return none, &statusError{statusNotExecutable, err}
		}
	}
	if cmd.Stage = o.call.Stage; cmd.Stage != "" {
		profiles.DropCache(&cmd.Spec)
	}
	return policy.Grant(step.Rule), nil
}
