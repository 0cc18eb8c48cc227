package view

import (
	"path"
	"strings"

	"github.com/spawnguard/spawnguard/internal/gitdata"
	"github.com/spawnguard/spawnguard/internal/hostpath"
)

const maxGitConfigBytes = 1 << 20

// addGitDirectories shares the git directory of each linked worktree or
// submodule that is shared, with the same access.
func (v *View) addGitDirectories() {
	for _, grant := range v.sorted() {
		if !grant.Access.shared() || !grant.isDir || grant.cache {
			continue
		}
		if dir, ok := v.confirmedGitDirectory(grant.Path); ok {
			if added := v.offerResolved(dir, grant.Access); added != nil {
				added.gitDir = true
			}
		}
	}
}

// confirmedGitDirectory follows a work tree's .git file. A command may have
// written that, so it counts only if the directory lies out of the command's
// reach and names this work tree in return.
func (v *View) confirmedGitDirectory(workTree string) (resolved, bool) {
	gitFile := hostpath.Child(workTree, ".git")
	dir, err := v.files.followGitFile(gitFile)
	if err != nil || v.At(dir.path).Access == Writable || v.tooBroad(dir.path) {
		return resolved{}, false
	}
	leadsTo := func(name, want string) bool {
		file, err := v.files.resolveIn(dir.path, name)
		return err == nil && file.path == want
	}
	if worktrees := hostpath.Parent(dir.path); path.Base(worktrees) == "worktrees" && leadsTo(v.files.firstLine(dir.path+"/gitdir"), gitFile) {
		dir.path = hostpath.Parent(worktrees)
		return dir, v.isRepositoryStore(dir.path)
	}
	settings, _ := gitdata.ParseConfig(v.files.head(dir.path+"/config", maxGitConfigBytes))
	var named string
	for _, setting := range settings {
		if setting.Key() == "core.worktree" {
			named = setting.Value
		}
	}
	return dir, strings.Contains(dir.path, "/modules/") && v.isRepositoryStore(dir.path) && leadsTo(named, workTree)
}

// isRepositoryStore goes by name as well as content, because an earlier run in
// the directory above could have dressed any directory up as git's.
func (v *View) isRepositoryStore(dir string) bool {
	store, _, _ := strings.Cut(dir, "/modules/")
	store, _, _ = strings.Cut(store, "/worktrees/")
	isNamedSo := func(dir string) bool { return strings.HasSuffix(dir, ".git") || strings.HasSuffix(dir, "/.bare") }
	return (isNamedSo(dir) || isNamedSo(store) || strings.Contains(dir, "/.git/modules/")) && !v.tooBroad(dir) &&
		v.files.exists(dir+"/HEAD") && v.files.exists(dir+"/objects") && !v.files.exists(dir+"/.git")
}

func (r *resolver) followGitFile(name string) (resolved, error) {
	dir, isGitFile := strings.CutPrefix(r.firstLine(name), "gitdir: ")
	if !isGitFile {
		dir = ""
	}
	return r.resolveIn(hostpath.Parent(name), dir)
}

func (r *resolver) firstLine(name string) string {
	line, _, _ := strings.Cut(r.head(name, 4096), "\n")
	return strings.TrimSuffix(line, "\r")
}
