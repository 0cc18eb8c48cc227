package workspace

import (
	"cmp"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/spawnguard/spawnguard/internal/gitdata"
	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// maxIncludeDepth is git's own.
const maxIncludeDepth = 10

func (s *Survey) readUserSettings() {
	home := s.scope.Home
	// A variable set for this launch may not be set for the user's next git.
	names := []string{"/etc/gitconfig", "/usr/local/etc/gitconfig", os.Getenv("GIT_CONFIG_SYSTEM"), os.Getenv("GIT_CONFIG_GLOBAL"),
		cmp.Or(os.Getenv("XDG_CONFIG_HOME"), home+"/.config") + "/git/config", home + "/.gitconfig"}
	var settings []gitdata.Setting
	for _, name := range names {
		if path.IsAbs(name) {
			settings = append(settings, s.include("/", name, 0)...)
		}
	}
	count, _ := strconv.Atoi(os.Getenv("GIT_CONFIG_COUNT"))
	for i := range min(count, 1000) {
		key, value := os.Getenv("GIT_CONFIG_KEY_"+strconv.Itoa(i)), os.Getenv("GIT_CONFIG_VALUE_"+strconv.Itoa(i))
		section, _, _ := strings.Cut(strings.ToLower(key), ".")
		settings = append(settings, gitdata.Setting{Section: section, Name: strings.ToLower(key[strings.LastIndexByte(key, '.')+1:]), Value: value})
	}
	for _, name := range []string{"GIT_EDITOR", "GIT_SEQUENCE_EDITOR", "GIT_PAGER", "GIT_SSH", "GIT_SSH_COMMAND", "GIT_ASKPASS", "GIT_EXTERNAL_DIFF", "GIT_PROXY_COMMAND"} {
		if value := os.Getenv(name); value != "" {
			settings = append(settings, gitdata.Setting{Section: "core", Name: "editor", Value: value})
		}
	}
	s.user = slices.DeleteFunc(settings, func(setting gitdata.Setting) bool { return !matters(setting) })
}

func (s *Survey) readSettings(name string) (settings []gitdata.Setting, whole bool) {
	text, _ := s.files.text(name)
	return gitdata.ParseConfig(text)
}

// withIncludes adds to a file's settings those of all that it includes, on whatever
// condition: a command can change the branch or the remotes.
func (s *Survey) withIncludes(settings []gitdata.Setting, dir string, depth int) []gitdata.Setting {
	for _, setting := range settings {
		if (setting.Section == "include" || setting.Section == "includeif") && setting.Name == "path" && depth < maxIncludeDepth && len(settings) < 1e4 {
			settings = append(settings, s.include(dir, setting.Value, depth+1)...)
		}
	}
	return settings
}

func (s *Survey) include(dir, name string, depth int) []gitdata.Setting {
	name = homeRelative(name, s.scope.Home)
	to := s.files.resolve(dir, name)
	if s.files.look(to.path).isDir() {
		return nil
	}
	s.program(to, true)
	// What it includes is found from where it was named, not from where that led.
	parent, _ := path.Split(name)
	from := s.files.resolve(dir, parent).path
	settings, _ := s.readSettings(to.path)
	return s.withIncludes(settings, from, depth)
}

// configured surveys what a repository's settings have git run when it works in
// dir, and returns those paths.
func (s *Survey) configured(repo *repository, dir string) (programs []string) {
	lists := [][]gitdata.Setting{s.user, repo.common.settings}
	if repo.common != repo {
		lists = append(lists, repo.settings)
	}
	for _, name := range s.remoteNames(repo) {
		s.namesake(repo, dir, name)
	}
	for _, settings := range lists {
		for _, setting := range settings {
			switch {
			case namesDirectory(setting) && setting.Value != "":
				to := s.files.resolve(dir, homeRelative(setting.Value, s.scope.Home))
				programs = append(programs, s.hooks(to, repo.mounted)...)
			case namesRepository(setting):
				switch isWorkedIn := dir != repo.dir || path.Base(dir) != ".git" && repo.top == "" && !strings.Contains(dir, ".git/"); {
				case !isWorkedIn:
				case strings.HasSuffix(setting.Name, "url"):
					s.remote(dir, setting.Value)
				default:
					s.namesake(repo, dir, setting.Value)
				}
			case namesProgram(setting):
				for _, name := range programsOf(setting.Value, s.scope.Home) {
					if to := s.files.resolve(dir, name); !s.files.look(to.path).isDir() {
						s.program(to, repo.mounted)
						programs = append(programs, to.path)
					}
				}
			}
		}
	}
	return programs
}

// hookNames are those of githooks(5).
const hookNames = `applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg
	post-commit pre-rebase post-checkout post-merge pre-push pre-receive update proc-receive post-receive post-update
	reference-transaction push-to-checkout pre-auto-gc post-rewrite sendemail-validate fsmonitor-watchman p4-changelist
	p4-prepare-changelist p4-post-changelist p4-pre-submit post-index-change`

// hooks protects a directory of hooks: whole, unless it holds the workspace.
func (s *Survey) hooks(dir route, mount bool) (programs []string) {
	_, isRepository := s.repositories[dir.path]
	if _, isWorkTree := s.workTrees[dir.path]; !isWorkTree && !isRepository && !s.holdsRoot(dir.path) {
		s.program(dir, mount)
		return []string{dir.path}
	}
	s.addLinks(dir, program)
	for name := range strings.FieldsSeq(hookNames) {
		if to := s.files.resolve(dir.path, name); !s.files.look(to.path).isDir() {
			s.program(to, mount)
			programs = append(programs, to.path)
		}
	}
	return programs
}

func (s *Survey) holdsRoot(dir string) bool {
	return slices.ContainsFunc(s.scope.Roots, func(root string) bool {
		return hostpath.Within(root, dir) && (root != dir || !slices.Contains(s.scope.Named, root) || s.workTrees[root] != nil)
	})
}

// program protects a file that git runs, or a directory of them, and the way there.
func (s *Survey) program(to route, mount bool) {
	s.addLinks(to, program)
	s.sought = append(append(s.sought, to.path), to.links...)
	file := s.files.look(to.path)
	if to.lost || !file.exists() || s.scope.lifted(to.path, to.path) {
		return
	}
	if mount {
		s.guard(to.path, Copy)
	}
	if file.isDir() {
		s.programsIn(to.path, to.path)
	} else {
		s.add(to.path, program, nil)
	}
}

// programsIn adds the files below dir. One that is not writable may still have
// links that lead to what is.
func (s *Survey) programsIn(dir, top string) {
	if s.searched[dir+"/"] {
		return
	}
	s.searched[dir+"/"] = true
	writable := s.scope.writable(dir)
	for name, isDir := range s.list(dir, true).all() {
		if top != "" && strings.HasSuffix(name, ".sample") && !isDir {
			continue
		}
		switch name = hostpath.Child(dir, name); {
		case top != "" && s.scope.lifted(name, top):
		case isDir && writable:
			s.programsIn(name, top)
		case s.files.look(name).isLink():
			if to := s.files.resolve(dir, path.Base(name)); s.holdsRoot(to.path) {
				s.addLinks(to, program)
			} else {
				s.program(to, s.guardOver(name) != nil || !writable)
			}
		case !isDir:
			s.add(name, program, nil)
		}
	}
}

// matters reports a setting that the survey has a use for.
func matters(s gitdata.Setting) bool {
	return namesDirectory(s) || namesRepository(s) || namesProgram(s) || s.Section == "remote" || s.Section == "core" && s.Name == "worktree"
}

func namesDirectory(s gitdata.Setting) bool {
	return s.Section == "core" && s.Name == "hookspath" || s.Section == "init" && s.Name == "templatedir"
}

// namesRepository reports a setting that says where to push, if not by a URL.
func namesRepository(s gitdata.Setting) bool {
	return s.Section == "remote" && (s.Name == "url" || s.Name == "pushurl" || s.Name == "pushdefault") ||
		s.Section == "branch" && (s.Name == "remote" || s.Name == "pushremote")
}

// namesProgram covers git-config(1) and git-lfs-config(5).
func namesProgram(s gitdata.Setting) bool {
	switch s.Section {
	case "pager":
		return true
	case "alias", "submodule":
		return strings.HasPrefix(s.Value, "!")
	case "difftool", "mergetool", "browser", "man", "lfs":
		if s.Name == "path" {
			return true
		}
	}
	switch s.Name {
	case "fsmonitor", "editor", "pager", "askpass", "gitproxy", "helper", "external", "textconv", "driver", "clean", "smudge", "process",
		"program", "tunnel", "httpd", "difffilter", "uploadpack", "receivepack", "packobjectshook", "recentobjectshook", "smtpserver", "browser":
		return true
	}
	return strings.HasSuffix(s.Name, "command") || strings.HasSuffix(s.Name, "cmd")
}
