package view

import (
	"errors"
	"os"
	"path"
	"slices"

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
		case grant.gitDir || path.Base(grant.Path) == ".git":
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

func (s *search) directory(item searchItem) {
	entries := s.list(item.dir)
	has := func(name string) bool {
		return slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return entry.Name() == name })
	}
	// Git takes any directory like this for a bare repository. A command can add
	// a HEAD anywhere, so the search goes on as usual too.
	isBwrap := has("HEAD") && (has("objects") || has("commondir"))
	if isBwrap {
		s.gitDir(item.dir)
	} else if has(".git") && !has("HEAD") {
		// With one, and .git spoiled, the work tree itself would become the repository.
		s.absentRedirects = append(s.absentRedirects, child(item.dir, "HEAD"))
	}
	isConfig := path.Base(item.dir) == ".config"
	for _, entry := range entries {
		switch name := entry.Name(); {
		case name == ".git" && !entry.IsDir():
			s.gitFile(child(item.dir, name))
		case protected.Name(name) || isConfig && protected.InConfig(name):
			s.found = append(s.found, child(item.dir, name))
		case !entry.IsDir() || name == "node_modules" || isBwrap && name == "objects":
		case s.view.grants[child(item.dir, name)] != nil: // searched by itself, or not writable
		case name == ".git":
			s.gitDir(child(item.dir, name))
		case item.depth < searchDepth:
			s.queue = append(s.queue, searchItem{child(item.dir, name), item.depth + 1})
		}
	}
}

func (s *search) gitFile(name string) {
	s.found = append(s.found, name)
	if dir, err := s.files.followGitFile(name); err == nil && s.view.At(dir.path).Access == Writable {
		s.gitDir(dir.path)
	}
}

func (s *search) gitDir(dir string) {
	if slices.Contains(s.gitDirs, dir) {
		return
	}
	s.gitDirs = append(s.gitDirs, dir)
	absent := protected.GitRedirects()
	for _, entry := range s.list(dir) {
		switch name := entry.Name(); {
		case protected.InGitDir(name):
			s.found = append(s.found, child(dir, name))
			absent = slices.DeleteFunc(absent, func(redirect string) bool { return redirect == name })
			if name == "hooks" {
				s.linkedHooks(child(dir, name))
			}
		case entry.IsDir() && (name == "modules" || name == "worktrees"):
			s.nestedGitDirs(child(dir, name), false)
		}
	}
	for _, name := range absent {
		s.absentRedirects = append(s.absentRedirects, child(dir, name))
	}
	s.configured(dir)
}

// linkedHooks adds the hooks that are links, whose targets are what git runs.
func (s *search) linkedHooks(dir string) {
	entries, _ := s.files.list(dir) // the directory itself is protected already
	for _, entry := range entries {
		if entry.Type()&os.ModeSymlink != 0 {
			s.found = append(s.found, child(dir, entry.Name()))
		}
	}
}

// nestedGitDirs descends as far as a submodule's name, slashes and all, goes. It
// goes on below what looks like a git directory, since a command can make one
// look so, and passes over only the bulk that git keeps there.
func (s *search) nestedGitDirs(parent string, inGitDir bool) {
	for _, entry := range s.list(parent) {
		if !entry.IsDir() {
			continue
		}
		dir := child(parent, entry.Name())
		isGitDir := s.files.lstat(dir+"/config").isRegular() || s.files.lstat(dir+"/commondir").isRegular()
		if isGitDir {
			s.gitDir(dir)
		}
		if isGitDir || !inGitDir || !slices.Contains([]string{"objects", "refs", "logs", "lfs", "hooks", "modules", "worktrees"}, entry.Name()) {
			s.nestedGitDirs(dir, isGitDir)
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
