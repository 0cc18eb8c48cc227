package stage_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// asMember runs a script as user 54321, whose second group is 54400, with the
// launcher as $SG and a staged shell as staged.
func (p *project) asMember(script string) testbed.Result {
	p.t.Helper()
	prelude := fmt.Sprintf(`SG=%s S=%s; staged() { line=$1; shift; $SG run --stage $S "$@" -- sh -ec "$line"; }; `, testbed.Program("spawnguard"), p.stage)
	return testbed.Run(p.t, p.command("setpriv", "--reuid", "54321", "--regid", "54321", "--groups", "54400", "sh", "-ec", prelude+script))
}

func newMembersProject(t *testing.T, setup, thenAsRoot string) *project {
	if os.Geteuid() != 0 {
		t.Skip("only root can become a user with a second group")
	}
	return newProject(t, "chmod 755 ../..; "+setup+"; chown -hR 54321:54321 ..; "+thenAsRoot)
}

func TestAFileOfASecondGroup(t *testing.T) {
	p := newMembersProject(t, "mkdir d; for f in f d/g idle theirs closed; do echo a >$f; done",
		"chgrp 54400 f idle; chgrp 0 d; chown 54322:54400 theirs closed; chmod 664 theirs")
	p.must(p.asMember(`staged 'echo x >>f; touch d/new; echo x >>d/g; echo x >>theirs; ! echo x >>closed'`))
	p.expect("cat f d/g theirs; ls d", "a\na\na\ng\n")

	// A copy that the run left alone does not hide what happens outside.
	p.outside("echo later >idle")
	if got := p.must(p.asMember(`staged 'cat idle f'; $SG apply $S`)); got != "later\na\nx\nchanged d/g\nadded d/new\nchanged f\nchanged theirs\n" {
		t.Error(got)
	}
	p.expect("cat f theirs; stat -c '%g %a' f theirs", "a\nx\na\nx\n54400 644\n54400 664\n")
}

func TestAProjectOfASecondGroup(t *testing.T) {
	const commit = "git -c user.name=A -c user.email=a@example.com commit -qm"
	const work = "echo x >>f; mv link moved; rm -r gone; rm -r d; mkdir d d/new; touch d/new/file; git add .; " + commit + " second"
	const show = "git status --short; git log --format=%s; cat f; find . -path ./.git -prune -o -printf '%p %g %y\n' | sort"
	var shown [2]string
	for i, script := range []string{work, "staged '" + work + "'; staged 'test ! -e gone -a ! -e d/old'; $SG apply $S >/dev/null"} {
		p := newMembersProject(t, "mkdir d gone; touch d/old gone/old; echo a >f; ln -s f link; git init -q; git add .; "+commit+" first",
			"chgrp -hR 54400 ..; find .. -type d -exec chmod g+ws {} +")
		shown[i] = p.must(p.asMember(script + "; " + show))
	}
	if shown[0] != shown[1] {
		t.Errorf("unconfined:\n%s\nstaged and applied:\n%s", shown[0], shown[1])
	}
}

func TestCopiesGoAfterAKilledRun(t *testing.T) {
	p := newMembersProject(t, "echo a >f", "chgrp 54400 f")
	got := p.must(p.asMember(`mkfifo ../up; $SG run --stage $S -- sh -c 'echo; sleep 300' >../up & read x <../up; kill -9 $!; wait || true
		echo later >f; flock $S true; $SG diff $S`))
	if got != "" {
		t.Error(got)
	}
}

func TestTheHintForAForeignFileThatWasNotCopied(t *testing.T) {
	p := newMembersProject(t, "mkdir -p many/deep; (cd many; seq 2100 | xargs touch); touch many/deep/f roots", "chgrp 54400 many/deep/f; chown 0 roots")
	for script, name := range map[string]string{"echo x >>many/deep/f": "many/deep/f", "mv roots mine": "roots"} {
		flag := "--rw " + p.tree + "/" + name
		if got := p.asMember("staged '" + script + "'"); got.Status == 0 || !strings.Contains(got.Stderr, flag+" ") {
			t.Errorf("%s: %+v", script, got)
		}
		p.must(p.asMember("staged '" + script + "' " + flag))
	}
}

// With no stage, a tracked protected directory is an overlay too.
func TestAProtectedDirectoryOfASecondGroup(t *testing.T) {
	const commit = "git add .; git -c user.name=A -c user.email=a@example.com commit -qm a"
	p := newMembersProject(t, "git init -qb one; mkdir -p .claude/commands; echo 1 >.claude/commands/a; "+commit+"; git checkout -qb two; echo 2 >.claude/commands/a; "+commit,
		"chgrp -R 54400 .; find . -type d -exec chmod g+ws {} +")
	if got := p.asMember("$SG run -- git checkout -q one; cat .claude/commands/a; git status --short"); got != (testbed.Result{Stdout: "1\n"}) {
		t.Errorf("%+v", got)
	}
	const edit = " -- sh -c 'echo 3 >>.claude/commands/a'"
	flag := "--rw " + p.tree + "/.claude/commands/a"
	if got := p.asMember("$SG run" + edit); !strings.Contains(got.Stderr, "group does not exist in the sandbox") || !strings.Contains(got.Stderr, flag) {
		t.Errorf("%+v", got)
	}
	p.must(p.asMember("$SG run " + flag + edit))
	p.expect("cat .claude/commands/a", "1\n3\n")
}
