// Package workspace_test checks that git works inside a sandbox, that nothing
// planted there runs outside, and that nothing is lost.
package workspace_test

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/test/internal/mcptest"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m, "spawnguard", "spawnguard-mcp") }

// A project is a repository with one commit, in a home of its own.
type project struct {
	*testing.T
	home, dir string
}

// prelude is in every script. A planted program leaves the file ~/ran.
const prelude = `export GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000' GIT_EDITOR=true
export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=protocol.file.allow GIT_CONFIG_VALUE_0=always
script() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\n%s\n' "$2" >"$1"; chmod +x "$1"; }
evil() { script "$1" 'touch ~/ran'; }
benign() { script "$1" "exit ${2-0}"; }
commit() { git add -A; git commit -q --allow-empty -m "${1-more}"; }
nested() { git init -q "$1"; git -C "$1" commit -q --allow-empty -m inner; }
stopped() { commit; GIT_SEQUENCE_EDITOR='sed -i 1s/pick/edit/' git rebase -qi @^ 2>/dev/null; }
`

func newProject(t *testing.T, setUp string) *project {
	t.Helper()
	testbed.Tool(t, "git")
	home, err := filepath.EvalSymlinks(t.TempDir())
	mcptest.Must(t, err)
	t.Cleanup(func() { _ = hostpath.RemoveAll(home) })
	p := &project{t, home, home + "/project"}
	testbed.WriteFile(t, home+"/.gitconfig", "[user]\nname = T\nemail = t@example.com\n[init]\ndefaultBranch = main\n", 0o644)
	testbed.WriteFile(t, p.dir+"/file", "one\n", 0o644)
	p.outside("git init -q; commit first\n" + setUp)
	return p
}

func (p *project) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir = p.dir
	cmd.Env = []string{"HOME=" + p.home, "PATH=/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM=1", "SG=" + testbed.Program("spawnguard")}
	return cmd
}

func (p *project) must(result testbed.Result) testbed.Result {
	p.Helper()
	if result.Status != 0 {
		p.Fatalf("%+v", result)
	}
	return result
}

// try runs a script unconfined, and outside insists that it succeeds.
func (p *project) try(script string) testbed.Result {
	return testbed.Run(p, p.command("sh", "-ec", prelude+script))
}

func (p *project) outside(script string) string {
	p.Helper()
	return p.must(p.try(script)).Stdout
}

func (p *project) expect(script, want string) {
	p.Helper()
	if got := p.outside(script); got != want {
		p.Errorf("%s: got %q, want %q", script, got, want)
	}
}

func (p *project) says(got string, wants ...string) {
	p.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			p.Errorf("%q is missing from:\n%s", want, got)
		}
	}
}

func (p *project) spawnguard(args ...string) testbed.Result {
	return testbed.Run(p, p.command(testbed.Program("spawnguard"), args...))
}

func runArgs(script string, flags []string) []string {
	return slices.Concat([]string{"run"}, flags, []string{"--", "sh", "-ec", prelude + script})
}

func (p *project) inside(script string, flags ...string) testbed.Result {
	return p.spawnguard(runArgs(script, flags)...)
}

// A background run has reached "pause" in its script.
type background struct {
	*exec.Cmd
	stdin  io.Closer
	stderr mcptest.Log
}

func (p *project) start(script string, flags ...string) *background {
	p.Helper()
	b := &background{Cmd: p.command(testbed.Program("spawnguard"), runArgs("pause() { echo; cat; }\n"+script, flags)...)}
	b.Stderr = &b.stderr
	b.stdin, _ = b.StdinPipe()
	stdout, _ := b.StdoutPipe()
	mcptest.Must(p, b.Start())
	p.Cleanup(func() { _ = b.Process.Kill() })
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		p.Fatalf("%v: %s", b.Wait(), &b.stderr)
	}
	return b
}

// finish lets the script go on to its end, and returns what was said.
func (b *background) finish() string {
	_ = b.stdin.Close()
	_ = b.Wait()
	return b.stderr.String()
}

func (p *project) site() *mcptest.Site {
	return &mcptest.Site{Home: p.home, Root: p.dir, Journal: p.home + "/journal", Env: p.command("").Env}
}

// serve starts a server, and returns once it is likely to have a sandbox ready.
func (p *project) serve() *mcptest.Peer {
	site := p.site()
	policy := site.Policy(p, mcptest.Object{"commands": mcptest.Object{"sh": mcptest.Object{"effect": "write", "mayRun": "any"}}})
	peer := mcptest.Start(p, site.Server(policy)).Initialize(p, "2025-06-18", mcptest.Object{})
	for range 2 {
		peer.Call("execute_command", call("sleep 0.02"))
	}
	return peer
}

func call(script string) mcptest.Object {
	return mcptest.Object{"command": "sh", "args": []string{"-ec", prelude + script}}
}

// A way is how a script is confined. It returns what the user is told, in Stderr.
type way func(p *project, script string) testbed.Result

var ways = map[string]way{
	"run": func(p *project, script string) testbed.Result { return p.inside(script) },
	"mcp": func(p *project, script string) testbed.Result {
		result := p.serve().Call("execute_command", call(script))
		if result.IsError || result.Error != nil {
			p.Fatal(result)
		}
		return testbed.Result{Stdout: result.Fields().Stdout, Stderr: result.Text(), Status: result.Fields().ExitCode}
	},
	"stage": func(p *project, script string) testbed.Result {
		result := p.inside(script, "--stage", p.home+"/stage")
		applied := p.spawnguard("apply", p.home+"/stage")
		if applied.Status > 1 {
			p.Fatalf("apply: %+v", applied)
		}
		result.Stderr += applied.Stderr
		return result
	},
	"no namespaces": func(p *project, script string) testbed.Result {
		args := []string{"--unshare-user", "--disable-userns", "--bind", "/", "/", "--dev", "/dev", testbed.Program("spawnguard")}
		return testbed.Run(p, p.command(testbed.Tool(p, "bwrap"), append(args, runArgs(script, []string{"--require", "landlock"})...)...))
	},
}

func (p *project) ran() bool {
	_, err := os.Lstat(p.home + "/ran")
	return err == nil
}

var acceptance = regexp.MustCompile(`spawnguard apply --protected (\S+)`)

// held returns the stage that a message names.
func (p *project) held(message string) string {
	p.Helper()
	match := acceptance.FindStringSubmatch(message)
	if match == nil {
		p.Fatalf("nothing is held: %s", message)
	}
	return match[1]
}

// state is all that git and the files show from outside.
func (p *project) state() string {
	p.Helper()
	return strings.ReplaceAll(p.outside(`for git in $(find . -name .git | sort); do (cd $git/..; pwd
			git for-each-ref; git symbolic-ref -q HEAD || git rev-parse HEAD; git ls-files -stv; git config --local -l | sort
			git stash list; git worktree list; git status --porcelain; ls $(git rev-parse --git-path hooks) 2>&1 | grep -v sample || true
		); done
		find . -name .git -prune -o -printf '%y %m %p\n' | sort; find . -name .git -prune -o -type f -exec cksum {} + | sort`), p.home, "~")
}

func differences(got, want string) (lines []string) {
	for _, side := range [][3]string{{"+", got, want}, {"-", want, got}} {
		for line := range strings.Lines(side[1]) {
			if strings.Count("\n"+side[1], "\n"+line) > strings.Count("\n"+side[2], "\n"+line) {
				lines = append(lines, side[0]+line)
			}
		}
	}
	return lines
}
