package policy

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m, "spawnguard") }

// A shell runs spawnguard in ~/app, with no terminal.
type shell struct {
	*testing.T
	home, dir string
}

func newShell(t *testing.T, policy string) *shell {
	t.Parallel()
	home, _ := filepath.EvalSymlinks(t.TempDir())
	testbed.WriteFile(t, home+"/app/file", "inside\n", 0o644)
	testbed.WriteFile(t, home+"/other/file", "outside\n", 0o644)
	testbed.WriteFile(t, home+"/p.json", policy, 0o644)
	return &shell{t, home, home + "/app"}
}

func (s *shell) command(args ...string) *exec.Cmd {
	cmd := exec.Command(testbed.Program("spawnguard"), args...)
	cmd.Dir, cmd.Env = s.dir, []string{"HOME=" + s.home, "PATH=/usr/bin:/bin", "TZ=UTC", "TOKEN=hunter2"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

// want checks the status, and that each text is in stdout or stderr. A ~ in a
// text is the home directory.
func (s *shell) want(status int, args []string, texts ...string) testbed.Result {
	s.Helper()
	result := testbed.Run(s, s.command(args...))
	for _, text := range append(texts, "") {
		if result.Status != status || !strings.Contains(result.Stdout+result.Stderr, strings.ReplaceAll(text, "~", s.home)) {
			s.Fatalf("%q: status %d, want %d and %q\n%s%s", args, result.Status, status, text, result.Stdout, result.Stderr)
		}
	}
	return result
}

// sh runs a line as the user would type it, and must succeed.
func (s *shell) sh(line string) string {
	s.Helper()
	cmd := s.command()
	cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-ec", `PATH="$PATH:${0%/*}"; ` + line, cmd.Path}
	result := testbed.Run(s, cmd)
	if result.Status != 0 {
		s.Fatalf("%s: %+v", line, result)
	}
	return result.Stdout + result.Stderr
}

// in returns the shell in another directory of the home.
func (s *shell) in(dir string) *shell { return &shell{s.T, s.home, s.home + "/" + dir} }

func (s *shell) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(s.home, name))
	return string(data)
}

func words(line string) []string { return strings.Fields(line) }

func TestInitWritesAPolicyThatWorks(t *testing.T) {
	s := newShell(t, "")
	printed := s.want(0, words("policy init --allow-write git")).Stdout
	path := s.home + "/.config/spawnguard/policy.json"
	s.want(0, append(words("policy init --allow-write git"), path))
	if s.read(".config/spawnguard/policy.json") != printed {
		t.Errorf("printed:\n%s", printed)
	}
	s.want(125, []string{"policy", "init", path}, "exists already")
	s.want(0, words("policy check"), path, "~/app", "git: write, allow, any arguments")
	s.want(0, words("policy explain -- git status"), "decision    allowed")
	s.want(0, words("policy schema"), `"allowedRoots"`)
	s.want(125, words("policy chekc"), `unknown command "chekc"`)
}

func TestCheck(t *testing.T) {
	s := newShell(t, "{\n  \"commands\": {\n    \"ls\": { \"efect\\u001b[2J\": \"read\" },\n  },\n}")
	s.want(1, words("policy check ../p.json"), `~/p.json:3: unknown key "efect\x1b[2J" in command "ls"`)
	s.want(1, words("policy check absent.json"), "absent.json: no such file")
	testbed.WriteFile(t, s.home+"/p.json", `{"commands": {"no-such-program": {}}}`, 0o644)
	s.want(0, words("policy check ../p.json"), "program no-such-program: not found in /usr/bin:/bin")
}

const example = `{"allowedRoots": ["app"], "env": ["TOKEN"], "commands": {
	"ls": {"allowedArgs": ["-l"], "profile": "strict"},
	"cat": {}, "find": {}, "sort": {}, "sleep": {"profile": "strict"}, "no-such-program": {},
	"sh": {"effect": "write"},
	"rm": {"effect": "write", "permission": "ask", "allowedHosts": ["example.com"]}}}`

func TestExplain(t *testing.T) {
	s := newShell(t, example)
	explain := func(line string) []string { return words("policy explain --policy ../p.json -- " + line) }
	result := s.want(0, explain("ls -l"), "decision    allowed", "rule        ls: read, allow, flags -l", "program     /usr/bin/ls",
		"read-only   ~/app", "protected   ~/p.json", "network     none", "5s, 1 MiB of stdout", "TOKEN")
	if strings.Contains(result.Stdout, "hunter2") {
		t.Error("a variable's value is shown")
	}
	s.want(0, explain("rm file"), "decision    ask", "writable    ~/app", "network     example.com")
	s.want(126, explain("ls -lR"), "decision    refused", "-R is not listed")
	s.want(126, explain("cat ../other/file"), "outside the allowed roots")
	s.want(126, explain("mv a b"), `add it to "commands" in ~/p.json`)
	s.want(127, explain("no-such-program"), "not found")
	if s.read("app/file") != "inside\n" {
		t.Error("explain ran the command")
	}
}

func TestExplainingSubcommandsAndUsers(t *testing.T) {
	s := newShell(t, `{"allowedRoots": ["other/{user}"], "commands": {"git log": {}}, "groups": {"dev": {"commands": {"git push": {"permission": "ask"}}}}}`)
	explain := "policy explain --policy " + s.home + "/p.json "
	s.want(0, words("policy check "+s.home+"/p.json"), "git log: read", "groups", "dev")
	s.want(0, words(explain+"-- git --no-pager log"), "rule        git log: read")
	s.want(126, words(explain+"--as ann -- git push"), "Allowed commands: git log.")
	s.want(0, words(explain+"--as ann --groups dev -- git push"), "decision    ask", "~/other/ann is left out")
	if _, err := os.Stat(s.home + "/other/ann"); err == nil {
		t.Error("explaining made the root")
	}
}
