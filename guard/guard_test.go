package guard

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/profiles"
)

// A world is a root, a directory beside it, and a policy for the root.
type world struct {
	root, outside string
	policy        *profiles.Policy
}

func newWorld(t *testing.T, commands map[string]profiles.Command) *world {
	t.Helper()
	base, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	w := &world{root: base + "/root", outside: base + "/outside"}
	must(t, os.MkdirAll(w.root+"/sub", 0o755), os.Mkdir(w.outside, 0o755),
		os.WriteFile(w.root+"/file", []byte("inside\n"), 0o644), os.WriteFile(w.outside+"/secret", []byte("secret\n"), 0o644),
		os.Symlink(w.outside, w.root+"/link"))
	w.policy = &profiles.Policy{
		Source: profiles.Flags, Roots: []string{w.root}, Commands: commands,
		ProgramDirectories: []string{"/usr/bin", "/bin"}, AuditLogDir: base + "/journal",
	}
	return w
}

func (w *world) guard(t *testing.T, options Options) *Guard {
	t.Helper()
	g, err := New(w.policy, options)
	must(t, err)
	t.Cleanup(func() { must(t, g.Close()) })
	return g
}

func allowing(effect profiles.Effect, names ...string) map[string]profiles.Command {
	commands := map[string]profiles.Command{}
	for _, name := range names {
		commands[name] = profiles.Command{Effect: effect}
	}
	return commands
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// line makes a request of words that spaces separate.
func line(t *testing.T, text string) Request {
	t.Helper()
	commands, err := ParseCommands(strings.Fields(text))
	must(t, err)
	return Request{Tool: "test", Commands: commands}
}

// reasonOf returns "" for no error.
func reasonOf(t *testing.T, err error) Reason {
	t.Helper()
	if err == nil {
		return ""
	}
	refusal, ok := errors.AsType[*Refusal](err)
	if !ok {
		t.Fatalf("not a refusal: %v", err)
	}
	return refusal.Reason
}
