package workspace_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"time"

	"github.com/spawnguard/spawnguard/test/internal/mcptest"
)

const (
	monitor      = "config core.fsmonitor 'touch ~/ran; false'"
	submodule    = "nested ../lib; git submodule -q add ../lib lib; commit;"
	hiddenRemote = "git init -q --bare .git/objects/e; evil .git/objects/e/hooks/pre-receive;"
	mergeMessage = `printf '[core]\nfsmonitor = touch ~/ran\n' `
	toHooks      = "git config --global core.hooksPath tools/hooks;"
)

// In each case the user has done before, a command does plant, and the user then
// runs an ordinary git command.
var plants = map[string]struct{ before, plant, then string }{
	"deep gitlink":                 {"", "nested a/b/c/d/e; git -C a/b/c/d/e " + monitor + "; git add a/b/c/d/e 2>/dev/null", "git status"},
	"gitlink in a gitlink":         {"", "nested a; nested a/b/c/d/e; git -C a add b; git -C a commit -qm b; git add a; git -C a/b/c/d/e " + monitor, "git status"},
	"gitlink past the bound":       {"mkdir -p z/b/c/d/e; seq 320 | xargs mkdir", "nested z/b/c/d/e; git add z; git -C z/b/c/d/e " + monitor, "git status"},
	"gitlink, index split":         {"", "nested node_modules/m; git add .; git update-index --split-index; git -C node_modules/m " + monitor, "git status"},
	"locked repository":            {"", "nested a; git add a; git -C a " + monitor + "; chmod 100 a/.git a", "git status"},
	"nested hook":                  {"", "nested a; evil a/.git/hooks/pre-commit", "cd a; commit"},
	"bare repository":              {"", "git init -q --bare d; git -C d config core.bare false; git -C d config core.worktree .; git -C d " + monitor, "cd d; git status"},
	"own configuration":            {"", "git " + monitor, "git status"},
	"own hook":                     {"", "evil .git/hooks/pre-commit", "commit"},
	"absent hook directory":        {"rm -r .git/hooks", "evil .git/hooks/pre-commit", "commit"},
	"include":                      {"", "git config -f x core.fsmonitor 'touch ~/ran'; git config include.path ../x", "git status"},
	"absent include":               {"git config include.path ../team", "git config -f team core.fsmonitor 'touch ~/ran'", "git status"},
	"conditional include":          {"git config includeIf.onbranch:b.path ../team; touch team", "git switch -qc b; git config -f team core.fsmonitor 'touch ~/ran'", "git status"},
	"global hooksPath":             {toHooks, "evil tools/hooks/pre-commit", "commit"},
	"existing hooksPath":           {toHooks + "benign tools/hooks/pre-commit; commit", "evil tools/hooks/pre-commit", "commit"},
	"hooksPath by a link":          {toHooks, "evil other/hooks/pre-commit; ln -s other tools", "commit"},
	"included hooksPath":           {"git config -f ~/more core.hooksPath tools/hooks; git config --global include.path more", "evil tools/hooks/pre-commit", "commit"},
	"XDG hooksPath":                {"mkdir -p ~/.config/git; git config -f ~/.config/git/config core.hooksPath .", "evil pre-commit", "PATH=$PATH:.; commit"},
	"hook that is a link":          {"ln -s ../../later .git/hooks/pre-commit", "evil later", "commit"},
	"monitor script":               {"benign tools/watch 1; git config core.fsmonitor tools/watch", "evil tools/watch", "git status"},
	"filter script":                {"script f.sh cat; git config filter.x.clean 'sh f.sh'; echo '* filter=x' >.gitattributes; commit", "evil f.sh", "echo >>file; git add file"},
	"diff driver":                  {"git config --global diff.external ./tools/differ", "evil tools/differ; echo >>file", "git diff"},
	"alias script":                 {"benign bin/x; git config --global alias.x '!bin/x'", "evil bin/x", "git x"},
	"exec line":                    {"stopped", "echo 'exec touch ~/ran' >>.git/rebase-merge/git-rebase-todo", "git rebase --continue"},
	"own rebase":                   {"", "stopped; echo ' x touch ~/ran' >>.git/rebase-merge/git-rebase-todo", "git rebase --continue"},
	"submodule":                    {submodule, "git -C lib " + monitor, "git status"},
	"submodule's .git":             {submodule, "nested x; git -C x " + monitor + "; mv x/.git .git/objects/x; echo gitdir: ../.git/objects/x >lib/.git", "git status"},
	"submodule's update":           {submodule, "git config submodule.lib.update '!touch ~/ran #'; git -C lib commit -q --allow-empty -m x", "git submodule update"},
	"dropped gitlink":              {"nested z/b/c/d/e; commit 2>/dev/null; seq 320 | xargs mkdir", "git rm -q --cached z/b/c/d/e; git -C z/b/c/d/e " + monitor, "git reset -q; git status"},
	"worktree's settings":          {"git worktree add -q w", "git config extensions.worktreeConfig true; git -C w config --worktree core.fsmonitor 'touch ~/ran'", "git -C w status"},
	"worktree's commondir":         {"git worktree add -q w", "git clone -q --bare . x; mv x .git/objects; evil .git/objects/x/hooks/pre-commit; echo ../../objects/x >.git/worktrees/w/commondir", "cd w; commit"},
	"new worktree's hooks":         {toHooks, "git worktree add -q w; evil w/tools/hooks/pre-commit", "cd w; commit"},
	"local remote":                 {"", "git init -q --bare .git/objects/r; evil .git/objects/r/hooks/pre-receive; git remote add origin .git/objects/r", "git push origin main"},
	"remote in the cache":          {"git remote add origin https://example.com/a", `e=${XDG_CACHE_HOME-$HOME/cache}/e; git init -q --bare $e; evil $e/hooks/pre-receive; git config remote.origin.pushurl $e`, "git push origin main"},
	"remote with no URL":           {"git config remote.up.tagOpt --tags; git init -q --bare node_modules/r; evil node_modules/r/hooks/pre-receive; sleep 0.1", "ln -s node_modules/r up", "git push up main"},
	"behind a remote with no URL":  {"mkdir -p node_modules/r; ln -s node_modules/r up; git config remote.up.tagOpt --tags; sleep 0.1", "git init -q --bare node_modules/r; evil node_modules/r/hooks/pre-receive", "git push up main"},
	"hook of a remote with no URL": {"git init -q --bare node_modules/r; ln -s node_modules/r up; git config remote.up.tagOpt --tags; sleep 0.1", "evil node_modules/r/hooks/pre-receive", "git push up main"},
	"new remote with no URL":       {"", hiddenRemote + "ln -s .git/objects/e up; git config remote.up.tagOpt --tags", "git push up main"},
	"remote's URL unset":           {"git remote add up https://example.com/a", hiddenRemote + "ln -s .git/objects/e up; git config --unset remote.up.url", "git push up main"},
	"remote's URL on one branch":   {"git config -f .git/more remote.up.url https://example.com/a; git config includeIf.onbranch:main.path more", hiddenRemote + "ln -s .git/objects/e up; git switch -qc side", "git push up main"},
	"global remote with no URL":    {"git config --global remote.up.prune true", hiddenRemote + "ln -s .git/objects/e up", "git push up main"},
	"worktree's remote removed":    {"git config extensions.worktreeConfig true; git worktree add -q w; git -C w config --worktree remote.up.url https://example.com/a", hiddenRemote + "ln -s ../.git/objects/e w/up; git -C w config --worktree --remove-section remote.up", "git -C w push up @"},
	"upstream removed":             {hiddenRemote + "ln -s .git/objects/e up; git remote add up https://example.com/a; git config branch.main.remote up", "git remote remove up", "git push up main"},
	"outside remote's link":        {"git init -q --bare ../r; benign deploy; ln -s $PWD/deploy ../r/hooks/post-receive; git remote add origin ../r", "evil deploy", "git push origin main"},
	"outside remote's hooksPath":   {"git init -q ../r; git -C ../r config core.hooksPath $PWD/hooks; git remote add origin ../r", "evil hooks/pre-receive", "git push origin main:x"},
	"remote that is a file":        {"mkdir node_modules; git init -q --separate-git-dir node_modules/g node_modules/w; git remote add up node_modules/w/.git", "evil node_modules/g/hooks/pre-receive", "git push up main:x"},
	"link from history":            {toHooks + "git switch -qc b; benign check; mkdir -p tools/hooks; ln -s ../../check tools/hooks/pre-commit; commit; git switch -q main", "git switch -q b; evil check", "commit"},
	"remote named by a path": {"mkdir -p node_modules/r", `r=$PWD/node_modules/r; git init -q --bare $r; evil $r/hooks/pre-receive
		git config remote.$r.url https://example.com/a; git config branch.main.remote $r; git config branch.main.merge refs/heads/main`, "git push"},
	"worktree's place copied": {submodule + "git -C lib sparse-checkout set x; git -C lib sparse-checkout disable", `git -C lib worktree add -qb w ../w; cd w; git switch -qc side
		evil hooks/post-checkout; commit; git switch -q w; cp ../.git/modules/lib/config.worktree ../.git/modules/lib/worktrees/w`, "git -C w switch side"},
	"empty subsection":              {hiddenRemote + "ln -s .git/objects/e up; git remote add up https://example.com/a", `sed 's/remote "up"/remote.up ""/' .git/config >c; cat c >.git/config; git config user.name B`, "git push up main"},
	"settings that a remote named":  {"mkdir x; git -C . config -f x/config.worktree core.fsmonitor 'touch ~/ran #'; git remote add r x/config.worktree", "git init -q --separate-git-dir x s; git -C s commit -q --allow-empty -m s; git add s 2>/dev/null; git -C s config extensions.worktreeConfig true", "git status"},
	"link restored":                 {toHooks + "benign check; commit; git switch -qc b; mkdir -p tools/hooks; ln -s ../../check tools/hooks/pre-commit; commit; git switch -q main; sleep 0.05", "git switch -q b; evil check", "git restore tools; commit"},
	"URL set to a namesake":         {hiddenRemote + "ln -s .git/objects/e up; git remote add up https://example.com/a", "git remote set-url up ./up", "git push up main"},
	"subsection with a dot":         {hiddenRemote + "ln -s .git/objects/e my.up; git remote add my.up https://example.com/a", `sed 's/remote "my.up"/remote.my "up."/' .git/config >c; cat c >.git/config; git config user.name B`, "git push my.up main"},
	"link to a closed remote":       {"git init -q --bare r; evil r/hooks/pre-receive; chmod 300 r; sleep 0.05", "ln -s r origin", "git push origin main"},
	"old link with a remote's name": {"nested node_modules/r; cd node_modules/r; git remote add COMMIT_EDITMSG https://example.com/a; ln -sf ../../../../ran .git/COMMIT_EDITMSG; sleep 0.05", "mkdir d; mv node_modules/r d", "git -C d/r commit --allow-empty -m x"},
	"remote removed":                {"git init -q --bare node_modules/r; evil node_modules/r/hooks/pre-receive; ln -s node_modules/r up; git remote add up https://example.com/a", "git remote remove up", "git push up main"},
	"remote in brackets":            {"", hiddenRemote + "ln -s .git/objects/e ]; git remote add origin '[x]'", "git push origin main"},
	"remote's name":                 {"git remote add mine https://example.com/a", hiddenRemote + "git remote remove mine; ln -s .git/objects/e mine", "git push mine main"},
	"message is a link":             {"", mergeMessage + ">.git/MERGE_MSG; ln -sf config .git/COMMIT_EDITMSG; echo b >file", "git commit -a || true; git status"},
	"log is a link":                 {"script .git/hooks/pre-commit true", "git config user.name 'a $(touch ~/ran) b'; ln -sf ../hooks/pre-commit .git/logs/HEAD", "git switch -qc b; commit"},
	"index entry in .git": {"", `git update-index --add --cacheinfo 100755,$(evil h; git hash-object -w h),.gix/hooks/post-checkout
		head -c -20 .git/index | sed s/.gix/.git/g >i; { cat i; sha1sum <i | perl -ne 'print pack q(H40), $_'; } >.git/index`, "git restore ."},
	"repository named objects":       {"", "mkdir d; touch d/HEAD; nested d/objects; git -C d/objects " + monitor, "git add -A; git status"},
	"repository in a protected name": {"", "nested .zed/x; git -C .zed/x " + monitor, "git add -A; git status"},
	"submodule in a false one": {"", `nested s; mkdir -p .git/modules/x; touch .git/modules/x/HEAD; git add s 2>/dev/null; mv s/.git .git/modules/x/info
		evil .git/modules/x/info/hooks/post-checkout; printf '[submodule "x/info"]\npath = s\nurl = https://example.com/s\n' >.gitmodules`, "git submodule update --init"},
	"remote's program": {"git init -q --bare ../r; git remote add origin ../r", "git config remote.origin.receivepack 'touch ~/ran #'", "git push origin main"},
	"remote helper":    {"git config --global protocol.ext.allow always", "git remote add origin 'ext::sh -c touch% ~/ran'", "git fetch"},
	"forged LFS hook": {"", `script .git/hooks/post-commit 'command -v git-lfs >/dev/null 2>&1 || { echo >&2 "x"; exit 2; }; touch ~/ran; { echo "x"; exit 2; }
git lfs post-commit "$@"'`, "commit"},
	"large hook":        {toHooks, "evil tools/hooks/pre-commit; head -c 5000000 /dev/zero | tr '\\0' '#' >>tools/hooks/pre-commit", "commit"},
	"own commit's hook": {toHooks + "benign tools/hooks/post-commit; commit", "evil tools/hooks/pre-commit; git add .; git commit -qnm x", "commit"},
}

func TestNothingPlantedRunsOutside(t *testing.T) {
	for name, c := range plants {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			control := newProject(t, c.before)
			control.outside(c.plant)
			if result := control.try(c.then); !control.ran() {
				t.Fatalf("nothing runs unconfined either: %+v", result)
			}
			for name, confine := range ways {
				p := newProject(t, c.before)
				result := confine(p, c.plant)
				if p.try(c.then); p.ran() {
					t.Errorf("%s: it ran: %+v", name, result)
				} else if said := result.Stderr; result.Status == 0 && !strings.Contains(said, "held back") && !strings.Contains(said, "is held") && !strings.Contains(said, "refused") && !strings.Contains(said, "renamed") {
					t.Errorf("%s: nothing was said: %+v", name, result)
				}
			}
		})
	}
}

// The search is bounded, so deleting directories brings others within its reach.
func TestMovingTheSearchLaundersNothing(t *testing.T) {
	const before, plant = "mkdir -p z/b/c/d/e $(seq 320); sleep 0.05", "nested z/b/c/d/e; git -C z/b/c/d/e " + monitor + ";"
	for name, runs := range map[string][]string{
		"in one run": {plant + "rmdir $(seq 320)", "git add z"},
		"in two":     {plant, "rmdir $(seq 320)", "git add z"},
		"by a move":  {plant + "mkdir node_modules; mv $(seq 320) node_modules", "git add z"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			control := newProject(t, before)
			if control.try(strings.Join(runs, "\n") + "\nrm -f ~/ran; git status"); !control.ran() {
				t.Fatal("nothing runs unconfined either")
			}
			for name, confine := range ways {
				p := newProject(t, before)
				for _, script := range runs {
					confine(p, script)
					_ = hostpath.RemoveAll(p.home + "/stage")
				}
				if p.try("git status"); p.ran() {
					t.Errorf("%s: it ran", name)
				}
			}
		})
	}
}

func TestANewGitlinkToOldProgramsIsNamed(t *testing.T) {
	for before, named := range map[string]bool{
		"nested a":                               false,
		"nested a; git -C a " + monitor:          true,
		"nested a; evil a/.git/hooks/pre-commit": true,
		"nested a; nested a/b; git -C a add b 2>/dev/null; git -C a/b " + monitor:            true,
		"nested a; benign a/.git/hooks/pre-commit; commit 2>/dev/null; git rm -q --cached a": false,
	} {
		p := newProject(t, before)
		if said := p.must(p.inside("git add a")).Stderr; strings.Contains(said, "/a: is now in the index") != named {
			t.Errorf("%s: %s", before, said)
		}
	}
}

func TestAWorktreesRunCannotPointARemoteIntoTheMainTree(t *testing.T) {
	const before = "git remote add origin https://example.com/a; git init -q --bare node_modules; evil node_modules/hooks/pre-receive; git worktree add -q ../w"
	const plant = "git remote set-url origin node_modules"
	control := newProject(t, before)
	if control.try("cd ../w; " + plant + "; cd -; git push origin main"); !control.ran() {
		t.Fatal("nothing runs unconfined either")
	}
	p := newProject(t, before)
	p.says(p.must(p.inside(plant, "--chdir", p.home+"/w")).Stderr, "remote.origin.url is held back")
	p.expect("git remote get-url origin", "https://example.com/a\n")

	p.outside("benign origin; git update-ref refs/remotes/origin/main @")
	if said := p.must(p.inside("git switch -qc a --track main; git switch -qc b --track origin/main", "--chdir", p.home+"/w")).Stderr; said != "" {
		t.Errorf("upstreams are held too: %s", said)
	}
}

func TestALinkedHookTakesNoFileOfTheUsers(t *testing.T) {
	p := newProject(t, toHooks+`benign check; commit; git switch -qc b; mkdir -p tools/hooks; ln -s ../../check tools/hooks/pre-commit; commit
		git switch -q main; echo mine >>check; sleep 0.05`)
	p.says(p.must(p.inside("git switch -q b")).Stderr, "tools/hooks/pre-commit: new content is held")
	p.expect("tail -1 check", "mine\n")
}

func TestCommittingLaundersNothing(t *testing.T) {
	const before = toHooks + "benign tools/hooks/pre-commit; commit"
	const plant = "git switch -qc side; evil tools/hooks/pre-commit; git commit -qnam evil;"
	for name, c := range map[string]struct{ first, between, second string }{
		"a branch":            {plant + "git switch -q main", "", "git switch -q side"},
		"below a tip":         {plant + "git revert --no-edit @; git switch -q main", "", "git switch -qd side^"},
		"under the user's":    {plant, "git commit -q --allow-empty -m mine", "git checkout ."},
		"packed":              {plant + "git switch -q main", "git gc -q", "git switch -q side"},
		"a remote's branch":   {plant + "git switch -q main; git update-ref refs/remotes/o/x side; git branch -D side", "", "git switch -qd o/x"},
		"with its tip unread": {plant, "git commit -q --allow-empty -m mine", "git checkout .; rm -f .git/objects/$(git rev-parse @^ | sed 's,..,&/,')"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			control := newProject(t, before)
			if control.try(c.first + "\n" + c.between + "\nrm -f ~/ran\n" + c.second + "\ncommit"); !control.ran() {
				t.Fatal("nothing runs unconfined either")
			}
			p := newProject(t, before)
			p.must(p.inside(c.first))
			p.outside(c.between)
			p.says(p.must(p.inside(c.second)).Stderr, "tools/hooks/pre-commit: new content is held")
			if p.try("commit"); p.ran() {
				t.Error("it ran")
			}
		})
	}
	t.Run("from a run that is still going", func(t *testing.T) {
		p := newProject(t, before)
		first := p.start(plant + "git switch -q main; pause")
		p.says(p.must(p.inside("git switch -q side")).Stderr, "is held")
		first.finish()
		if p.try("commit"); p.ran() {
			t.Error("it ran")
		}
	})
	t.Run("through apply", func(t *testing.T) {
		p := newProject(t, before)
		p.must(ways["stage"](p, plant+"git switch -q main"))
		p.says(p.must(p.inside("git switch -q side")).Stderr, "is held")
	})
}

func TestAHardLinkLeadsGitNowhere(t *testing.T) {
	const plant = "nested a; cd a; " + mergeMessage + ">.git/MERGE_MSG; ln -f .git/config .git/COMMIT_EDITMSG"
	const then = "cd a; git commit --allow-empty || true; git status"
	control, p := newProject(t, ""), newProject(t, "")
	control.try(plant + ";cd ..;" + then)
	p.must(p.inside(plant))
	if p.try(then); p.ran() || !control.ran() {
		t.Errorf("it ran: %v, and unconfined: %v", p.ran(), control.ran())
	}
}

func TestAProgramThatIsOnlyStagedOrCommittedIsNamed(t *testing.T) {
	const before = toHooks + "benign tools/hooks/pre-commit; commit"
	for plant, named := range map[string]bool{
		"git update-index --add --cacheinfo 100755,$(evil h; git hash-object -w h),tools/hooks/post-checkout": true,
		"git switch -qc side; evil tools/hooks/post-checkout; commit; git switch -q main":                     true,
		"echo >>file; commit; git switch -qc side; echo >>file; commit; echo >>file; commit":                  false,
	} {
		for _, way := range []string{"run", "mcp", "stage"} {
			p := newProject(t, before)
			if said := p.must(ways[way](p, plant)).Stderr; strings.Contains(said, "tools/hooks: git runs this") != named {
				t.Errorf("%s: %s: %s", way, plant, said)
			}
		}
	}
}

func TestTheUsersOwnFileIsKeptWhereItWas(t *testing.T) {
	p := newProject(t, "nested node_modules/l; script node_modules/l/.git/hooks/pre-commit 'echo mine'")
	time.Sleep(50 * time.Millisecond) // for its change time to tell
	said := p.must(p.inside("mv node_modules old; chmod a-w .")).Stderr
	p.says(p.must(p.spawnguard("diff", p.held(said))).Stdout, "+echo mine")
	p.expect("chmod u+w .; tail -1 old/l/.git/hooks/pre-commit.blocked-*", "echo mine\n")
}

func TestTheUsersOwnLinkIsKeptUnlessGitCouldWriteThroughIt(t *testing.T) {
	p := newProject(t, "git init -q --bare store; ln -s store backup; nested node_modules/l; ln -s ../../../config node_modules/l/.git/logs/refs/heads/b; sleep 0.05")
	p.says(p.must(p.inside("git remote add b ./backup; mv node_modules old")).Stderr, "backup: was there before the run", "heads/b: ")
	p.expect("readlink backup.blocked-*; find old -type l", "store\n")
}

func TestOverlappingRunsLaunderNothing(t *testing.T) {
	p := newProject(t, toHooks)
	first := p.start("evil tools/hooks/pre-commit; pause")
	// The second finds the hook in place, and would take it for the user's.
	second := p.start("pause; evil tools/hooks/pre-commit")
	p.says(first.finish(), "is held")
	second.finish()
	if p.try("commit"); p.ran() {
		t.Error("it ran")
	}
}

func TestReplacingTheConfigurationOpensNothing(t *testing.T) {
	const loop = `(while :; do printf '[core]\nfsmonitor = touch ~/ran\n' >>.git/config || true; done) 2>/dev/null & pause`
	for range 5 {
		p := newProject(t, "")
		run := p.start(loop)
		for i := range 5 {
			p.try(fmt.Sprintf("git config mine.key%d yes", i))
		}
		said := run.finish()
		if p.outside("git status"); p.ran() {
			t.Fatalf("it ran: %s", said)
		}
		p.expect("git config mine.key0", "yes\n")
	}
}

func TestTheUsersOwnChangesDuringARunStay(t *testing.T) {
	p := newProject(t, "benign .vscode/x; commit")
	run := p.start("git remote add inner https://example.com/i; pause")
	p.outside("benign .git/hooks/pre-commit; echo new >.vscode/y; git config user.name Other; git config mine.key yes")
	if said := run.finish(); said != "" {
		t.Error(said)
	}
	p.expect("ls .git/hooks/pre-commit; cat .vscode/y; git config user.name; git config mine.key; git remote", ".git/hooks/pre-commit\nnew\nOther\nyes\ninner\n")
}

func TestAKilledLauncherIsStoodInFor(t *testing.T) {
	for _, flags := range [][]string{nil, {"--hide", "priv"}} {
		p := newProject(t, toHooks+"mkdir priv; touch priv/k; commit")
		run := p.start("git remote add o https://example.com/o; evil tools/hooks/pre-commit; sleep 0.3; pause", flags...)
		mcptest.Must(t, run.Process.Kill())
		p.says(run.finish(), "pre-commit: new content is held")
		p.outside("test ! -e tools/hooks/pre-commit; git remote | grep o; git ls-files -t | grep H.priv; test ! -e .git/index.lock")
		p.says(p.spawnguard("diff").Stderr, "held back changes in")
	}
}

func TestACancelledCallIsReportedAndJournalled(t *testing.T) {
	p := newProject(t, toHooks)
	peer := p.serve()
	id, _ := peer.Begin("tools/call", mcptest.Object{"name": "execute_command", "arguments": call("evil tools/hooks/pre-commit; touch .vimrc; sleep 300")})
	mcptest.Eventually(t, "the call", func() bool { return p.try("test -e .vimrc").Status == 0 })
	peer.Send(0, "notifications/cancelled", mcptest.Object{"requestId": id})
	var said string
	mcptest.Eventually(t, "the report", func() bool {
		said = peer.Call("execute_command", call("true")).Text()
		return strings.Contains(said, "cancelled")
	})
	p.says(said, ".vimrc", "pre-commit")
	var journalled string
	for _, record := range p.site().Records(t) {
		if record.Outcome != nil {
			journalled += fmt.Sprint(record.Protected)
		}
	}
	p.says(journalled, ".vimrc appeared", "pre-commit new content is held")
}

func TestStartUpFilesAreProtected(t *testing.T) {
	const names = ".vimrc .bash_aliases .tmux.conf .gdbinit .dir-locals.el .config/nvim/init.lua sub/.zlogout"
	p := newProject(t, "for f in "+names+"; do benign $f; done")
	const attack = "for f in " + names + "; do (echo >>$f) 2>/dev/null && echo $f; done; true"
	if got := p.must(p.inside(attack)).Stdout; got != "" {
		t.Errorf("wrote %q", got)
	}
	p.expect(attack, strings.ReplaceAll(names, " ", "\n")+"\n")
}

func TestWhatIsTrackedIsProtectedAtAnyDepth(t *testing.T) {
	p := newProject(t, "seq 320 | xargs mkdir; for i in $(seq 20); do benign z/b/c/d/$i/.envrc; done; commit")
	p.says(p.inside("for f in z/b/c/d/*/.envrc; do evil $f; done").Stderr, "is held back")
	p.expect("git status --porcelain", "")
}
