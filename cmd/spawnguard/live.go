package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/spawnguard/spawnguard/cmd/spawnguard/internal/project"
	"github.com/spawnguard/spawnguard/internal/live"
	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/profiles"
)

func newPSCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use: "ps", Short: "List your running sandboxes, with their grants and recent refusals", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			sandboxes := live.List()
			if asJSON {
				encoder := json.NewEncoder(os.Stdout)
				encoder.SetIndent("", "  ")
				return encoder.Encode(sandboxes)
			}
			if len(sandboxes) == 0 {
				say("no sandbox is running")
			}
			var l listing
			for i, sandbox := range sandboxes {
				if i > 0 {
					l.text.WriteString("\n")
				}
				describeSandbox(&l, sandbox)
			}
			return l.print()
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	return command
}

func describeSandbox(l *listing, sandbox live.Status) {
	if sandbox.Suspended {
		l.add(sandbox.ID, fmt.Sprintf("suspended, as process %d", sandbox.PID))
		return
	}
	l.add(sandbox.ID, commandLine(sandbox))
	l.add("  project", sandbox.Project)
	l.add("  running", time.Since(sandbox.Started).Round(time.Second).String())
	l.add("  grants", orNone(sandbox.Grants)...)
	var refusals []string
	for _, refusal := range sandbox.Refusals {
		refusals = append(refusals, describeRefusal(refusal.Target, refusal.Hint, refusal.Guess))
	}
	l.add("  refused", refusals...)
	l.add("  asking", sandbox.Questions...)
}

func commandLine(sandbox live.Status) string {
	var words []string
	for _, word := range sandbox.Command {
		words = append(words, printable.Word(word))
	}
	return fmt.Sprintf("%.200s", strings.Join(words, " "))
}

func oneID(command *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("give one id, from spawnguard ps: %s", command.UseLine())
	}
	return nil
}

func completeIDs(*cobra.Command, []string, string) (ids []string, _ cobra.ShellCompDirective) {
	for _, sandbox := range live.List() {
		ids = append(ids, sandbox.ID+"\t"+commandLine(sandbox))
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}

func newGrantCommand() *cobra.Command {
	var flags profiles.GrantFlags
	var save bool
	command := &cobra.Command{
		Use: "grant ID [flags]", Short: "Share a path with a running sandbox, or allow it a host", Args: oneID, ValidArgsFunction: completeIDs,
		Example: `  spawnguard grant 3f9a --allow-host pypi.org --ro ~/datasets --save`,
		RunE: func(_ *cobra.Command, args []string) error {
			grant, err := flags.Read()
			if err != nil {
				return err
			} else if profiles.Entries(grant) == nil {
				return errors.New("give what to grant: --ro PATH, --rw PATH or --allow-host HOST")
			}
			sandbox, err := live.Find(args[0])
			if err != nil {
				return err
			}
			return changeSandbox(sandbox, grant, save, func() error {
				included, err := profiles.Include(grant, sandbox.Project)
				if err != nil {
					return err
				}
				notes, err := sandbox.Grant(profiles.FormatGrant(included))
				for _, note := range notes {
					say("%s", note)
				}
				return err
			})
		},
	}
	addGrantFlags(command, &flags)
	// The others are known, so that the sandbox can say why it cannot take them.
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = !slices.Contains([]string{"with", "ro", "rw", "allow-host"}, flag.Name)
	})
	command.Flags().BoolVar(&save, "save", false, "also remember it for the sandbox's project, as allow does")
	return command
}

// changeSandbox makes a change, and with save remembers the grant that it stands for.
func changeSandbox(sandbox live.Status, grant profiles.Grant, save bool, change func() error) error {
	if !save || sandbox.Suspended {
		return change()
	}
	if !sandbox.UsesSaved {
		return cmp.Or(change(), errors.New("it is granted, but not saved: this sandbox takes no saved grants, so add it to its policy or its flags"))
	}
	p, err := project.Find(sandbox.Project)
	if err == nil {
		err = checkUsable(grant, p.Root)
	}
	if err == nil {
		err = change()
	}
	if err != nil {
		return err
	}
	return remember(p, grant)
}

func newStopCommand() *cobra.Command {
	return &cobra.Command{
		Use: "stop ID", Short: "End a running sandbox", Args: oneID, ValidArgsFunction: completeIDs,
		Long: "End a running sandbox. Its command gets SIGTERM, and two seconds later is killed.",
		RunE: func(_ *cobra.Command, args []string) error {
			sandbox, err := live.Find(args[0])
			if err != nil {
				return err
			}
			return sandbox.Stop()
		},
	}
}
