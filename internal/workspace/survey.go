package workspace

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/spawnguard/spawnguard/internal/gitdata"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/protected"
)

// An Outcome is what a launch needs of a survey.
type Outcome struct {
	// Guards are the mounts that keep the scope safe, outermost first.
	Guards []Guard
	// Pins must not be renamed or removed.
	Pins []string
	// Redirects are absent files that would redirect the host's git at once.
	Redirects []string
	Stubs     []Stub
	// Unsearched is a directory too large to search, and Aliased a protected file
	// with a second name.
	Unsearched, Aliased string
	// Unmounted is the first path that is beyond the bounds on mounts.
	Unmounted string
	// stores are the git directories whose refs were read.
	stores []string
}

// A Stub is the .git file of a worktree that lies elsewhere. Git would prune one
// that it could not see.
type Stub struct{ Path, Text string }

// A Survey is what programs outside would run of a scope, at one moment. It does
// not change once made.
type Survey struct {
	Outcome
	// Known says that an earlier launch has surveyed this scope.
	Known bool
	// whole returns the survey with all that follows filled in. One that came from
	// the cache has only the scope, and the order of the files.
	whole func() *Survey
	// unchecked is the cache behind one that was presumed, which has only its outcome.
	unchecked *cache

	scope *Scope
	files *reader
	// previous is the survey from before a run, in one from after it.
	previous *Survey

	searched   map[string]bool
	queue      []place
	sparse     bool            // an index has added to the queue
	uncovered  map[string]bool // see widen
	unreadable []string
	named      map[string]bool // protected by name; true if the search found it
	items      map[string]item
	guarded    map[string]*Guard
	dormant    map[string]bool // links that git would follow if their remote had no URL
	sought     []string        // where git looks for programs, whether or not any is there

	user         []gitdata.Setting // what git's system and global scopes run
	repositories map[string]*repository
	workTrees    map[string]*repository
	submodules   int

	unsaved bool
	saved   sync.Once
}

func take(scope *Scope, files *reader, previous *Survey) *Survey {
	s := &Survey{
		scope: scope, files: files, previous: previous,
		searched: make(map[string]bool, len(files.records)/2), named: map[string]bool{}, items: map[string]item{}, guarded: map[string]*Guard{},
		repositories: map[string]*repository{}, workTrees: map[string]*repository{}, dormant: map[string]bool{},
	}
	s.whole = func() *Survey { return s }
	if len(scope.Roots)+len(scope.GitDirs)+len(scope.Files)+len(scope.Hidden) == 0 {
		return s
	}
	s.readUserSettings()
	// A repository around a writable path may run what is in it.
	for _, start := range slices.Concat(scope.Roots, scope.Files, scope.Hidden) {
		for dir := start; dir != "/"; dir = hostpath.Parent(dir) {
			if s.files.look(hostpath.Child(dir, ".git")).exists() {
				s.workTree(dir)
			}
		}
	}
	for _, dir := range scope.GitDirs {
		s.gitDir(dir)
	}
	for _, dir := range scope.Roots {
		s.directory(place{dir, 0})
	}
	if previous != nil {
		s.revisit()
	}
	s.search()
	if previous != nil {
		s.widen()
	}
	s.guardNamed()
	s.settleGuards()
	return s
}

// revisit surveys the repositories that a command may have hidden for a while, as
// by taking a gitlink out of the index.
func (s *Survey) revisit() {
	for _, top := range slices.Sorted(maps.Keys(s.previous.workTrees)) {
		if s.files.resolve("/", top).path == top && s.files.look(hostpath.Child(top, ".git")).exists() {
			s.workTree(top)
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(s.previous.repositories)) {
		if s.files.resolve("/", dir).path == dir && s.files.look(dir).isDir() {
			s.gitDir(dir)
		}
	}
}

// guardNamed guards what is protected by name. A tracked path gets a private
// copy, so that git can check out another version.
func (s *Survey) guardNamed() {
	var found, deep []string
	for name, searched := range s.named {
		if searched {
			found = append(found, name)
		} else {
			deep = append(deep, name)
		}
	}
	slices.Sort(found)
	slices.Sort(deep)
	for i, name := range slices.Concat(found, deep) {
		switch {
		case !s.scope.writable(name) || s.scope.lifted(name, name):
		case i >= len(found) && s.scope.Access[name]: // the working directory itself
		case i >= len(found) && i >= maxCopies:
			s.Unmounted = cmp.Or(s.Unmounted, name)
			s.program(s.files.resolve("/", name), false)
		default:
			to := s.files.resolve(hostpath.Parent(name), path.Base(name))
			s.pinLinks(to)
			if s.files.look(to.path).exists() && !to.lost && !s.scope.lifted(to.path, to.path) {
				s.guard(to.path, Copy)
			}
		}
	}
}

// Directories returns those whose entries decided the survey.
func (s *Survey) Directories() (dirs []string) {
	for _, file := range s.files.order {
		if dirs = append(dirs, hostpath.Parent(file.name)); file.isDir() && file.how != "" {
			dirs = append(dirs, file.name)
		}
	}
	return dirs
}

// DependsOn reports whether a change to an entry of a directory could change the
// survey.
func (s *Survey) DependsOn(dir, name string, isDir bool) bool {
	s = s.whole()
	if file := s.files.records[path.Join(dir, name)]; file != nil && file.used {
		return true
	}
	file := s.files.records[dir]
	isLock := strings.HasSuffix(name, ".lock") && !isDir && !s.files.stat(path.Join(dir, name)).isLink()
	return file != nil && file.used && (file.how == "every" && !isLock || file.how == "names" && (isDir || protected.Notable(name)))
}
