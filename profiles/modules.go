package profiles

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/spawnguard/spawnguard/internal/environ"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/toolconfig"
	"github.com/spawnguard/spawnguard/nsjail"
)

// hasOwnStore reports whether the project fetches into a store of its own, or has
// done so. Until then a tool can do with the host's, read-only.
func (g *granter) hasOwnStore(store string) bool {
	if g.online() {
		return true
	}
	if g.cache == "" {
		return false
	}
	// Commands write this path, so it is not followed.
	resolved, _, _ := hostpath.Follow(g.inCache(store), []string{g.cache})
	return resolved != ""
}

func (g *granter) grantGo(settings toolconfig.GoSettings) {
	flags := settings.Get("GOFLAGS")
	host := settings.ModuleCache()
	switch shared := g.share(host); {
	case hostpath.WithinAny(host, g.workspace):
		g.setDefault("GOMODCACHE", host)
	// A store of the project's own is better, since go writes notes there even
	// offline. But go takes a toolchain from a proxy only if it can also reach the
	// checksum database.
	case g.online(), g.cache != "" && (!hostpath.Exists(host+"/cache/download/golang.org/toolchain") || g.hasOwnStore("go/pkg/mod")):
		g.redirect("GOPATH", g.inCache("go"))
		g.redirect("GOMODCACHE", g.inCache("go/pkg/mod"))
		flags = strings.TrimSpace(flags + " -modcacherw")
		if shared {
			g.serveGoModules(host, settings)
		}
	case shared:
		g.redirect("GOMODCACHE", host)
	}
	g.setDefault("GOFLAGS", flags)
	g.setDefault("GOTOOLCHAIN", settings.Get("GOTOOLCHAIN"))
	g.setDefault("CGO_ENABLED", settings.Get("CGO_ENABLED"))
	if g.online() {
		g.setDefault("GOPROXY", settings.Proxy())
		// Without these, the names of private modules would go to public servers.
		for _, name := range []string{"GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOSUMDB"} {
			g.setDefault(name, settings.Get(name))
		}
	}
}

// serveGoModules makes a proxy of the host's store. With a network it comes last,
// or "latest" would mean the latest that the host has seen.
func (g *granter) serveGoModules(host string, settings toolconfig.GoSettings) {
	local := (&url.URL{Scheme: "file", Path: filepath.Join(host, "cache/download")}).String()
	proxy := environ.Get(g.spec.Env, "GOPROXY")
	if proxy == "" {
		proxy = settings.Proxy()
	}
	if g.online() {
		g.spec.Env = append(g.spec.Env, "GOPROXY="+insertGoProxy(proxy, local))
	} else {
		g.spec.Env = append(g.spec.Env, "GOPROXY="+local+","+proxy, "GONOPROXY=none")
	}
}

// insertGoProxy puts local after the servers of a GOPROXY list, to be tried on
// any failure of theirs, and before "direct" or "off", which end the list.
func insertGoProxy(list, local string) string {
	for _, last := range []string{"direct", "off"} {
		if servers, found := strings.CutSuffix(","+list, ","+last); found {
			return strings.TrimLeft(servers+"|"+local+","+last, ",|")
		} else if servers, found := strings.CutSuffix(list, "|"+last); found {
			return servers + "|" + local + "," + last
		}
	}
	return list + "|" + local
}

func (g *granter) grantCrates() {
	host := hostpath.UserDir("CARGO_HOME", ".cargo")
	if hostpath.WithinAny(host, g.workspace) {
		g.setDefault("CARGO_HOME", host)
		return
	}
	if !hostpath.Exists(host) {
		if g.cache != "" {
			g.redirect("CARGO_HOME", g.inCache("cargo"))
		}
		return
	}
	if hostpath.IsInstalled(host) {
		for _, name := range []string{"/credentials.toml", "/credentials"} {
			if hostpath.Exists(host + name) {
				g.spec.Hidden = append(g.spec.Hidden, host+name)
			}
		}
	}
	config := host + "/config.toml"
	hasConfig := toolconfig.IsHarmlessCargoConfig(config) && g.share(config)
	if !g.hasOwnStore("cargo/registry") && !g.hasOwnStore("cargo/git") {
		if crates, repositories := g.share(host+"/registry"), g.share(host+"/git"); crates || repositories || g.cache == "" {
			g.redirect("CARGO_HOME", host)
			return
		}
	}
	g.redirect("CARGO_HOME", g.inCache("cargo"))
	if hasConfig && g.cache != "" {
		g.pending = append(g.pending, func(*nsjail.Spec) { linkInCache(g.cache, "cargo/config.toml", config) })
	}
}

// linkInCache makes a symlink without being led out of the cache by what
// commands have left there.
func linkInCache(cache, name, target string) {
	root, err := os.OpenRoot(cache)
	if err != nil {
		return
	}
	defer func() { _ = root.Close() }()
	_ = root.MkdirAll(filepath.Dir(name), 0o700)
	_ = root.Symlink(target, name)
}
