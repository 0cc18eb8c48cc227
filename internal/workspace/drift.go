package workspace

import (
	"maps"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/gitdata"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/printable"
)

// Git can lose the marks on hidden paths, and cannot write their files. So the index
// may drift from what is on disk, and the user is told how to mend that.

// maxListed is how many files a suggested command names one by one.
const maxListed = 8

// hiddenDrift compares a repository from before a run with its entries and its log now.
func (g *gate) hiddenDrift(old *repository, entries []indexEntry, log string, began int64, say func(name, what string)) {
	for _, hidden := range g.before.scope.Hidden {
		if relative(hidden, old.top) == "" || !g.before.scope.writable(old.dir+"/index") {
			continue
		}
		advise := func(names []string, what, command string) {
			if slices.Sort(names); len(names) > maxListed {
				names = []string{hidden}
			}
			if len(names) > 0 {
				words := []string{"git -C", printable.Word(old.top), command, "--"}
				for _, name := range names {
					words = append(words, pathspec(relative(name, old.top)))
				}
				say(names[0], what+": "+strings.Join(words, " "))
			}
		}
		was, now := g.entriesBelow(hidden, old.top, old.entries), g.entriesBelow(hidden, old.top, entries)
		lost := g.lostFiles(old, hidden, was, g.before.movesSince(old, log), func(name string) bool {
			_, listed := now[name]
			return listed || slices.ContainsFunc(entries, func(e indexEntry) bool {
				return e.Mode == gitdata.ModeTree && strings.HasPrefix(relative(name, old.top), e.name) // a sparse index
			})
		})
		for _, source := range slices.Sorted(maps.Keys(lost)) {
			advise(lost[source], "is hidden and still on disk, but git's index or a new commit has lost it; unless the branch should lack it, restore it there and commit",
				"reset -q "+source)
		}
		var stale []string
		for name, e := range now {
			if e.Version != was[name].Version && g.isBehind(old, name, e, began) {
				stale = append(stale, name)
			}
		}
		advise(stale, `is hidden, so git could not update it, and your next "commit -a" would revert the index's version; see "git diff", and unless it has edits of yours, update it`,
			"restore")
	}
}

func (g *gate) entriesBelow(hidden, top string, entries []indexEntry) map[string]indexEntry {
	below := map[string]indexEntry{}
	for _, e := range entries {
		if name := hostpath.Child(top, e.name); e.Mode != gitdata.ModeTree && hostpath.Within(name, hidden) && g.before.scope.hides(name) {
			below[name] = e
		}
	}
	return below
}

// lostFiles returns the real files that were tracked at some time in the run, and that
// the index or a new commit lacks. They are listed under the last commit to have them.
func (g *gate) lostFiles(repo *repository, hidden string, was map[string]indexEntry, moves []move, inIndex func(name string) bool) map[string][]string {
	sources, deleted := map[string]string{}, map[string]bool{}
	for name := range was {
		if sources[name] = "HEAD"; len(moves) > 0 {
			sources[name] = moves[0].from
		}
	}
	for _, m := range moves {
		h, kept := g.history(repo), map[string]bool{}
		_, version, readable := h.versionAt(m.to, relative(hidden, repo.top))
		if !readable {
			continue
		}
		h.everyFile(hidden, version, func(name string, _ gitdata.Version) bool {
			if kept[name] = true; !deleted[name] && g.before.scope.hides(name) {
				sources[name] = m.to
			}
			return true
		})
		for name, source := range sources {
			deleted[name] = deleted[name] || !kept[name] && source == m.from && strings.HasPrefix(m.message, "commit") && h.tracks(source, relative(name, repo.top))
		}
	}
	lost := map[string][]string{}
	for name, source := range sources {
		if (deleted[name] || !inIndex(name)) && hostpath.Present(name) {
			source = source[:min(len(source), 12)]
			lost[source] = append(lost[source], name)
		}
	}
	return lost
}

// isBehind reports a file that has not followed its entry.
func (g *gate) isBehind(repo *repository, name string, e indexEntry, began int64) bool {
	files := newReader(nil)
	real, readable := files.content(name)
	if real.mode == 0 {
		return !e.skipped
	}
	return e.Mode != gitdata.ModeGitlink && files.look(name).changed < began && (!readable || !slices.Contains(g.history(repo).versions(real), e.Version))
}

// pathspec spells a name so that it stands for no other.
func pathspec(name string) string {
	if strings.ContainsAny(name, `*?[\:`) {
		name = ":(literal)" + name
	}
	return printable.Word(name)
}
