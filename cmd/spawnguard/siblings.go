package main

import (
	"fmt"
	"os"
	"syscall"

	"github.com/spawnguard/spawnguard/internal/sibling"
	"github.com/spf13/cobra"
)

// newSiblingCommand hands over to spawnguard-NAME, with first before the user's
// arguments. Those are programs of their own because linking them in would slow
// every launch.
func newSiblingCommand(name, short string, first ...string) *cobra.Command {
	return &cobra.Command{
		Use:                name,
		Short:              short,
		DisableFlagParsing: true,
		RunE: func(_ *cobra.Command, args []string) error {
			return execSibling("spawnguard-"+name, append(first, args...))
		},
	}
}

func execSibling(name string, args []string) error {
	path, err := sibling.Find(name)
	if err != nil {
		return &statusError{statusNotFound, err}
	}
	err = syscall.Exec(path, append([]string{path}, args...), os.Environ())
	return &statusError{statusNotExecutable, fmt.Errorf("%s: %w", path, err)}
}
