package main

import (
	"github.com/spf13/cobra"

	"github.com/spawnguard/spawnguard/nsjail/bwrap"
)

// newBwrapCommand is for help and completion; main does not come through it.
func newBwrapCommand() *cobra.Command {
	return &cobra.Command{
		Use:                "bwrap [OPTION...] [--] COMMAND [ARG...]",
		Short:              "Run a bubblewrap command line, as bwrap would",
		Long:               "Run a bubblewrap command line, as bwrap would. \"spawnguard bwrap --help\" lists the options.",
		DisableFlagParsing: true,
		RunE:               func(_ *cobra.Command, args []string) error { return &statusError{status: bwrap.Main(args)} },
	}
}
