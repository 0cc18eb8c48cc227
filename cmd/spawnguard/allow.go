package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/cmd/spawnguard/internal/project"
	"github.com/spawnguard/spawnguard/profiles"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func newAllowCommand() *cobra.Command {
	flags := profiles.GrantFlags{ToSave: true}
	var dir string
	var list, forget bool
	command := &cobra.Command{
		Use:   "allow [flags]",
		Short: "Remember grants for this project",
		Long: `Remember grants for this project, in your own configuration. Later runs anywhere
in the project get them, except under --policy, --named-only or --no-saved.`,
		Example: `  spawnguard allow --allow-host example.com --ro ~/datasets
  spawnguard allow --list
  spawnguard allow --forget --ro ~/datasets`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			grant, err := flags.Read()
			if err != nil {
				return err
			}
			named := profiles.Entries(grant)
			p, err := project.Find(dir)
			switch {
			case err != nil:
				return err
			case list && (forget || named != nil):
				return errors.New("--list takes no other flag but --chdir")
			case list:
				return listSaved(p)
			case refuseInSandbox() != nil:
				return refuseInSandbox()
			case forget:
				return forgetSaved(p, named)
			case named == nil:
				return errors.New("give the flags to remember, such as: spawnguard allow --ro ~/notes")
			}
			return remember(p, grant)
		},
	}
	command.Flags().BoolVar(&list, "list", false, "show what is remembered")
	command.Flags().BoolVar(&forget, "forget", false, "forget the grants that the other flags name, or else all")
	command.Flags().Var(nonEmpty{&dir}, "chdir", "choose the project of `DIR`")
	addGrantFlags(command, &flags)
	return command
}

func remember(p *project.Project, grant profiles.Grant) error {
	if err := checkUsable(grant, p.Root); err != nil {
		return err
	}
	if old, _ := p.Saved(); p.IsReplaced() {
		for _, entry := range profiles.Entries(old) {
			if !slices.Contains(profiles.Entries(profiles.Restrictions(old, p.Root)), entry) {
				say("dropped, as it was for another directory of that name: %s", spell(withoutSecret(entry)))
			}
		}
	}
	err := p.Save(func(saved profiles.Grant) (profiles.Grant, error) { return profiles.Merge(saved, grant), nil })
	if err == nil {
		say("remembered for %s", p.Root)
	}
	return err
}

func listSaved(p *project.Project) error {
	saved, err := p.Saved()
	if err != nil {
		return err
	}
	var rows [][]string
	for _, entry := range profiles.Entries(saved) {
		rows = append(rows, []string{spell(withoutSecret(entry))})
	}
	switch {
	case rows == nil:
		say("nothing is remembered for %s", p.Root)
	case p.IsReplaced():
		say("these were for another directory named %s; allow again those that you still want", p.Root)
	}
	return printTable(rows)
}

func forgetSaved(p *project.Project, named []profiles.Entry) (err error) {
	if named == nil {
		err = p.Forget()
	} else {
		err = p.Save(func(saved profiles.Grant) (profiles.Grant, error) { return without(saved, named) })
	}
	if err == nil {
		say("forgotten for %s", p.Root)
	}
	return err
}

// without spells the saved grant as flags, and reads back those that are left.
func without(saved profiles.Grant, named []profiles.Entry) (profiles.Grant, error) {
	left := profiles.Entries(saved)
	for _, gone := range named {
		before := len(left)
		left = slices.DeleteFunc(left, func(entry profiles.Entry) bool {
			return entry.Flag == gone.Flag && (entry.Value == gone.Value || entry.Flag == "--env" && strings.HasPrefix(entry.Value, gone.Value+"="))
		})
		if len(left) == before {
			return saved, fmt.Errorf("%s is not remembered; --list shows what is", spell(withoutSecret(gone)))
		}
	}
	flags, set := profiles.GrantFlags{ToSave: true}, pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.Add(set)
	for _, entry := range left {
		if err := set.Set(strings.TrimPrefix(entry.Flag, "--"), cmp.Or(entry.Value, "true")); err != nil {
			return saved, err
		}
	}
	return flags.Read()
}
