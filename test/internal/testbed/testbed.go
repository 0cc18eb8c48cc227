// Package testbed is what the end-to-end tests share: the built programs and a
// way to run them.
package testbed

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// programsVariable names a directory of programs built already, for users and
// machines that cannot build them.
const programsVariable = "SPAWNGUARD_TEST_BIN"

// Main runs a package's tests, first building the named programs under cmd/
// unless they were built already.
func Main(m *testing.M, programs ...string) {
	if os.Getenv(programsVariable) != "" {
		os.Exit(m.Run())
	}
	status, err := buildAndRun(m, programs)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(status)
}

func buildAndRun(m *testing.M, programs []string) (int, error) {
	dir, err := os.MkdirTemp("", "spawnguard-programs-")
	if err != nil {
		return 1, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	build := exec.Command("go", "build", "-o", dir)
	for _, name := range programs {
		build.Args = append(build.Args, "github.com/spawnguard/spawnguard/cmd/"+name)
	}
	if out, err := build.CombinedOutput(); err != nil {
		return 1, fmt.Errorf("building the programs: %w\n%s", err, out)
	}
	if err := errors.Join(os.Chmod(dir, 0o755), os.Setenv(programsVariable, dir)); err != nil {
		return 1, err
	}
	return m.Run(), nil
}

// Program returns the path of a built program.
func Program(name string) string {
	return filepath.Join(os.Getenv(programsVariable), name)
}

// Unavailable ends a test whose prerequisite is missing: a failure in CI, and a
// skip elsewhere.
func Unavailable(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// Tool returns the path of a program that the test needs.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Unavailable(t, "%s is not installed; make test installs it", name)
	}
	return path
}

// A Result is how a program ended.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Run runs cmd to its end and collects its output.
func Run(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	var exit *exec.ExitError
	if err := cmd.Run(); err != nil && !errors.As(err, &exit) {
		t.Fatalf("%v: %v", cmd.Args, err)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// WriteFile creates a file and its parent directories.
func WriteFile(t testing.TB, path, content string, mode os.FileMode) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), mode)); err != nil {
		t.Fatal(err)
	}
}
