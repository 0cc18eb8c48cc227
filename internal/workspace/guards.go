package workspace

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// Each mount slows a launch, so there are bounds on them. What lies beyond one
// is still put through the gate.
const (
	maxCopies     = 16
	maxSubmodules = 16
)

// A Guard is a mount over a protected path.
type Guard struct {
	Path  string
	Kind  GuardKind
	IsDir bool
	// Text and Mode are those of a file that is copied.
	Text string
	Mode uint32
	// Slots are the entries that a Hooks guard lets the command create.
	Slots []string
}

// Entry is where a store keeps the guard's own files, given its place among
// [Survey.Guards]. A store is a private directory of the sandbox's:
//
//	N/copy       a copied file
//	N/upper      the upper directory of a copied directory's overlay, and N/work
//	N/links/X    a link to open/N/X, for a Link or for each slot
//	open/N/X     the only part that the command can write directly
func Entry(index int) (own, open string) {
	return "/" + strconv.Itoa(index), "/open/" + strconv.Itoa(index)
}

// A GuardKind is a way to guard a path. Any of them may be replaced by a wall.
type GuardKind int

// The kinds of guard.
const (
	// Wall makes the path read-only.
	Wall GuardKind = iota
	// Copy gives the command a private copy of a file, or overlay on a directory.
	Copy
	// Link puts a symbolic link to a private copy in place of a configuration. Git
	// locks and replaces the file that a link leads to.
	Link
	// Hooks is a wall with such links in it, for the hooks that git-lfs installs.
	Hooks
)

func (s *Survey) guard(name string, kind GuardKind) *Guard {
	if s.guarded[name] == nil && s.scope.writable(name) {
		s.guarded[name] = &Guard{Path: name, Kind: kind, IsDir: s.files.look(name).isDir()}
	}
	return s.guarded[name]
}

func (s *Survey) pinLinks(to route) { s.Pins = append(s.Pins, to.links...) }

// guardOver returns the outermost guard at or above a path, within its grant.
func (s *Survey) guardOver(name string) (outermost *Guard) {
	for grant, _ := s.scope.grantOf(name); len(s.guarded) > 0; name = hostpath.Parent(name) {
		if guard := s.guarded[name]; guard != nil {
			outermost = guard
		}
		if name == grant {
			break
		}
	}
	return outermost
}

// settleGuards drops the guards that lie in others, and makes walls of the copies
// that would serve nothing.
func (s *Survey) settleGuards() {
	copies := 0
	for _, name := range slices.Sorted(maps.Keys(s.guarded)) {
		guard, file := s.guarded[name], s.files.look(name)
		if s.guardOver(name) != guard {
			delete(s.guarded, name)
			continue
		}
		if file.isRegular() && file.links > 1 && s.Aliased == "" {
			s.Aliased = name
		}
		if guard.Kind == Copy {
			holdsKept := slices.ContainsFunc(s.scope.Kept, func(kept string) bool { return hostpath.Within(kept, name) })
			// Husky's installer writes there before anything is tracked.
			if holdsKept || copies < maxCopies && (s.isTracked(name) || strings.HasSuffix(name, "/.husky")) {
				copies++
			} else {
				guard.Kind = Wall
			}
		}
		// A copy must not let a command write what its user could not.
		if file.uid != s.scope.UID || file.mode&0o200 == 0 || slices.Contains(s.unreadable, name) || !file.isDir() && !file.isRegular() {
			guard.Kind = Wall
		}
		if guard.Mode = file.mode & 0o777; guard.Kind != Wall && !guard.IsDir {
			var readable bool
			if guard.Text, readable = s.files.text(name); !readable {
				guard.Kind = Wall
			}
		}
		if repo, _ := s.repositoryOf(name); repo != nil && guard.Kind == Copy && !guard.IsDir {
			s.files.look(repo.headLog()) // for finishCheckouts
		}
		s.Guards = append(s.Guards, *guard)
	}
	s.Redirects = slices.DeleteFunc(s.Redirects, func(name string) bool { return !s.scope.writable(name) || s.guardOver(name) != nil })
}

// isTracked reports whether an index has a path, or anything below it.
func (s *Survey) isTracked(name string) bool {
	repo, top := s.repositoryOf(name)
	if repo == nil {
		return false
	}
	inner := relative(name, top)
	return slices.ContainsFunc(repo.entries, func(e indexEntry) bool { return hostpath.Within(e.name, inner) })
}

// repositoryOf returns the innermost work tree around a path, and its repository.
func (s *Survey) repositoryOf(name string) (repo *repository, top string) {
	for top = name; top != "/" && !strings.HasSuffix(top, "/.git"); {
		if top = hostpath.Parent(top); s.workTrees[top] != nil {
			return s.workTrees[top], top
		}
	}
	return nil, ""
}
