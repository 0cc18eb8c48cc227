package workspace

import (
	"encoding/hex"
	"path"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// linksBelow adds the symbolic links in a git directory. Git writes its logs and
// messages through one, to a hook or to a file outside the workspace.
func (s *Survey) linksBelow(dir string, isTop bool) {
	entries := s.list(dir, true)
	for name := range entries.links() {
		s.add(hostpath.Child(dir, name), redirect, nil)
	}
	for name, isDir := range entries.all() {
		switch {
		case !isDir:
		case isTop && name == "objects": // git names an object by its content, and renames it into place
		case isTop && (name == "lfs" || name == "annex" || name == "hooks" || name == "modules" || name == "worktrees"):
		default:
			s.linksBelow(hostpath.Child(dir, name), false)
		}
	}
}

// nestedGitDirs descends as far as a submodule's name, slashes and all, goes. It
// goes on below what only looks like a git directory.
func (s *Survey) nestedGitDirs(parent string) {
	for name, isDir := range s.list(parent, true).all() {
		dir := hostpath.Child(parent, name)
		if !isDir {
			if to := s.files.resolve(parent, name); len(to.links) > 0 {
				s.addLinks(to, redirect)
			}
			continue
		}
		entries := s.list(dir, true)
		if entries.has("config") || entries.has("commondir") || entries.has("hooks") || entries.has("HEAD") {
			s.gitDir(dir)
		}
		isWorktree := entries.has("commondir") && path.Base(parent) == "worktrees" && s.isSound(hostpath.Parent(parent))
		if !isWorktree && !s.isSound(dir) {
			s.nestedGitDirs(dir)
		}
	}
}

// isSound reports a directory that git is sure to take for a repository's. It
// refuses a submodule whose name leads into one.
func (s *Survey) isSound(dir string) bool {
	if entries := s.list(dir, true); !entries.has("HEAD") || entries.has("commondir") {
		return false
	}
	for _, name := range []string{"objects", "refs"} {
		if file := s.files.look(hostpath.Child(dir, name)); !file.isDir() || file.mode&0o100 == 0 {
			return false
		}
	}
	head, _ := s.files.text(dir + "/HEAD")
	id, err := hex.DecodeString(strings.TrimSpace(head))
	return s.files.look(dir+"/HEAD").isRegular() && (strings.HasPrefix(head, "ref: refs/") || err == nil && (len(id) == 20 || len(id) == 32))
}
