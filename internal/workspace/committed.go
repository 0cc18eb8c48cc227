package workspace

import (
	"maps"
	"slices"

	"github.com/spawnguard/spawnguard/internal/gitdata"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/protected"
)

// The gate keeps a program from the work tree, but not from a commit or the index:
// those are the command's work. A checkout outside would put it in place, so the
// user is told.

// committedPrograms returns the programs of which a command has staged or
// committed a version that is not the user's.
func (g *gate) committedPrograms() (findings []Finding) {
	for _, top := range slices.Sorted(maps.Keys(g.after.workTrees)) {
		repo, old := g.after.workTrees[top], g.before.workTrees[top]
		if repo == nil || old == nil || repo.top != top {
			continue
		}
		for _, inner := range slices.Compact(slices.Sorted(slices.Values(repo.programs))) {
			if name := protected.Top(inner); name != "" {
				inner = name // husky's hooks call those beside them
			}
			if g.hasForeignEntry(repo, old, inner) || g.hasForeignTip(repo, old, inner) {
				findings = append(findings, Finding{Path: hostpath.Child(top, inner),
					What: "git runs this, and a version that is not yours is now staged or on a branch; review that before you restore, stash, reset or switch to it outside"})
			}
		}
		for _, e := range repo.entries {
			if name := hostpath.Child(top, e.name); e.Mode == gitdata.ModeGitlink && g.before.workTrees[name] != nil &&
				old.versionOf(e.name).Mode != e.Mode && g.before.runsProgramsBelow(name) && !g.isUsers(repo, e.name, e.Version) {
				findings = append(findings, Finding{Path: name,
					What: "is now in the index, so git runs the hooks and settings that it had before the run; if those are not yours, remove them before you run git"})
			}
		}
	}
	return findings
}

// runsProgramsBelow reports a repository with hooks, or settings that name a program. One
// that was not tracked may have been written where no search then reached.
func (s *Survey) runsProgramsBelow(dir string) bool {
	for top, repo := range s.workTrees {
		if repo == nil || !hostpath.Within(top, dir) {
			continue
		}
		if slices.ContainsFunc(slices.Concat(repo.settings, repo.common.settings), func(s gitdata.Setting) bool { return namesProgram(s) || namesDirectory(s) }) {
			return true
		}
		for name, it := range s.items {
			if it.kind == program && hostpath.Within(name, repo.common.dir) {
				return true
			}
		}
	}
	return false
}

func (g *gate) isUsers(repo *repository, inner string, version gitdata.Version) bool {
	return g.history(repo).search(inner, func(_ string, v gitdata.Version) bool { return v == version })
}

func (g *gate) hasForeignEntry(repo, old *repository, program string) bool {
	return slices.ContainsFunc(repo.entries, func(e indexEntry) bool {
		if !hostpath.Within(e.name, program) || old.versionOf(e.name) == e.Version {
			return false
		}
		real, _ := g.after.files.content(hostpath.Child(repo.top, e.name))
		return !slices.Contains(g.history(repo).versions(real), e.Version) && !g.isUsers(repo, e.name, e.Version)
	})
}

func (g *gate) hasForeignTip(repo, old *repository, program string) bool {
	before := g.before.tips(old.common)
	return slices.ContainsFunc(g.after.tips(repo.common), func(tip string) bool {
		if slices.Contains(before, tip) {
			return false
		}
		c, version, readable := g.history(repo).versionAt(tip, program)
		isOnOldTip := func(id string) bool {
			_, v, _ := g.history(repo).versionAt(id, program)
			return v == version && slices.Contains(before, id)
		}
		return readable && version != gitdata.Version{} && !slices.ContainsFunc(c.parents, isOnOldTip) && !g.isUsers(repo, program, version) &&
			!g.isInPlace(repo, old, program, version)
	})
}

// isInPlace reports a version whose every change is also in the real files, where a
// mount kept the command out. The user made it, during the run.
func (g *gate) isInPlace(repo, old *repository, program string, version gitdata.Version) bool {
	h, listed := g.history(repo), map[string]bool{}
	return h.everyFile(hostpath.Child(repo.top, program), version, func(name string, v gitdata.Version) bool {
		inner := relative(name, repo.top)
		listed[inner] = true
		real, readable := g.after.files.content(name)
		return readable && real.mode != 0 && g.stood(name) && slices.Contains(h.versions(real), v) || old.versionOf(inner) == v && g.isUsers(repo, inner, v)
	}) && !slices.ContainsFunc(old.entries, func(e indexEntry) bool {
		return hostpath.Within(e.name, program) && !listed[e.name] && g.after.files.look(hostpath.Child(repo.top, e.name)).exists()
	})
}
