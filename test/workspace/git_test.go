package workspace_test

import (
	"flag"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

const (
	remote   = "echo /remote.git >>.git/info/exclude; git init -q --bare remote.git;"
	branches = `mkdir .vscode; echo 1 >.vscode/settings.json; commit; git branch one
		git switch -qc two; echo 2 >.vscode/settings.json; benign .vscode/sub/task; echo 2 >file; commit
		git switch -qc none; git rm -qr .vscode; commit; git switch -q main;`
	// library has git find example.com's repositories in the project.
	library    = "export GIT_CONFIG_COUNT=2 GIT_CONFIG_KEY_1=url.file://$PWD/.insteadOf GIT_CONFIG_VALUE_1=https://example.com/;"
	installLFS = "git lfs install --local >/dev/null;"
	useLFS     = "git lfs track '*.bin' >/dev/null; seq 99 >a.bin; commit"
	namesake   = "benign site/x; ln -s site docs; ln -s site origin; commit; git remote add docs https://example.com/d; git update-ref refs/remotes/docs/main @; sleep 0.1"
	linkedHook = "benign check; mkdir -p .githooks; ln -s ../check .githooks/pre-commit; commit;"
	dotfiles   = "echo 1 >.mcp.json; commit; git switch -qc two; echo 2 >.mcp.json; commit; git switch -qc none; git rm -q .mcp.json; commit; git switch -q main"
)

func TestOrdinaryWorkEndsAsItDoesUnconfined(t *testing.T) {
	for name, c := range map[string]struct{ before, work string }{
		"remote":                    {"", "git remote add origin git@example.com:a/b.git; git remote add x https://example.com/x; git remote rename x y"},
		"remote's namesake":         {namesake, "commit; git branch -qu docs/main; git worktree add -q w"},
		"namesake renamed":          {namesake, "git remote rename docs other"},
		"linked hook":               {linkedHook + "git config core.hooksPath .githooks", "git worktree add -q w"},
		"switch to a linked hook":   {"benign .githooks/pre-push; commit; git switch -qc two;" + linkedHook + "git switch -q main; git config core.hooksPath .githooks", "git switch -q two"},
		"worktree's settings":       {"git config extensions.worktreeConfig true; git config --worktree core.editor vi", "git worktree add -q w"},
		"older worktree's settings": {"git worktree add -q w; git config extensions.worktreeConfig true; git config --worktree core.editor vi", "git -C w config --worktree user.name W"},
		"remote behind a link":      {"benign data/x; ln -s data store; echo b.git >.gitignore; commit; git remote add backup store/b.git; sleep 0.1", "git init -q --bare store/b.git; git push -q backup main"},
		"namesake's repository":     {"nested ../r; ln -s ../r up; git remote add up https://example.com/a; sleep 0.1", "commit"},
		"remote named after a link": {"nested ../r; ln -s ../r up; commit; sleep 0.1", "git remote add up https://example.com/a"},
		"namesake switched away":    {"git branch b; nested ../r; ln -s ../r up; commit; git remote add up https://example.com/a", "git switch -q b"},
		"empty subsection":          {"git config url..insteadOf x:", "git config user.name B"},
		"a wider search":            {"mkdir -p z/b/c/d/e/.vscode $(seq 320); nested z/b/c/d/f; sleep 0.1", "rmdir $(seq 320)"},
		"push -u":                   {remote, "git remote add origin remote.git; git push -qu origin main; git branch -m trunk"},
		"identity":                  {"", "git config user.email other@example.com; git config pull.rebase true"},
		"switch":                    {branches, "git switch -q two"},
		"switch and commit":         {branches, "git switch -q two; echo 3 >file; commit"},
		"switch away":               {branches, "git switch -q none"},
		"switch back":               {branches + "git switch -q none", "git switch -q two"},
		"merge":                     {branches, "echo x >x; commit; git merge -q --no-edit two"},
		"stash":                     {branches + "echo mine >.vscode/settings.json", "git stash -q"},
		"switch a file":             {dotfiles, "git switch -q two 2>/dev/null"},
		"switch a file away":        {dotfiles, "git switch -q none 2>/dev/null"},
		"reset a file":              {dotfiles, "git reset -q two"},
		"switch hooks":              {toHooks + "benign tools/hooks/pre-commit; commit; git switch -qc two; script tools/hooks/pre-commit true; commit; git switch -q main", "git switch -q two"},
		"worktree add":              {branches, "git worktree add -q w two; git -C w commit -q --allow-empty -m w"},
		"worktree remove":           {"git worktree add -q w", "git worktree add -q v; git worktree remove v; git worktree remove w"},
		"submodule add":             {"nested origin; echo /origin >.gitignore", library + "git submodule -q add https://example.com/origin lib; commit"},
		"submodule update":          {library + "nested origin; echo /origin >.gitignore; git submodule -q add https://example.com/origin lib; commit; git submodule -q deinit lib; rm -r .git/modules", library + "git submodule -q update --init"},
		"submodule deinit":          {submodule, "git -C lib commit -q --allow-empty -m x; commit; git submodule -q deinit lib"},
		"init and clone":            {"", "nested a; git clone -q a b; git -C b config user.name B"},
		"rebase":                    {"", "stopped"},
		"gc":                        {branches, "git gc -q"},
		"sparse checkout":           {"benign a/x; benign b/y; commit", "git sparse-checkout set a"},
		"sparse settings":           {branches + "benign a/x; benign b/.mcp.json; commit", "git status >/dev/null; git sparse-checkout set a 2>/dev/null"},
		"sparse index":              {branches + "benign a/x; commit", "git sparse-checkout set --sparse-index a 2>/dev/null"},
		"skip a file":               {dotfiles, "git update-index --skip-worktree .mcp.json"},
		"preferences":               {"", "git config maintenance.strategy incremental; git config blame.ignoreRevsFile .git-blame-ignore-revs"},
		"LFS":                       {installLFS, useLFS},
		"LFS install":               {"", installLFS + useLFS},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if strings.HasPrefix(name, "LFS") {
				testbed.Tool(t, "git-lfs")
			}
			control := newProject(t, c.before)
			control.outside(c.work)
			for way, confine := range ways {
				if name == "LFS install" && way == "stage" {
					continue // there .git/hooks is read-only
				}
				p := newProject(t, c.before)
				result := confine(p, c.work)
				if lines := differences(p.state(), control.state()); lines != nil || result.Status != 0 || strings.Contains(result.Stderr, "spawnguard") {
					t.Errorf("%s: %q\n%+v", way, lines, result)
				}
			}
		})
	}
}

func TestHeldContentIsReviewedAndAccepted(t *testing.T) {
	// What husky's install step does.
	const install = `git config core.hooksPath .husky/_; git config user.name Kept; echo '*' >.gitignore.new
		for hook in pre-commit pre-push commit-msg post-merge; do script .husky/_/$hook 'touch ~/ran'; done; mv .gitignore.new .husky/_/.gitignore`
	const before = "benign .husky/pre-commit; commit"
	control, p := newProject(t, before), newProject(t, before)
	control.outside(install)
	p.must(p.inside(install))
	said := p.must(p.inside(install)).Stderr
	p.says(said, ".git/config: core.hookspath is held back", ".husky: new content for 5 files")
	p.expect("git config user.name; ls .husky; commit; ls ~/.local/state/spawnguard/workspace/held | wc -l", "Kept\npre-commit\n1\n")
	control.outside("git commit -qn --allow-empty -m more")

	held := p.held(said)
	p.says(p.must(p.spawnguard("diff", held)).Stdout, "hooksPath = .husky/_", "+touch ~/ran")
	if result := p.spawnguard("apply", held); result.Status != 1 || p.ran() || p.outside("ls .husky") != "pre-commit\n" {
		t.Errorf("without the flag: %+v", result)
	}
	p.must(p.spawnguard("apply", "--protected", held))
	if lines := differences(p.state(), control.state()); lines != nil {
		t.Errorf("%q", lines)
	}
	p.expect("test ! -e "+held, "")
	if again := p.must(p.inside(install)); again.Stderr != "" {
		t.Errorf("a second install: %+v", again)
	}
}

func TestEditsAndDeletionsAreHeld(t *testing.T) {
	p := newProject(t, branches+"echo 1 >.mcp.json; echo mine >.vscode/local; echo local >.gitignore; commit")
	before := p.state()
	said := p.must(p.inside("echo new >.mcp.json; rm .vscode/*; echo x >.vscode/tasks.json")).Stderr
	p.says(said, ".mcp.json: new content is held", "settings.json: is protected, so its deletion", "local: is protected", "tasks.json: new")
	if lines := differences(p.state(), before); lines != nil {
		t.Errorf("%q", lines)
	}
	p.must(p.spawnguard("apply", "--protected", p.held(said)))
	p.expect("cat .mcp.json; ls .vscode", "new\ntasks.json\n")
}

func TestUncommittedSettingsComeBackFromTheStash(t *testing.T) {
	for _, confine := range []way{(*project).try, ways["run"], ways["stage"]} {
		p := newProject(t, branches+"echo mine >.vscode/settings.json")
		p.must(confine(p, "git stash -q"))
		p.must(confine(p, "git stash pop -q"))
		p.expect("cat .vscode/settings.json; git stash list", "mine\n")
	}
}

func TestAHookCommittedOutsideIsTheUsers(t *testing.T) {
	const before = "benign .husky/pre-commit; benign .husky/pre-push; git config core.hooksPath .husky; commit; echo : >>.husky/pre-push"
	const edit = "echo : >>.husky/pre-commit; git commit -qm hook .husky/pre-commit"
	for work, warns := range map[string]bool{"true": false, "evil .husky/pre-push; commit": true, "git rm -qf --cached .husky/pre-push; git commit -qm x": true} {
		p := newProject(t, before)
		run := p.start("pause;" + work)
		p.outside(edit)
		if said := run.finish(); strings.Contains(said, "not yours") != warns {
			t.Errorf("%s: %q", work, said)
		}
	}
}

func TestBlameIsNotPointedOutOfTheProject(t *testing.T) {
	p := newProject(t, "")
	for _, name := range []string{"../revs", "'~/revs'", "$HOME/revs"} {
		p.says(p.inside("git config blame.ignoreRevsFile "+name).Stderr, "blame.ignorerevsfile is held back")
	}
}

func TestAStagedLocalCloneNeedsNoHardlinks(t *testing.T) {
	control, p := newProject(t, ""), newProject(t, "")
	control.outside("git clone -q . c")
	p.must(ways["stage"](p, "git clone -q --no-hardlinks . c"))
	if lines := differences(p.state(), control.state()); lines != nil {
		t.Errorf("%q", lines)
	}
}

func TestOldHeldStagesAreRemoved(t *testing.T) {
	p := newProject(t, "")
	old := p.held(p.inside("git config alias.a b").Stderr)
	p.outside("touch -d '31 days ago' " + old + "; cd " + old + "/..; seq 60 | xargs mkdir")
	latest := p.held(p.inside("git config alias.c d").Stderr)
	p.expect("test ! -e "+old+"; cd "+latest+"/..; ls | wc -l", "50\n")
}

func TestRandomGitWorkEndsAsItDoesUnconfined(t *testing.T) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	_ = flag.Set("rapid.checks", "15")
	branch := rapid.SampledFrom([]string{"main", "one", "two", "none", "new"})
	step := rapid.Custom(func(r *rapid.T) string {
		return strings.ReplaceAll(rapid.SampledFrom([]string{
			"git switch -q B", "git switch -q B", "git switch -qc B", "git branch -D B", "git branch -m B", "git merge -q --ff-only B",
			"git reset -q --hard B", "git reset -q B -- file", "git checkout B -- file", "echo B >>file", "benign dir/B", "git add dir file; git commit -qm B",
			"git stash -q", "git stash pop -q", "git tag B-tag", "git remote add origin remote.git", "git remote remove origin",
			"git push -qu origin B", "git fetch -q", "git worktree add -q w-B B", "git gc -q", "git config user.name B", "git mv file B.txt",
		}).Draw(r, "command"), "B", branch.Draw(r, "branch"))
	})
	rapid.Check(t, func(r *rapid.T) {
		control, p := newProject(t, remote+branches), newProject(t, remote+branches)
		for _, steps := range rapid.SliceOfN(rapid.SliceOfN(step, 2, 5), 2, 4).Draw(r, "runs") {
			script := "set +e; exec >/dev/null 2>&1\n" + strings.Join(steps, "\n") + "\ntrue"
			control.outside(script)
			result := p.must(p.inside(script))
			if lines := differences(p.state(), control.state()); lines != nil || result.Stderr != "" {
				r.Fatalf("%q: %q\n%s", steps, lines, result.Stderr)
			}
		}
	})
}
