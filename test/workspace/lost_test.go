package workspace_test

import (
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/mcptest"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func TestAWorktreeOutsideIsNotPruned(t *testing.T) {
	for _, name := range []string{"run", "mcp", "stage"} {
		p := newProject(t, "git worktree add -q ../w; git worktree add -q ../gone; rm -r ../gone")
		if result := p.must(ways[name](p, "git worktree prune; git -c gc.worktreePruneExpire=now gc -q")); strings.Contains(result.Stderr, "spawnguard") {
			t.Errorf("%s: %+v", name, result)
		}
		p.expect("ls .git/worktrees; git -C ../w status -sb", "w\n## w\n")
	}
	p := newProject(t, "git worktree add -q ../w; git worktree add -q ../v")
	p.must(p.inside("git worktree prune", "--chdir", "../w"))
	p.expect("ls .git/worktrees", "v\nw\n")
}

func TestHiddenTrackedPathsStayAsTheyAre(t *testing.T) {
	const before = "benign priv/k; benign priv/mine; echo secret >.env; commit; echo edited >>.env; git update-index --skip-worktree priv/mine"
	const work = "echo two >file; git stash -q; git stash pop -q; git commit -qam x; benign new; commit y; git status --porcelain"
	for _, form := range []string{"", "git update-index --index-version 4", "git update-index --split-index"} {
		for _, staged := range []bool{false, true} {
			p := newProject(t, before+"\n"+form)
			flags := []string{"--hide", "priv", "--hide", ".env"}
			if staged {
				flags = append(flags, "--stage", "../stage")
			}
			if result := p.must(p.inside(work, flags...)); result.Stdout+result.Stderr != "" {
				t.Errorf("%s: %+v", form, result)
			}
			if staged {
				p.must(p.spawnguard("apply", "../stage"))
			}
			p.expect("git diff --name-status @^^; git ls-files -t; git fsck --no-dangling 2>&1; ls .git | grep spawnguard || true",
				"M\t.env\nM\tfile\nA\tnew\nH .env\nH file\nH new\nH priv/k\nS priv/mine\n")
			p.expect("git status --porcelain", " M .env\n")
		}
	}
}

func TestHiddenPathsStayMarkedForTheLastRun(t *testing.T) {
	p := newProject(t, "benign priv/k; commit")
	first := p.start("pause", "--hide", "priv")
	second := p.start("pause; commit", "--hide", "priv")
	first.finish()
	second.finish()
	p.expect("git ls-files -t", "H file\nH priv/k\n")
}

func TestWritesThatDoNotLastAreNamed(t *testing.T) {
	const script = "echo x >../sib; mkdir -p ~/.cache/tool; touch ~/.history /tmp/scratch"
	p := newProject(t, "")
	said := p.must(p.inside(script)).Stderr
	if p.says(said, p.home+"/sib: ", "is gone", "--rw "+p.home); strings.Count(said, "\n") != 1 {
		t.Error(said)
	}
	p.says(ways["mcp"](p, script).Stderr, p.home+"/sib")
	p.says(ways["no namespaces"](p, "echo x >~/sib").Stderr, p.home+"/sib")
	p.must(p.inside("echo x >../sib", "--rw", p.home))
	p.expect("cat ../sib", "x\n")

	p.outside("mkdir -p ../src/deep")
	p.says(p.must(p.inside("touch ../.env", "--chdir", "../src/deep")).Stderr, p.home+"/src/.env: ")
}

func TestWritesToAReplacedFileAreHeld(t *testing.T) {
	p := newProject(t, "echo old >../note")
	run := p.start("pause; echo late >>../note", "--rw", "../note")
	p.outside("echo host >../new; mv ../new ../note")
	said := run.finish()
	p.says(said, "note: was replaced from outside")
	p.says(p.must(p.spawnguard("diff", p.held(said))).Stdout, "-host\n+old\n+late\n")
}

func TestAGitDirectoryIsAppliedWholeOrNotAtAll(t *testing.T) {
	checkGitDirectoryIsWhole(t, "true", "true")
}

func TestSoIsOneInAStageWithoutDigests(t *testing.T) {
	const asInVersion1 = `python3 -c 'import json; f = "../stage/stage.json"; s = json.load(open(f)); del s["digests"]; json.dump(s, open(f, "w"))'`
	checkGitDirectoryIsWhole(t, "true", asInVersion1)
	checkGitDirectoryIsWhole(t, "git pack-refs --all", asInVersion1)
}

func checkGitDirectoryIsWhole(t *testing.T, prepare, afterRun string) {
	const commit = "echo two >file; git commit -qam two; touch loose"
	for outside, applies := range map[string]bool{
		"git read-tree HEAD":                    true,
		"touch -d 2001-01-01 other; git status": true,
		"echo x >>other; git add other":         false,
		"git commit -q --allow-empty -m own":    false,
		"echo mine >file":                       false,
		"git rm -q --cached other":              false,
	} {
		p := newProject(t, "echo x >other; commit; "+prepare)
		p.must(p.inside(commit, "--stage", "../stage"))
		p.outside(afterRun)
		p.outside(outside)
		before := p.state()
		result := p.spawnguard("apply", "../stage")
		if p.outside("rm loose"); applies {
			p.must(result)
			p.expect("git status --porcelain; git log -1 --format=%s; cat file", "two\ntwo\n")
		} else if lines := differences(p.state(), before); lines != nil || result.Status != 1 {
			t.Errorf("%s: %q, %+v", outside, lines, result)
		}
	}
	p := newProject(t, "")
	p.must(p.inside(commit, "--stage", "../stage"))
	p.says(p.spawnguard("apply", "../stage", ".git/refs").Stderr, "applied whole")
	p.expect("git log --format=%s", "first\n")
}

func TestAStagedStatusIsNoChange(t *testing.T) {
	p := newProject(t, "touch -d 2001-01-01 file")
	p.must(p.inside("git status; touch new", "--stage", "../stage"))
	p.outside("echo x >mine; git add mine")
	p.must(p.spawnguard("apply", "../stage"))
	p.expect("git status --porcelain", "A  mine\n?? new\n")
}

func TestWhatBelongsTogetherStaysTogether(t *testing.T) {
	for name, c := range map[string]struct{ inside, outside string }{
		"renamed to a protected name": {"mv d/a .envrc", ""},
		"renamed and edited":          {"mv d/a .envrc; echo more >>.envrc", ""},
		"renamed onto a conflict":     {"mv d/a new", "echo mine >new"},
		"renamed from a conflict":     {"mv d/a new", "echo mine >d/a"},
		"directory moved":             {"mv d e; echo more >>e/a", "mkdir e; echo mine >e/a; cp d/b e/b; echo >>e/b"},
		"directory replaced":          {"rm -r d; echo file >d", "echo mine >d/a"},
		"file replaced":               {"rm file; mkdir file; touch file/x file/.envrc", ""},
	} {
		p := newProject(t, "mkdir d; echo a >d/a; echo b >d/b")
		p.must(p.inside(c.inside+"; touch other", "--stage", "../stage"))
		p.outside(c.outside)
		before := p.state()
		result := p.spawnguard("apply", "../stage")
		p.outside("rm other")
		if lines := differences(p.state(), before); lines != nil || result.Status != 1 {
			t.Errorf("%s: %q, %+v", name, lines, result)
		}
	}
}

func TestApplyOnAFullDisk(t *testing.T) {
	testbed.Tool(t, "unshare")
	for _, place := range []string{"../stage", "../disk/stage"} {
		p := newProject(t, "mkdir ../disk")
		script := strings.ReplaceAll(`mount -t tmpfs -o size=2m none ../disk; cd ../disk; mkdir tree; cd tree; echo old | tee a z >gone
			$SG run --stage STAGE -- sh -c 'echo new | tee a >z; seq 30000 >big; rm gone' 2>&1 || exit 77
			cat /dev/zero >../filler 2>/dev/null
			$SG apply STAGE; echo "first $?"; cat a z; ls -A; rm ../filler
			$SG apply STAGE >/dev/null; echo "second $?"; cat a z; ls -A`, "STAGE", p.dir+"/"+place)
		result := testbed.Run(t, p.command("unshare", "-rm", "sh", "-c", script))
		if result.Status == 77 && strings.Contains(result.Stdout, "extended attributes") {
			continue // tmpfs has none before Linux 6.6
		}
		p.says(result.Stdout, "first 1\nold\nold\n", "second 0\nnew\nnew\na\nbig\nz\n")
		p.says(result.Stderr, "refused big: ", "no space left", "run the same command again")
		if first, _, _ := strings.Cut(result.Stdout, "second"); strings.Contains(first, "deleted gone") == strings.Contains(first, "\ngone\n") {
			t.Errorf("what was said of the deletion is not what happened: %+v", result)
		}
	}
}

func TestADeletedWorkingDirectoryIsAnError(t *testing.T) {
	p := newProject(t, "")
	for _, args := range []string{"run -- true", "run --stage ~/stage -- true", "run --explain -- true", "run --learn ~/p.json -- true", "run --hide '*.env' -- true", "diff stage", "apply stage"} {
		result := p.try("mkdir d; cd d; rmdir ../d; timeout 60 $SG " + args)
		if result.Status != 125 || !strings.Contains(result.Stderr, "working directory") {
			t.Errorf("%s: %+v", args, result)
		}
	}
}

func TestAVeryLongPathBlocksNothingElse(t *testing.T) {
	p := newProject(t, "")
	p.must(p.inside(`echo two >file; perl -e 'mkdir "x" x 200 and chdir "x" x 200 for 1..30'`, "--stage", "../stage"))
	p.says(p.must(p.spawnguard("diff", "../stage")).Stdout, "+two", "too long")
	p.says(p.spawnguard("apply", "../stage").Stderr, "too long")
	p.expect("cat file", "two\n")
}

func TestAPipeKeepsItsPlaceAndGetsItsMode(t *testing.T) {
	p := newProject(t, "mkfifo -m 644 pipe")
	p.must(ways["stage"](p, "chmod 600 pipe"))
	p.expect("stat -c '%F %a' pipe", "fifo 600\n")
}

func TestDiffLooksAtARunThatIsGoing(t *testing.T) {
	p := newProject(t, "")
	run := p.start("printf 'one\\ntwo\\nthree\\n' >file; printf '\\0' >blob; pause; mkdir later; echo x >later/x", "--stage", "../stage")
	p.says(p.must(p.spawnguard("diff", "../stage")).Stdout, "+three")
	const want = "added        binary        blob\nchanged      +2 -0         file\nfiles: 2, lines: +2 -0\n"
	if got := p.must(p.spawnguard("diff", "--stat", "../stage")); got.Stdout != want || !strings.Contains(got.Stderr, "in use") {
		t.Errorf("%+v", got)
	}
	run.finish()
	p.must(p.spawnguard("apply", "../stage"))
	p.expect("cat later/x", "x\n")
}

func TestAChangeDuringAStagedRunIsAConflict(t *testing.T) {
	for _, outside := range []string{"echo mine >d/f", "rm d/f", "mv d ../gone; mv ../twin d"} {
		for _, killed := range []bool{false, true} {
			p := newProject(t, "mkdir d ../twin; echo own >d/f; echo twin >../twin/f; echo x >other")
			run := p.start("echo in >>d/f; echo y >other; pause", "--stage", "../stage")
			if p.outside(outside); killed {
				mcptest.Must(t, run.Process.Kill())
			}
			run.finish()
			p.says(p.spawnguard("apply", "../stage").Stderr, "refused d/f: changed outside")
			p.expect("cat other; grep -sx in d/f || true", "y\n")
		}
	}
}

func TestADryRunsStageGoesWithAKilledServer(t *testing.T) {
	p := newProject(t, "mkdir -p ../tmp/caf\xe9") // not UTF-8
	site := p.site()
	site.Env = append(site.Env, "TMPDIR="+p.home+"/tmp/caf\xe9")
	server := site.Server("--allow-write", "sh,sleep")
	peer, err := mcptest.StartPeer(server)
	mcptest.Must(t, err)
	t.Cleanup(func() { _ = peer.Close() })
	peer.Initialize(t, "2025-06-18", mcptest.Object{})
	peer.Begin("tools/call", mcptest.Object{"name": "execute_command", "arguments": mcptest.Object{"command": "sh", "args": []string{"-c", ">made; sleep 300"}, "dryRun": true}})
	mcptest.Eventually(t, "the stage", func() bool { return p.outside("find ../tmp -name made || true") != "" })
	mcptest.Must(t, server.Process.Kill())
	mcptest.Eventually(t, "its removal", func() bool { return p.outside("ls ../tmp/*") == "" })
}
