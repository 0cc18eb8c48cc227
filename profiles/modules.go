package profiles

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/spawnguard/spawnguard/internal/toolconfig"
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
	resolved, _, _ := follow(g.inCache(store), []string{g.cache})
	return resolved != ""
}

func (g *granter) grantGoModules(settings toolconfig.GoSettings) {
	host := settings.ModuleCache()
	if withinAny(host, g.workspace) {
		g.setDefault("GOMODCACHE", host)
		return
	}
	shared := g.share(host)
	// A store of the project's own is better, since go writes notes there even
	// offline. But it takes a downloaded toolchain from no proxy without asking
	// the checksum database.
	if !g.online() && (g.cache == "" || shared && exists(host+"/cache/download/golang.org/toolchain") && !g.hasOwnStore("go/pkg/mod")) {
		if shared {
			g.redirect("GOMODCACHE", host)
		}
		return
	}
	g.redirect("GOPATH", g.inCache("go"))
	g.redirect("GOMODCACHE", g.inCache("go/pkg/mod"))
	g.setDefault("GOFLAGS", "-modcacherw")
	// The host's store also serves as a proxy. With a network it comes last, or
	// "latest" would mean the latest that the host has seen.
	proxy := settings.Proxy()
	local := (&url.URL{Scheme: "file", Path: filepath.Join(host, "cache/download")}).String()
	if shared && g.online() {
		proxy = insertGoProxy(proxy, local)
	} else if shared {
		proxy = local + "," + proxy
		g.setDefault("GONOPROXY", "none")
	}
	g.setDefault("GOPROXY", proxy)
	// Without these, the names of private modules would go to public servers.
	for _, name := range []string{"GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOSUMDB"} {
		g.setDefault(name, settings.Get(name))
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
	host := userDir("CARGO_HOME", ".cargo")
	if withinAny(host, g.workspace) {
		g.setDefault("CARGO_HOME", host)
		return
	}
	if !exists(host) {
		if g.cache != "" {
			g.redirect("CARGO_HOME", g.inCache("cargo"))
		}
		return
	}
	if isSystemPath(host) {
		for _, name := range []string{"/credentials.toml", "/credentials"} {
			if exists(host + name) {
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
		linkInCache(g.cache, "cargo/config.toml", config)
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
