package workspace_test

import (
	"strings"
	"testing"
)

const (
	editorFiles   = "benign .vscode/task; benign src/a; echo 1 >.mcp.json; commit;"
	withWorktree  = editorFiles + "echo /.wt >.git/info/exclude; git worktree add -q .wt/a;"
	withSubmodule = library + "nested origin; (cd origin;" + editorFiles + "); echo /origin >.gitignore; git submodule -q add https://example.com/origin lib; commit;"
)

func TestTheRemovalOfAWorkTreeIsFinished(t *testing.T) {
	for name, c := range map[string]struct{ before, work, again string }{
		"worktree":   {withWorktree, "git worktree remove .wt/a", "git worktree add -q .wt/a a"},
		"with hooks": {"benign .husky/pre-commit; git config core.hooksPath .husky;" + withWorktree, "git worktree remove .wt/a", "true"},
		"by hand":    {withWorktree, "rm -rf .wt/a", "git worktree prune"},
		"submodule":  {withSubmodule, "git submodule -q deinit -f lib", library + "git submodule -q update --init"},
		"vendored":   {withSubmodule, "git rm -q --cached lib; rm lib/.git", "true"},
	} {
		for _, way := range []string{"run", "stage"} {
			t.Run(name+"/"+way, func(t *testing.T) {
				t.Parallel()
				control, p := newProject(t, c.before), newProject(t, c.before)
				for _, work := range []string{c.work, c.again} {
					control.outside(work)
					result := ways[way](p, work)
					if lines := differences(p.state(), control.state()); lines != nil || strings.Contains(result.Stderr, "--protected") {
						t.Errorf("%s: %q\n%+v", work, lines, result)
					}
				}
			})
		}
	}
}

func TestAWorkTreeWithUnsavedWorkIsNamed(t *testing.T) {
	p := newProject(t, withWorktree+"echo mine >.wt/a/.mcp.json")
	p.says(p.inside("git worktree remove -f .wt/a").Stderr, "rm -rf "+p.dir+"/.wt/a")
	p.expect("cat .wt/a/.mcp.json", "mine\n")
}

func TestATreeThatTheUserMovesIntoItsPlaceStays(t *testing.T) {
	p := newProject(t, withWorktree+"git worktree add -q .wt/b")
	run := p.start("pause")
	p.outside("git worktree remove .wt/a; git worktree move .wt/b .wt/a")
	run.finish()
	p.expect("git -C .wt/a branch --show-current; git -C .wt/a status --porcelain", "b\n")
}

func TestWhatGuardsTheUserIsNotLeftOut(t *testing.T) {
	const skip = "git update-index --skip-worktree $f; rm $f"
	for _, c := range []struct{ file, before, work string }{
		{"tools/hooks/pre-commit", toHooks + "benign $f; commit", skip},
		{".husky/pre-commit", "git config core.hooksPath .husky/_; benign $f; commit", skip},
		{".claude/settings.json", "benign $f; commit", skip},
		{".vscode/task", "benign $f; commit; echo mine >>$f", skip},
		{".wt/a/hooks/pre-commit", "benign hooks/pre-commit;" + withWorktree + "git config core.hooksPath $PWD/.wt/a/hooks", "git worktree remove .wt/a"},
	} {
		name := "f=" + c.file + ";"
		newProject(t, name+c.before).outside(name + c.work + "; test ! -e $f")
		for _, way := range []string{"run", "stage"} {
			p := newProject(t, name+c.before)
			if result := ways[way](p, name+c.work); p.try(name+"test -e $f").Status != 0 || !strings.Contains(result.Stderr, "spawnguard") {
				t.Errorf("%s, %s: %+v", c.file, way, result)
			}
		}
	}
}
