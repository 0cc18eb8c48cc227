package stage_test

import (
	"bufio"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func TestStagedRemovalLeavesTheTreeUntilApplied(t *testing.T) {
	p := newProject(t, "mkdir -p src/lib; echo one >src/a; echo two >src/lib/b; echo keep >README")
	before := p.list()
	if got := p.staged("rm -rf src; ls"); got != "README\n" {
		t.Errorf("inside: %q", got)
	}
	if lines := p.list().differences(before); lines != nil {
		t.Fatalf("the real tree changed: %q", lines)
	}
	const want = `diff --git a/src/a b/src/a
deleted file mode 100644
--- a/src/a
+++ /dev/null
@@ -1,1 +0,0 @@
-one
diff --git a/src/lib/b b/src/lib/b
deleted file mode 100644
--- a/src/lib/b
+++ /dev/null
@@ -1,1 +0,0 @@
-two
`
	if got := p.diff(); got != want {
		t.Errorf("diff:\n%s", got)
	}
	p.must(p.apply())
	p.expect("ls -A", "README\n")
	p.outside("rm -r ../stage")
}

func TestLaterRunsGoOnAndStartAfreshAfterApply(t *testing.T) {
	p := newProject(t, "echo 0 >log")
	p.staged("echo 1 >>log")
	p.staged("echo 2 >>log")
	p.must(p.apply())
	p.expect("cat log", "0\n1\n2\n")
	p.staged("echo 3 >>log")
	p.must(p.apply())
	p.outside("echo 4 >>log")
	if got := p.staged("cat log"); got != "0\n1\n2\n3\n4\n" || p.diff() != "" {
		t.Errorf("the stage still shadows the file: %q", got)
	}
}

func TestApplyTakesOnlyTheNamedPaths(t *testing.T) {
	p := newProject(t, "mkdir old; touch old/x")
	p.staged("rm -r old; mkdir -p old new/deep; touch old/y old/z new/deep/a new/b")
	p.must(p.apply("new/deep", filepath.Join(p.tree, "old/y")))
	p.must(p.apply("new/deep"))
	p.expect("find . -type f | sort", "./new/deep/a\n./old/x\n./old/y\n")
	if got := p.staged("find . -type f | sort"); got != "./new/b\n./new/deep/a\n./old/y\n./old/z\n" {
		t.Errorf("inside: %q", got)
	}
	if result := p.apply("typo"); result.Status != 125 || !strings.Contains(result.Stderr, "typo") {
		t.Errorf("an unknown path: %+v", result)
	}
}

func TestApplyRefusesWhatChangedOutside(t *testing.T) {
	for name, c := range map[string]struct{ inside, outside string }{
		"edited":                {"echo in >d/f", "echo out >d/f"},
		"edited, time restored": {"echo in >d/f", "touch -r d/f ../t; echo wno >d/f; touch -r ../t d/f"},
		"edited, then deleted":  {"rm -r d", "echo out >d/f"},
		"deleted":               {"echo in >d/f", "rm d/f"},
		"created":               {"echo in >d/g", "echo out >d/g"},
		"created in a deletion": {"rm -r d", "rm d/f; echo out >d/g"},
		"mode":                  {"echo in >d/f", "chmod 600 d/f"},
		"directory swapped":     {"echo in >d/f", "mv d ../gone; mv ../twin d"},
		"directory now a link":  {"echo in >d/f; touch d/g", "rm -r d; ln -s ../twin d"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, "mkdir d ../twin; echo own >d/f; cp -p d/f ../twin")
			p.staged(c.inside + "; touch other")
			p.outside(c.outside)
			p.staged("true")
			want := p.list()
			want["/other"] = `-rw-r--r-- ""`
			expectContains(t, p.diff(), "not to be applied: changed outside")
			for range 2 {
				result := p.apply()
				if lines := p.list().differences(want); result.Status != 1 || lines != nil {
					t.Errorf("status %d, %q", result.Status, lines)
				}
				expectContains(t, result.Stderr, "changed outside since the stage began")
			}
			p.expect("test ! -d ../twin || cat ../twin/* | grep -v own || true", "")
		})
	}
}

func TestApplyFollowsNoSymlink(t *testing.T) {
	p := newProject(t, "mkdir d ../victim; touch d/f; echo safe >../victim/f; ln -s ../victim link; ln -s ../victim/f file; ln ../victim/f hard")
	p.staged("rm -r d link file; ln -s ../victim d; mkdir link; echo x >link/f; echo x >file; echo x >hard; ln -s ../victim/f peek")
	if diff := p.diff(); strings.Contains(diff, "+safe") {
		t.Errorf("diff read through a link:\n%s", diff)
	}
	p.must(p.apply())
	p.expect("cat ../victim/* link/f file hard; readlink d", "safe\nx\nx\nx\n../victim\n")
}

func TestApplyKeepsProtectedPathsAndDropsSetuid(t *testing.T) {
	testbed.Tool(t, "git")
	p := newProject(t, "git init -q")
	p.staged(`echo evil >.envrc; mkdir -p .vscode sub/.git/hooks linked; touch .vscode/tasks.json sub/.git/hooks/pre-commit
		echo "gitdir: ../x" >linked/.git; ln -s x .config
		touch tool; chmod 6755 tool; git add tool; git -c user.name=a -c user.email=a@example.com commit -qm staged`)
	if result := p.spawnguard("run", "--stage", p.stage, "--", "touch", ".git/hooks/pre-commit"); result.Status == 0 {
		t.Error("wrote a hook inside")
	}
	result := p.apply()
	expectContains(t, result.Stderr, "refused .envrc: protected")
	p.expect("ls -A; stat -c %a tool; git log --format=%s", ".git\ntool\n755\nstaged\n")

	p.staged("ln -s ../x .git/modules; git branch more")
	expectContains(t, p.apply().Stderr, "refused .git/modules: protected")
	p.expect("test ! -L .git/modules; git branch --list more", "")
}

func TestSeveralWritablePaths(t *testing.T) {
	p := newProject(t, "mkdir ../data; echo old >../note")
	p.staged("touch a ../data/b; echo new >../note", "--rw", "../data", "--rw", "../note")
	p.expect("ls . ../data; cat ../note", ".:\n\n../data:\nold\n")
	expectContains(t, p.diff(), "b/tree/a", "b/data/b", "-old\n+new\n")
	p.must(p.apply("data/b", "a", "../note"))
	p.expect("ls . ../data; cat ../note", ".:\na\n\n../data:\nb\nnew\n")
}

func TestAStageInsideTheTreeIsOutOfReach(t *testing.T) {
	p := newProject(t, "touch a")
	p.stage = filepath.Join(p.tree, "try")
	if got := p.staged("ls -A try; rm -rf ./* 2>/dev/null || true"); got != "" {
		t.Errorf("the stage shows: %q", got)
	}
	p.must(p.apply())
	p.expect("ls . ; test -f try/stage.json", "try\n")
}

func TestUnusableStagesAreNamed(t *testing.T) {
	p := newProject(t, "mkdir sub ../full; touch ../full/mine")
	p.staged("touch sub/a")
	for want, args := range map[string][]string{
		"not a stage and not empty": {"run", "--stage", "../full", "--", "true"},
		"not a stage;":              {"diff", "../full"},
		"no such file":              {"apply", "../absent"},
		"overlaps":                  {"run", "--stage", p.stage, "--chdir", "sub", "--", "true"},
	} {
		if result := p.spawnguard(args...); result.Status != 125 || !strings.Contains(result.Stderr, want) {
			t.Errorf("%v: %+v", args, result)
		}
	}
	p.expect("ls -A ../full", "mine\n")
}

func TestAMountInTheTreeIsNamedWithAWayRound(t *testing.T) {
	testbed.Tool(t, "unshare")
	p := newProject(t, "mkdir src 'a volume'")
	result := testbed.Run(t, p.command("unshare", "-rm", "sh", "-c", `mount -t tmpfs none 'a volume'
		"$0" run --stage ../stage -- true
		"$0" run --stage ../stage --ro . --rw src --rw 'a volume' -- touch src/a 'a volume/b' && "$0" diff ../stage`, testbed.Program("spawnguard")))
	expectContains(t, result.Stderr, "a volume is mounted in it")
	expectContains(t, result.Stdout, "b/src/a", "b/a volume/b")
}

func TestAStageServesOneRunAtATime(t *testing.T) {
	p := newProject(t, "")
	first := p.command(testbed.Program("spawnguard"), "run", "--stage", p.stage, "--", "sh", "-c", "touch a; echo ready; cat")
	stdin, _ := first.StdinPipe()
	defer stdin.Close()
	stdout, _ := first.StdoutPipe()
	first.Stderr = os.Stderr
	if err := first.Start(); err != nil {
		t.Fatal(err)
	}
	_, _ = bufio.NewReader(stdout).ReadString('\n')
	expectContains(t, p.spawnguard("run", "--stage", p.stage, "--", "true").Stderr, "in use")
	expectContains(t, p.apply().Stderr, "in use")
	_ = first.Process.Kill()
	_ = first.Wait()
	if got := p.staged("ls"); got != "a\n" {
		t.Errorf("after the first run was killed: %q", got)
	}
}
