package view

import (
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/protected"
)

// Every launch pays for the search, so it is bounded. It goes breadth first, and
// always covers the top of each writable directory.
const (
	searchDepth       = 3
	SearchDirectories = 2000
)

// A search looks through the writable directories for protected paths.
type search struct {
	view  *View
	files *resolver
	queue []searchItem

	found, unreadable        []string
	gitDirs, absentRedirects []string
	unfinished               string
}

type searchItem struct {
	dir   string
	depth int
}

func (v *View) search(files *resolver) *search {
	s := &search{view: v, files: files}
	for _, grant := range v.sorted() {
		switch {
		case grant.Access != Writable || !grant.isDir || grant.cache:
		case grant.gitDir || s.isGitDir(grant.Path):
			s.gitDir(grant.Path)
		default:
			s.directory(searchItem{grant.Path, 0})
		}
	}
	for i := 0; i < len(s.queue); i++ {
		if i == SearchDirectories {
			s.unfinished = v.At(s.queue[i].dir).Path
			break
		}
		s.directory(s.queue[i])
	}
	slices.Sort(s.found)
	s.found = slices.Compact(s.found)
	return s
}

// list protects a directory whole if it cannot be read: a command may have
// locked it to hide what is in it, and can unlock it again.
func (s *search) list(dir string) []os.DirEntry {
	entries, err := s.files.list(dir)
	if errors.Is(err, os.ErrPermission) {
		s.found, s.unreadable = append(s.found, dir), append(s.unreadable, dir)
	}
	return entries
}

func (s *search) isGitDir(dir string) bool {
	return strings.HasSuffix(dir, "/.git") || strings.HasSuffix(dir, ".git") && s.files.exists(dir+"/HEAD")
}

func (s *search) directory(item searchItem) {
	isConfig := path.Base(item.dir) == ".config"
	for _, entry := range s.list(item.dir) {
		name := entry.Name()
		if protected.Name(name) || isConfig && protected.InConfig(name) || name == ".git" && !entry.IsDir() {
			s.found = append(s.found, child(item.dir, name))
			continue
		}
		if !entry.IsDir() || name == "node_modules" {
			continue
		}
		switch dir := child(item.dir, name); {
		case s.view.grants[dir] != nil: // searched by itself, or not writable
		case s.isGitDir(dir):
			s.gitDir(dir)
		case item.depth < searchDepth:
			s.queue = append(s.queue, searchItem{dir, item.depth + 1})
		}
	}
}

func (s *search) gitDir(dir string) {
	s.gitDirs = append(s.gitDirs, dir)
	absent := protected.GitRedirects()
	for _, entry := range s.list(dir) {
		switch name := entry.Name(); {
		case protected.InGitDir(name):
			s.found = append(s.found, child(dir, name))
			absent = slices.DeleteFunc(absent, func(redirect string) bool { return redirect == name })
		case entry.IsDir() && (name == "modules" || name == "worktrees"):
			s.nestedGitDirs(child(dir, name))
		}
	}
	for _, name := range absent {
		s.absentRedirects = append(s.absentRedirects, child(dir, name))
	}
	s.configured(dir)
}

// nestedGitDirs descends as far as a submodule's name, slashes and all, goes.
func (s *search) nestedGitDirs(parent string) {
	for _, entry := range s.list(parent) {
		switch dir := child(parent, entry.Name()); {
		case !entry.IsDir():
		case s.files.exists(dir+"/HEAD") || s.files.lstat(dir+"/config").isRegular():
			s.gitDir(dir)
		default:
			s.nestedGitDirs(dir)
		}
	}
}

// configured adds the hooks, included files and submodule that a git
// directory's configuration names, wherever they are.
func (s *search) configured(gitDir string) {
	settings := parseGitConfig(s.files.head(gitDir+"/config", maxGitConfigBytes))
	add := func(base, name string) {
		if file, err := s.files.resolveIn(base, name); err == nil && !s.isWritableRoot(file.path) {
			s.found = append(s.found, file.path)
		}
	}
	workTree := parentOf(gitDir)
	if file, err := s.files.resolveIn(gitDir, settings.workTree); err == nil {
		if workTree = file.path; s.files.lstat(child(workTree, ".git")).isRegular() {
			add(workTree, ".git")
		}
	}
	add(workTree, settings.hooksPath)
	for _, name := range settings.includes {
		add(gitDir, name)
	}
}

func (s *search) isWritableRoot(name string) bool {
	grant := s.view.grants[name]
	return grant != nil && grant.Access == Writable
}
