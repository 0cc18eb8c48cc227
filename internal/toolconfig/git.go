package toolconfig

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spawnguard/spawnguard/internal/gitdata"
)

// A File is a generated file of settings.
type File struct{ Name, Text string }

// GitConfigName is the file that [User.Git] starts from.
const GitConfigName = "gitconfig"

// QuoteGit returns text as a value in a git configuration.
func QuoteGit(text string) string { return gitdata.Quote(text) }

// maxGitFiles bounds includes, which may form a loop.
const maxGitFiles = 32

// isSharedGitKey lists what decides who commits and what is committed. Helpers,
// URL rewrites, headers, aliases and signing stay outside.
func isSharedGitKey(key string) bool {
	switch key {
	case "user.name", "user.email", "user.useconfigonly", "author.name", "author.email", "committer.name", "committer.email",
		"init.defaultbranch", "core.autocrlf", "core.eol", "core.safecrlf", "core.quotepath", "safe.directory",
		"pull.rebase", "pull.ff", "merge.ff", "merge.conflictstyle", "push.default", "push.autosetupremote",
		"filter.lfs.clean", "filter.lfs.smudge", "filter.lfs.process", "filter.lfs.required":
		return true
	}
	return false
}

// Git returns the user's git configuration cut down to what a sandbox may see,
// as files that will lie together in a directory, or nil if nothing is left.
// Conditional includes stay conditional, for git to judge. IgnoreFile is the
// text of the user's ignore patterns.
func (u User) Git() (files []File, ignoreFile string) {
	filter := gitFilter{user: u, ignorePath: u.configFile("git/ignore")}
	sources := []string{u.configFile("git/config"), filepath.Join(u.Home, ".gitconfig")}
	if path := os.Getenv("GIT_CONFIG_GLOBAL"); path != "" {
		sources = []string{path}
	}
	var text string
	for _, path := range sources {
		text += filter.file(path, nil)
	}
	if text != "" {
		files = append(filter.included, File{GitConfigName, text})
	}
	return files, u.readTrusted(filter.ignorePath)
}

type gitFilter struct {
	user       User
	included   []File
	opened     int
	ignorePath string
}

// file returns what may be shared of the file at path, reached through parents.
func (f *gitFilter) file(path string, parents []string) string {
	if f.opened++; f.opened > maxGitFiles {
		return ""
	}
	parents = append(slices.Clip(parents), path)
	isTrusted := func() bool {
		return !slices.ContainsFunc(parents, func(file string) bool { return !f.user.trusts(file) })
	}
	var out strings.Builder
	settings, _ := gitdata.ParseConfig(read(path))
	for _, s := range settings {
		switch key := s.Key(); {
		case isSharedGitKey(key):
			out.WriteString(s.String())
		case key == "core.excludesfile":
			// Its text is copied in, so a file that commands can edit must not name it.
			if isTrusted() {
				f.ignorePath = f.expand(s.Value, "")
			}
		case s.Section == "http" && (s.Name == "sslcainfo" || s.Name == "sslcapath"):
			// The subsection is an address, which may hold a credential.
			if !strings.ContainsAny(s.Subsection, "@?") && isTrusted() {
				if s.Value = f.user.certificates(s.Value); s.Value != "" {
					out.WriteString(s.String())
				}
			}
		case key == "include.path":
			out.WriteString(f.file(f.expand(s.Value, path), parents))
		case s.Section == "includeif" && s.Name == "path":
			if text := f.file(f.expand(s.Value, path), parents); text != "" {
				s.Subsection, s.Value = f.condition(s.Subsection, path), GitConfigName+strconv.Itoa(len(f.included))
				f.included = append(f.included, File{s.Value, text})
				out.WriteString(s.String())
			}
		}
	}
	return out.String()
}

// expand resolves a path that the file at from names.
func (f *gitFilter) expand(path, from string) string {
	if rest, found := strings.CutPrefix(path, "~/"); found {
		return filepath.Join(f.user.Home, rest)
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(from), path)
}

// condition spells out a pattern that depends on where its file or the home
// directory lies.
func (f *gitFilter) condition(condition, from string) string {
	kind, pattern, _ := strings.Cut(condition, ":")
	if !strings.HasPrefix(kind, "gitdir") || (!strings.HasPrefix(pattern, "~/") && !strings.HasPrefix(pattern, "./")) {
		return condition
	}
	dir := filepath.Dir(from)
	if pattern[0] == '~' {
		dir = f.user.Home
	}
	resolved, _ := filepath.EvalSymlinks(dir)
	return kind + ":" + cmp.Or(resolved, dir) + pattern[1:]
}
