package profiles

import (
	"cmp"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/environ"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/toolconfig"
	"github.com/spawnguard/spawnguard/nsjail"
)

// A toolchain is what a language's tools need besides the directories on PATH.
type toolchain struct {
	needs needs
	// homes are installations to share read-only.
	homes []toolHome
	// passes are variables that are passed on, and hold no secret.
	passes []string
	// caches are variables that are pointed into the project's cache.
	caches []cacheVariable
}

// A toolHome is the directory that a variable names, or else one under the home
// directory.
type toolHome struct{ variable, fallback string }

type cacheVariable struct{ name, subdirectory string }

var toolchains = []toolchain{
	{needs: needsCache, caches: []cacheVariable{{"XDG_CACHE_HOME", ""}}},
	{needs: needsGit, passes: []string{"GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"}},
	{
		needs:  needsGo,
		homes:  []toolHome{{variable: "GOROOT"}},
		caches: []cacheVariable{{"GOCACHE", "go-build"}},
	},
	{
		needs:  needsRust,
		homes:  []toolHome{{"RUSTUP_HOME", ".rustup"}},
		passes: []string{"RUSTUP_TOOLCHAIN"},
	},
	{
		needs: needsNode,
		caches: []cacheVariable{
			{"npm_config_cache", "npm"}, {"pnpm_config_store_dir", "pnpm-store"}, {"YARN_GLOBAL_FOLDER", "yarn-global"},
			{"BUN_INSTALL_CACHE_DIR", "bun"}, {"PUPPETEER_CACHE_DIR", "puppeteer"},
			// pnpm 9 and 10 would need npm_config_store_dir, of which npm complains.
			{"PNPM_HOME", "pnpm-home"},
		},
	},
	{needs: needsNode | needsPython | needsJava, caches: []cacheVariable{{"PLAYWRIGHT_BROWSERS_PATH", "ms-playwright"}}},
	{
		needs:  needsPython,
		homes:  []toolHome{{"UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"}},
		passes: []string{"PYENV_VERSION", "VIRTUAL_ENV"},
		caches: []cacheVariable{{"PIP_CACHE_DIR", "pip"}, {"UV_CACHE_DIR", "uv"}},
	},
	{needs: needsJava, homes: []toolHome{{variable: "JAVA_HOME"}}, caches: []cacheVariable{{"GRADLE_USER_HOME", "gradle"}}},
}

func rustupHome() string { return hostpath.UserDir("RUSTUP_HOME", ".rustup") }
func uvPythons() string  { return hostpath.UserDir("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python") }

// AddToolchains adds to an otherwise finished spec what git, Go, Rust, Node,
// Python and Java need: their installations and downloaded modules read-only,
// the user's git identity, and a cache for the project that the working
// directory belongs to. What cannot be had is left out. Values in spec.Env that
// are not simply the calling process's own stay as they are. The user's policy
// and journal are protected if they lie in what the command may write.
func AddToolchains(spec *nsjail.Spec) { AddToolchainsWithCache(spec, "") }

// AddToolchainsWithCache is [AddToolchains] with the cache of that name in place
// of a project's, for a program that belongs to no project.
func AddToolchainsWithCache(spec *nsjail.Spec, name string) {
	if spec.Env == nil {
		spec.Env = nsjail.DefaultEnv()
	}
	g := granterInPlace(spec, name)
	g.grant(needsAll)
	_ = g.provision(spec)
}

// A granter adds to a Spec. Everything that it shares is named by the calling
// process's environment or the user's own configuration.
type granter struct {
	spec       *nsjail.Spec
	home       string
	searchPath []string
	// workspace is where commands can write, and so where nothing is believed.
	workspace []string
	hidden    []string
	owner     cacheOwner
	// cache is the owner's cache, or "".
	cache string
	// miseConfig, unless empty, stands in for the user's configuration of mise.
	miseConfig string
	// asks says that the user may allow hosts while the command runs.
	asks bool
	// pending steps make what the Spec names, or else take it out again.
	pending []func(*nsjail.Spec)
}

func newGranter(spec *nsjail.Spec, workspace []string) *granter {
	g := &granter{spec: spec, home: hostpath.Home(), searchPath: spec.SearchPath, workspace: workspace}
	if g.searchPath == nil {
		g.searchPath = pathDirectories(os.Getenv("PATH"))
	}
	return g
}

// granterInPlace is for a command in the project of its working directory.
func granterInPlace(spec *nsjail.Spec, cache string) *granter {
	g := newGranter(spec, hostpath.Reals(spec.Writable))
	g.owner.name = cache
	dir, _ := unix.Getwd()
	if spec.Dir != "" {
		dir = hostpath.Real(spec.Dir)
	}
	if realHome := hostpath.Real(g.home); (spec.Dir != "" || !spec.NamedOnly) && dir != "/" && !hostpath.Within(realHome, dir) {
		g.owner.project = projectOf(dir)
		g.owner.readOnly = cache == "" && (spec.NamedOnly || hostpath.WithinAny(dir, hostpath.Reals(spec.ReadOnly))) && !hostpath.WithinAny(dir, g.workspace)
		g.workspace = append(g.workspace, cmp.Or(g.owner.project, dir))
	}
	spec.Protected = append(spec.Protected, configurationPlaces()...)
	return g
}

func (g *granter) provision(spec *nsjail.Spec) error {
	for _, step := range g.pending {
		step(spec)
	}
	return nil
}

func (g *granter) grant(wanted needs) {
	g.hidden = hostpath.Reals(g.spec.Hidden)
	for _, dir := range g.searchPath {
		g.shareInstallation(dir)
	}
	if g.online() {
		g.grantCertificates()
	}
	// Another user could not write the caller's cache.
	if wanted&needsCache != 0 && g.spec.User == nil {
		g.grantCache()
	}
	for _, t := range toolchains {
		if wanted&t.needs != 0 {
			g.grantToolchain(t)
		}
	}
	user := toolconfig.User{Home: g.home, Trusts: func(path string) bool { return g.outside(path) != "" }}
	if g.online() {
		user.SharesCertificates = g.shareCertificates
	}
	if wanted&needsNode != 0 {
		g.grantCorepack()
	}
	if wanted&needsGo != 0 {
		g.grantGo(user.Go())
	}
	if wanted&needsRust != 0 {
		g.grantCrates()
	}
	g.grantSettings(wanted, user)
}

func (g *granter) grantToolchain(t toolchain) {
	for _, home := range t.homes {
		dir := os.Getenv(home.variable)
		if dir == "" && home.fallback != "" {
			dir = under(g.home, home.fallback)
		}
		if g.share(dir) || hostpath.WithinAny(dir, g.workspace) {
			g.setDefault(home.variable, dir)
		}
	}
	for _, name := range t.passes {
		g.setDefault(name, os.Getenv(name))
	}
	for _, cache := range t.caches {
		// Without a cache, the tools' defaults lie in the empty home.
		if _, inherited := environ.Lookup(g.spec.Env, cache.name); g.cache != "" || inherited || g.spec.NamedOnly {
			g.redirect(cache.name, g.inCache(cache.subdirectory))
		}
	}
}

// shareInstallation adds what a directory on PATH belongs to, where that is more
// than the lib, share and the like beside it.
func (g *granter) shareInstallation(dir string) {
	parent := filepath.Dir(dir)
	switch m, root := toolconfig.ManagerOf(dir); {
	case m != nil:
		g.grantManager(m, root)
	case hostpath.IsInstalled(dir), filepath.Base(dir) != "bin":
	case hostpath.Exists(parent+"/release") && hostpath.Exists(dir+"/java"):
		g.share(parent)
	default:
		g.share(parent + "/pyvenv.cfg")
	}
}

// outside returns the real path of something that exists and that neither lies
// in the workspace, nor is reached through it, nor was hidden. Otherwise "".
func (g *granter) outside(path string) string {
	resolved, _, _ := hostpath.Follow(path, g.workspace)
	if hostpath.WithinAny(resolved, g.workspace) || hostpath.WithinAny(resolved, g.hidden) {
		return ""
	}
	return resolved
}

// share makes path visible read-only, and reports whether it now is.
func (g *granter) share(path string) bool {
	resolved := g.outside(path)
	if resolved == "" || resolved == "/etc" || hostpath.IsCommonGround(resolved) || hostpath.IsKernel(resolved) ||
		hostpath.Within(g.home, path) || hostpath.Within(g.home, resolved) || (resolved != path && hostpath.HoldsHome(resolved)) {
		return false
	}
	if !hostpath.IsInstalled(path) || !hostpath.IsInstalled(resolved) {
		g.spec.ReadOnly = append(g.spec.ReadOnly, filepath.Clean(path))
	}
	return true
}

func (g *granter) online() bool {
	return g.asks || g.spec.HostNetwork || len(g.spec.AllowHosts)+len(g.spec.Credentials) > 0
}

// setDefault sets a variable that the Spec has not set.
func (g *granter) setDefault(name, value string) {
	if _, set := environ.Lookup(g.spec.Env, name); !set && value != "" {
		g.spec.Env = append(g.spec.Env, name+"="+value)
	}
}

// redirect also replaces a value inherited from the host, which names a place
// that the command cannot write, unless the operator has made it writable.
func (g *granter) redirect(name, value string) {
	if current, set := environ.Lookup(g.spec.Env, name); !set || (current == os.Getenv(name) && !hostpath.WithinAny(current, g.workspace)) {
		g.spec.Env = append(g.spec.Env, name+"="+value)
	}
}
