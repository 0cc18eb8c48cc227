package agent

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/spawnguard/spawnguard/internal/live"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func (u user) ps() (sandboxes []live.Status) {
	must(0, json.Unmarshal([]byte(u.outside("$SG ps --json")), &sandboxes))
	return sandboxes
}

// listed starts a session, and returns its id too.
func (u user) listed(flags string) (s *session, id string) {
	s = u.session(flags)
	u.eventually("the sandbox to be listed", func() bool {
		for _, sandbox := range u.ps() {
			if sandbox.PID == s.cmd.Process.Pid {
				id = sandbox.ID
			}
		}
		return id != ""
	})
	return s, id
}

func (u user) grant(id, flags string) testbed.Result {
	return u.spawnguard(append([]string{"grant", id}, strings.Fields(flags)...)...)
}

func (u user) can(s *session, script string, want bool) {
	u.Helper()
	if output, ok := s.do(script); ok != want {
		u.Errorf("%s: succeeded is %v: %s", script, ok, output)
	}
}

func TestPSListsAndStopEnds(t *testing.T) {
	u := newUser(t)
	if got := u.outside("$SG ps --json"); got != "[]\n" {
		t.Errorf("with none running: %q", got)
	}
	u.outside("echo text > ~/notes")
	s, id := u.listed("--allow-host api.test --env TOKEN=private")
	s.do("curl -s https://other.test")
	fmt.Fprintln(s.in, "cat ~/notes; trap '' TERM")
	var text string
	u.eventually("the refusals", func() bool {
		text = u.outside("$SG ps")
		return strings.Contains(text, "spawnguard grant "+id+" --ro "+u.home+"/notes")
	})
	for _, part := range []string{id + "    sh -c 'exec sh'", u.dir, "--allow-host api.test", "--env TOKEN=...", "spawnguard grant " + id + " --allow-host other.test:443"} {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
	s.do("true")
	u.fails(u.spawnguard("stop", "nothing"), "no sandbox of yours")
	u.prints(u.spawnguard("stop", id[:4]), "")
	if last := s.end(); s.cmd.ProcessState.ExitCode() != 137 || !strings.Contains(last, "spawnguard stop") || len(u.ps()) > 0 {
		t.Errorf("%v: %s", s.cmd.ProcessState, last)
	}

	s, id = u.listed("")
	must(0, s.cmd.Process.Signal(syscall.SIGSTOP))
	u.eventually("it to be suspended", func() bool { return u.ps()[0].Suspended })
	u.prints(u.spawnguard("stop", id), "")
	if _ = s.cmd.Wait(); s.cmd.ProcessState.ExitCode() != 143 {
		t.Error(s.cmd.ProcessState)
	}
}

func TestOnlyTheOwnerControlsASandboxAndOnlyFromOutside(t *testing.T) {
	u := newUser(t)
	s, id := u.listed("")
	address := strings.TrimSpace(u.outside("grep -om1 'spawnguard/.*/" + id + "' /proc/net/unix"))
	// A client that makes none of the checks which spawnguard's own does.
	testbed.WriteFile(t, u.dir+"/ask.py", `import socket; s = socket.socket(socket.AF_UNIX); s.connect("\0`+address+`")
s.send(b'{"version": 1}'); print(s.recv(9999))`, 0o644)
	if control := u.outside("python3 ask.py"); !strings.Contains(control, u.dir) {
		t.Fatalf("the owner got %q", control)
	}
	u.can(s, "python3 ask.py", false)
	askers := []string{"$SG run --net host --", "$SG run --net host --nested --", "bwrap --unshare-user --dev-bind / /", "bwrap --unshare-user --disable-userns --dev-bind / / $SG run --net host --"}
	if os.Geteuid() == 0 {
		askers = append(askers, "setpriv --reuid 33 --regid 33 --clear-groups")
	}
	for _, asker := range askers {
		if got := u.outside("cat ask.py | " + asker + " /usr/bin/python3 - 2>&1 || true"); strings.Contains(got, `"project"`) || !strings.Contains(got, "Error") && !strings.Contains(got, "only its owner") {
			t.Errorf("%s got %q", asker, got)
		}
	}
}

func TestAPathIsGrantedAtOnce(t *testing.T) {
	u := newUser(t)
	elsewhere := outsideTmp(t)
	u.outside("mkdir -p docs ~/read/deep ~/write " + elsewhere + "/read " + elsewhere + "/write; echo text | tee ~/read/deep/a ~/read/.env ~/file " + elsewhere + "/read/a " + elsewhere + "/file; ln -s ~/read ~/link")
	for _, flags := range []string{"", "--home h", "--nested"} {
		s, id := u.listed(flags + " --ro docs --hide **/.env")
		for _, c := range [][2]string{
			{"--ro ~/link", "cat ~/link/deep/a && ! touch ~/read/b && ! cat ~/read/.env"},
			{"--rw ~/write", "test -e ~/write/.here && touch ~/write/made"},
			{"--rw ~/file", "grep text ~/file && echo more >> ~/file"},
			{"--rw ~/read/deep", "touch ~/read/deep/b && ! touch ~/read/b"},
			{"--rw docs", "touch docs/made"},
			{"--ro " + elsewhere + "/read", "cat " + elsewhere + "/read/a && ! touch " + elsewhere + "/read/b"},
			{"--ro " + elsewhere + "/file", "grep text " + elsewhere + "/file"},
			{"--rw " + elsewhere + "/write", "touch " + elsewhere + "/write/made && ! touch " + elsewhere + "/made"},
		} {
			u.outside("touch ~/write/.here")
			u.can(s, c[1], false)
			u.prints(u.grant(id, c[0]), "")
			u.can(s, c[1], true)
			u.prints(u.grant(id, c[0]), "")
		}
		u.outside("rm ~/write/made docs/made ~/read/deep/b " + elsewhere + "/write/made; grep -q more ~/file; echo text > ~/file")
		s.end()
	}
}

func TestAGrantedRepositoryIsProtectedToo(t *testing.T) {
	u := newUser(t)
	other := u.in("other")
	s, id := u.listed("")
	u.prints(u.grant(id, "--rw ~/other"), "")
	u.can(s, "cd ~/other && touch a && git add a && git commit -qm a", true)
	for _, script := range []string{"touch .git/hooks/pre-commit", "git config core.fsmonitor x", "mv .git moved"} {
		u.can(s, "cd ~/other && "+script, false)
	}
	other.outside("git config user.name Replaced")
	u.eventually("the guard to be back", func() bool {
		_, ok := s.do("test -w ~/other/.git/config")
		return !ok
	})
	u.can(s, "cd ~/other && git init -q in && git -C in commit -q --allow-empty -m a && git add in && git -C in config core.fsmonitor 'touch ran'", true)
	if last := s.end(); !strings.Contains(last, "other/in/.git/config") {
		t.Errorf("the last lines: %s", last)
	}
	other.outside("git status; test ! -e in/ran; git log --oneline | grep -q a")
}

func TestAHostIsGrantedAtOnce(t *testing.T) {
	u := newUser(t)
	port := u.greeter("::", "hello")
	for _, flags := range []string{"", "--allow-host other.test"} {
		s, id := u.listed(flags)
		for host, grant := range map[string]string{"git.test": "git.test", "127.0.0.1": "127.0.0.1:" + port} {
			u.can(s, dial(host, port), false)
			u.prints(u.grant(id, "--allow-host "+grant), "")
			u.can(s, dial(host, port), true)
		}
		u.can(s, dial("api.test", port), false)
		u.prints(u.grant(id, "--allow-host a.wild.test --save"), "")
		s.end()
		u.prints(u.run("", dial("a.wild.test", port)), "hello\n")
		u.outside("$SG allow --forget")
	}
}

func TestAGrantThatCannotBeAppliedIsAnErrorAndChangesNothing(t *testing.T) {
	u := newUser(t)
	u.outside("mkdir ~/data ~/secret docs; touch ~/data/a; ln -s ~/secret planted")
	s, id := u.listed("--hide docs")
	for flags, saying := range map[string]string{
		"--env A=1":           "--env cannot be given to a command that is running",
		"--net host":          "--net cannot",
		"--rw .git/hooks":     "protected",
		"--ro docs":           "hidden",
		"--ro .":              "cannot be taken back",
		"--ro ~":              "in use",
		"--ro planted":        "symbolic link",
		"--ro /proc/sys":      "its own /proc",
		"--rw /usr/share":     "Landlock",
		"--ro ~/absent":       "does not exist",
		"--allow-host a:port": "a port is a number",
	} {
		u.fails(u.grant(id, "--save --ro ~/data "+flags), saying)
	}
	u.can(s, "ls ~/data/a", false)
	u.prints(u.spawnguard("allow", "--list"), "")
	_, id = u.listed("--no-saved")
	u.fails(u.grant(id, "--save --ro ~/data"), "granted, but not saved")
	u.in("other")
	for flags, saying := range map[string]string{"--stage " + outsideTmp(t) + "/stage": "a stage has only", "--nested": "could be renamed"} {
		_, id := u.listed(flags)
		u.fails(u.grant(id, "--rw ~/other"), saying)
		u.prints(u.grant(id, "--ro ~/other"), "")
	}
}

func TestAskingAndTheJournal(t *testing.T) {
	u := newUser(t)
	port := u.greeter("::", "hello")
	web := u.serve(public, nil, new(witness).handle)
	u.outside("mkdir ~/data .vscode; touch .vscode/tasks.json; git add .; git commit -qm a")
	s, id := u.listed("--ask --journal")
	watch := u.command(testbed.Program("spawnguard"), "watch")
	answers, questions := must(watch.StdinPipe()), bufio.NewReader(must(watch.StdoutPipe()))
	must(0, watch.Start())
	t.Cleanup(func() { _, _ = watch.Process.Kill(), watch.Wait() })
	asks := func(script, host, answer string, want bool) {
		t.Helper()
		s.begin(script)
		if question := must(questions.ReadString('?')); !strings.Contains(question, id) || !strings.Contains(question, "wants to reach "+host+".\n") {
			t.Errorf("asked %q about %s", question, host)
		}
		must(io.WriteString(answers, answer+"\n"))
		if output, ok := s.finish(); ok != want {
			t.Errorf("after %q: %s", answer, output)
		}
	}
	asks(dial("git.test", port), "git.test:"+port, "once", true)
	asks(dial("git.test", port), "git.test:"+port, "r", true)
	u.can(s, dial("git.test", port), true)
	asks("curl -sS api.test:"+web, "api.test:"+web, "always", true)
	asks(dial(private, port), private+":"+port, "no", false)
	u.can(s, dial(private, port), false)
	u.can(s, dial("127.0.0.1", port), false)
	u.can(s, "curl -sS -p --noproxy '' 0.0.0.0:"+web, false)
	u.eventually("the answer to be saved", func() bool { return u.outside("$SG allow --list") == "--allow-host api.test:"+web+"\n" })

	u.prints(u.grant(id, "--ro ~/data"), "")
	u.can(s, "echo {} > .vscode/tasks.json", true)
	if last := s.end(); strings.Contains(last, "wants to reach") || strings.Contains(last, "remembered") {
		t.Errorf("it was drawn over the command's screen: %s", last)
	}
	log := u.outside("$SG log verify >/dev/null; $SG log")
	parts := []string{"exec sh", "git.test:" + port, private + ":" + port, "--ro " + u.home + "/data", "--allow-host api.test:" + web, "once", ".vscode/tasks.json"}
	if missing := slices.DeleteFunc(parts, func(part string) bool { return strings.Contains(log, part) }); len(missing) > 0 {
		t.Errorf("no %q in:\n%s", missing, log)
	}
	u.fails(u.run("--journal --rw "+u.home, "touch ~/.local/state/spawnguard/x"), "Read-only")
}

func TestAGrantReleasesAConnectionThatWaitsForAnAnswer(t *testing.T) {
	u := newUser(t)
	port := u.greeter("::", "hello")
	s, id := u.listed("--ask")
	isAsking := func() bool { return strings.Contains(u.outside("$SG ps --json"), `"git.test:`+port) }
	s.begin(dial("git.test", port))
	u.eventually("the question", isAsking)
	u.prints(u.grant(id, "--allow-host git.test"), "")
	if output, ok := s.finish(); !ok || isAsking() {
		t.Errorf("it still asks, or the connection failed: %s", output)
	}
	u.fails(u.grant(id, "--ro /usr --rw /usr"), "both")
	s.end()
}

func TestWhatOneRepositoryRunsFromAnotherPathIsProtected(t *testing.T) {
	u := newUser(t)
	other := u.in("other")
	u.outside("touch ~/other/included; git config include.path ~/other/included; git config core.hooksPath ~/other/hooks; git -C ~/other config core.hooksPath ~/app/hooks")
	s, id := u.listed("")
	u.prints(u.grant(id, "--rw ~/other"), "")
	u.can(s, "echo '[core] fsmonitor = x' >> ~/other/included", false)
	u.can(s, "for dir in ~/app ~/other; do mkdir $dir/hooks; printf '#!/bin/sh\\ntouch ~/ran' > $dir/hooks/pre-commit; chmod +x $dir/hooks/*; done", true)
	last := s.end()
	for _, in := range []user{u, other} {
		if in.outside("git commit -q --allow-empty -m a; test ! -e ~/ran"); !strings.Contains(last, in.dir+"/hooks/pre-commit") {
			t.Errorf("the last lines: %s", last)
		}
	}
}

func TestGuardsAreKeptUpThoughTheWayToThemIsRenamed(t *testing.T) {
	u := newUser(t).in("first/app")
	u.outside("mkdir -p ~/second/app; touch .env ~/second/app/.env")
	s, id := u.listed("--hide **/.env")
	u.prints(u.grant(id, "--rw ~/second/app"), "")
	u.can(s, "mv ~/first ~/1 && mv ~/second ~/2", true)
	u.outside("for dir in ~/first/app ~/second/app; do echo secret > $dir/new; mv $dir/new $dir/.env; done")
	u.eventually("both to be hidden again", func() bool {
		output, _ := s.do("cat ~/1/app/.env ~/2/app/.env")
		return strings.Count(output, "Permission denied") == 2
	})
}

func TestNoSandboxCanPoseAsAnother(t *testing.T) {
	u := newUser(t)
	_, id := u.listed("")
	address := strings.TrimSpace(u.outside("grep -om1 'spawnguard/.*/" + id + "' /proc/net/unix"))
	testbed.WriteFile(t, u.dir+"/pose.py", `import socket; s = socket.socket(socket.AF_UNIX); s.bind("\0`+address+`x"); s.listen(); print(flush=True)
while True:
    with s.accept()[0] as c: c.recv(999) and c.send(b'{"status": {"id": "posed"}}')`, 0o644)
	for _, host := range []string{"env", "bwrap --unshare-user --disable-userns --dev-bind / /"} {
		for confinement, believed := range map[string]bool{"": true, "$SG run --net host --": false} {
			script := "mkfifo ready; " + confinement + " python3 pose.py > ready & read line < ready; rm ready; $SG ps; kill $!; wait"
			if got := u.outside(host + " sh -c '" + script + "'"); strings.Contains(got, "posed") != believed {
				t.Errorf("under %q and %q: %s", host, confinement, got)
			}
		}
	}
}

func TestAServersPolicyHasTheSameGrants(t *testing.T) {
	u, certificate := newUser(t, "KEY="+key).trusting()
	var w witness
	port := u.serve(public, certificate, w.handle)
	testbed.WriteFile(t, u.home+"/policy.json", `{"allowedRoots": ["~/app"], "ask": true, "home": "h", "credentials": ["KEY=api.test"],
		"profile": "none", "commands": {"sh": {"mayRun": "any"}}}`, 0o644)
	testbed.WriteFile(t, u.dir+"/script", `for host in api.test other.test; do curl -sS -H "Authorization: $KEY" https://$host:`+port+` || exit; done; touch ~/done`, 0o644)
	server := u.command(testbed.Program("spawnguard-mcp"), "--policy", u.home+"/policy.json", "--tools", "agent")
	requests, replies := must(server.StdinPipe()), bufio.NewReader(must(server.StdoutPipe()))
	must(0, server.Start())
	t.Cleanup(func() { _, _ = requests.Close(), server.Wait() })
	fmt.Fprintln(requests, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}`)
	must(replies.ReadString('\n'))
	fmt.Fprintln(requests, `{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"run","arguments":{"command":["sh","script"]}}}`)

	u.outside("echo once | timeout 60 $SG watch >/dev/null 2>&1 & until test -e $($SG home path h 2>/dev/null)/done || ! kill -0 $!; do sleep 0.05; done; kill $!")
	if reply, seen := must(replies.ReadString('\n')), w.take(); !strings.Contains(reply, `"exitCode":0`) || strings.Count(seen, key) != 1 || !strings.Contains(seen, "other.test") {
		t.Errorf("%s\nThe servers saw %q", reply, seen)
	}
}
