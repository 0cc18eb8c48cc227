package wrap

import (
	"cmp"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/toolconfig"
)

const (
	publicNPM  = "https://registry.npmjs.org/"
	publicPyPI = "https://pypi.org/simple"
	// PyPI serves its files from another host.
	publicPyPIFiles = "https://files.pythonhosted.org"
)

// grantRegistry lets a server that is fetched at each start reach its registry,
// and reports whether it is one.
func (s *server) grantRegistry(g *grants) bool {
	home, _ := os.UserHomeDir()
	user := toolconfig.User{Home: home}
	switch program := filepath.Base(s.command); {
	case program == "npx", program == "npm" && s.startsWith("exec"):
		s.grantNPM(g, user)
	case program == "uvx", program == "uv" && s.startsWith("tool"):
		s.grantUV(g, user)
	default:
		return false
	}
	// A registry behind a private certificate authority needs these.
	for _, name := range []string{"NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"} {
		if path, set := s.env[name]; set {
			g.read(path)
		} else if path := os.Getenv(name); filepath.IsAbs(path) && hostpath.Exists(path) {
			g.read(path)
			g.Env = append(g.Env, name+"="+path)
		}
	}
	return true
}

func (s *server) startsWith(word string) bool { return len(s.args) > 0 && s.args[0] == word }

// option returns the value that the server's arguments give a flag.
func (s *server) option(flag string) string {
	for i, arg := range s.args {
		if value, found := strings.CutPrefix(arg, flag+"="); found {
			return value
		}
		if arg == flag && i+1 < len(s.args) {
			return s.args[i+1]
		}
	}
	return ""
}

func (s *server) grantNPM(g *grants, user toolconfig.User) {
	configured := ""
	for _, registry := range user.NPMRegistries() {
		if scope, scoped := strings.CutSuffix(registry.Key, ":registry"); !scoped {
			configured = registry.URL
		} else if strings.Contains(strings.Join(s.args, " "), scope+"/") {
			g.reach(registry.URL)
		}
	}
	own := cmp.Or(s.option("--registry"), s.env["npm_config_registry"], s.env["NPM_CONFIG_REGISTRY"])
	if own == "" && configured != "" {
		// The client's environment may not have what this one has.
		g.Env = append(g.Env, "npm_config_registry="+configured)
	}
	g.reach(cmp.Or(own, configured, publicNPM))
}

func (s *server) grantUV(g *grants, user toolconfig.User) {
	index := cmp.Or(s.option("--default-index"), s.option("--index-url"), s.env["UV_DEFAULT_INDEX"], s.env["UV_INDEX_URL"])
	if configured := user.UVIndex(); index == "" && configured != "" {
		index = configured
		g.Env = append(g.Env, "UV_DEFAULT_INDEX="+index)
	}
	g.reach(s.option("--index"))
	if g.reach(cmp.Or(index, publicPyPI)) == "pypi.org" {
		g.reach(publicPyPIFiles)
	}
}

// reach allows the host and port of an address, and returns the host.
func (g *grants) reach(address string) string {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Hostname() == "" {
		return ""
	}
	port := "443"
	if parsed.Scheme == "http" {
		port = "80"
	}
	port = cmp.Or(parsed.Port(), port)
	g.AllowedHosts = append(g.AllowedHosts, net.JoinHostPort(parsed.Hostname(), port))
	if parsed.Hostname() == "localhost" {
		// The proxy reaches loopback only where the address itself is listed.
		g.AllowedHosts = append(g.AllowedHosts, net.JoinHostPort("127.0.0.1", port), net.JoinHostPort("::1", port))
	}
	return parsed.Hostname()
}
