package workspace

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/gitdata"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/protected"
)

// inertKeys start no program and name no path, whatever their values. A star
// stands for a subsection.
const inertKeys = ` core.repositoryformatversion core.filemode core.bare core.logallrefupdates core.ignorecase core.symlinks
	core.precomposeunicode core.autocrlf core.eol core.safecrlf core.quotepath core.sparsecheckout core.sparsecheckoutcone index.sparse
	user.name user.email user.useconfigonly author.name author.email committer.name committer.email init.defaultbranch
	remote.*.fetch remote.*.tagopt remote.*.prune remote.*.mirror remote.*.promisor remote.*.partialclonefilter remote.*.gh-resolved
	branch.*.merge branch.*.rebase branch.*.description branch.*.vscode-merge-base branch.*.gh-merge-base branch.*.github-pr-owner-number
	submodule.*.active submodule.*.branch submodule.active extensions.worktreeconfig extensions.objectformat extensions.refstorage
	pull.rebase pull.ff merge.ff merge.conflictstyle push.default push.autosetupremote fetch.prune rebase.autostash rebase.autosquash
	rerere.enabled diff.renames diff.algorithm commit.gpgsign tag.gpgsign color.ui gc.auto maintenance.auto
	maintenance.strategy blame.markignoredlines blame.markunblamablelines `

func pattern(s gitdata.Setting) string {
	if s.Subsection != "" {
		s.Subsection = "*"
	}
	return s.Key()
}

func isInert(s gitdata.Setting) bool {
	return s.Section == "advice" || slices.Contains(strings.Fields(inertKeys), pattern(s))
}

// mayRemove reports a setting that no protection of the user's rests on.
func mayRemove(s gitdata.Setting) bool {
	return isInert(s) || isLFSSetting(s) || namesRepository(s) || s.Section == "submodule" || s.Key() == "core.worktree" || s.Section == "blame"
}

// mayAdd reports a setting that gives git nothing to run.
func (s *Survey) mayAdd(setting gitdata.Setting, repo *repository) bool {
	switch key := pattern(setting); {
	case strings.Contains(setting.Subsection+setting.Value, "\x00"):
		return false
	case namesRepository(setting) || key == "submodule.*.url":
		return s.isPlainURL(setting.Value, repo)
	case key == "submodule.*.update":
		return slices.Contains([]string{"checkout", "rebase", "merge", "none"}, setting.Value)
	case key == "blame.ignorerevsfile":
		// Git only reads it, but prints a line that names no commit.
		return filepath.IsLocal(setting.Value) && !strings.ContainsAny(setting.Value, "~%:")
	case key == "core.worktree":
		// Git would write tracked files wherever this leads.
		to := s.files.resolve(repo.dir, setting.Value)
		return !to.lost && len(to.links) == 0 && s.scope.writable(to.path) && !strings.Contains(to.path+"/", "/.git/") &&
			protected.Top(relative(to.path, s.scope.rootOf(to.path))) == "" && s.followGitFile(hostpath.Child(to.path, ".git")).path == repo.dir
	}
	return isInert(setting) || isLFSSetting(setting)
}

// isPlainURL refuses what would choose a remote helper, pass for an option, or
// lead where the survey cannot follow.
func (s *Survey) isPlainURL(url string, repo *repository) bool {
	if strings.HasPrefix(url, "-") || strings.Contains(url, "::") && !strings.Contains(url, "[") || strings.ContainsFunc(url, func(r rune) bool { return r < ' ' }) {
		return false
	}
	if name, isLocal := localPath(url); isLocal {
		// Git decodes these, or starts the path after them.
		if strings.ContainsAny(name, "%~[") {
			return false
		}
		return !slices.ContainsFunc([]string{repo.dir, hostpath.Parent(repo.dir), cmp.Or(repo.top, repo.dir)}, func(dir string) bool {
			to := s.files.resolve(dir, name)
			// What lies elsewhere is not surveyed, and may be a cache or another sandbox's work.
			isRemotesName := !strings.Contains(name, "/") && name != ".." && (name == "." || !s.mayBeRepository(dir, name))
			return to.lost || !s.scope.writable(to.path) && !isRemotesName
		})
	}
	scheme, rest, hasScheme := strings.Cut(url, "://")
	if !hasScheme {
		_, rest, _ = strings.Cut(url, ":")
		return !strings.HasPrefix(rest, ":") && !strings.HasPrefix(rest, "-")
	}
	return slices.Contains([]string{"https", "http", "ssh", "git"}, scheme) && !strings.HasPrefix(rest, "-")
}

// localPath returns the path that a URL stands for, if it stands for one.
func localPath(url string) (string, bool) {
	if rest, found := strings.CutPrefix(url, "file://"); found {
		_, name, _ := strings.Cut(rest, "/")
		return "/" + name, true
	}
	host, _, hasColon := strings.Cut(url, ":")
	return url, url != "" && (!hasColon || strings.Contains(host, "/"))
}

// gitSections are those of git-config(1) with a key that could bring git to run
// something, or that names a file.
const gitSections = ` alias attr blame branch browser bundle checkout clone commit core credential diff difftool extensions fetch filter
	format fsck fsmonitor gc git-p4 gpg gui guitool help hook http imap include includeif init instaweb interactive lfs mailmap
	maintenance man merge mergetool pager promisor protocol pull push rebase receive remote remotes safe scalar sendemail sequence ssh
	submodule svn svn-remote tar trace2 trailer transfer uploadarchive uploadpack url web `

// isForeign reports a setting that git itself does not read.
func isForeign(s gitdata.Setting) bool {
	return !matters(s) && !slices.Contains(strings.Fields(gitSections), s.Section)
}

// admitConfig returns what to make of the real configuration, now ours, given a
// command's change from base to theirs; and the keys that were left out. Where
// the change is more likely the user's, it leaves out only what git could run.
func (s *Survey) admitConfig(repo *repository, ours, base, theirs string, likelyUsers bool) (text string, refused []string) {
	before, _ := gitdata.ParseConfig(base)
	after, whole := gitdata.ParseConfig(theirs)
	// An empty subsection is read here as none, which git does not.
	if !whole || strings.Count(theirs, `""]`) > strings.Count(base, `""]`) {
		return ours, []string{"text that is not a configuration"}
	}
	text = gitdata.MergeConfig(ours, before, after, func(removed, added []gitdata.Setting) bool {
		harmless := !slices.ContainsFunc(removed, func(old gitdata.Setting) bool { return !mayRemove(old) && !likelyUsers }) &&
			!slices.ContainsFunc(added, func(next gitdata.Setting) bool {
				return !slices.Contains(removed, next) && !s.mayAdd(next, repo) && (!likelyUsers || !isForeign(next))
			})
		if !harmless {
			refused = append(refused, slices.Concat(added, removed)[0].Key())
		}
		return harmless
	})
	// The command's own text is kept, unless the order of the rest has changed:
	// that decides between a setting and an included one.
	unordered := func(setting gitdata.Setting) bool { return mayRemove(setting) || likelyUsers && isForeign(setting) }
	if ours == base && refused == nil && slices.Equal(slices.DeleteFunc(before, unordered), slices.DeleteFunc(after, unordered)) {
		return theirs, nil
	}
	return text, refused
}

// admitTodo returns a list without the commands that it has gained.
func admitTodo(base, theirs string) string {
	var kept strings.Builder
	old := strings.Split(base, "\n")
	for line := range strings.Lines(theirs) {
		// Git ends a line at a carriage return too, in some releases.
		runs := slices.ContainsFunc(strings.Split(line, "\r"), func(part string) bool {
			words := strings.Fields(part)
			return len(words) > 0 && (strings.HasPrefix(words[0], "exec") || strings.HasPrefix(words[0], "x"))
		})
		if !runs || slices.Contains(old, strings.TrimSuffix(line, "\n")) {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

// isPlainOperation reports options that name no merge strategy but git's own, and
// have "git am" write nowhere else.
func isPlainOperation(name, text string) bool {
	builtIn := func(strategy string) bool {
		return slices.Contains([]string{"", "ort", "recursive", "resolve", "octopus", "ours", "subtree"}, strings.TrimSpace(strategy))
	}
	switch path.Base(name) {
	case "strategy":
		return builtIn(text)
	case "opts":
		settings, whole := gitdata.ParseConfig(text)
		return whole && !slices.ContainsFunc(settings, func(s gitdata.Setting) bool { return s.Name == "strategy" && !builtIn(s.Value) })
	}
	return !slices.ContainsFunc(strings.Fields(text), func(word string) bool {
		word = strings.Trim(word, "'")
		return strings.ContainsAny(word, `'\/`) || strings.HasPrefix(word, "--") &&
			!strings.HasPrefix(word, "--whitespace=") && !strings.HasPrefix(word, "--ignore-") && word != "--reject"
	})
}

// isPlainRedirect reports a .git file that leads to a repository which the survey
// covers, or a commondir that leads to the one that holds it.
func (s *Survey) isPlainRedirect(name string) bool {
	text, readable := s.files.text(name)
	switch dir := hostpath.Parent(name); {
	case !readable || !s.files.look(name).isRegular():
		return false
	case path.Base(name) == "commondir":
		to := s.followText(dir, text)
		return !to.lost && len(to.links) == 0 && hostpath.Child(to.path, "worktrees") == hostpath.Parent(dir)
	}
	to := s.followGitFile(name)
	return path.Base(name) == ".git" && !to.lost && s.scope.writable(to.path) && s.repositories[to.path] != nil
}
