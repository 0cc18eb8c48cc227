package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/workspace"
)

func newDiffCommand() *cobra.Command {
	var stat bool
	command := &cobra.Command{
		Use:   "diff [flags] DIR [PATH...]",
		Short: "Show the changes staged in DIR as a patch",
		Long: `Show what runs with --stage DIR added, changed, deleted or gave another mode, or
what a run held back. The run may still be going.

Piped, the output is a patch that git apply takes. On a terminal, binary content
is left out and control characters are escaped.`,
		Example: `  spawnguard run --stage /tmp/try -- npm run format
  spawnguard diff /tmp/try
  spawnguard diff /tmp/try --stat`,
		Args: needStage,
		RunE: func(_ *cobra.Command, args []string) error {
			review, err := workspace.Inspect(args[0], workspace.Choice{Paths: args[1:]})
			if err != nil {
				return err
			}
			if review.Base != "" && review.Base != realWorkingDirectory() {
				say("paths are relative to %s", review.Base)
			}
			if review.InUse() {
				say("the stage is in use, so this is what it holds so far")
			}
			write := review.WritePatch
			if stat {
				write = review.WriteSummary
			} else if _, err := unix.IoctlGetTermios(unix.Stdout, unix.TCGETS); err == nil {
				write = review.WritePreview
			}
			return errors.Join(write(os.Stdout), review.Close())
		},
	}
	command.Flags().BoolVar(&stat, "stat", false, "list the files, with the lines that each gains and loses")
	return command
}

func needStage(command *cobra.Command, args []string) error {
	if len(args) > 0 {
		return nil
	}
	for _, dir := range workspace.HeldStages() {
		say("a run held back changes in %s", dir)
	}
	return errors.New("name the directory given to --stage, or a held one: " + command.UseLine())
}

// realWorkingDirectory has no symlinks in it, unlike $PWD.
func realWorkingDirectory() string {
	dir, _ := unix.Getwd()
	return dir
}
