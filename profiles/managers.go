package profiles

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/environ"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/secret"
	"github.com/spawnguard/spawnguard/internal/toolconfig"
)

// grantManager has a manager's shims choose as they do outside.
func (g *granter) grantManager(m *toolconfig.Manager, root string) {
	if g.share(root) {
		g.withholdSecrets(m, root)
		var targets []string
		for _, link := range matchesIn(root, m.Links) {
			if target, err := os.Readlink(link); err == nil && filepath.IsAbs(target) && !hostpath.Within(target, root) {
				targets = append(targets, target)
			}
		}
		for _, target := range slices.Compact(targets) {
			if secret.Root(target) == "" {
				g.share(target)
			}
		}
	} else if !hostpath.WithinAny(root, g.workspace) {
		return
	}
	if m.Variable != "" {
		g.setDefault(m.Variable, root)
	}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		for pattern := range strings.FieldsSeq(m.Choosers) {
			if matched, _ := filepath.Match(pattern, name); matched {
				g.setDefault(name, value)
			}
		}
	}
	for _, file := range g.filesAbove(m.Files) {
		g.share(file)
	}
	if m.Name == "mise" {
		g.grantMise()
	}
}

func (g *granter) withholdSecrets(m *toolconfig.Manager, root string) {
	for _, name := range matchesIn(root, m.Secrets) {
		if hostpath.Exists(name) && !slices.Contains(g.spec.ReadOnly, name) && (!strings.HasSuffix(name, "/.git/config") || toolconfig.HasPassword(name)) {
			g.spec.Hidden = append(g.spec.Hidden, name)
		}
	}
}

// matchesIn lists a directory only for a step that has a star, unlike Glob, as every
// call pays for this. So what it returns need not exist.
func matchesIn(dir, patterns string) (paths []string) {
	for pattern := range strings.FieldsSeq(patterns) {
		star := strings.Index(pattern, "*")
		if star < 0 {
			paths = append(paths, filepath.Join(dir, pattern))
			continue
		}
		start := strings.LastIndex(pattern[:star], "/") + 1
		step, rest, _ := strings.Cut(pattern[start:], "/")
		entries, _ := os.ReadDir(filepath.Join(dir, pattern[:start]))
		for _, entry := range entries {
			if matched, _ := filepath.Match(step, entry.Name()); matched {
				paths = append(paths, matchesIn(filepath.Join(dir, pattern[:start], entry.Name()), cmp.Or(rest, "."))...)
			}
		}
	}
	return paths
}

// filesAbove returns the files that match in the home and in the directories
// around the workspace, outermost first. Only the home's may be links, since an
// earlier command may have run in the others.
func (g *granter) filesAbove(patterns string) (files []string) {
	var dirs []string
	for dir := hostpath.Real(cmp.Or(g.spec.Dir, ".")); filepath.IsAbs(dir) && dir != "/" && !hostpath.Within(g.home, dir); dir = filepath.Dir(dir) {
		if !hostpath.WithinAny(dir, g.workspace) && !hostpath.IsPublic(dir) {
			dirs = append(dirs, dir)
		}
	}
	for _, dir := range slices.Backward(append(dirs, g.home)) {
		for _, file := range matchesIn(dir, patterns) {
			if filepath.IsAbs(file) && hostpath.Exists(file) && !hostpath.IsDir(file) && g.outside(file) != "" && (dir == g.home || isPlainPath(file)) {
				files = append(files, file)
			}
		}
	}
	return files
}

// grantMise shares mise's configuration if it only chooses versions, and otherwise
// has a copy made of the part that does.
func (g *granter) grantMise() {
	dir := cmp.Or(os.Getenv("MISE_CONFIG_DIR"), under(hostpath.UserDir("XDG_CONFIG_HOME", ".config"), "mise"))
	global := cmp.Or(os.Getenv("MISE_GLOBAL_CONFIG_FILE"), under(dir, "config.toml"))
	globalNames, localNames := toolconfig.MiseFiles(os.Getenv("MISE_ENV"))
	files := slices.Concat(matchesIn(dir, "conf.d/*.toml"), []string{global}, matchesIn(dir, globalNames))
	files = slices.DeleteFunc(files, func(file string) bool { return g.outside(file) == "" })
	inPlace := len(files) == 0 || len(files) == 1 && files[0] == under(dir, "config.toml")
	// Those in ~/.config/mise come again, as they do for mise, after ~/.tool-versions.
	files = append(files, g.filesAbove(localNames)...)

	var choices toolconfig.Mise
	for _, file := range files {
		inPlace = choices.Add(file) && inPlace
	}
	if inPlace {
		for _, file := range files {
			g.share(file)
		}
		g.setDefault("MISE_CONFIG_DIR", dir)
	} else {
		g.miseConfig = choices.String()
		// Without namespaces, mise would find these and fail to read them.
		g.setDefault("MISE_IGNORED_CONFIG_PATHS", strings.Join(files, ":"))
	}
	g.passMiseTrust()
}

// passMiseTrust names the workspace's part of what the user has trusted, which
// mise keeps as links in a directory that it also writes to.
func (g *granter) passMiseTrust() {
	state := cmp.Or(os.Getenv("MISE_STATE_DIR"), under(hostpath.UserDir("XDG_STATE_HOME", ".local/state"), "mise"))
	here := hostpath.Real(cmp.Or(g.spec.Dir, "."))
	trusted := filepath.SplitList(os.Getenv("MISE_TRUSTED_CONFIG_PATHS"))
	for _, link := range matchesIn(state, "trusted-configs/*") {
		if dir, err := os.Readlink(link); err == nil && (hostpath.Within(here, dir) || hostpath.WithinAny(dir, g.workspace)) {
			trusted = append(trusted, dir)
		}
	}
	g.setDefault("MISE_TRUSTED_CONFIG_PATHS", strings.Join(trusted, ":"))
}

// grantCorepack has Corepack run the versions that the user has installed. For a
// project that pins another, it keeps its own in the cache.
func (g *granter) grantCorepack() {
	home := cmp.Or(os.Getenv("COREPACK_HOME"), under(hostpath.UserDir("XDG_CACHE_HOME", ".cache"), "node/corepack"))
	versions := under(home, "v1")
	if g.outside(versions) != "" {
		pin := cmp.Or(toolconfig.PackageManager(hostpath.Real(cmp.Or(g.spec.Dir, "."))), toolconfig.PackageManager(g.owner.project))
		if hostpath.IsDir(filepath.Join(versions, pin)) && g.share(versions) {
			g.share(under(home, "lastKnownGood.json"))
			g.redirect("COREPACK_HOME", home)
			return
		}
	}
	if _, inherited := environ.Lookup(g.spec.Env, "COREPACK_HOME"); inherited {
		g.redirect("COREPACK_HOME", g.inCache("node/corepack"))
	}
}
