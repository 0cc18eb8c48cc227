package toolchain

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m, "spawnguard") }

// A project is a directory in a scratch home, with this machine's toolchains.
type project struct {
	*testing.T
	home, dir string
	env       []string
}

func newProject(t *testing.T, tools ...string) *project {
	t.Parallel()
	for _, tool := range tools {
		testbed.Tool(t, tool)
	}
	home, _ := filepath.EvalSymlinks(t.TempDir())
	p := &project{t, home, home + "/src/app", []string{"HOME=" + home, "PATH=" + os.Getenv("PATH"), "LANG=C.UTF-8"}}
	if rustup := cmp.Or(os.Getenv("RUSTUP_HOME"), os.Getenv("HOME")+"/.rustup"); exists(rustup) {
		p.env = append(p.env, "RUSTUP_HOME="+rustup)
	}
	p.write("README", "")
	return p
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// write creates an executable file in the project, or with ~/ in the home.
func (p *project) write(name, text string) {
	path := filepath.Join(p.dir, name)
	if rest, inHome := strings.CutPrefix(name, "~/"); inHome {
		path = filepath.Join(p.home, rest)
	}
	testbed.WriteFile(p, path, text, 0o755)
}

func (p *project) try(args ...string) testbed.Result {
	p.Helper()
	cmd := exec.Command("/usr/bin/env", args...)
	cmd.Dir, cmd.Env = p.dir, p.env
	return testbed.Run(p, cmd)
}

// outside runs a shell command unconfined, and returns its output.
func (p *project) outside(script string) string {
	p.Helper()
	return p.must(p.try("sh", "-ec", script))
}

func (p *project) must(result testbed.Result) string {
	p.Helper()
	if result.Status != 0 || strings.Contains(result.Stderr, "spawnguard:") {
		p.Fatalf("status %d\n%s%s", result.Status, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

func (p *project) run(args ...string) testbed.Result {
	p.Helper()
	return p.try(append([]string{testbed.Program("spawnguard"), "run"}, args...)...)
}

// plain runs a command with no flags.
func (p *project) plain(args ...string) testbed.Result {
	p.Helper()
	return p.run(append([]string{"--"}, args...)...)
}

// guarded runs a command under a policy that allows only that command.
func (p *project) guarded(args ...string) testbed.Result {
	p.Helper()
	p.write("~/policy.json", `{"allowedRoots": ["`+p.dir+`"], "profile": "permissive", "commands": {"`+args[0]+`": {"effect": "write"}}}`)
	return p.run(append([]string{"--policy", p.home + "/policy.json", "--"}, args...)...)
}

func (p *project) want(result testbed.Result, text string) {
	p.Helper()
	if out := p.must(result); !strings.Contains(out, text) {
		p.Errorf("the output lacks %q:\n%s%s", text, out, result.Stderr)
	}
}

// both wants text from a command with no flags, and from a guarded call.
func (p *project) both(text string, args ...string) {
	p.Helper()
	p.want(p.plain(args...), text)
	p.want(p.guarded(args...), text)
}

// keepsSecret checks that files in the home can be read outside and not inside.
func (p *project) keepsSecret(names ...string) {
	p.Helper()
	const search = `grep -rls hunter"2" "$HOME" || true`
	for _, name := range names {
		p.write("~/"+name, "# hunter2\n")
	}
	if found := strings.Count(p.outside(search), "\n"); found < len(names) {
		p.Fatalf("only %d of %q can be read outside", found, names)
	}
	if found := p.must(p.plain("sh", "-c", search)); found != "" {
		p.Errorf("readable inside:\n%s", found)
	}
}
