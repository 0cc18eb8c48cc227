package workspace

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/protected"
)

// Every launch pays for the search, so it is bounded. It goes breadth first, and
// always covers the top of each writable directory.
const (
	// SearchDirectories is how many are searched down to searchDepth.
	SearchDirectories = 2000
	searchDepth       = 3
	// The search goes deeper until it has seen this many.
	deepDirectories = 300
)

type place struct {
	dir   string
	depth int
}

func (s *Survey) search() {
	for i := 0; i < len(s.queue); i++ {
		switch next := s.queue[i]; {
		case s.previous != nil: // the queue holds only what must be searched
		case next.depth > searchDepth && i >= deepDirectories:
			return
		case i == SearchDirectories:
			s.Unsearched, _ = s.scope.grantOf(next.dir)
			return
		}
		s.directory(s.queue[i])
	}
}

// widen searches the directories that only the next launch would. With others gone,
// its bounds reach further, and it would take what a command put there for the user's.
func (s *Survey) widen() {
	shifted := s.sparse || s.previous.sparse
	for dir := range s.previous.searched {
		shifted = shifted || !s.searched[dir]
	}
	if !shifted {
		return
	}
	s.uncovered = map[string]bool{}
	for _, dir := range slices.Sorted(maps.Keys(take(s.scope, s.files, nil).searched)) {
		if !s.searched[dir] && !strings.HasSuffix(dir, "/") {
			s.uncovered[dir] = true
			s.directory(place{dir: dir})
		}
	}
}

// isOnlyUncovered reports a file that is older than the run, and lay beyond the search.
func (s *Survey) isOnlyUncovered(name string) bool {
	return (s.uncovered[name] || s.uncovered[hostpath.Parent(name)]) && s.previous.files.postdates(s.files.look(name).stamp)
}

// list protects a directory whole if it cannot be read: a command may have
// locked it to hide what is in it, and can unlock it again.
func (s *Survey) list(dir string, every bool) listing {
	if s.previous != nil && slices.Contains(s.previous.unreadable, dir) && s.previous.guarded[dir] != nil {
		return ""
	}
	entries, readable := s.files.list(dir, every)
	if !readable && s.scope.writable(dir) {
		s.unreadable = append(s.unreadable, dir)
		s.guard(dir, Wall)
	}
	return entries
}

func (s *Survey) directory(at place) {
	if s.searched[at.dir] {
		return
	}
	s.searched[at.dir] = true
	entries := s.list(at.dir, false)
	if entries == "" {
		return
	}
	// Git takes any directory like this for a bare repository. A command can add
	// a HEAD anywhere, so the search goes on as usual too.
	if entries.has("HEAD") && (entries.has("objects") || entries.has("commondir")) {
		s.gitDir(at.dir)
	}
	isConfig := path.Base(at.dir) == ".config"
	var old map[string]bool
	for name, isDir := range entries.all() {
		switch {
		case name == ".git":
			// With a HEAD, and .git spoiled, the work tree itself would become the repository.
			if repo := s.workTree(at.dir); !entries.has("HEAD") && (repo == nil || repo.mounted) {
				s.Redirects = append(s.Redirects, hostpath.Child(at.dir, "HEAD"))
			}
		case protected.Name(name) || isConfig && protected.InConfig(name):
			s.named[hostpath.Child(at.dir, name)] = true
			if isDir && s.previous != nil && s.previous.guardOver(hostpath.Child(at.dir, name)) == nil {
				s.enqueue(place{hostpath.Child(at.dir, name), at.depth + 1}) // it may hold a repository
			}
		case !isDir:
		case s.previous != nil:
			if old == nil {
				old = s.previous.entriesOf(at.dir)
			}
			if dir := hostpath.Child(at.dir, name); s.previous.searched[dir] || !old[name] || s.isNew(dir, at) {
				s.enqueue(place{dir, at.depth + 1})
			}
		case name != "node_modules" && len(s.queue) <= SearchDirectories:
			s.enqueue(place{hostpath.Child(at.dir, name), at.depth + 1})
		}
	}
}

func (s *Survey) enqueue(next place) {
	if _, listed := s.scope.Access[next.dir]; !listed { // else searched by itself, or not writable
		s.queue = append(s.queue, next)
	}
}

// entriesOf returns the directories that the search saw in one.
func (s *Survey) entriesOf(dir string) map[string]bool {
	names := map[string]bool{}
	if s.searched[dir] {
		for name, isDir := range listing(s.files.records[dir].value).all() {
			names[name] = isDir
		}
	}
	return names
}

// isNew reports a directory that was put, during a run, where another had been.
func (s *Survey) isNew(dir string, parent place) bool {
	before := s.previous.files
	return s.files.look(parent.dir).stamp != before.records[parent.dir].stamp && before.predates(s.files.stat(dir))
}
