package mcp_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/mcptest"
)

func newRepository(t *testing.T, dir string) {
	t.Helper()
	outside(t, dir, "git", "init", "-q")
	outside(t, dir, "git", "add", ".")
	outside(t, dir, "git", "commit", "-qm", "First")
}

func TestSpawnHashesWhatGitPrintsOutside(t *testing.T) {
	site := mcptest.NewSite(t)
	newRepository(t, site.Root)
	c := connect(t, site.Server("--root", site.Root, "--allow", "git"))
	got := c.ok("guard_spawn", guarded("git", "log", "--oneline"))
	equal(t, "hash", got.StdoutHash, fmt.Sprintf("%x", sha256.Sum256([]byte(outside(t, site.Root, "git", "log", "--oneline")))))
	if got.ExitCode != 0 || got.Pid <= 1 || got.FDBudget != 256 || got.TrustTier != "MEDIUM" || len(got.Sandbox.Layers) < 3 {
		t.Errorf("%+v", got)
	}
	equal(t, "stderr of the server", c.seen().Stderr, "")
}

// members checks some members of a result whose text must be the same JSON.
func members(t *testing.T, result mcptest.Result, want string) {
	t.Helper()
	var text, structured, wanted object
	must(t, json.Unmarshal([]byte(result.Text()), &text))
	must(t, json.Unmarshal(result.StructuredContent, &structured))
	must(t, json.Unmarshal([]byte(want), &wanted))
	if !reflect.DeepEqual(text, structured) || !strings.HasPrefix(result.Text(), "{\n  \"") {
		t.Errorf("the text is not the structured content, indented: %v", result)
	}
	for name, value := range wanted {
		if got, present := structured[name]; !present || !reflect.DeepEqual(got, value) {
			t.Errorf("%s: got %v, want %v", name, got, value)
		}
	}
}

func TestGuardSetWithNoPolicy(t *testing.T) {
	site := mcptest.NewSite(t)
	c := connect(t, site.Server())
	const hash = `"e0c1ad13b0c5d62bbf07f97d195302ac12df8f58a244485a5e5362d15c258cb1"`
	hi := func() object {
		return object{"toolName": "say", "command": "/bin/echo", "file": "/bin/echo", "args": list{"hi"}}
	}
	check := func() object { return object{"executable": "/bin/echo", "args": list{"hi"}} }
	for _, step := range []struct {
		tool  string
		args  object
		fails bool
		want  string
	}{
		{"guard_exec", hi(), true, `{"code": "SHELLGUARD_DENIED", "meta": {"toolName": "say"}}`},
		{"trust_tier", object{"toolName": "say"}, false, `{"tier": "LOW"}`},
		{"sandbox_status", object{}, false, `{"profile": "standard", "timeoutMs": 30000, "maxStdoutBytes": 10485760, "maxStderrBytes": 1048576, "fdBudget": 256}`},
		{
			"register_allowlist", object{"toolName": "say", "executable": "/bin/echo", "argsPatterns": list{`(a)\1`}}, true,
			`{"code": "SHELLGUARD_INVALID_REGISTRATION", "meta": {"toolName": "say", "pattern": "(a)\\1"}}`,
		},
		{"register_allowlist", object{"toolName": "say", "executable": site.Root + "/f", "argsPatterns": list{}}, true, `{"code": "SHELLGUARD_DENIED"}`},
		{
			"register_allowlist", object{"toolName": "say", "executable": "/bin/echo", "argsPatterns": list{"^hi$"}, "sandboxProfile": "strict"}, false,
			`{"registered": true, "toolName": "say", "executable": "/bin/echo", "argsPatternCount": 1, "sandboxProfile": "strict", "derivedTrustTier": "CRITICAL"}`,
		},
		{
			"sandbox_status", object{"toolName": "say"}, false,
			`{"profile": "strict", "timeoutMs": 5000, "maxStderrBytes": 262144, "fdBudget": 32, "cgroupLimits": {"memoryMaxBytes": 134217728, "cpuMaxQuota": 20000, "pidsMax": 64}}`,
		},
		{"replay_check", check(), false, `{"canonicalHash": ` + hash + `, "isReplay": false, "windowSize": 0}`},
		{"guard_exec", hi(), false, `{"stdout": "hi\n", "stderr": "", "exitCode": 0, "signal": null, "trustTier": "CRITICAL", "isReplay": false, "canonicalHash": ` + hash + `}`},
		{"guard_spawn", with(hi(), "fdBudget", 9999), false, `{"isReplay": true, "fdBudget": 32}`},
		{"guard_exec", with(hi(), "blockOnReplay", true), true, `{"code": "SHELLGUARD_DENIED", "meta": {"toolName": "say", "canonicalHash": ` + hash + `}}`},
		{"replay_check", with(with(check(), "cwd", "/x"), "record", true), false, `{"isReplay": false, "windowSize": 2}`},
		{"guard_exec", with(hi(), "args", list{"h\u200bi"}), true, `{"code": "SHELLGUARD_DENIED"}`},
		{"guard_exec", with(hi(), "command", "/bin/echo hi"), true, `{"code": "SHELLGUARD_DENIED", "meta": {"command": "/bin/echo hi"}}`},
		{"guard_spawn", with(hi(), "file", "/bin/echo\u3000hi"), true, `{"code": "SHELLGUARD_DENIED", "meta": {"file": "/bin/echo\u3000hi"}}`},
		{"guard_spawn", with(hi(), "shell", true), true, `{"code": "SHELLGUARD_DENIED"}`},
		{"guard_exec", with(hi(), "env", object{"LD_PRELOAD": "x"}), true, `{"code": "SHELLGUARD_DENIED"}`},
		{"guard_exec", with(hi(), "cwd", site.Outside), true, `{"code": "SHELLGUARD_DENIED"}`},
		{"guard_exec", with(hi(), "timeoutMs", 0), true, `{"error": "invalid arguments: timeoutMs must be at least 1"}`},
		{"guard_exec", with(hi(), "args", []int{1}), true, `{"error": "invalid arguments: args[0] must be of type string"}`},
		{"guard_exec", with(hi(), "ARGS", list{}), true, `{"error": "invalid arguments: ARGS must be spelled args"}`},
		{"guard_exec", object{"command": "x", "args": list{}}, true, `{"error": "invalid arguments: toolName is required"}`},
	} {
		result := c.call(step.tool, step.args)
		if result.IsError != step.fails {
			t.Fatalf("%s %v: %v", step.tool, step.args, result)
		}
		members(t, result, step.want)
	}
	equal(t, "an unknown tool", c.call("nothing", object{}).Text(), "unknown tool: nothing")
}

func TestGuardLimitsAndEnvironment(t *testing.T) {
	site := mcptest.NewSite(t)
	site.Env = append(site.Env, "API_KEY=private")
	c := connect(t, site.Server())
	c.ok("register_allowlist", object{"toolName": "sh", "executable": "sh", "argsPatterns": list{}, "sandboxProfile": "strict"})
	c.ok("register_allowlist", object{"toolName": "yes", "executable": "yes", "argsPatterns": list{}, "sandboxProfile": "strict"})
	sh := func(script string) object { return guarded("sh", "-c", script) }

	equal(t, "environment", c.ok("guard_exec", with(sh(`echo "$API_KEY/$TZ/$(ulimit -Hn)"`), "env", object{"TZ": "Mars"})).Stdout, "/Mars/32\n")
	equal(t, "fdBudget", c.ok("guard_spawn", with(sh(`exit $(ulimit -Hn)`), "fdBudget", 20)).ExitCode, 20)
	contains(t, c.ok("guard_exec", sh("read line < f; echo $line; echo x > f")).Stderr, "Read-only")
	equal(t, "f", read(t, site.Root+"/f"), "kept\n")
	members(t, c.call("guard_exec", sh("kill -TERM $$")), `{"exitCode": -1, "signal": "SIGTERM"}`)

	timedOut := c.refused("guard_spawn", with(sh("while :; do :; done"), "timeoutMs", 50))
	equal(t, "timeout", timedOut.Code+string(timedOut.Meta), `SHELLGUARD_TIMEOUT{"timeoutMs":50}`)
	flood := c.refused("guard_exec", guarded("yes", "€€"))
	equal(t, "flood", flood.Code, "SHELLGUARD_STDOUT_LIMIT")
	equal(t, "its output", flood.Stdout, strings.Repeat("€€\n", 1<<20/7)+"€")
	equal(t, "flood on stderr", c.refused("guard_spawn", sh("yes >&2")).Code, "SHELLGUARD_STDERR_LIMIT")
}

func TestHomeIsNeverTheRoot(t *testing.T) {
	site := mcptest.NewSite(t)
	outside(t, site.Home, "touch", "private")
	server := site.Server()
	server.Dir = site.Home
	c := connect(t, server)
	c.ok("register_allowlist", object{"toolName": "ls", "executable": "ls", "argsPatterns": list{}})
	if got := c.ok("guard_exec", guarded("ls")); got.Stdout != "" || got.ExitCode != 0 {
		t.Errorf("%+v", got)
	}
	contains(t, c.seen().Stderr, "no roots", "SPAWNGUARD_ROOTS")
}

func TestACallCannotReplaceAValueThatThePolicyFixes(t *testing.T) {
	site := mcptest.NewSite(t)
	c := connect(t, site.Server(site.Policy(t, object{
		"env":      list{"NODE_ENV=production", "TZ=UTC"},
		"commands": object{"printenv": object{"effect": "read", "env": list{"PATH=/usr/bin", "TZ"}}},
	})))
	for _, name := range (list{"NODE_ENV", "PATH"}) {
		c.refused("guard_exec", with(guarded("printenv", name), "env", object{name: "mine"}), "fixes the value of "+name)
	}
	for _, name := range (list{"TZ", "LANG"}) {
		equal(t, name, c.ok("guard_exec", with(guarded("printenv", name), "env", object{name: "mine"})).Stdout, "mine\n")
	}
}
