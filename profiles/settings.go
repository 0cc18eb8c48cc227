package profiles

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/toolconfig"
	"github.com/spawnguard/spawnguard/nsjail"
	"golang.org/x/sys/unix"
)

// grantSettings gives git and the package managers the harmless part of the
// user's configuration. Where a project can have settings of its own, they come
// as files: variables would overrule the project's.
func (g *granter) grantSettings(wanted needs, user toolconfig.User) {
	var files []toolconfig.File
	var gitConfig, ignore, npmrc string
	if wanted&needsGit != 0 && !hostpath.WithinAny(under(g.home, ".gitconfig"), g.hidden) {
		if files, ignore = user.Git(); len(files) > 0 {
			gitConfig, files = files[len(files)-1].Text, files[:len(files)-1]
		}
	}
	if wanted&needsNode != 0 && g.online() {
		for _, registry := range user.NPMRegistries() {
			npmrc += registry.Key + "=" + registry.URL + "\n"
		}
		if file := user.NPMCertificates(); file != "" {
			npmrc += "cafile=" + file + "\n"
		}
	}
	if wanted&needsPython != 0 && g.online() {
		g.setDefault("PIP_INDEX_URL", user.PipIndex())
		g.setDefault("PIP_CERT", user.PipCertificates())
	}
	if wanted&needsRust != 0 && g.online() {
		g.setDefault("CARGO_HTTP_CAINFO", user.CargoCertificates())
	}
	if g.miseConfig != "" {
		files = append(files, toolconfig.File{Name: "config.toml", Text: g.miseConfig})
	}
	if gitConfig == "" && ignore == "" && npmrc == "" && g.miseConfig == "" {
		return
	}

	// Named by content, the directory is written once and never changes under a
	// running command.
	content := gitConfig + "\x00" + ignore + "\x00" + npmrc
	for _, file := range files {
		content += "\x00" + file.Text
	}
	name := "settings/" + hostpath.Digest(content)
	dir, isSafe := under(g.cacheBase(), name), func() bool { return true }
	if dir == "" || !isPlainPath(dir) && !canMake(dir) {
		spare := filepath.Join(hostpath.Real(os.TempDir()), "spawnguard-settings-"+strconv.Itoa(os.Geteuid()))
		dir, isSafe = under(spare, name), func() bool { return makeOwnDirectory(spare) }
	}
	g.spec.ReadOnly = append(g.spec.ReadOnly, dir)
	g.pending = append(g.pending, func(spec *nsjail.Spec) {
		if !isSafe() || !isPlainPath(dir) && !writeDirectory(dir, append(files, settingsFiles(dir, gitConfig, ignore, npmrc)...)) {
			spec.ReadOnly = slices.DeleteFunc(slices.Clone(spec.ReadOnly), func(path string) bool { return path == dir })
			spec.Env = slices.DeleteFunc(slices.Clone(spec.Env), func(entry string) bool { return strings.Contains(entry, "="+dir) })
		}
	})
	if gitConfig != "" || ignore != "" {
		// As the system's file it leaves "git config --global" working.
		g.setDefault("GIT_CONFIG_SYSTEM", filepath.Join(dir, toolconfig.GitConfigName))
	}
	if g.miseConfig != "" {
		g.redirect("MISE_CONFIG_DIR", dir)
		g.redirect("MISE_GLOBAL_CONFIG_FILE", filepath.Join(dir, "config.toml"))
	}
	if npmrc != "" {
		g.redirect("npm_config_userconfig", filepath.Join(dir, "npmrc"))
	}
}

// makeOwnDirectory reports whether dir, in a place that others can write, is the
// user's alone.
func makeOwnDirectory(dir string) bool {
	_ = os.Mkdir(dir, 0o700)
	var stat unix.Stat_t
	return unix.Lstat(dir, &stat) == nil && stat.Mode == unix.S_IFDIR|0o700 && int(stat.Uid) == os.Geteuid()
}

func settingsFiles(dir, gitConfig, ignore, npmrc string) []toolconfig.File {
	gitConfig = "[include]\n\tpath = /etc/gitconfig\n" + gitConfig
	if ignore != "" {
		gitConfig += "[core]\n\texcludesFile = " + toolconfig.QuoteGit(filepath.Join(dir, "gitignore")) + "\n"
	}
	return []toolconfig.File{{Name: toolconfig.GitConfigName, Text: gitConfig}, {Name: "gitignore", Text: ignore}, {Name: "npmrc", Text: npmrc}}
}

// writeDirectory makes dir appear whole, and reports whether it is there, by
// this process or by another. Its parent keeps other users out, while its own
// mode lets in a command that runs as one.
func writeDirectory(dir string, files []toolconfig.File) bool {
	parent := filepath.Dir(dir)
	if !makePlainDirectory(parent) {
		return false
	}
	draft, err := os.MkdirTemp(parent, "draft-")
	if err != nil {
		return false
	}
	defer func() { _ = os.RemoveAll(draft) }()
	for _, file := range files {
		if os.WriteFile(filepath.Join(draft, file.Name), []byte(file.Text), 0o644) != nil {
			return false
		}
	}
	_ = os.Chmod(draft, 0o755)
	_ = os.Rename(draft, dir)
	return isPlainPath(dir)
}
