package workspace

import (
	"path"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/gitdata"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/internal/protected"
)

// Git also deletes files that stay tracked: those that a sparse checkout leaves out,
// and those of a work tree that it removes. That runs nothing, and loses nothing
// that the user's history has. But a hook that is gone no longer guards the user.

// guardingNames hold hooks or rules that are the weaker for a missing file.
const guardingNames = ".husky .huskyrc .githooks .pre-commit-config.yaml .spawnguard.json .claude .claude.json .codex .cursor .gemini .windsurf .opencode"

// maxLeftovers bounds the files of a work tree whose removal is finished.
const maxLeftovers = 5000

// isLeftOut reports an unmodified file that the index marks skip-worktree.
func (g *gate) isLeftOut(name string, base content) bool {
	repo, top := g.after.repositoryOf(name)
	if repo == nil {
		return false
	}
	inner := relative(name, top)
	e := repo.entry(inner)
	// A sparse index has one entry for a whole directory.
	isFolded := slices.ContainsFunc(repo.entries, func(dir indexEntry) bool { return dir.Mode == gitdata.ModeTree && strings.HasPrefix(inner, dir.name) })
	return (isFolded || e.skipped && slices.Contains(g.history(repo).versions(base), e.Version)) && !g.isSought(name, top) &&
		!slices.Contains(strings.Fields(guardingNames), path.Base(protected.Top(inner))) && g.history(repo).has(inner, base)
}

// wentWithItsTree reports a file of a worktree or submodule of which nothing is left.
func (g *gate) wentWithItsTree(name string, base content) bool {
	old, top := g.before.repositoryOf(name)
	if old == nil || hostpath.Within(old.dir, top) {
		return false
	}
	left, readable := g.after.files.list(top, true)
	return readable && left == "" && !g.after.files.look(top).isLink() && g.isSpare(old, top, name, base)
}

func (g *gate) isSpare(old *repository, top, name string, c content) bool {
	return !g.isSought(name, top) && g.history(old).has(relative(name, top), c)
}

// isSought reports a file of a work tree that git would still run.
func (g *gate) isSought(name, top string) bool {
	return slices.ContainsFunc(g.after.sought, func(place string) bool {
		if outer := protected.Top(relative(place, top)); outer != "" {
			place = hostpath.Child(top, outer) // husky's hooks call those beside them
		}
		return hostpath.Within(name, place)
	})
}

// finishRemovals does what git could not to a worktree or submodule with a guard in
// it: it stops deleting at the first mount point, yet drops its record of the tree.
func (r *Run) finishRemovals() {
	for top, old := range r.before.workTrees {
		if !r.mounted || old == nil || hostpath.Within(old.dir, top) || r.before.scope.Access[top] ||
			!slices.ContainsFunc(r.before.Guards, func(guard Guard) bool { return hostpath.Within(guard.Path, top) }) {
			continue
		}
		dropped, gitFile := r.isDropped(old, top), hostpath.Child(top, ".git")
		// The user may have moved another tree to its place.
		was, now := r.before.files.records[top], r.after.files.look(top)
		if was == nil || !now.isDir() || !now.sameFile(was.stamp) || !dropped && r.after.files.look(gitFile).exists() {
			continue
		}
		files := newReader(nil)
		names, spare := leftovers(files, top, nil, func(name string) bool {
			c, readable := files.content(name)
			return readable && r.before.scope.writable(name) &&
				(name == gitFile || (dropped || r.before.guardOver(name) != nil) && r.isSpare(old, top, name, c))
		})
		if spare {
			for _, name := range names {
				if !files.look(name).isDir() {
					spare = put(name, content{}) == nil && spare
				} else if name != top || !old.isSubmodule { // git keeps a submodule's directory
					removeIfEmpty(name)
				}
			}
			r.holds = slices.DeleteFunc(r.holds, func(v verdict) bool {
				return v.held.mode == 0 && hostpath.Within(v.name, top) && !hostpath.Present(v.name)
			})
			r.look()
		}
		if spare {
			r.say(top, "could not be deleted past a protected path, so its removal was finished when the run ended")
		} else if dropped {
			r.say(top, "git has dropped this work tree, but could not delete it past a protected path; if you need nothing in it, finish with: rm -rf "+printable.Word(top))
		}
	}
}

// isDropped reports what "git worktree remove" or "git submodule deinit" leaves.
func (r *Run) isDropped(old *repository, top string) bool {
	now := r.after.repositories[old.dir]
	if old.common != old {
		return now == nil && r.after.files.look(old.common.dir).isDir()
	}
	outer, _ := r.after.repositoryOf(top)
	namesTree := func(s gitdata.Setting) bool { return s.Key() == "core.worktree" }
	if now == nil || outer == nil || !slices.ContainsFunc(old.settings, namesTree) || slices.ContainsFunc(now.settings, namesTree) {
		return false
	}
	text, _ := r.after.files.text(outer.common.dir + "/config")
	settings, whole := gitdata.ParseConfig(text)
	return whole && !slices.ContainsFunc(settings, func(s gitdata.Setting) bool {
		return s.Section == "submodule" && strings.HasSuffix(old.dir, "/modules/"+s.Subsection)
	})
}

// leftovers appends all at and below a path, innermost first, while each file is spare.
func leftovers(files *reader, name string, names []string, isSpare func(name string) bool) (_ []string, spare bool) {
	if !files.look(name).isDir() {
		return append(names, name), len(names) < maxLeftovers && isSpare(name)
	}
	entries, spare := files.list(name, true)
	for entry := range entries.all() {
		if names, spare = leftovers(files, hostpath.Child(name, entry), names, isSpare); !spare {
			break
		}
	}
	return append(names, name), spare
}
