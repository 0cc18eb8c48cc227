package profiles

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/secret"
	"github.com/spawnguard/spawnguard/internal/toolconfig"
)

// A manager is the layout of a version manager: it keeps versions in a root,
// and puts programs on PATH that choose among them.
type manager struct {
	// onPath is the root's directory that is on PATH, and mark is something else
	// that the root has.
	onPath, mark string
	// name, unless empty, is in the root's name, or else variable names the root.
	name, variable string
	// scripts says that the shims need a shell, its utilities and the program of that name.
	scripts bool
	// choosers are the variables that choose a version, as patterns.
	choosers string
	// files choose one too, in the home or in a directory above the project.
	files string
	// versions is a pattern of the installations, which may be links out of the root.
	versions string
	// secrets are patterns of the files in the root that may hold credentials.
	secrets string
}

const (
	installedSecrets = "installs/node*/*/etc/npmrc installs/python/*/pip.conf plugins/*/.git/config"
	languageFiles    = ".python-version .ruby-version .node-version .go-version .java-version .perl-version .php-version .nvmrc"
)

var managers = []manager{
	{
		name: "mise", variable: "MISE_DATA_DIR", onPath: "shims", mark: "installs", versions: "installs/*/*",
		choosers: "MISE_*_VERSION MISE_ENV", files: ".tool-versions " + languageFiles, secrets: installedSecrets,
	},
	{
		name: "asdf", variable: "ASDF_DATA_DIR", onPath: "shims", mark: "installs", versions: "installs/*/*", scripts: true,
		choosers: "ASDF_*_VERSION", files: ".tool-versions .asdfrc " + languageFiles, secrets: installedSecrets,
	},
	{
		// pyenv, rbenv, nodenv, goenv, jenv and their kin, whose shims name their root.
		onPath: "shims", mark: "versions", versions: "versions/*", scripts: true,
		choosers: "*ENV_VERSION", files: languageFiles, secrets: "vars versions/*/etc/npmrc versions/*/pip.conf plugins/*/.git/config",
	},
	{name: "volta", variable: "VOLTA_HOME", onPath: "bin", mark: "tools", choosers: "VOLTA_FEATURE_PNPM", secrets: "hooks.json log tools/image/node/*/etc/npmrc"},
	{name: "tfenv", variable: "TFENV_ROOT", onPath: "bin", mark: "versions", scripts: true, choosers: "TFENV_TERRAFORM_VERSION", files: ".terraform-version"},
	{name: "elan", variable: "ELAN_HOME", onPath: "bin", mark: "toolchains", choosers: "ELAN_TOOLCHAIN", files: "lean-toolchain"},
	{name: "pixi", variable: "PIXI_HOME", onPath: "bin", mark: "envs", secrets: "config.toml manifests"},
}

// managerOf returns the version manager that put dir on PATH, and its root.
func managerOf(dir string) (_ *manager, root string) {
	root, base := filepath.Dir(dir), filepath.Base(dir)
	for i, m := range managers {
		if base == m.onPath && (strings.Contains(filepath.Base(root), m.name) || filepath.Clean(os.Getenv(m.variable)) == root) && hostpath.IsDir(root+"/"+m.mark) {
			return &managers[i], root
		}
	}
	return nil, ""
}

// grantManager has a manager's shims choose as they do outside.
func (g *granter) grantManager(m *manager, root string) {
	if g.share(root) {
		g.withholdSecrets(m, root)
		for _, version := range matchesIn(root, m.versions) {
			if target, err := os.Readlink(version); err == nil && filepath.IsAbs(target) && !hostpath.Within(target, root) && secret.Root(target) == "" {
				g.share(target)
			}
		}
	} else if !hostpath.WithinAny(root, g.workspace) {
		return
	}
	if m.variable != "" {
		g.setDefault(m.variable, root)
	}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		for pattern := range strings.FieldsSeq(m.choosers) {
			if matched, _ := filepath.Match(pattern, name); matched {
				g.setDefault(name, value)
			}
		}
	}
	for _, file := range g.filesAbove(strings.Fields(m.files)) {
		g.share(file)
	}
	if m.name == "mise" {
		g.grantMise()
	}
}

func (g *granter) withholdSecrets(m *manager, root string) {
	for _, name := range matchesIn(root, m.secrets) {
		if hostpath.Exists(name) && !slices.Contains(g.spec.ReadOnly, name) && (!strings.HasSuffix(name, "/.git/config") || toolconfig.HasPassword(name)) {
			g.spec.Hidden = append(g.spec.Hidden, name)
		}
	}
}

func matchesIn(dir, patterns string) (paths []string) {
	for pattern := range strings.FieldsSeq(patterns) {
		names, _ := fs.Glob(os.DirFS(dir), pattern)
		for _, name := range names {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths
}

// filesAbove returns the files of those names in the home and in the directories
// around the workspace, outermost first. Only the home's may be links, since an
// earlier command may have run in the others.
func (g *granter) filesAbove(names []string) (files []string) {
	var dirs []string
	for dir := hostpath.Real(cmp.Or(g.spec.Dir, ".")); filepath.IsAbs(dir) && dir != "/" && !hostpath.Within(g.home, dir); dir = filepath.Dir(dir) {
		if !hostpath.WithinAny(dir, g.workspace) && !hostpath.IsPublic(dir) {
			dirs = append(dirs, dir)
		}
	}
	for _, dir := range slices.Backward(append(dirs, g.home)) {
		for _, name := range names {
			if file := under(dir, name); hostpath.Exists(file) && !hostpath.IsDir(file) && g.outside(file) != "" && (dir == g.home || isPlainPath(file)) {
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
	files := append(matchesIn(dir, "conf.d/*.toml"), global, under(dir, "mise.toml"))
	for env := range strings.SplitSeq(os.Getenv("MISE_ENV"), ",") {
		files = append(files, under(dir, "config."+env+".toml"))
	}
	files = slices.DeleteFunc(append(files, under(dir, "config.local.toml")), func(file string) bool { return g.outside(file) == "" })
	inPlace := len(files) == 0 || len(files) == 1 && files[0] == under(dir, "config.toml")
	files = append(files, g.filesAbove([]string{".config/mise.toml", ".mise/config.toml", "mise.toml", ".mise.toml", "mise.local.toml", ".mise.local.toml"})...)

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
