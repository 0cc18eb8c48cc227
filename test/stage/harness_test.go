// Package stage_test runs commands under --stage, then diff and apply.
package stage_test

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m, "spawnguard") }

// A project is a real tree with a stage beside it.
type project struct {
	t                *testing.T
	top, tree, stage string
}

func newProject(t *testing.T, setup string) *project {
	t.Helper()
	top := t.TempDir()
	t.Cleanup(func() { _ = hostpath.RemoveAll(top) })
	p := &project{t, top, filepath.Join(top, "tree"), filepath.Join(top, "stage")}
	if err := os.Mkdir(p.tree, 0o755); err != nil {
		t.Fatal(err)
	}
	p.outside(setup)
	return p
}

func (p *project) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir = p.tree
	cmd.Env = []string{"PATH=/usr/bin:/bin", "HOME=" + filepath.Join(p.top, "home"), "XDG_STATE_HOME=" + filepath.Join(p.top, "state")}
	return cmd
}

func (p *project) must(result testbed.Result) string {
	p.t.Helper()
	if result.Status != 0 {
		p.t.Fatalf("status %d: %s", result.Status, result.Stderr)
	}
	return result.Stdout
}

func (p *project) spawnguard(args ...string) testbed.Result {
	p.t.Helper()
	return testbed.Run(p.t, p.command(testbed.Program("spawnguard"), args...))
}

func (p *project) outside(script string) string {
	p.t.Helper()
	return p.must(testbed.Run(p.t, p.command("sh", "-ec", script)))
}

func (p *project) staged(script string, flags ...string) string {
	p.t.Helper()
	return p.must(p.spawnguard(slices.Concat([]string{"run", "--stage", p.stage}, flags, []string{"--", "sh", "-ec", script})...))
}

func (p *project) diff() string {
	p.t.Helper()
	return p.must(p.spawnguard("diff", p.stage))
}

func (p *project) apply(paths ...string) testbed.Result {
	p.t.Helper()
	return p.spawnguard(append([]string{"apply", p.stage}, paths...)...)
}

func (p *project) expect(script, want string) {
	p.t.Helper()
	if got := p.outside(script); got != want {
		p.t.Errorf("%s: got %q, want %q", script, got, want)
	}
}

// A listing gives each path's mode and content.
type listing map[string]string

func (p *project) list() listing {
	found := listing{}
	_ = filepath.Walk(p.tree, func(path string, info fs.FileInfo, _ error) error {
		content, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			data, _ := os.ReadFile(path)
			content = string(data)
		}
		found[strings.TrimPrefix(path, p.tree)] = fmt.Sprintf("%v %q", info.Mode(), content)
		return nil
	})
	return found
}

// asGitSees drops directories, and all of a mode but its kind and the owner's x.
func (l listing) asGitSees() listing {
	seen := listing{}
	for name, entry := range l {
		if entry[0] != 'd' {
			seen[name] = entry[:1] + entry[3:4] + entry[10:]
		}
	}
	return seen
}

func (l listing) differences(want listing) (lines []string) {
	all := maps.Clone(l)
	maps.Copy(all, want)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if l[name] != want[name] {
			lines = append(lines, fmt.Sprintf("%q: got %.80s, want %.80s", name, l[name], want[name]))
		}
	}
	return lines
}

func expectContains(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing from:\n%s", want, got)
		}
	}
}
