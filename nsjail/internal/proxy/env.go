package proxy

import (
	_ "embed"
	"strconv"
	"strings"
)

const nodePreloadPath = "/run/spawnguard/node-proxy.cjs"

//go:embed node-proxy.cjs
var nodePreload string

// A File must exist, read-only, inside the sandbox for [Proxy.Env] to work.
type File struct {
	Path, Content string
}

// Files returns the files that Env refers to.
func (p *Proxy) Files() []File { return []File{{nodePreloadPath, nodePreload}} }

// Env returns the variables that send clients to the proxy. They go after the
// command's own, which are passed as current so that its NODE_OPTIONS is kept.
func (p *Proxy) Env(current ...string) []string {
	address := "127.0.0.1:" + strconv.Itoa(Port)
	// Clients cannot be told to bypass a proxy for some ports only.
	direct := "localhost,127.0.0.1,::1,0.0.0.0"
	if p.rules.listLoopback() {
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
	nodeOptions := ""
	for _, entry := range current {
		if value, found := strings.CutPrefix(entry, "NODE_OPTIONS="); found {
			nodeOptions = " " + value
		}
	}
	return append(env, "NODE_USE_ENV_PROXY=1", "NODE_OPTIONS=--require="+nodePreloadPath+nodeOptions)
}
