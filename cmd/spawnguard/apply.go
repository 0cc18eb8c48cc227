package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/internal/stage"
	"github.com/spawnguard/spawnguard/internal/workspace"
)

// statusNotAllApplied is apply's status when changes were refused.
const statusNotAllApplied = 1

func newApplyCommand() *cobra.Command {
	var choice workspace.Choice
	command := &cobra.Command{
		Use:   "apply [flags] DIR [PATH...]",
		Short: "Write the changes staged in DIR to the real tree",
		Long: `Write the changes staged in DIR, or those at or below each PATH, to the real tree.

A file that changed outside since the stage began, and a protected path such as
.git/hooks, is refused and stays in the stage, with whatever belongs to the same
change; the status is then 1. After an interruption, run the same command again.`,
		Example: `  spawnguard apply /tmp/try
  spawnguard apply /tmp/try src/main.go docs
  spawnguard apply --protected /tmp/try .vscode`,
		Args: needStage,
		RunE: func(_ *cobra.Command, args []string) error {
			choice.Paths = args[1:]
			changes, findings, err := workspace.Apply(args[0], choice)
			if len(changes) == 0 && err == nil {
				say("nothing to apply")
			}
			refused := listApplied(changes, args[0])
			for _, finding := range findings {
				say("%s: %s", finding.Path, strings.TrimSuffix(finding.What+"; it is in "+finding.Held, "; it is in "))
			}
			switch {
			case err != nil && len(changes) == 0:
				return err
			case err != nil:
				return &statusError{statusNotAllApplied, fmt.Errorf("%d of %d changes were applied, and then: %w; run the same command again to finish", len(changes)-refused, len(changes), err)}
			case refused > 0:
				return &statusError{statusNotAllApplied, fmt.Errorf("%d of %d changes were not applied, and stay in %s", refused, len(changes), args[0])}
			}
			return nil
		},
	}
	command.Flags().BoolVar(&choice.Protected, "protected", false, "also write protected paths, which programs outside the sandbox may run")
	return command
}

func listApplied(changes []stage.Change, dir string) (refused int) {
	var companions int
	here := realWorkingDirectory() + "/"
	for _, change := range changes {
		name := strings.TrimPrefix(change.Path, here)
		if change.IsDir {
			name += "/"
		}
		if change.Obstacle == nil {
			fmt.Println(change.Kind, printable.Line(name))
			continue
		}
		refused++
		advice := ""
		switch obstacle := change.Obstacle; {
		case errors.Is(obstacle, stage.ErrCompanion) && strings.Contains(change.Path, "/.git/"):
			companions++
			continue
		case errors.Is(obstacle, stage.ErrProtected):
			advice = fmt.Sprintf("; review it with: spawnguard diff %[1]s, and accept it with: spawnguard apply --protected %[1]s", printable.Word(dir))
		case errors.Is(obstacle, stage.ErrConflict) && change.Staged != "" && !change.IsDir:
			advice = "; review it and take it by hand from " + change.Staged
		case errors.Is(obstacle, unix.ENOSPC) || errors.Is(obstacle, unix.EDQUOT):
			advice = "; make room, and run the same command again"
		}
		say("refused %s: %v%s", name, change.Obstacle, advice)
	}
	if companions > 0 {
		say("refused %d more in .git: a git directory is applied whole, with its work tree's files, or not at all", companions)
	}
	return refused
}
