package main

import (
	"cmp"
	"path/filepath"

	"github.com/spawnguard/spawnguard/cmd/spawnguard/internal/project"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/profiles"
	"github.com/spf13/cobra"
)

func newTrustCommand() *cobra.Command {
	var dir string
	var yes, forget bool
	command := &cobra.Command{
		Use:   "trust",
		Short: "Review this project's " + project.FileName + ", and let it take effect",
		Long: `Show what this project's ` + project.FileName + ` grants, and ask whether runs here should
get it. Any change to the file ends the trust.`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			p, err := project.Find(dir)
			if err = cmp.Or(refuseInSandbox(), err); err != nil {
				return err
			}
			if !forget {
				return trust(p, yes)
			}
			if err = p.Trust(project.Offer{}); err == nil {
				say("%s is not trusted", p.File())
			}
			return err
		},
	}
	command.Flags().BoolVar(&yes, "yes", false, "agree without being asked")
	command.Flags().BoolVar(&forget, "forget", false, "end the trust")
	command.Flags().Var(nonEmpty{&dir}, "chdir", "choose the project of `DIR`")
	return command
}

func trust(p *project.Project, yes bool) error {
	offer, err := p.Offer()
	if err != nil {
		return err
	}
	rows := [][]string{{p.File() + " grants:"}}
	for _, entry := range profiles.Entries(offer.Grant) {
		row := "  " + spell(entry)
		if entry.Origin != p.File() {
			row = "  " + spell(withoutSecret(entry)) + ", from " + entry.Origin
		}
		if real := hostpath.Real(entry.Value); filepath.IsAbs(entry.Value) && real != entry.Value {
			row += ", which leads to " + printable.Word(real)
		}
		rows = append(rows, []string{row})
	}
	for _, line := range unspelled(offer.Grant) {
		rows = append(rows, []string{"  " + line})
	}
	if len(rows) == 1 {
		rows = append(rows, []string{"  nothing"})
	}
	if err := printTable(rows); err != nil {
		return err
	}
	if !yes {
		if err := askOnTerminal("Give this to every command that you run in the project?", "agree with --yes"); err != nil {
			return &statusError{statusFault, err}
		}
	}
	if err = p.Trust(offer); err == nil {
		say("trusted until the file changes")
	}
	return err
}
