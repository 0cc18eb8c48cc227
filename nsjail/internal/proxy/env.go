package proxy

import (
	_ "embed"
	"slices"
	"strconv"
	"strings"

	"github.com/spawnguard/spawnguard/internal/environ"
)

const nodePreloadPath = "/run/spawnguard/node-proxy.cjs"

//go:embed node-proxy.cjs
var nodePreload string

// Files returns, by their paths, the files that a command with the environment env
// must find for [Proxy.Env] to work. Some are to cover the host's.
func (p *Proxy) Files(env []string) (map[string]string, error) {
	files := map[string]string{nodePreloadPath: nodePreload, "/etc/resolv.conf": "nameserver 127.0.0.1\n", "/etc/hosts": p.hostsFile()}
	if p.vault == nil {
		return files, nil
	}
	return files, p.vault.authority.addFiles(files, env)
}

// Env returns the variables that send clients to the proxy. They go after the
// command's own, which are passed as current so that its options are kept.
func (p *Proxy) Env(current []string) []string {
	address := "127.0.0.1:" + strconv.Itoa(Port)
	// Clients cannot be told to bypass a proxy for some ports only.
	direct := "localhost,127.0.0.1,::1,0.0.0.0"
	if p.rules().listLoopback() {
		direct = ""
	}
	var env []string
	for _, variable := range [][2]string{
		{"http_proxy", "http://" + address},
		{"https_proxy", "http://" + address},
		{"all_proxy", "http://" + address},
		{"no_proxy", direct},
	} {
		env = append(env, variable[0]+"="+variable[1], strings.ToUpper(variable[0])+"="+variable[1])
	}
	env = append(env, "NODE_USE_ENV_PROXY=1", "NODE_OPTIONS="+strings.TrimSpace("--require="+nodePreloadPath+" "+environ.Get(current, "NODE_OPTIONS")))
	if p.vault != nil {
		env = slices.Concat(env, trustVariables(current), p.vault.variables())
	}
	return env
}
