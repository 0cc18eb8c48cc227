package workspace

import (
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// appeared returns the protected names that are new, but for what the user's own
// history has there.
func (g *gate) appeared() (names []string) {
	for _, name := range slices.Sorted(maps.Keys(g.after.named)) {
		_, wasKnown := g.before.named[name]
		file, old := g.after.files.look(name), g.before.files.records[name]
		switch budget := 256; {
		case !file.exists() || !g.after.scope.writable(name) || g.after.scope.lifted(name, name) || strings.Contains(name, "/node_modules/"):
		case file.mode&^unix.S_ISGID == PlaceholderMode: // another run's
		case wasKnown && (old == nil || old.exists()):
		case g.after.isOnlyUncovered(name):
		case !g.isFromHistory(name, &budget):
			names = append(names, name)
		}
	}
	for _, dir := range g.after.unreadable {
		if !slices.Contains(g.before.unreadable, dir) && !g.after.isOnlyUncovered(dir) && !hostpath.WithinAny(dir, names) {
			names = append(names, dir)
		}
	}
	return names
}

func (g *gate) isFromHistory(name string, budget *int) bool {
	if *budget--; !g.after.files.look(name).isDir() {
		c, readable := g.after.files.content(name)
		return readable && *budget > 0 && g.passes(name, content{}, c)
	}
	entries, readable := g.after.files.list(name, true)
	for entry := range entries.all() {
		if !g.isFromHistory(hostpath.Child(name, entry), budget) {
			return false
		}
	}
	return readable && entries != ""
}
