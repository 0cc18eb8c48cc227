package mcp_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/mcptest"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

const allSets = "--tools=agent,guard,shell,scoped,jobs"

func TestUnknownArguments(t *testing.T) {
	t.Parallel()
	site := mcptest.NewSite(t)
	c := connect(t, site.Server(allSets, "--allow", "cat", "--allow-write", "rm"))
	exec := func(words ...string) object { return with(command(words...), "toolName", words[0]) }
	calls := map[string]func(...string) object{"execute_command": command, "guard_exec": exec, "shell_execute": shell, "run": shell, "job_start": command}
	for tool, call := range calls {
		for _, name := range (list{"dry_run", "dry-run", "DryRun", "dryrun", "dryRnu", "dryRuns", "is_dry_run", "dryRunMode", "noop", "readOnly", "read_only", "fdBudget", "workdir", "timeout_ms"}) {
			c.refused(tool, with(call("rm", "f"), name, true), name)
		}
		result := c.call(tool, with(call("cat", "f"), "description", "look at f"))
		equal(t, tool+" with a harmless unknown argument fails", result.IsError, false)
		contains(t, result.Text(), "ignored the unknown argument", "description")
		equal(t, tool+": notices", fmt.Sprint(result.Fields().Notices), `[ignored the unknown argument "description"]`)
	}
	c.refused("job_start", with(command("rm", "f"), "dryRun", true), "dryRun is not an argument of this tool")
	c.refused("execute_pipeline", object{"stages": []object{with(command("cat"), "arg", list{"f"})}}, "stages[0].arg must be spelled args")
	c.refused("run", with(shell("rm"), "args", list{"f"}), "args is not an argument")
	c.refused("execute_command", object{"comand": "rm"}, "comand must be spelled command")
	equal(t, "the file", read(t, site.Root+"/f"), "kept\n")
	if text := c.call("guard_exec", with(guarded("cat", "f"), "why", 1)).Text(); !json.Valid([]byte(text)) {
		t.Errorf("the text is no longer JSON: %s", text)
	}
	c.ok("execute_command", command("rm", "f"))
	absent(t, site.Root+"/f")
}

func TestNothingIsLoweredInSilence(t *testing.T) {
	t.Parallel()
	site := mcptest.NewSite(t)
	c := connect(t, site.Server(allSets, site.Policy(t, object{"profile": "standard", "commands": object{"true": object{}}})))
	const timeout = "the timeout was lowered to the limit, 30000 ms; for more"
	id := c.ok("job_start", command("true")).ID
	for _, step := range []struct {
		tool string
		args object
		want string
	}{
		{"job_start", with(command("true"), "timeoutMs", 1e6), timeout + ", start the server with a longer --job-timeout"},
		{"execute_command", with(command("true"), "timeoutMs", 1e6), timeout},
		{"guard_exec", with(guarded("true"), "timeoutMs", 1e6), timeout},
		{"shell_execute", with(shell("true"), "timeout", 1e3), timeout},
		{"run", with(shell("true"), "timeoutMs", 1e30), timeout},
		{"guard_spawn", with(guarded("true"), "fdBudget", 1e6), "open files was lowered to the limit, 256"},
		{"job_read", object{"id": id, "waitMs": 1e6}, "waitMs was lowered"},
		{"register_allowlist", object{"toolName": "t", "executable": "true", "argsPatterns": list{}, "sandboxProfile": "permissive"}, "lowered to the policy's, standard"},
	} {
		result := c.call(step.tool, step.args)
		contains(t, result.Text(), step.want)
		contains(t, fmt.Sprint(result.Fields().Notices), step.want)
	}
	equal(t, "notices within the limit", len(c.ok("run", with(shell("true"), "timeoutMs", 30000)).Notices), 0)
}

func TestAStatusIsInTheText(t *testing.T) {
	c := connect(t, mcptest.NewSite(t).Server(allSets, "--allow", "false"))
	for tool, args := range map[string]object{
		"execute_command": command("false"), "execute_pipeline": {"stages": []object{command("false")}}, "shell_execute": shell("false"), "run": shell("false"),
	} {
		contains(t, c.call(tool, args).Text(), "[exit status 1]")
	}
}

func TestAnnotationsFollowThePolicy(t *testing.T) {
	t.Parallel()
	site := mcptest.NewSite(t)
	type hints struct{ ReadOnlyHint, DestructiveHint, OpenWorldHint *bool }
	for _, c := range []struct {
		keys           object
		all, pipelines string
	}{
		{object{"commands": object{"ls": object{}, "rm": object{"effect": "write", "permission": "deny"}}}, "true false false", "true false false"},
		{object{"commands": object{"rm": object{"effect": "write"}}}, "false true false", "true false false"},
		{object{"commands": object{"ls": object{"writable": list{site.Outside}}}}, "false true false", "false true false"},
		{object{"commands": object{"ls": object{"allowedHosts": list{"example.com"}}}}, "false false true", "false false true"},
		{object{"net": "host"}, "false false true", "false false true"},
	} {
		tools := connect(t, site.Server(allSets, site.Policy(t, c.keys))).tools()
		for _, name := range (list{"run", "execute_command", "guard_exec", "guard_spawn", "shell_execute", "job_start", "execute_pipeline"}) {
			var got hints
			must(t, json.Unmarshal(tools[name].Annotations, &got))
			want := map[bool]string{true: c.pipelines, false: c.all}[name == "execute_pipeline"]
			equal(t, fmt.Sprint(name, c.keys), fmt.Sprint(*got.ReadOnlyHint, *got.DestructiveHint, *got.OpenWorldHint), want)
		}
	}
}

func TestTheListOfToolsStaysSmall(t *testing.T) {
	t.Parallel()
	site, commands := mcptest.NewSite(t), object{}
	for i := range 1000 {
		commands[fmt.Sprint("tool", i)] = object{"allowedArgs": list{"--one", "--two"}, "argsPatterns": list{"^<[a-z]+>$"}}
	}
	policy := site.Policy(t, object{"commands": commands})
	for sets, most := range map[string]int{"--tools=agent": 6000, "--tools=guard,scoped": 30_000, allSets: 30_000} {
		server := mcptest.Start(t, site.Server(sets, policy))
		listed := server.Request("tools/list", object{})
		if t.Log(sets, listed.Bytes); listed.Bytes >= most {
			t.Errorf("%s: %d bytes", sets, listed.Bytes)
		}
		contains(t, string(listed.Result), "tool0, tool1, ", " more. A refusal gives")
	}
	refusal := mcptest.Start(t, site.Server(policy)).Call("execute_command", command("rm")).Text()
	contains(t, refusal, "and 900 more. To allow it")
}

// session opens one over HTTP, and returns its headers.
func session(t *testing.T, server mcptest.Endpoint, token, version string) list {
	t.Helper()
	opened := server.Send(t.Context(), "/mcp", []byte(strings.Replace(string(initialize), "2025-11-25", version, 1)), bearer(token))
	equal(t, "initialize", opened.Status, 200)
	return list{bearer(token), "Mcp-Session-Id: " + opened.Header.Get("Mcp-Session-Id"), "MCP-Protocol-Version: " + version}
}

func rpc(t *testing.T, id any, method string, params object) []byte {
	message := object{"jsonrpc": "2.0", "method": method, "params": params}
	if id != nil {
		message["id"] = id
	}
	return mcptest.Encode(t, message)
}

// cancelOverHTTP checks that a call ends without a reply.
func cancelOverHTTP(t *testing.T, server mcptest.Endpoint, token string) {
	t.Helper()
	sleep, headers, replied := mcptest.NewSleep(), session(t, server, token, "2025-11-25"), make(chan mcptest.Response)
	call := rpc(t, "a", "tools/call", object{"name": "run", "arguments": shell("sleep", string(sleep))})
	go func() { replied <- server.Send(t.Context(), "/mcp", call, headers...) }()
	mcptest.Eventually(t, "it runs", sleep.Running)
	equal(t, "the cancellation", server.Send(t.Context(), "/mcp", rpc(t, nil, "notifications/cancelled", object{"requestId": "a"}), headers...).Status, 202)
	reply := <-replied
	equal(t, "the reply", fmt.Sprint(reply.Status, reply.Body, sleep.Ended()), "200true")
}

func TestACancelledCallGetsNoReply(t *testing.T) {
	t.Parallel()
	site, sleep := mcptest.NewSite(t), mcptest.NewSleep()
	cancelOverHTTP(t, share(t, site, "--tools=agent", "--allow=sleep").Endpoint, firstToken)

	raw := mcptest.Start(t, site.Server("--tools=agent", "--allow=sleep"))
	for id, spelled := range map[string]string{"700": "7e2", `"x"`: `"\u0078"`} {
		raw.WriteLine(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"method":"tools/call","params":{"name":"run","arguments":{"command":["sleep","%s"]}}}`, id, sleep))
		mcptest.Eventually(t, "it runs", sleep.Running)
		raw.WriteLine(fmt.Appendf(nil, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%s}}`, spelled))
		mcptest.Eventually(t, "it ends", sleep.Ended)
	}
	must(t, raw.Close())
	equal(t, "replies", len(raw.Unasked), 0)
}

func TestBatchesAndErrorCodes(t *testing.T) {
	t.Parallel()
	site := mcptest.NewSite(t)
	s := share(t, site, "--tools=agent", "--allow=echo")
	const batch = `[{"jsonrpc":"2.0","id":1,"method":"ping"},{"jsonrpc":"2.0","method":"notifications/initialized"},7,` +
		`{"jsonrpc":"2.0","id":"b","method":"tools/call","params":{"name":"run","arguments":{"command":["echo","hi"]}}}]`
	for _, version := range (list{"2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"}) {
		headers, want := session(t, s.Endpoint, firstToken, version), list{`{"jsonrpc":"2.0","id":null,"error":{"code":-32600`}
		if version == "2025-03-26" {
			want = append(want, `[{"jsonrpc":"2.0","id":1,"result":{}}`, `"id":"b"`, `"stdout":"hi\n"`)
			equal(t, "a batch of notifications", s.Send(t.Context(), "/mcp", []byte(`[{"jsonrpc":"2.0","method":"notifications/initialized"}]`), headers...).Status, 202)
		}
		contains(t, s.Send(t.Context(), "/mcp", []byte(batch), headers...).Body, want...)
		server := site.Server("--tools=agent", "--allow=echo")
		server.Stdin = strings.NewReader(strings.Replace(string(initialize), "2025-11-25", version, 1) + "\n" + strings.Replace(batch, `["echo","hi"]`, "[]", 1) + "\n")
		contains(t, testbed.Run(t, server).Stdout, want[:min(3, len(want))]...)

		for body, want := range map[string]string{
			"{": "400 -32700", "[]": "400 -32600", `{"jsonrpc":"2.0","id":1}`: "400 -32600", `{"jsonrpc":"1.0","id":1,"method":"ping"}`: "400 -32600",
			`{"jsonrpc":"2.0","id":null,"method":"ping"}`: "400 -32600", string(rpc(t, 1, "nothing", object{})): "200 -32601",
			string(rpc(t, 1, "tools/call", object{"name": "nothing"})): "200 -32602", string(rpc(t, 1, "tools/call", object{"name": 1})): "200 -32602",
			string(rpc(t, 1, "tools/list", object{"cursor": "?"})): "200 -32602", string(rpc(t, 1, "tasks/get", object{"taskId": "nothing"})): "200 -32602",
		} {
			reply := s.Send(t.Context(), "/mcp", []byte(body), headers...)
			if failure := reply.Message().Error; failure == nil || fmt.Sprint(reply.Status, failure.Code) != want {
				t.Errorf("%s, %s: %d %s", version, body, reply.Status, reply.Body)
			}
		}
	}
	ping := rpc(t, 1, "ping", object{})
	equal(t, "no session", s.Send(t.Context(), "/mcp", ping, bearer(firstToken)).Status, 400)
	equal(t, "an unknown version", s.Send(t.Context(), "/mcp", ping, append(session(t, s.Endpoint, firstToken, "2025-11-25"), "MCP-Protocol-Version: 1999-01-01")...).Status, 400)
	equal(t, "GET", s.Send(t.Context(), "/mcp", nil, bearer(firstToken)).Status, 405)
	equal(t, "a batch in 2026-07-28", s.Send(t.Context(), "/mcp", []byte(batch), bearer(firstToken), "MCP-Protocol-Version: 2026-07-28").Status, 400)
}

func TestSIGHUPReloadsOnStdio(t *testing.T) {
	site := mcptest.NewSite(t)
	raw := mcptest.Start(t, site.Server("--tools=agent", site.Policy(t, object{"commands": object{"ls": object{}}}))).Initialize(t, "2025-11-25", object{})
	equal(t, "refused before", raw.Call("run", shell("cat", "f")).IsError, true)
	site.Policy(t, object{"commands": object{"cat": object{}}})
	mcptest.Reload(t, raw.Cmd, &raw.Stderr)
	equal(t, "the client is told", (<-raw.Unasked).Method, "notifications/tools/list_changed")
	equal(t, "allowed after", raw.Call("run", shell("cat", "f")).Fields().Stdout, "kept\n")
	contains(t, string(raw.Request("tools/list", object{}).Result), "Allowed commands: cat (read-only).")
}
