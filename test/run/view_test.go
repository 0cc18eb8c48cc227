package run

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func repository(t *testing.T) string {
	t.Helper()
	dir := project(t)
	testbed.Tool(t, "git")
	want(t, outside(t, `git config --global user.name T && git config --global user.email t@example.com &&
		git init -q && mkdir sub && echo top > top && git add . && git commit -qm one`), "", 0)
	return dir
}

func TestHomeAndRootAreNotSharedUnlessNamed(t *testing.T) {
	home := filepath.Dir(project(t))
	for _, dir := range []string{home, "/"} {
		t.Chdir(dir)
		got := testbed.Run(t, shell("pwd; ls"))
		if want(t, got, home+"\n", 0); !strings.Contains(got.Stderr, "empty home") {
			t.Errorf("stderr is %q", got.Stderr)
		}
	}
	t.Chdir(home)
	want(t, testbed.Run(t, shell("ls", "--ro", ".")), "project\n", 0)
}

func TestChdir(t *testing.T) {
	dir := project(t)
	testbed.WriteFile(t, "../data/sub/file", "", 0o644)
	const script = "basename $PWD; touch new 2>/dev/null; echo $?"
	want(t, testbed.Run(t, shell(script, "--chdir", "../data/sub")), "sub\n0\n", 0)
	want(t, testbed.Run(t, shell(script, "--chdir", "../data/sub", "--ro", "../data")), "sub\n1\n", 0)
	want(t, testbed.Run(t, shell(script, "--ro", filepath.Dir(dir))), "project\n0\n", 0)
	want(t, testbed.Run(t, shell(script, "--chdir", "/usr")), "usr\n1\n", 0)
}

func TestPrivateDirectoriesStartEmpty(t *testing.T) {
	project(t)
	name := "left-by-" + filepath.Base(filepath.Dir(t.TempDir()))
	for range 2 {
		want(t, testbed.Run(t, shell(`for d in /tmp /dev/shm ~; do mkdir $d/`+name+` || exit; done`)), "", 0)
	}
}

func TestOnlyItsOwnProcessesAndLoopback(t *testing.T) {
	project(t)
	want(t, testbed.Run(t, shell(`set -- /proc/[0-9]*; echo $#; tail -n +3 /proc/net/dev | cut -d: -f1 | tr -d ' '; ls /proc/self/fd`)), "2\nlo\n0\n1\n2\n3\n", 0)
}

func TestEtcShowsOnlyWhatTheWorldCanRead(t *testing.T) {
	project(t)
	private := strings.Fields(outside(t, "find /etc -type f ! -perm -o=r").Stdout)
	if len(private) == 0 {
		testbed.Unavailable(t, "/etc holds no secret to test with")
	}
	for _, flags := range [][]string{nil, {"--ro", "/"}, {"--rw", "/etc"}} {
		args := append(flags, "sh", "-c", `for f; do true 2>/dev/null < "$f" && echo "$f"; done; head -c 4 /etc/passwd`, "sh")
		want(t, testbed.Run(t, launcher(append(args, private...)...)), "root", 0)
	}
}

func TestToolchainOnPathKeepsItsCredentials(t *testing.T) {
	prefix := filepath.Dir(project(t)) + "/.tool"
	testbed.WriteFile(t, prefix+"/bin/tool", "#!/bin/sh\ncd "+prefix+"; cat lib/data credentials", 0o755)
	testbed.WriteFile(t, prefix+"/lib/data", "data\n", 0o644)
	testbed.WriteFile(t, prefix+"/credentials", "secret\n", 0o644)
	t.Setenv("PATH", prefix+"/bin:"+os.Getenv("PATH"))
	want(t, outside(t, "tool"), "data\nsecret\n", 0)
	want(t, testbed.Run(t, shell("tool")), "data\n", 1)
}

func TestWorkspaceCannotWidenTheView(t *testing.T) {
	dir := repository(t)
	testbed.WriteFile(t, "../.ssh/key", "secret\n", 0o600)
	must(0, os.Symlink("../.ssh", "bin"))
	t.Setenv("PATH", os.Getenv("PATH")+":"+dir+"/bin")
	want(t, testbed.Run(t, shell("cat bin/key")), "", 1)

	testbed.WriteFile(t, "../other/.git", "gitdir: "+dir+"/.git\n", 0o644)
	want(t, testbed.Run(t, shell("cat "+dir+"/.git/HEAD", "--chdir", "../other")), "", 1)
}

func TestEnclosingRepositoryIsReadOnly(t *testing.T) {
	repository(t)
	t.Chdir("sub")
	want(t, testbed.Run(t, shell("cat ../top; git log --format=%s; touch mine && ! touch ../top")), "top\none\n", 0)
}

func TestLinkedWorktree(t *testing.T) {
	dir := repository(t)
	want(t, outside(t, "git worktree add -q ../linked"), "", 0)
	t.Chdir("../linked")
	want(t, testbed.Run(t, shell("git commit -q --allow-empty -m two && ! touch "+dir+"/.git/hooks/x && ! cat "+dir+"/top && ! touch .git")), "", 0)
	want(t, outside(t, "git log --format=%s"), "two\none\n", 0)
}

func TestConfiguredHooksAreProtected(t *testing.T) {
	repository(t)
	want(t, outside(t, "mkdir -p tools/git && touch team.inc && git config core.hooksPath tools/git && git config include.path ../team.inc"), "", 0)
	want(t, testbed.Run(t, shell("touch tools/other && ! touch tools/git/pre-commit && ! touch team.inc && ! mv tools moved")), "", 0)
}

func TestOwnProgramIsNotWritable(t *testing.T) {
	project(t)
	want(t, outside(t, `mkdir bin; cp $SG bin/; bin/spawnguard run -- sh -c 'touch bin/other && ! rm bin/spawnguard && ! mv bin old'`), "", 0)
}

func TestProtectedPathThatAppearsIsReported(t *testing.T) {
	dir := repository(t)
	got := testbed.Run(t, shell("touch sub/.envrc; echo ../evil > .git/commondir; echo '[core] pager=evil' > .git/config.worktree", "--report", "../r.json"))
	reported := map[string]bool{}
	for _, denial := range readReport("../r.json").Denials {
		reported[denial.Target] = strings.Contains(got.Stderr, denial.Target)
	}
	if len(reported) != 3 || !reported[dir+"/sub/.envrc"] || !reported[dir+"/.git/commondir"] || !reported[dir+"/.git/config.worktree"] {
		t.Errorf("reported %v; %+v", reported, got)
	}
	want(t, outside(t, "cat .git/commondir.blocked-*; git log --format=%s; grep evil .git/config.worktree"), "../evil\none\n", 1)
}

func TestRedirectIsMovedAsideWhileRunning(t *testing.T) {
	repository(t)
	started(t, shell("chmod u+w .git; echo ../evil > .git/commondir; chmod u-w .git; echo; exec sleep 300"))
	t.Cleanup(func() { _ = os.Chmod(".git", 0o755) })
	eventually(t, "commondir to go", func() bool { return len(must(filepath.Glob(".git/commondir.blocked-*"))) == 1 })
}

func TestReplacedFileIsGuardedAgain(t *testing.T) {
	repository(t)
	testbed.WriteFile(t, ".env", "old", 0o644)
	cmd := shell(`echo; read go
		until test -L .git/config && grep -q changed .git/config && grep -q '/.env ' /proc/self/mountinfo; do sleep 0.01; done
		git config core.pager evil; cat .env || echo guarded`, "--hide", ".env", "--timeout", "1m", "--report", "../r.json")
	stdin := must(cmd.StdinPipe())
	out := started(t, cmd)
	want(t, outside(t, "git config user.name changed; echo secret > new; mv new .env"), "", 0)
	must(io.WriteString(stdin, "\n"))
	if got := string(must(io.ReadAll(out))); cmd.Wait() != nil || got != "guarded\n" || len(readReport("../r.json").Denials) != 2 {
		t.Errorf("output %q, report %+v", got, readReport("../r.json"))
	}
	want(t, outside(t, "git config user.name; git config core.pager"), "changed\n", 1)
}

func TestRunEndsIfAReplacedFileIsHeldForWriting(t *testing.T) {
	repository(t)
	// The command opens the new file before it takes the guarded name.
	cmd := shell("exec 3>> .git/config.lock; echo; exec sleep 300", "--report", "../r.json", "--timeout", "1m")
	started(t, cmd)
	must(0, os.Rename(".git/config.lock", ".git/config"))
	_ = cmd.Wait()
	if report := readReport("../r.json"); cmd.ProcessState.ExitCode() != 137 || !strings.Contains(report.Denials[0].Hint, "ended") {
		t.Errorf("%v, %+v", cmd.ProcessState, report)
	}
}

func TestAllowExecBindsEveryDescendant(t *testing.T) {
	repository(t)
	loaders := must(filepath.Glob("/lib*/ld-linux*.so.*"))
	if len(loaders) == 0 {
		testbed.Unavailable(t, "no glibc loader")
	}
	for name, script := range map[string]string{
		"directly":           "id -u",
		"find -exec":         `find top -exec id -u \;`,
		"git alias":          "git -c 'alias.x=!id -u' x",
		"git pager":          "git -c core.pager='id -u; :' grep -O top",
		"loader":             "$LOADER /usr/bin/id -u",
		"copy":               "cp /usr/bin/id mine && ./mine -u",
		"loader on a copy":   "cp /usr/bin/id mine && $LOADER ./mine -u",
		"loader on /tmp":     "cp /usr/bin/id /tmp/mine && $LOADER /tmp/mine -u",
		"loader on /dev/shm": "cp /usr/bin/id /dev/shm/mine && $LOADER /dev/shm/mine -u",
	} {
		loader := []string{"--env", "LOADER=" + loaders[len(loaders)-1]}
		if control := testbed.Run(t, shell(script, loader...)); control.Stdout == "" {
			t.Errorf("%s: fails without the allowlist too: %+v", name, control)
		}
		if got := testbed.Run(t, shell(script, append(loader, "--allow-exec", "find,git,cp")...)); got.Stdout != "" {
			t.Errorf("%s: ran: %+v", name, got)
		}
	}
	for _, named := range []string{"/", "/usr"} {
		want(t, testbed.Run(t, shell("cat top; ! id", "--ro", named, "--allow-exec", "cat")), "top\n", 0)
	}
	testbed.WriteFile(t, "script", "#!/usr/bin/env bash\ncat top; ! cp /usr/bin/id script", 0o755)
	want(t, testbed.Run(t, launcher("--allow-exec", "cat,cp", "./script")), "top\n", 0)
}
