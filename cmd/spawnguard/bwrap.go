package main

import (
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/spawnguard/spawnguard/nsjail/bwrap"
)

// bwrapArguments returns bubblewrap's command line, if this program was started
// under that name or with that subcommand.
func bwrapArguments(args []string) ([]string, bool) {
	switch {
	case len(args) > 0 && filepath.Base(args[0]) == "bwrap":
		return args[1:], true
	case len(args) > 1 && args[1] == "bwrap":
		return args[2:], true
	}
	return nil, false
}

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
