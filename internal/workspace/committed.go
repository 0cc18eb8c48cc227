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
	}
	return findings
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
