// Package conformance_test runs the official MCP conformance suite against the server.
package conformance_test

import (
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/mcptest"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m, "spawnguard-mcp") }

// scenarios are those that hold for any server. The others call tools, prompts and
// resources by fixed names, which only a server written for the suite has.
var scenarios = map[string][]string{
	"2025-03-26": {"server-session-lifecycle"},
	"2025-06-18": {"server-initialize", "ping", "tools-list"},
	"2025-11-25": {"server-initialize", "server-session-lifecycle", "ping", "tools-list", "server-sse-multiple-streams", "dns-rebinding-protection"},
	"2026-07-28": {"server-stateless", "tools-list", "server-sse-multiple-streams", "dns-rebinding-protection", "caching", "http-header-validation", "input-required-result-unsupported-methods"},
}

func TestConformance(t *testing.T) {
	const suite, token = "node_modules/@modelcontextprotocol/conformance/dist/index.js", "a-token-for-the-suite"
	node := testbed.Tool(t, "node")
	if _, err := os.Stat(suite); err != nil {
		testbed.Unavailable(t, "the suite is not installed; make test installs it")
	}
	site, store := mcptest.NewSite(t), testbed.StartRedis(t, "--port")
	site.Env = append(site.Env, "SPAWNGUARD_TOKEN="+token)
	// The suite sends no token, so the balancer does.
	front := mcptest.NewBalancer(t)
	front.Token = token
	for range 2 {
		front.Replicas = append(front.Replicas, mcptest.Listen(t, site.Server("--tools=agent,guard,shell,scoped,jobs", "--allow=echo", "--state=redis://"+store.Address)))
	}
	passed := regexp.MustCompile(`Passed: [1-9]\d*/`)
	for version, names := range scenarios {
		for _, name := range names {
			t.Run(version+"/"+name, func(t *testing.T) {
				result := testbed.Run(t, exec.Command(node, "--import", "./older-node.mjs", suite,
					"server", "--url", front.Base+"/mcp", "--scenario", name, "--spec-version", version, "--timeout", "120000", "--expected-failures", "inapplicable.yaml"))
				if result.Status != 0 || !passed.MatchString(result.Stdout) {
					t.Errorf("%.8000s%.2000s", result.Stdout, result.Stderr)
				}
			})
		}
	}
}
