// Package released_test opens, with today's programs, the policies, journals and
// stages that released ones wrote. make-fixtures.sh keeps those in testdata.
package released_test

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m, "spawnguard", "spawnguard-mcp") }

const (
	fixtures = "testdata/0.1.0/"
	// originalHome is the home directory in which the fixtures were written.
	originalHome = "/tmp/spawnguard-released/home"
)

// A home has the files that make-fixtures.sh put in its own.
type home struct {
	t   *testing.T
	dir string
}

func newHome(t *testing.T) *home {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	h := &home{t, dir}
	for _, name := range []string{"app/.env", "app/readme", "app/private", "docs/guide", "notes/todo"} {
		testbed.WriteFile(t, h.path(name), "text of "+name+"\n", 0o644)
	}
	for _, name := range []string{"out", "scratch", "app/below"} {
		must(t, os.Mkdir(h.path(name), 0o755))
	}
	socket, err := net.Listen("unix", h.path("agent.sock"))
	must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	return h
}

func (h *home) path(name string) string { return filepath.Join(h.dir, name) }

// relocate makes the absolute paths in a file's text lead to this home.
func (h *home) relocate(text string) string { return strings.ReplaceAll(text, originalHome, h.dir) }

// policy installs a released policy, and returns the flag that names it.
func (h *home) policy(name string) string {
	testbed.WriteFile(h.t, h.path(name), h.relocate(read(h.t, fixtures+"policies/"+name)), 0o600)
	return "--policy=" + h.path(name)
}

func (h *home) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(testbed.Program(program), args...)
	cmd.Dir = h.path("app")
	cmd.Env = []string{"HOME=" + h.dir, "PATH=/usr/bin:/bin", "EDITOR=ed", "UNLISTED=set"}
	return cmd
}

func (h *home) spawnguard(args ...string) testbed.Result {
	h.t.Helper()
	return testbed.Run(h.t, h.command("spawnguard", args...))
}

// output runs spawnguard, which must succeed.
func (h *home) output(args ...string) string {
	h.t.Helper()
	result := h.spawnguard(args...)
	if result.Status != 0 {
		h.t.Fatalf("spawnguard %q: %+v", args, result)
	}
	return result.Stdout
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectContains(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing from:\n%s", want, got)
		}
	}
}
