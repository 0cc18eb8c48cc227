package workspace

import (
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/gitdata"
	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// remoteNames returns those that a repository has, or had before the run.
func (s *Survey) remoteNames(repo *repository) []string {
	settings := slices.Concat(s.user, repo.common.settings, repo.settings)
	for _, dir := range []string{repo.common.dir, repo.dir} {
		if s.previous != nil && s.previous.repositories[dir] != nil {
			settings = append(settings, s.previous.repositories[dir].settings...)
		}
	}
	names := []string{"origin"}
	for _, setting := range settings {
		if setting.Section == "remote" && setting.Subsection != "" {
			names = append(names, setting.Subsection)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// noteURLs leaves out includes, whose conditions a command can change, and names
// with a slash, some of which git ignores.
func (r *repository) noteURLs(own []gitdata.Setting) {
	r.hasURL = map[string]bool{}
	for _, setting := range own {
		if setting.Section == "remote" && setting.Name == "url" && !strings.Contains(setting.Subsection, "/") {
			r.hasURL[setting.Subsection] = setting.Value != "" // an empty one cancels those before it
		}
	}
}

// remote surveys a repository on this machine, whose hooks a push would run. Even one
// that is not writable may have hooks that lead to what is.
func (s *Survey) remote(dir, url string) {
	for _, to := range s.routesOf(dir, url) {
		if s.addLinks(to, redirect); !to.lost {
			s.pushTarget(to.path)
		}
	}
}

// namesake is remote for a remote's name, which git takes for a path unless the remote
// has a URL. A link that leads to no repository is left alone, as it may be anything.
func (s *Survey) namesake(repo *repository, dir, name string) {
	for _, to := range s.routesOf(dir, name) {
		switch {
		case !to.lost && !s.pushTarget(to.path) && s.scope.writable(to.path):
		case repo.common.hasURL[name]:
			s.addDormant(to.links)
		default:
			s.addLinks(to, redirect)
		}
	}
}

// addDormant adds links that git does not follow yet, unless it does for another reason.
func (s *Survey) addDormant(links []string) {
	for _, link := range links {
		if _, isItem := s.items[link]; !isItem && s.add(link, redirect, nil) {
			s.dormant[link] = true
		}
	}
}

// routesOf returns the paths that git tries for a URL.
func (s *Survey) routesOf(dir, url string) []route {
	name, isLocal := localPath(url)
	if !isLocal {
		return nil
	}
	name = strings.TrimRight(homeRelative(name, s.scope.Home), "/")
	return []route{s.files.resolve(dir, name), s.files.resolve(dir, name+".git")}
}

// pushTarget surveys what git would take for a repository at a path, and reports
// whether there is anything, or the path cannot be read.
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
	return entries.has("HEAD") || entries.has(".git") || s.files.look(name).isDir() && s.files.look(name).how == ""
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
		if file.isRegular() {
			text, readable := s.files.text(file.name)
			return !readable || strings.HasPrefix(text, "gitdir: ")
		}
		entries, readable := s.files.list(file.name, false)
		return file.isLink() || !readable || entries.has("HEAD") || entries.has(".git")
	})
}
