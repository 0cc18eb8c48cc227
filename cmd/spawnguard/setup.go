package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/profiles"
	"github.com/spf13/cobra"
)

func newSetupCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "setup",
		Short: "Save flags under a name, for run --with NAME",
		Example: `  spawnguard setup save notes --ro ~/notes --hide '**/*.key'
  spawnguard run --with notes -- grep -r todo ~/notes`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(newSetupSaveCommand(), &cobra.Command{
		Use: "list", Short: "List your set-ups and the built-in ones", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return listSetups() },
	}, &cobra.Command{
		Use: "show NAME", Short: "Print a set-up's file", Args: oneName, ValidArgsFunction: completeSetups,
		RunE: func(_ *cobra.Command, args []string) error { return showSetup(args[0]) },
	}, &cobra.Command{
		Use: "remove NAME", Short: "Delete one of your set-ups", Args: oneName, ValidArgsFunction: completeSetups,
		RunE: func(_ *cobra.Command, args []string) error { return removeSetup(args[0]) },
	})
	return command
}

func oneName(command *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("give one name: %s", command.UseLine())
	}
	return nil
}

func completeSetups(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return profiles.SetupNames(), cobra.ShellCompDirectiveNoFileComp
}

// addGrantFlags defines every flag of a Grant.
func addGrantFlags(command *cobra.Command, flags *profiles.GrantFlags) {
	flags.Warn = func(message string) { say("%s", message) }
	command.Flags().SortFlags = false
	flags.Add(command.Flags())
	_ = command.RegisterFlagCompletionFunc("with", completeSetups)
	_ = command.RegisterFlagCompletionFunc("home", completeHomes)
}

// refuseInSandbox is a courtesy, not the protection. In a sandbox's empty home a
// save would seem to work, and be gone with the sandbox.
func refuseInSandbox() error {
	if first, _ := os.ReadFile("/proc/1/cmdline"); strings.HasPrefix(string(first), "spawnguard-init\x00") {
		return errors.New("a confined command cannot change what is granted; run this outside the sandbox")
	}
	return nil
}

func newSetupSaveCommand() *cobra.Command {
	flags := profiles.GrantFlags{ToSave: true}
	command := &cobra.Command{
		Use:   "save NAME [flags]",
		Short: "Save the flags as a set-up, in place of any of that name",
		Args:  oneName,
		RunE: func(_ *cobra.Command, args []string) error {
			grant, err := flags.Read()
			if err = cmp.Or(err, refuseInSandbox()); err != nil {
				return err
			}
			if profiles.Entries(grant) == nil {
				return errors.New("give the flags to save, such as: spawnguard setup save notes --ro ~/notes")
			}
			if err := checkUsable(grant, ""); err != nil {
				return err
			}
			for _, entry := range profiles.Entries(grant) {
				if entry.Flag == "--hide" && hostpath.Within(entry.Value, hostpath.Real(".")) {
					say("%s applies to this directory alone; for every project, start it with **/", spell(entry))
				}
			}
			old, _ := profiles.FindSetup(args[0])
			setup, err := profiles.SaveSetup(args[0], grant)
			if err != nil {
				return err
			}
			if old.File != "" && !bytes.Equal(old.Text, setup.Text) {
				say("it replaces: %s", sumUp(old))
			}
			say("saved %s; use it with: spawnguard run --with %s -- CMD", setup.File, setup.Name)
			return nil
		},
	}
	addGrantFlags(command, &flags)
	return command
}

// sumUp spells a set-up on one line, or says what is wrong with it.
func sumUp(setup profiles.Setup) string {
	grant, err := profiles.ParseGrant(cmp.Or(setup.File, setup.Name), setup.Text, "")
	if err != nil {
		return err.Error()
	}
	var words []string
	for _, entry := range profiles.Entries(grant) {
		words = append(words, spell(withoutSecret(entry)))
	}
	return strings.Join(words, " ")
}

func listSetups() error {
	var rows [][]string
	for _, name := range profiles.SetupNames() {
		setup, err := profiles.FindSetup(name)
		row := []string{name, "yours", sumUp(setup)}
		if err != nil {
			row[2] = err.Error()
		} else if setup.File == "" {
			row[1] = "built in"
		}
		rows = append(rows, row)
	}
	return printTable(rows)
}

func showSetup(name string) error {
	setup, err := profiles.FindSetup(name)
	if err != nil {
		return err
	}
	for line := range strings.Lines(strings.TrimPrefix(string(setup.Text), "\ufeff")) {
		fmt.Println(printable.Line(strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "  ")))
	}
	_, err = profiles.ParseGrant(cmp.Or(setup.File, setup.Name), setup.Text, "")
	return err
}

func removeSetup(name string) error {
	if err := refuseInSandbox(); err != nil {
		return err
	}
	setup, err := profiles.FindSetup(name)
	if setup.File == "" {
		return cmp.Or(err, fmt.Errorf("%s is built in, and cannot be removed", name))
	}
	if err := os.Remove(setup.File); err != nil {
		return err
	}
	say("removed %s", setup.File)
	return nil
}
