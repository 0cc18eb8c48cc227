package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/internal/stage"
)

// statusNotAllApplied is apply's status when changes were refused.
const statusNotAllApplied = 1

func newApplyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "apply DIR [PATH...]",
		Short: "Write the changes staged in DIR to the real tree",
		Long: `Write the changes staged in DIR, or those at or below each PATH, to the real tree.

A file that changed outside since the stage began, and a protected path such as
.git/hooks, is refused and stays in the stage; the status is then 1. After an
interruption, run the same command again.`,
		Example: `  spawnguard apply /tmp/try
  spawnguard apply /tmp/try src/main.go docs`,
		Args: needStage,
		RunE: func(_ *cobra.Command, args []string) error {
			changes, err := stage.Apply(args[0], args[1:]...)
			if err != nil {
				return err
			}
			if len(changes) == 0 {
				say("nothing to apply")
			}
			if refused := listApplied(changes); refused > 0 {
				return &statusError{statusNotAllApplied, fmt.Errorf("%d of %d changes were not applied, and stay in %s", refused, len(changes), args[0])}
			}
			return nil
		},
	}
}

func listApplied(changes []stage.Change) (refused int) {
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
		if change.Staged != "" && (errors.Is(change.Obstacle, stage.ErrConflict) || errors.Is(change.Obstacle, stage.ErrProtected)) {
			advice = "; review it and take it by hand from " + change.Staged
		}
		say("refused %s: %v%s", name, change.Obstacle, advice)
	}
	return refused
}
