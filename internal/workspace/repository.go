package workspace

import (
	"crypto/sha1"
	"crypto/sha256"
	"path"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/gitdata"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/protected"
)

// A repository is a git directory, which for a linked worktree shares most of
// itself with a common one.
type repository struct {
	dir    string
	common *repository
	// mounted says that its configuration and hooks have guards.
	mounted     bool
	isSubmodule bool
	// walled marks a linked worktree whose own files have them too.
	walled bool
	// settings are those that name a program or a place, from its own files.
	settings         []gitdata.Setting
	hasURL           map[string]bool // by remote
	idSize           int
	perWorktree, lfs bool
	top              string // its work tree, if one was found
	entries          []indexEntry
	refs             []string // the files that hold its branches
	programs         []string // the paths in its work tree that its settings run
	marked           bool     // it has a list of the paths that a run marked in its index
}

func (r *repository) headLog() string { return r.dir + "/logs/HEAD" }

// An item is a file that git runs or obeys.
type item struct {
	kind itemKind
	repo *repository
}

type itemKind int

// The gate takes the kinds in this order, since each decides which files are of
// the later ones.
const (
	redirect  itemKind = iota // a .git file, commondir, or link in a git directory
	config                    // a git directory's own configuration
	index                     // one that cannot be read here
	todo                      // a list for rebase or cherry-pick
	operation                 // the options of one of those
	program
)

func (s *Survey) add(name string, kind itemKind, repo *repository) bool {
	if !s.scope.writable(name) || s.scope.lifted(name, name) {
		return false
	}
	delete(s.dormant, name)
	if _, known := s.items[name]; !known {
		if s.items[name] = (item{kind, repo}); kind != index {
			s.files.text(name)
		}
	}
	return true
}

// workTree surveys the repository of a directory that has a .git.
func (s *Survey) workTree(top string) *repository {
	repo, known := s.workTrees[top]
	if known {
		return repo
	}
	s.workTrees[top] = nil
	dir := hostpath.Child(top, ".git")
	if file := s.files.look(dir); !file.isDir() {
		// Git removes and rewrites those of worktrees and submodules, so only the
		// one at the top of a grant has a wall.
		if s.add(dir, redirect, nil) && s.scope.Access[top] {
			if s.Pins = append(s.Pins, dir); file.isRegular() {
				s.guard(dir, Wall)
			}
		}
		to := s.followGitFile(dir)
		s.addLinks(to, redirect)
		if dir = to.path; to.lost || !s.files.look(dir).isDir() {
			return nil
		}
	}
	repo = s.gitDir(dir)
	s.checkout(repo, top)
	return repo
}

func (s *Survey) followGitFile(name string) route {
	to := s.files.resolve(hostpath.Parent(name), path.Base(name))
	if !s.files.look(to.path).isRegular() {
		return to
	}
	if to.path != name {
		s.add(to.path, redirect, nil)
	}
	text, _ := s.files.text(to.path)
	target, isGitFile := strings.CutPrefix(text, "gitdir: ")
	dir := s.followText(hostpath.Parent(name), target)
	dir.links, dir.lost = append(to.links, dir.links...), dir.lost || to.lost || !isGitFile
	return dir
}

// followText follows a path that is the content of one of git's files.
func (s *Survey) followText(dir, text string) route {
	to := s.files.resolve(dir, strings.TrimRight(text, "\r\n"))
	to.lost = to.lost || strings.Contains(text, "\x00")
	return to
}

func (s *Survey) addLinks(to route, kind itemKind) {
	for _, link := range to.links {
		if s.add(link, kind, nil) {
			s.Pins = append(s.Pins, link)
		}
	}
}

// inGitDir returns where an entry of a git directory leads.
func (s *Survey) inGitDir(dir, name string) string {
	to := s.files.resolve(dir, name)
	s.addLinks(to, redirect)
	return to.path
}

func (s *Survey) gitDir(dir string) *repository {
	if repo := s.repositories[dir]; repo != nil {
		return repo
	}
	repo := &repository{dir: dir, idSize: sha1.Size, mounted: true}
	repo.common, s.repositories[dir] = repo, repo
	if _, isGrant := s.scope.Access[dir]; !isGrant && strings.Contains(dir, ".git/modules/") && !s.isAtRoot(dir) {
		s.submodules++
		repo.isSubmodule = true
		if repo.mounted = s.submodules <= maxSubmodules; !repo.mounted && s.Unmounted == "" {
			s.Unmounted = dir
		}
	}
	entries := s.list(dir, s.scope.writable(dir))
	if entries.has("commondir") {
		s.linkedWorktree(repo)
	} else {
		s.ownStore(repo, entries)
	}
	if entries.has("config.worktree") {
		s.configuration(repo, "config.worktree")
	} else if repo.mounted && (repo.common == repo || repo.walled) && repo.common.perWorktree {
		s.Redirects = append(s.Redirects, dir+"/config.worktree")
	}
	for name := range entries.all() {
		switch name {
		case "rebase-merge", "rebase-apply", "sequencer":
			s.operation(repo, s.inGitDir(dir, name))
		case protected.HiddenList:
			repo.marked = true
		case "remotes", "branches": // remotes as git once kept them, and still reads them
			s.programsIn(s.inGitDir(dir, name), "")
		case "modules", "worktrees":
			if nested := s.inGitDir(dir, name); s.scope.writable(nested) {
				s.nestedGitDirs(nested)
			}
		}
	}
	if s.scope.writable(dir) {
		s.linksBelow(dir, true)
	}
	// Without a work tree, and for a push, git runs programs in the git directory.
	s.configured(repo, dir)
	if repo.mounted && s.scope.writable(dir) {
		s.readRefs(repo)
	}
	return repo
}

// isAtRoot reports the git directory of a submodule that is shared by itself.
func (s *Survey) isAtRoot(dir string) bool { return slices.Contains(s.scope.GitDirs, dir) }

func (s *Survey) ownStore(repo *repository, entries listing) {
	if entries.has("config") {
		s.configuration(repo, "config")
	}
	if entries.has("hooks") {
		hooks := s.files.resolve(repo.dir, "hooks")
		s.program(hooks, repo.mounted)
		s.makeRoomForLFS(repo, hooks.path)
	}
	if repo.mounted {
		s.Pins = append(s.Pins, repo.dir)
		s.Redirects = append(s.Redirects, repo.dir+"/commondir")
	}
}

// linkedWorktree gives no mounts to the record of a worktree in the workspace, so
// that git can remove it.
func (s *Survey) linkedWorktree(repo *repository) {
	name := s.inGitDir(repo.dir, "commondir")
	s.add(name, redirect, repo)
	text, _ := s.files.text(name)
	to := s.followText(repo.dir, text)
	if s.addLinks(to, redirect); !to.lost && s.files.look(to.path).isDir() {
		repo.common = s.gitDir(to.path)
		repo.idSize, repo.mounted = repo.common.idSize, repo.common.mounted
	}
	text, _ = s.files.text(repo.dir + "/gitdir")
	back := s.followText(repo.dir, text)
	if top := hostpath.Parent(back.path); repo.mounted && (!s.scope.writable(top) || s.scope.Access[top]) && s.files.look(back.path).exists() {
		repo.walled = true
		s.guard(name, Wall)
	}
	if back.lost || path.Base(back.path) != ".git" || s.followGitFile(back.path).path != repo.dir {
		return
	}
	if s.scope.writable(back.path) {
		s.workTree(hostpath.Parent(back.path))
	} else if s.scope.writable(repo.dir) {
		stub := "gitdir: " + repo.dir + "\n"
		s.Stubs = append(s.Stubs, Stub{back.path, stub})
		if named := strings.TrimRight(text, "\r\n"); path.IsAbs(named) && len(back.links) > 0 {
			s.Stubs = append(s.Stubs, Stub{path.Clean(named), stub})
		}
	}
}

func (s *Survey) configuration(repo *repository, base string) {
	name := s.inGitDir(repo.dir, base)
	if s.add(name, config, repo) && repo.mounted && (repo.common == repo || repo.walled) && s.files.look(name).isRegular() {
		s.guard(name, Link)
	}
	own, whole := s.readSettings(name)
	if whole && base == "config" {
		repo.noteURLs(own)
	}
	for _, setting := range s.withIncludes(own, repo.dir, 0) {
		switch setting.Section {
		case "extensions":
			if setting.Name == "objectformat" && setting.Value == "sha256" {
				repo.idSize = sha256.Size
			}
			repo.perWorktree = repo.perWorktree || setting.Name == "worktreeconfig"
		case "lfs":
			repo.lfs = true
		}
		if matters(setting) {
			repo.settings = append(repo.settings, setting)
		}
	}
	for _, setting := range repo.settings {
		if setting.Section == "core" && setting.Name == "worktree" {
			if to := s.files.resolve(repo.dir, setting.Value); !to.lost && s.files.look(to.path).isDir() {
				defer s.checkoutAt(repo, to.path)
			}
		}
	}
}

// checkoutAt surveys a work tree that a git directory names.
func (s *Survey) checkoutAt(repo *repository, top string) {
	if s.files.look(hostpath.Child(top, ".git")).exists() {
		s.workTree(top)
	}
	if _, known := s.workTrees[top]; !known {
		s.checkout(repo, top)
	}
}

func (s *Survey) operation(repo *repository, dir string) {
	for name := range s.list(dir, true).all() {
		switch name {
		case "git-rebase-todo", "todo":
			s.add(s.inGitDir(dir, name), todo, repo)
		case "strategy", "opts", "apply-opt":
			s.add(s.inGitDir(dir, name), operation, repo)
		}
	}
}
