package policy

import (
	"io"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func run(line string, rest ...string) []string {
	return append(words("run --policy ../p.json "+line), rest...)
}

func TestRunDecidesAndConfines(t *testing.T) {
	s := newShell(t, example)
	if result := s.want(0, run("-- cat file"), "inside"); result.Stderr != "" {
		t.Errorf("a clean run said %q", result.Stderr)
	}
	s.want(126, run("-- mv file moved"), "Command not allowed: mv")
	s.want(126, run("-- ls -R"), "-R is not listed")
	s.want(127, run("-- no-such-program"), "not found")

	// What no look at the arguments can see.
	s.want(2, run("-- sort -o sorted file"), "Read-only file system")
	s.want(0, run("-- find . -name file -exec rm {} ;"), "Permission denied")
	s.want(1, run("-- sh -c", "cat $HOME/other/file"), "No such file")
	s.want(0, run("-- sh -c", "sort -o sorted file; echo $TOKEN"), "hunter2")
	if s.read("app/file") != "inside\n" || s.read("app/sorted") != "inside\n" {
		t.Error("only the command with the write effect should have written")
	}
}

func TestRunCannotWriteItsPolicy(t *testing.T) {
	s := newShell(t, "")
	const policy = `{"allowedRoots": ["."], "auditLogDir": "log", "commands": {"sh": {"effect": "write", "mayRun": "any"}}}`
	testbed.WriteFile(t, s.dir+"/p.json", policy, 0o644)
	testbed.WriteFile(t, s.dir+"/log/audit.jsonl", "kept", 0o644)
	s.want(0, append(words("run --policy p.json -- sh -c"), "echo >p.json; mv p.json q; echo >log/audit.jsonl; mv log l; echo >file"))
	if s.read("app/p.json") != policy || s.read("app/log/audit.jsonl") != "kept" || s.read("app/file") != "\n" {
		t.Error("the policy and the journal should be all that stays as it was")
	}
}

func TestFlagsBesideAPolicy(t *testing.T) {
	s := newShell(t, example)
	s.want(126, run("-- cat ../other/file"), "outside the allowed roots")
	s.want(0, run("--ro ../other -- cat ../other/file"), "outside")
	s.want(0, run("--env TOKEN=own -- sh -c", "echo [$TOKEN]"), "[own]")
	s.want(0, run("--allow-exec id -- sh -c", "id && ! cat file"), "uid=", "Permission denied")
	s.want(0, run("--profile strict -- sh -c", "ulimit -n"), "32\n")
	s.want(0, run("--profile permissive --fds 1000 -- sh -c", "ulimit -n"), "256\n")
	s.want(124, run("--timeout 50ms -- sleep 4"))
}

func TestRunFromOutsideTheRoots(t *testing.T) {
	s := newShell(t, example)
	s.dir = s.home + "/other"
	s.want(1, run("-- cat file"), "starts in the empty home", "No such file")
	s.want(0, run("--chdir ../app -- cat file"), "inside")
	s.want(126, run("--chdir . -- cat file"), "outside the allowed roots")
}

func TestAskNeedsAYesFromTheTerminal(t *testing.T) {
	s := newShell(t, example)
	cmd := s.command(run("-- rm file")...)
	cmd.Stdin = strings.NewReader("y\n")
	if result := testbed.Run(t, cmd); result.Status != 126 || !strings.Contains(result.Stderr, "no terminal") {
		t.Fatalf("with no terminal: %+v", result)
	}
	for _, c := range []struct{ answer, want string }{{"\n", "inside\n"}, {"y\n", ""}} {
		cmd := s.command(run("-- rm file")...)
		terminal, err := pty.Start(cmd)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = terminal.WriteString(c.answer)
		shown, _ := io.ReadAll(terminal)
		_, _ = cmd.Wait(), terminal.Close()
		if !strings.Contains(string(shown), "rm file") || s.read("app/file") != c.want {
			t.Errorf("after %q the file is %q:\n%s", c.answer, s.read("app/file"), shown)
		}
	}
}

func TestDirectoryInMayRunIsNotShared(t *testing.T) {
	s := newShell(t, `{"allowedRoots": ["app"], "commands": {"sh": {"mayRun": ["cp", "cat", "/tmp", "./other"]}}}`)
	s.want(1, run("-- sh -c", "cp /bin/echo /tmp/echo && /tmp/echo copied and ran && cat $HOME/other/file"), "copied and ran", "No such file")
}
