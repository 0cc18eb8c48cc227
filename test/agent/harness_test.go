// Package agent tests what a coding agent needs of "spawnguard run" all day: homes,
// credentials, live control and sandboxes of its own.
package agent

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A user has a home of their own, and works in a repository there.
type user struct {
	*testing.T
	home, dir string
	env       []string
}

func newUser(t *testing.T, env ...string) user { return newUserAt(t, t.TempDir(), env) }

// outsideTmp returns a directory that neither agents nor Landlock treat as scratch.
func outsideTmp(t *testing.T) string {
	dir := must(os.MkdirTemp("/var/tmp", "spawnguard-test-"))
	t.Cleanup(func() { _ = hostpath.RemoveAll(dir) })
	return dir
}

func newUserOutsideTmp(t *testing.T) user { return newUserAt(t, outsideTmp(t), nil) }

func newUserAt(t *testing.T, home string, env []string) user {
	t.Parallel()
	home = must(filepath.EvalSymlinks(home))
	u := user{T: t, home: home, env: append([]string{"HOME=" + home, "PATH=" + os.Getenv("PATH"), "SG=" + testbed.Program("spawnguard")}, env...)}
	testbed.WriteFile(t, home+"/.gitconfig", "[user]\nname = Tester\nemail = tester@example.com\n", 0o644)
	return u.in("app")
}

// in returns the user at work in another repository.
func (u user) in(name string) user {
	u.dir = u.home + "/" + name
	must(0, os.MkdirAll(u.dir, 0o755))
	u.outside("git init -q")
	return u
}

func (u user) with(env ...string) user {
	u.env = slices.Concat(u.env, env)
	return u
}

func (u user) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = u.dir, u.env
	return cmd
}

func (u user) spawnguard(args ...string) testbed.Result {
	u.Helper()
	return testbed.Run(u, u.command(testbed.Program("spawnguard"), args...))
}

func (u user) confined(flags, script string) *exec.Cmd {
	return u.command(testbed.Program("spawnguard"), slices.Concat([]string{"run", "--report", u.home + "/report.json"}, strings.Fields(flags), []string{"--", "sh", "-c", script})...)
}

func (u user) run(flags, script string) testbed.Result {
	u.Helper()
	return testbed.Run(u, u.confined(flags, script))
}

// outside runs a script unconfined, which must succeed.
func (u user) outside(script string) string {
	u.Helper()
	result := testbed.Run(u, u.command("sh", "-ec", script))
	if result.Status != 0 {
		u.Fatalf("%s: %+v", script, result)
	}
	return result.Stdout
}

func (u user) report() (report nsjail.Report) {
	must(0, json.Unmarshal(must(os.ReadFile(u.home+"/report.json")), &report))
	return report
}

func (u user) prints(got testbed.Result, stdout string) {
	u.Helper()
	if got.Status != 0 || got.Stdout != stdout {
		u.Errorf("got %+v, want it to print %q", got, stdout)
	}
}

func (u user) fails(got testbed.Result, saying string) {
	u.Helper()
	if got.Status == 0 || !strings.Contains(got.Stderr, saying) {
		u.Errorf("got %+v, want it to fail with %q", got, saying)
	}
}

func (u user) eventually(what string, done func() bool) {
	u.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			u.Fatal("gave up waiting for", what)
		}
	}
}

// A session is a confined shell that stays, as an agent does.
type session struct {
	cmd    *exec.Cmd
	in     io.WriteCloser
	out    *bufio.Reader
	stderr bytes.Buffer
}

func (u user) session(flags string) *session {
	s := &session{cmd: u.confined(flags, "exec sh")}
	s.in, s.out, s.cmd.Stderr = must(s.cmd.StdinPipe()), bufio.NewReader(must(s.cmd.StdoutPipe())), &s.stderr
	must(0, s.cmd.Start())
	u.Cleanup(func() { _, _ = s.cmd.Process.Kill(), s.cmd.Wait() })
	if _, ok := s.do("true"); !ok {
		u.Fatal("the session did not start:", s.end())
	}
	return s
}

func (s *session) begin(script string) {
	fmt.Fprintf(s.in, "(%s\n) </dev/null 2>&1; echo \"\x01$?\"\n", script)
}

func (s *session) finish() (output string, ok bool) {
	output, _ = s.out.ReadString(1)
	status, _ := s.out.ReadString('\n')
	return strings.TrimSuffix(output, "\x01"), status == "0\n"
}

func (s *session) do(script string) (output string, ok bool) {
	s.begin(script)
	return s.finish()
}

// end returns the launcher's last lines.
func (s *session) end() string {
	_, _ = s.in.Close(), s.cmd.Wait()
	return s.stderr.String()
}
