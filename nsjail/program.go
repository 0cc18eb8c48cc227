package nsjail

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/denial"
	"github.com/spawnguard/spawnguard/nsjail/internal/launch"
	"github.com/spawnguard/spawnguard/nsjail/internal/script"
	"github.com/spawnguard/spawnguard/nsjail/internal/view"
)

// lookPath finds a program as a shell in dir would. A name with a slash is left
// for the sandbox to judge, since it may exist only there.
func lookPath(name, searchPath, dir string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	var unusable string
	for entry := range strings.SplitSeq(searchPath, ":") {
		candidate := absolute(dir, filepath.Join(entry, name))
		var stat unix.Stat_t
		if unix.Stat(candidate, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
			continue
		}
		if stat.Mode&0o111 != 0 {
			return candidate, nil
		}
		unusable = candidate
	}
	if unusable != "" {
		return unusable, nil
	}
	return "", fmt.Errorf("program %q: %w on PATH", name, ErrNotFound)
}

func absolute(dir, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(dir, name)
}

// startError turns a failed step of starting the command into what the user
// needs to hear.
func (c *call) startError(failure *script.Failure) error {
	if index, ok := strings.CutPrefix(failure.Name, launch.StepRedirect); ok {
		i, _ := strconv.Atoi(index)
		return fmt.Errorf("%q %w: %w", c.cmd.Redirects[i].Path, ErrRedirect, failure.Errno)
	}
	switch failure.Name {
	case launch.StepChdir:
		return blameOwner(fmt.Errorf("working directory %q: %w", c.sandbox.view.Dir, failure.Errno))
	case launch.StepExecute:
		return c.execError(failure.Errno)
	}
	return failure
}

func blameOwner(err error) error {
	if errors.Is(err, unix.EACCES) && os.Geteuid() == 0 {
		return denial.Wanting(denial.User, "", fmt.Errorf("%w, and root has no capabilities in the sandbox", err))
	}
	return err
}

func (c *call) execError(errno unix.Errno) error {
	v, name := c.sandbox.view, c.cmd.Path
	file := absolute(v.Dir, c.program)
	if errno != unix.ENOENT && errno != unix.ENOTDIR && errno != unix.EACCES {
		return fmt.Errorf("program %q %w: %w", name, ErrNotExecutable, errno)
	}
	if err := unavailable(v, fmt.Sprintf("program %q", name), file); err != nil {
		return err
	}
	if needs := view.Interpreters(file); len(needs) > 0 {
		what := fmt.Sprintf("interpreter %q of %q", needs[0], name)
		if strings.HasSuffix(needs[0], "\r") {
			return fmt.Errorf("%s: %w; the script has Windows line endings", what, ErrNotFound)
		}
		if err := unavailable(v, what, absolute(v.Dir, needs[0])); err != nil {
			return err
		}
	}
	if errno == unix.EACCES {
		return blameOwner(fmt.Errorf("program %q %w: %w", name, ErrNotExecutable, errno))
	}
	return fmt.Errorf("program %q: %w in the sandbox", name, ErrNotFound)
}

// unavailable says why a file cannot be executed in the view, if that is plain.
func unavailable(v *view.View, what, file string) error {
	real, err := filepath.EvalSymlinks(file)
	if errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("%s %w: %w", what, ErrNotExecutable, unix.EACCES)
	}
	info, statErr := os.Stat(real)
	if err != nil || statErr != nil {
		return fmt.Errorf("%s: %w", what, ErrNotFound)
	}
	switch access := v.At(real).Access; {
	case info.IsDir():
		return fmt.Errorf("%s %w: it is a directory", what, ErrNotExecutable)
	case info.Mode()&0o111 == 0:
		return fmt.Errorf("%s %w: it lacks execute permission (chmod +x)", what, ErrNotExecutable)
	case access != view.ReadOnly && access != view.Writable:
		return denial.Wanting(denial.Read, real, fmt.Errorf("%s: %w in the sandbox", what, ErrNotFound))
	case !v.MayExecute(real):
		return denial.Wanting(denial.Execute, real, fmt.Errorf("%s %w", what, ErrNotExecutable))
	}
	return nil
}

// isShellScript reports a text file, which shells run with sh when the kernel
// does not know what it is.
func isShellScript(file string) bool {
	f, err := os.OpenFile(file, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	head, err := io.ReadAll(io.LimitReader(f, 128))
	return err == nil && bytes.IndexByte(head, 0) < 0
}
