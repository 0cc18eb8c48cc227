package main

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spawnguard/spawnguard/guard"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/jsonc"
	"github.com/spawnguard/spawnguard/profiles"
)

// statusFault is for a policy or a journal that was examined and found wrong.
const statusFault = 1

func newPolicyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "policy",
		Short: "Write, check and explain a policy",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(newPolicyInitCommand(), newPolicyCheckCommand(), newPolicyExplainCommand(), &cobra.Command{
		Use:   "schema",
		Short: "Print the policy file's JSON Schema, for editors",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Print(profiles.Schema())
			return err
		},
	})
	return command
}

func addSourceFlags(command *cobra.Command, options *profiles.Options) {
	flags := command.Flags()
	flags.StringArrayVar(&options.Roots, "root", nil, "a `DIR` that commands work in")
	flags.StringArrayVar(&options.Allow, "allow", nil, "`COMMANDS`, separated by commas, that may read the roots")
	flags.StringArrayVar(&options.AllowWrite, "allow-write", nil, "`COMMANDS` that may also write them")
}

func sayWarnings(policy *profiles.Policy) {
	for _, warning := range policy.Warnings {
		say("%s", warning)
	}
}

func newPolicyInitCommand() *cobra.Command {
	var options profiles.Options
	command := &cobra.Command{
		Use:   "init [FILE]",
		Short: "Print a policy to start from, or write it to a new FILE",
		Example: `  spawnguard policy init ~/.config/spawnguard/policy.json
  spawnguard policy init --root ~/src/app --allow ls,cat,grep --allow-write git,make`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if len(options.Allow)+len(options.AllowWrite) == 0 {
				options.Allow = []string{"cat,find,git,grep,head,ls,tail,wc"}
			}
			policy, err := profiles.Load(options)
			if err != nil {
				return err
			}
			if len(args) == 0 {
				_, err := fmt.Print(starterPolicy(policy))
				return err
			}
			return writeNewPolicy(args[0], starterPolicy(policy))
		},
	}
	addSourceFlags(command, &options)
	return command
}

func starterPolicy(policy *profiles.Policy) string {
	var roots []string
	for _, root := range policy.Roots {
		roots = append(roots, jsonc.Quote(root))
	}
	var commands strings.Builder
	for _, name := range policy.CommandNames() {
		fmt.Fprintf(&commands, "    %s: { \"effect\": %q },\n", jsonc.Quote(name), policy.Commands[name].Effect)
	}
	return `// A spawnguard policy. Try it with: spawnguard policy explain --policy FILE -- CMD
{
  "version": 1,

  // The directories that commands work in. Nothing else of yours is visible.
  "allowedRoots": [` + strings.Join(roots, ", ") + `],

  // "read" sees the roots read-only, whatever its arguments; "write" can change them.
  "commands": {
` + commands.String() + `    // "rm": { "effect": "write", "permission": "ask" },
    // "npm": { "effect": "write", "profile": "permissive", "allowedHosts": ["packages.example.com"] },
  },
}
`
}

func writeNewPolicy(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := hostpath.Create(path, os.O_EXCL, 0o600, []byte(text)); errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists already; edit it, or name another file", path)
	} else if err != nil {
		return err
	}
	say("wrote %s", path)
	return nil
}

func newPolicyCheckCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check [FILE]",
		Short: "Check a policy file, or the configuration in effect, and sum it up",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			var options profiles.Options
			if len(args) == 1 {
				if options.File = args[0]; options.File == "" {
					return errors.New("the file's name is empty")
				}
			}
			policy, err := profiles.Load(options)
			if err == nil {
				unrecorded := *policy
				unrecorded.AuditLogDir = ""
				_, err = guard.New(&unrecorded, guard.Options{NoPool: true}) // which compiles the rules
			}
			if err != nil {
				return &statusError{statusFault, err}
			}
			sayWarnings(policy)
			return printSummary(policy)
		},
	}
}

func printSummary(policy *profiles.Policy) error {
	var out listing
	out.add("ok", policy.Origin)
	out.add("roots", orNone(policy.Roots)...)
	out.add("journal", policy.AuditLogDir)
	var commands []string
	for _, name := range slices.Sorted(maps.Keys(policy.Commands)) {
		command, _ := policy.Command(name)
		commands = append(commands, describeRule(command))
		for _, program := range append([]string{command.Program}, command.MayRun...) {
			_, err := policy.LookPath(profiles.Command{Program: program})
			if info, _ := os.Stat(program); err != nil && command.Permission != profiles.Deny && (info == nil || !filepath.IsAbs(program) || !info.IsDir()) {
				say("command %s: %v", name, err)
			}
		}
	}
	for _, pattern := range policy.CommandPatterns {
		commands = append(commands, "names matching "+pattern.String())
	}
	out.add("commands", orNone(commands)...)
	users, groups := policy.People()
	out.add("users", users...)
	out.add("groups", groups...)
	return out.print()
}

func describeRule(command profiles.Command) string {
	parts := []string{string(command.Effect), string(command.Permission)}
	switch {
	case len(command.AllowedArgs) > 0:
		parts = append(parts, "flags "+strings.Join(command.AllowedArgs, " "))
	case command.AllowedArgs != nil:
		parts = append(parts, "no arguments")
	case len(command.ArgsPatterns) == 0:
		parts = append(parts, "any arguments")
	}
	if len(command.ArgsPatterns) > 0 {
		parts = append(parts, "arguments matching "+strings.Join(command.ArgsPatterns, " or "))
	}
	if command.CwdPattern != "" {
		parts = append(parts, "in "+command.CwdPattern)
	}
	return command.Name + ": " + strings.Join(parts, ", ")
}
