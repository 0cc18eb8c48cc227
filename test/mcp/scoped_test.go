package mcp_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/mcptest"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func askingPolicy(t *testing.T, site *mcptest.Site) string {
	return site.Policy(t, object{"commands": object{
		"touch": object{"effect": "write", "permission": "ask"}, "rm": object{"effect": "write", "permission": "deny"},
		"cp": object{"effect": "write"}, "mv": object{"effect": "write"}, "cat": object{"effect": "read"}, "sh": object{"effect": "read"},
	}})
}

func TestAskingTheUser(t *testing.T) {
	site := mcptest.NewSite(t)
	c := connect(t, site.Server(askingPolicy(t, site)), "decline", "cancel", "accept", "decline", "accept")
	c.refused("execute_command", command("touch", "a b"), "did not approve")
	c.refused("execute_command", command("touch", "a b"), "did not approve")
	absent(t, site.Root+"/a b")
	c.ok("execute_command", with(command("touch", "a b"), "stdin", "line\n"))
	equal(t, "the new file", read(t, site.Root+"/a b"), "")
	c.refused("execute_command", command("touch", "a b"), "did not approve") // a yes covers one call
	c.ok("guard_exec", guarded("touch", "c"))
	c.refused("execute_external_command", command("rm", site.Outside+"/secret"), "denied")
	questions := c.seen().Questions
	equal(t, "questions", len(questions), 5)
	contains(t, questions[2], `touch "a b"`, site.Root, `"line\n"`)

	silent := connect(t, site.Server(askingPolicy(t, site)))
	silent.refused("execute_command", command("touch", "d"), "cannot ask")
	silent.refused("execute_external_command", command("cat", site.Outside+"/secret"), "cannot ask")
	absent(t, site.Root+"/d")
}

func TestAYesSharesJustThosePaths(t *testing.T) {
	site := mcptest.NewSite(t)
	testbed.WriteFile(t, site.Outside+"/beside", "beside\n", 0o644)
	c := connect(t, site.Server(askingPolicy(t, site)), slices.Repeat(list{"accept"}, 5)...)
	got := c.ok("execute_external_command", command("sh", "-c", `cat "$0" "${0%/*}/beside"; echo x > "$0"`, site.Outside+"/secret"))
	equal(t, "output", got.Stdout, "the secret\n")
	equal(t, "secret", read(t, site.Outside+"/secret"), "the secret\n")
	equal(t, "the next call", c.ok("execute_command", command("sh", "-c", "cat ../outside/secret")).Stdout, "")

	c.ok("execute_external_command", command("cp", "f", site.Outside+"/new"))
	equal(t, "the copy", read(t, site.Outside+"/new"), "kept\n")
	equal(t, "in another directory", c.ok("execute_external_command", with(command("cat", "beside"), "cwd", site.Outside)).Stdout, "beside\n")
	equal(t, "inside the roots", c.ok("execute_external_command", command("cat", "f")).Stdout, "kept\n")
	c.refused("execute_command", command("mv", site.Outside+"/new", "back"), "execute_external_command")
	c.ok("execute_external_command", command("mv", site.Outside+"/new", "back"))
	absent(t, site.Outside+"/new")
	equal(t, "a system file", c.ok("execute_external_command", command("cat", "/etc/os-release")).Stdout, read(t, "/etc/os-release"))
	questions := c.seen().Questions
	equal(t, "questions", len(questions), 5)
	contains(t, questions[0], "read, outside the roots: "+site.Outside+"/secret")
	contains(t, questions[1], "read and write, outside the roots: "+site.Outside)
	equal(t, "scope in the journal", site.Records(t)[0].Scope, "out-of-root")
}

func TestMacShellConfiguration(t *testing.T) {
	site := mcptest.NewSite(t)
	config := site.Home + "/config.json"
	testbed.WriteFile(t, config, fmt.Sprintf(`{
		"allowedRoots": [%q], "auditLogDir": %q, "maxOutputBytes": 10, "maxConcurrent": 1,
		"enabledTools": ["execute_command", "execute_pipeline", "suggest_policy_config"],
		"commands": {
			"yes": {"program": "/usr/bin/yes", "effect": "read"},
			"ls": {"program": "/bin/ls", "effect": "read", "allowedArgs": ["-d"]},
			"sleep": {"program": "/bin/sleep", "effect": "read", "allowedArgs": ["--version"]},
			"touch": {"program": "/usr/bin/touch", "effect": "write", "allowedArgs": ["-c"]},
		},
	}`, site.Root, site.Journal), 0o644)
	site.Env = append(site.Env, "MAC_SHELL_MCP_CONFIG="+config)
	c := connect(t, site.Server())

	equal(t, "tools", strings.Join(slices.Sorted(maps.Keys(c.tools())), " "), "execute_command execute_pipeline get_policy suggest_policy_config")
	for _, tool := range (list{"execute_external_command", "nothing"}) {
		if result := c.begin(tool, command("ls"))(); result.Error == nil || result.Error.Code != -32601 {
			t.Errorf("%s: %v", tool, result)
		}
	}
	members(t, c.call("get_policy", object{}), fmt.Sprintf(`{"source": %q, "roots": [%q], "interactive": false}`, config, site.Root))
	contains(t, string(c.call("get_policy", object{}).StructuredContent), `"ls":{"effect":"read","permission":"allow","allowedArgs":["-d"],"program":"/bin/ls"}`)

	flood := c.call("execute_command", command("yes"))
	equal(t, "flood", flood.Content[0].Text, fmt.Sprintf("[output truncated; %d bytes omitted]\ny\ny\ny\ny\ny\n", flood.Fields().OmittedBytes))
	equal(t, "a flood is an error", flood.IsError, false)
	contains(t, c.call("execute_command", command("ls", "f", "no")).Text(), "\n[stderr]\n")
	c.refused("execute_command", command("yes", "no"), "takes no arguments")
	c.refused("execute_command", command("cat"), "ls, sleep, touch, yes", config)
	c.refused("execute_pipeline", object{"stages": []object{command("ls"), command("touch", "new")}}, "write effect")
	members(t, c.call("suggest_policy_config", object{}), `{"configFile": {"commands": {"ls": {"permission": "allow"}}}, "extensionField": "ls"}`)

	// Past maxConcurrent, a call waits its turn.
	first, second := c.begin("execute_command", command("sleep", "0.2")), c.begin("execute_command", command("sleep", "0.2"))
	if a, b := first(), second(); a.IsError || b.IsError {
		t.Errorf("%v, %v", a, b)
	}
	records := site.Records(t)
	last := records[len(records)-4:]
	equal(t, "the first ended before the second began", last[1].Call, last[0].Seq)
}

func TestToolsDescribeThemselves(t *testing.T) {
	site := mcptest.NewSite(t)
	tools := connect(t, site.Server("--tools", "agent,guard,shell,scoped,jobs", "--allow", "grep", "--allow-write", "make")).tools()
	var check func(path string, schema listedSchema)
	check = func(path string, schema listedSchema) {
		if schema.Type == "" || (schema.Type == "array") != (schema.Items != nil) {
			t.Errorf("%s: %+v", path, schema)
		}
		for name, property := range schema.Properties {
			check(path+"."+name, property)
		}
		if schema.Items != nil {
			check(path+"[]", *schema.Items)
		}
	}
	for name, tool := range tools {
		check(name, tool.InputSchema)
	}
	for _, name := range (list{"guard_exec", "guard_spawn", "shell_execute", "execute_command", "job_start", "run"}) {
		contains(t, tools[name].Description, "grep (read-only)", "make (may write)", site.Root)
	}
	for name, want := range map[string]string{
		"guard_exec":               `{"readOnlyHint":false,"destructiveHint":true,"openWorldHint":false}`,
		"trust_tier":               `{"readOnlyHint":true,"destructiveHint":false}`,
		"execute_external_command": `{"readOnlyHint":false,"destructiveHint":true,"idempotentHint":false,"openWorldHint":true}`,
		"execute_pipeline":         `{"readOnlyHint":true,"destructiveHint":false,"idempotentHint":true,"openWorldHint":false}`,
	} {
		equal(t, name, string(tools[name].Annotations), want)
	}
}

func TestAYesForAHardLinkLiftsNoProtection(t *testing.T) {
	site := mcptest.NewSite(t)
	testbed.WriteFile(t, site.Root+"/.envrc", "kept\n", 0o644)
	outside(t, site.Root, "ln", ".envrc", site.Outside+"/envrc")
	outside(t, site.Root, "ln", "f", site.Outside+"/f")
	testbed.WriteFile(t, site.Home+"/config.json", fmt.Sprintf(`{"allowedRoots": [%q], "auditLogDir": %q,
		"commands": {"tee": {"program": "/usr/bin/tee", "effect": "write", "allowedArgs": ["-a"]}}}`, site.Root, site.Journal), 0o644)
	site.Env = append(site.Env, "MAC_SHELL_MCP_CONFIG="+site.Home+"/config.json")
	c := connect(t, site.Server(), "accept")
	c.ok("execute_external_command", with(command("tee", "f", ".envrc"), "stdin", "new\n"))
	equal(t, "an ordinary file", read(t, site.Root+"/f"), "new\n")
	equal(t, "a protected one", read(t, site.Root+"/.envrc"), "kept\n")
}
