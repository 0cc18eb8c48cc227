package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spawnguard/spawnguard/guard"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/profiles"
)

func newPolicyExplainCommand() *cobra.Command {
	var options profiles.Options
	var dir, user string
	var groups []string
	command := &cobra.Command{
		Use:   "explain [flags] -- CMD [ARG...]",
		Short: "Show the decision on a command, its rule and its sandbox, without running it",
		Long: `Show the decision on a command, its rule and its sandbox, without running it.
The status is 126 if the command would be refused.`,
		Example: `  spawnguard policy explain -- git log --oneline
  spawnguard policy explain --policy policy.json -- npm test`,
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("name the command to explain, after --")
			}
			policy, err := profiles.Load(options)
			if err != nil {
				return err
			}
			sayWarnings(policy)
			if user != "" || groups != nil {
				policy = usersPolicy(policy, cmp.Or(user, "someone"), groups)
			}
			return explain(policy, dir, args)
		},
	}
	command.Flags().SetInterspersed(false)
	command.Flags().StringVar(&options.File, "policy", "", "the policy `FILE` (default: the configuration in effect)")
	command.Flags().StringVar(&dir, "chdir", "", "the command's working `DIR` (default: this one if the policy shares it, else the first root)")
	command.Flags().StringVar(&user, "as", "", "decide as a shared server would for this `USER`")
	command.Flags().StringSliceVar(&groups, "groups", nil, "the `GROUPS` in that user's token")
	addSourceFlags(command, &options)
	return command
}

// usersPolicy does without the roots that a server would make, since explaining changes nothing.
func usersPolicy(policy *profiles.Policy, user string, groups []string) *profiles.Policy {
	policy = policy.ForUser(user, groups)
	policy.Roots = slices.DeleteFunc(policy.Roots, func(root string) bool {
		missing := !hostpath.Exists(root)
		if missing {
			say("root %s is left out here; the server makes it at the user's first call", root)
		}
		return missing
	})
	return policy
}

// decide asks what the policy says of one command. With no dir, it runs in the
// working directory if the policy shares that, and inPlace is then true.
func decide(policy *profiles.Policy, dir string, args []string) (decision *guard.Decision, inPlace bool, err error) {
	if dir != "" {
		if dir, err = filepath.Abs(dir); err != nil {
			return nil, false, err
		}
	} else if here, err := os.Getwd(); err == nil {
		rule, _ := policy.Command(args[0])
		if grant := policy.Grant(rule); hostpath.WithinAny(hostpath.Real(here), hostpath.Reals(slices.Concat(policy.Roots, grant.ReadOnly, grant.Writable))) {
			dir = here
		}
	}
	decision, err = guard.Explain(policy, guard.Request{Dir: dir, Commands: []guard.Command{{Program: args[0], Args: args[1:]}}})
	if _, refused := errors.AsType[*guard.Refusal](err); refused {
		err = &statusError{statusNotExecutable, err}
	} else if errors.Is(err, nsjail.ErrNotFound) {
		err = &statusError{statusNotFound, err}
	}
	return decision, dir != "", err
}

func explain(policy *profiles.Policy, dir string, args []string) error {
	decision, _, err := decide(policy, dir, args)
	refusal, refused := errors.AsType[*statusError](err)
	var out listing
	switch {
	case refused:
		out.add("decision", "refused")
		out.add("reason", refusal.err.Error())
	case err != nil:
		return err
	case decision.Question != "":
		out.add("decision", "ask")
	default:
		out.add("decision", "allowed")
	}
	out.add("policy", policy.Origin)
	if !refused {
		out.add("rule", describeRule(decision.Stages[0].Rule))
	} else if rule, found := policy.Command(args[0]); found {
		out.add("rule", describeRule(rule))
	}
	if refused {
		return errors.Join(out.print(), &statusError{refusal.status, nil})
	}
	out.add("program", decision.Stages[0].Path)
	describeSpec(&out, decision.Stages[0].Spec)
	return out.print()
}

func describeSpec(out *listing, spec nsjail.Spec) {
	if spec.Dir == "" {
		spec.Dir = "the empty home"
	}
	out.add("directory", spec.Dir)
	out.add("read-only", append(spec.ReadOnly, "the system directories, and the toolchains of "+strings.Join(spec.SearchPath, ":"))...)
	out.add("writable", append(spec.Writable, "a private /tmp and an empty home")...)
	out.add("cache", spec.Caches...)
	out.add("hidden", spec.Hidden...)
	out.add("protected", spec.Protected...)
	out.add("sockets", spec.Sockets...)
	out.add("devices", spec.Devices...)
	if spec.HostNetwork {
		out.add("network", "the host's")
	} else {
		out.add("network", orNone(spec.AllowHosts)...)
	}
	if spec.AllowExec == nil {
		out.add("may run", "anything")
	} else {
		out.add("may run", strings.Join(orNone(spec.AllowExec), " "))
	}
	// Names only: values may be secrets.
	var names []string
	for _, entry := range spec.Env {
		name, _, _ := strings.Cut(entry, "=")
		names = append(names, name)
	}
	slices.Sort(names)
	out.add("variables", strings.Join(slices.Compact(names), " "))
	out.add("limits", describeLimits(spec.PreferredLimits))
}

func describeLimits(limits nsjail.Limits) string {
	size := func(bytes int64) string {
		switch {
		case bytes%(1<<20) == 0:
			return fmt.Sprintf("%d MiB", bytes>>20)
		case bytes%(1<<10) == 0:
			return fmt.Sprintf("%d KiB", bytes>>10)
		}
		return fmt.Sprintf("%d bytes", bytes)
	}
	var parts []string
	add := func(isSet bool, text string) {
		if isSet {
			parts = append(parts, text)
		}
	}
	add(limits.Timeout > 0, limits.Timeout.String())
	add(limits.StdoutBytes > 0, size(limits.StdoutBytes)+" of stdout")
	add(limits.StderrBytes > 0, size(limits.StderrBytes)+" of stderr")
	add(limits.Descriptors > 0, fmt.Sprint(limits.Descriptors, " descriptors"))
	add(limits.MemoryBytes > 0, size(limits.MemoryBytes)+" of memory")
	add(limits.CPUs > 0, fmt.Sprint(limits.CPUs, " CPUs"))
	add(limits.Processes > 0, fmt.Sprint(limits.Processes, " processes"))
	return strings.Join(orNone(parts), ", ")
}
