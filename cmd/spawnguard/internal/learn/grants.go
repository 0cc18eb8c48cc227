package learn

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/protected"
	"github.com/spawnguard/spawnguard/internal/secret"
)

const (
	// maxAreaEntries bounds the search for secrets in a directory that is shared
	// only because something below it was asked for.
	maxAreaEntries = 20_000
	// maxCandidates bounds the runs that narrowing takes.
	maxCandidates = 24
)

// A grant is a path of the host that is added to the sandbox.
type grant struct {
	path     string
	writable bool
}

func (g grant) String() string {
	if g.writable {
		return "writing to " + g.path
	}
	return g.path
}

func covers(grants []grant, g grant) bool {
	return slices.ContainsFunc(grants, func(other grant) bool { return hostpath.Within(g.path, other.path) && (other.writable || !g.writable) })
}

// needs returns the grants that would let a touch reach the host's file: for its
// real path, and for the name that it was reached by.
func (l *learner) needs(t touch) []grant {
	if t.use == reads || t.use == executes || (t.use == ensures && hostpath.Exists(t.path)) {
		target, err := filepath.EvalSymlinks(t.path)
		if err != nil || !l.mayGrant(target) {
			return nil
		}
		if target != t.path && l.mayGrant(t.path) {
			return []grant{{path: target}, {path: t.path}}
		}
		return []grant{{path: target}}
	}
	name := t.path
	if t.use != modifies {
		name = filepath.Dir(name)
	}
	for !hostpath.Exists(name) {
		name = filepath.Dir(name)
	}
	target, err := filepath.EvalSymlinks(name)
	if err != nil || !l.mayGrant(target) || secret.Root(t.path) != "" || protected.Within(target) {
		return nil
	}
	return []grant{{target, true}}
}

// mayGrant refuses secrets, whatever is not a plain file or directory, and
// directories too broad to be meant.
func (l *learner) mayGrant(name string) bool {
	info, err := os.Stat(name)
	switch {
	case err != nil, !info.IsDir() && !info.Mode().IsRegular(), secret.Root(name) != "":
		return false
	case hostpath.IsKernel(name), hostpath.WithinAny(name, []string{"/run", "/etc"}), hostpath.WithinAny(name, l.decided):
		return false
	case hostpath.Within(l.home, name), hostpath.IsCommonGround(name):
		return false
	}
	broad := []string{"/usr", "/var/lib"}
	for _, dir := range []string{".config", ".cache", ".local", ".local/share", ".local/state"} {
		broad = append(broad, filepath.Join(l.home, dir))
	}
	return !slices.Contains(broad, name)
}

// widen returns the widest directory around a path that can be searched for
// secrets quickly. A command that reads one file soon reads its neighbours, and
// each miss costs a run.
func (l *learner) widen(g grant) (grant, error) {
	if target, _ := filepath.EvalSymlinks(g.path); target != g.path {
		return g, nil // its target is a grant too
	}
	for end := 1; end < len(g.path) && !g.writable; end++ {
		if dir := g.path[:end]; g.path[end] == '/' && !l.tooLarge[dir] && l.mayGrant(dir) {
			if l.findSecrets(dir, maxAreaEntries) == nil {
				return grant{path: dir}, nil
			}
			l.tooLarge[dir] = true
		}
	}
	return g, l.findSecrets(g.path, 50*maxAreaEntries)
}

// findSecrets notes what must be hidden when dir is shared: secrets, sockets
// and pipes, which a read-only mount leaves usable, and what cannot be searched.
func (l *learner) findSecrets(dir string, budget int) error {
	var found []string
	err := filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if budget--; budget < 0 {
			return errors.New(dir + " holds too many files to search for secrets; share it with --ro if the command needs it")
		}
		if entry == nil || entry.Type() == fs.ModeSymlink {
			return nil
		}
		named := slices.Contains(l.decided, name)
		if !named && err == nil && !secret.Is(name) && (entry.IsDir() || entry.Type().IsRegular()) {
			return nil
		}
		if !named && hostpath.Exists(name) {
			found = append(found, name)
		}
		if entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	if err == nil {
		l.secrets = append(l.secrets, found...)
	}
	return err
}

// hiddenIn returns the secrets that lie in the grants.
func (l *learner) hiddenIn(grants []grant) []string {
	hidden := slices.DeleteFunc(slices.Clone(l.secrets), func(name string) bool { return !covers(grants, grant{path: name}) || !hostpath.Exists(name) })
	return slices.Compact(slices.Sorted(slices.Values(hidden)))
}

// candidates returns what a run touched in the areas, widest first.
func (l *learner) candidates(touched trace, areas []grant) []grant {
	set := map[grant]bool{}
	for t := range touched {
		for _, g := range l.needs(t) {
			if covers(areas, g) {
				set[g] = true
			}
		}
	}
	for limit := 64; len(set) > maxCandidates && limit > 1; limit-- {
		for g := range maps.Clone(set) {
			if parent := (grant{filepath.Dir(g.path), g.writable}); depth(g) >= limit && covers(areas, parent) {
				delete(set, g)
				set[parent] = true
			}
		}
	}
	grants := slices.Collect(maps.Keys(set))
	sortWidestFirst(grants)
	return grants
}

func sortWidestFirst(grants []grant) {
	slices.SortFunc(grants, func(a, b grant) int {
		switch {
		case a.writable == b.writable:
			return cmp.Or(depth(a)-depth(b), strings.Compare(a.path, b.path))
		case a.writable:
			return -1
		}
		return 1
	})
}

func depth(g grant) int { return strings.Count(g.path, "/") }

// outermost drops the grants that others imply.
func outermost(grants []grant) (kept []grant) {
	for i, g := range grants {
		if !covers(kept, g) && !covers(slices.DeleteFunc(slices.Clone(grants[i:]), func(other grant) bool { return other == g }), g) {
			kept = append(kept, g)
		}
	}
	return kept
}
