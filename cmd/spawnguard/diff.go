package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/stage"
)

func newDiffCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "diff DIR [PATH...]",
		Short: "Show the changes staged in DIR as a patch",
		Long: `Show what runs with --stage DIR added, changed, deleted or gave another mode.

Piped, the output is a patch that git apply takes. On a terminal, binary content
is left out and control characters are escaped.`,
		Example: `  spawnguard run --stage /tmp/try -- npm run format
  spawnguard diff /tmp/try
  spawnguard diff /tmp/try src | git apply --stat`,
		Args: needStage,
		RunE: func(_ *cobra.Command, args []string) error {
			review, err := stage.NewReview(args[0], args[1:]...)
			if err != nil {
				return err
			}
			if review.Base != "" && review.Base != realWorkingDirectory() {
				say("paths are relative to %s", review.Base)
			}
			write := review.WritePatch
			if _, err := unix.IoctlGetTermios(unix.Stdout, unix.TCGETS); err == nil {
				write = review.WritePreview
			}
			return errors.Join(write(os.Stdout), review.Close())
		},
	}
}

func needStage(command *cobra.Command, args []string) error {
	if len(args) == 0 {
		return errors.New("name the directory given to --stage: " + command.UseLine())
	}
	return nil
}

// realWorkingDirectory has no symlinks in it, unlike $PWD.
func realWorkingDirectory() string {
	dir, _ := unix.Getwd()
	return dir
}
