package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/spawnguard/spawnguard/seccomp"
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

// findSibling never looks on PATH, which may lead to a directory that sandboxes
// can write.
func findSibling(name string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	path, err := exec.LookPath(filepath.Join(filepath.Dir(self), name))
	if err != nil {
		return "", fmt.Errorf("%s is not installed: put it in %s, as \"make install\" does", name, filepath.Dir(self))
	}
	return path, nil
}

func execSibling(name string, args []string) error {
	path, err := findSibling(name)
	if err != nil {
		return &statusError{statusNotFound, err}
	}
	err = syscall.Exec(path, append([]string{path}, args...), os.Environ())
	return &statusError{statusNotExecutable, fmt.Errorf("%s: %w", path, err)}
}

// compileSeccompProfile borrows the scanner's libseccomp if the launcher has
// none. make builds it without, because a C library slows every launch.
func compileSeccompProfile(profile []byte) (seccomp.Filter, error) {
	filter, err := seccomp.Compile(profile)
	if !errors.Is(err, errors.ErrUnsupported) {
		return filter, err
	}
	path, absent := findSibling("spawnguard-scan")
	if absent != nil {
		return nil, fmt.Errorf("compiling a profile needs the scanner's libseccomp, and %w", absent)
	}
	compiler := exec.Command(path, "compile-seccomp")
	var complaint strings.Builder
	compiler.Stdin, compiler.Stderr = bytes.NewReader(profile), &complaint
	filter, err = compiler.Output()
	switch {
	case err != nil && complaint.Len() > 0:
		return nil, errors.New(strings.TrimSpace(strings.TrimPrefix(complaint.String(), "spawnguard-scan:")))
	case err != nil:
		return nil, fmt.Errorf("%s: %w", path, err)
	case len(filter) == 0:
		return nil, fmt.Errorf("%s gave no filter: install it again", path)
	}
	return filter, nil
}
