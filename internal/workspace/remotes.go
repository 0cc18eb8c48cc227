package workspace

import (
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/gitdata"
	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// Git takes a remote's name for a path unless the remote has a URL. While it has one,
// the path must not be an item: an earlier command may have made it, and it would
// pass for the user's once the URL had gone.

// remotesWithoutURL returns those that are remotes now, or were before the run.
func (s *Survey) remotesWithoutURL(repo *repository) (names []string) {
	settings := slices.Concat(s.user, repo.common.settings, repo.settings)
	for _, dir := range []string{repo.common.dir, repo.dir} {
		if s.previous != nil && s.previous.repositories[dir] != nil {
			settings = append(settings, s.previous.repositories[dir].settings...)
		}
	}
	for _, setting := range settings {
		// An empty URL cancels those before it.
		if setting.Section == "remote" && setting.Subsection != "" && (!repo.common.hasURL[setting.Subsection] || setting.Name == "url" && setting.Value == "") {
			names = append(names, setting.Subsection)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// remotesWithURL leaves out includes, whose conditions a command can change, and
// names with a slash, some of which git ignores.
func remotesWithURL(config string) map[string]bool {
	settings, _ := gitdata.ParseConfig(config)
	found := map[string]bool{}
	for _, setting := range settings {
		if setting.Section == "remote" && setting.Name == "url" && !strings.Contains(setting.Subsection, "/") {
			found[setting.Subsection] = true
		}
	}
	return found
}

// namesRemoteWithURL is for a setting that [namesRepository].
func namesRemoteWithURL(setting gitdata.Setting, repo *repository) bool {
	return !strings.HasSuffix(setting.Name, "url") && repo.common.hasURL[setting.Value]
}

// remote surveys a repository on this machine, whose hooks a push would run. Even one
// that is not writable may have hooks that lead to what is.
func (s *Survey) remote(dir, url string) {
	name, isLocal := localPath(url)
	if !isLocal {
		return
	}
	name = strings.TrimRight(homeRelative(name, s.scope.Home), "/")
	for _, suffix := range []string{"", ".git"} {
		to := s.files.resolve(dir, name+suffix)
		if to.lost || s.pushTarget(to.path) || !s.scope.writable(to.path) {
			s.addLinks(to, redirect)
		}
	}
}

// pushTarget surveys what git would take for a repository at a path, and reports
// whether there is anything.
func (s *Survey) pushTarget(name string) bool {
	if s.files.look(name).isRegular() {
		text, readable := s.files.text(name)
		if readable && !strings.HasPrefix(text, "gitdir: ") {
			return false
		}
		if readable {
			s.add(name, program, nil)
			s.gitDirBehind(name)
		}
		return true
	}
	entries := s.list(name, false)
	if entries.has("HEAD") {
		s.gitDir(name)
	}
	if entries.has(".git") && s.scope.writable(name) {
		s.workTree(name)
	} else if entries.has(".git") {
		s.gitDirBehind(hostpath.Child(name, ".git"))
	}
	return entries.has("HEAD") || entries.has(".git") || slices.Contains(s.unreadable, name)
}

// gitDirBehind surveys the git directory that a path is, or names.
func (s *Survey) gitDirBehind(name string) {
	to := s.followGitFile(name)
	if s.addLinks(to, redirect); !to.lost && s.files.look(to.path).isDir() {
		s.gitDir(to.path)
	}
}

// mayBeRepository is [Survey.pushTarget] for a name in dir, and surveys nothing.
func (s *Survey) mayBeRepository(dir, name string) bool {
	return slices.ContainsFunc([]string{name, name + ".git"}, func(name string) bool {
		file := s.files.look(hostpath.Child(dir, name))
		entries, readable := s.files.list(file.name, false)
		return file.exists() && !file.isDir() || !readable || entries.has("HEAD") || entries.has(".git")
	})
}
