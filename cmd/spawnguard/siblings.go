package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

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
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// Never from PATH, which may lead to a directory that sandboxes can write.
	path := filepath.Join(filepath.Dir(self), name)
	if _, err := exec.LookPath(path); err != nil {
		return &statusError{statusNotFound, fmt.Errorf("%s is not installed: put it in %s, as \"make install\" and \"go install ./cmd/...\" do", name, filepath.Dir(self))}
	}
	err = syscall.Exec(path, append([]string{path}, args...), os.Environ())
	return &statusError{statusNotExecutable, fmt.Errorf("%s: %w", path, err)}
}
