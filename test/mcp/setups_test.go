package mcp_test

import (
	"maps"
	"regexp"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/mcptest"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// A hint names a key and a place. Each test writes it there and starts again.
func TestTheServersHintsWork(t *testing.T) {
	remedy := regexp.MustCompile(`add \\"([^\\]+)\\" to \\"(\w+)\\" in ([^"]+)"`)
	for _, script := range []string{"cat ../outside/secret", "echo x >>$PWD/../outside/secret"} {
		for _, withPolicy := range []bool{false, true} {
			site := mcptest.NewSite(t)
			setup := site.Home + "/.config/spawnguard/setups/more.json"
			keys := mcptest.Object{}
			for attempt := 0; ; attempt++ {
				testbed.WriteFile(t, setup, string(mcptest.Encode(t, keys)), 0o600)
				args, place := []string{"--allow", "sh,cat", "--with", "more"}, "a set-up, and start the server --with it"
				if withPolicy {
					whole := maps.Clone(keys)
					whole["commands"] = mcptest.Object{"sh": mcptest.Object{}, "cat": mcptest.Object{}}
					args = []string{site.Policy(t, whole)}
					place = strings.TrimPrefix(args[0], "--policy=")
				}
				got := connect(t, site.Server(args...)).call("execute_command", command("sh", "-c", script))
				if !got.IsError && got.Fields().ExitCode == 0 && attempt > 0 {
					break
				}
				hint := remedy.FindStringSubmatch(string(got.StructuredContent))
				if hint == nil || hint[3] != place || attempt > 0 {
					t.Fatalf("%s, attempt %d: %s", script, attempt, got)
				}
				keys[hint[2]] = []string{hint[1]}
			}
		}
	}
}

func TestASetupWidensTheServersDefaultLimits(t *testing.T) {
	site := mcptest.NewSite(t)
	testbed.WriteFile(t, site.Home+"/.config/spawnguard/setups/wide.json", `{"profile":"none","limits":{"fds":300}}`, 0o600)
	for flags, want := range map[string]string{"--allow sh": "256\n", "--allow sh --with wide": "300\n"} {
		equal(t, flags, connect(t, site.Server(strings.Fields(flags)...)).ok("execute_command", command("sh", "-c", "ulimit -n")).Stdout, want)
	}
}
