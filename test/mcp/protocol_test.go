package mcp_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spawnguard/spawnguard/audit/journal"
	"github.com/spawnguard/spawnguard/test/internal/mcptest"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func TestCallsRunConcurrentlyAndCanBeCancelled(t *testing.T) {
	t.Parallel()
	site, sleep := mcptest.NewSite(t), mcptest.NewSleep()
	c := connect(t, site.Server("--allow", "sleep,echo"))
	for range 8 {
		c.begin("guard_exec", guarded("sleep", string(sleep)))
	}
	mcptest.Eventually(t, "all run", func() bool { return len(sleep.Pids()) == 8 })
	equal(t, "a call beside them", c.ok("guard_exec", guarded("echo", "hi")).Stdout, "hi\n")
	mcptest.Eventually(t, "they send progress", func() bool { return c.seen().Progress >= 8 })
	c.cancel()
	mcptest.Eventually(t, "they end", sleep.Ended)

	c.begin("execute_pipeline", object{"stages": []object{command("sleep", string(sleep)), command("sleep", string(sleep))}})
	mcptest.Eventually(t, "the pipeline runs", func() bool { return len(sleep.Pids()) == 2 })
	c.close()
	mcptest.Eventually(t, "it ends with the client", sleep.Ended)
	mcptest.Eventually(t, "every call has its outcome", func() bool { return len(site.Records(t)) == 2*11 })
}

func TestCommandsEndWithAKilledServer(t *testing.T) {
	site, sleep := mcptest.NewSite(t), mcptest.NewSleep()
	server, err := mcptest.StartPeer(site.Server("--allow", "sleep"))
	must(t, err)
	server.Begin("tools/call", object{"name": "guard_exec", "arguments": guarded("sleep", string(sleep))})
	mcptest.Eventually(t, "it runs", sleep.Running)
	must(t, server.Cmd.Process.Kill())
	_ = server.Close()
	mcptest.Eventually(t, "it ends", sleep.Ended)
	equal(t, "it was recorded before it ran", site.Records(t)[0].Decision, journal.Allowed)
}

func TestAClientThatStopsReading(t *testing.T) {
	t.Parallel()
	site, sleep := mcptest.NewSite(t), mcptest.NewSleep()
	server := site.Server("--allow", "seq,sleep")
	requests, err := server.StdinPipe()
	must(t, err)
	replies, err := server.StdoutPipe()
	must(t, err)
	must(t, server.Start())
	defer time.AfterFunc(time.Minute, func() { _ = server.Process.Kill() }).Stop()
	for id, args := range []object{guarded("seq", "100000"), guarded("sleep", string(sleep))} {
		params := stateless("guard_exec", args)
		params["_meta"].(object)["progressToken"] = id
		must(t, json.NewEncoder(requests).Encode(object{"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}))
	}
	_, err = replies.Read(make([]byte, 1))
	must(t, err)
	mcptest.Eventually(t, "the second call runs", sleep.Running)
	time.Sleep(1200 * time.Millisecond) // for its progress to queue behind the first reply
	must(t, server.Process.Signal(syscall.SIGTERM))
	must(t, server.Wait())
	equal(t, "the command has ended", sleep.Ended(), true)
}

func TestLargeOutput(t *testing.T) {
	t.Parallel()
	site := mcptest.NewSite(t)
	testbed.WriteFile(t, site.Root+"/text", "start"+strings.Repeat("€", 100_000)+"end", 0o644)
	testbed.WriteFile(t, site.Root+"/binary", strings.Repeat("\x00\xff<\"", 2<<20), 0o644)
	c := connect(t, site.Server("--tools", "guard,shell,scoped", "--allow", "cat"))
	for tool, call := range map[string]func(...string) object{"guard_exec": guarded, "shell_execute": shell, "execute_command": command} {
		result := c.call(tool, call("cat", "text"))
		equal(t, tool, result.Fields().Stdout, read(t, site.Root+"/text"))
		if text := result.Text(); tool != "guard_exec" && (len(text) > 65<<10 || strings.ContainsRune(text, '\ufffd')) {
			t.Errorf("%s: a text of %d bytes", tool, len(text))
		} else if tool != "guard_exec" {
			contains(t, text, "start€", "€end", "bytes left out")
		}
		// The SDK would close the connection at 10 MiB.
		got := c.ok(tool, call("cat", "binary"))
		equal(t, tool+": bytes kept and omitted", int64(len([]rune(got.Stdout)))+got.OmittedBytes, 8<<20)
		equal(t, tool+": marked as cut", got.Truncated, true)
	}
	raw := mcptest.Start(t, site.Server("--allow", "cat"))
	if size := raw.Request("tools/call", object{"name": "guard_exec", "arguments": guarded("cat", "binary")}).Bytes; size > 8<<20 || size < 7<<20 {
		t.Errorf("a reply of %d bytes", size)
	}
}

func TestLargeAndBadRequests(t *testing.T) {
	t.Parallel()
	site := mcptest.NewSite(t)
	c := connect(t, site.Server("--allow", "wc"))
	equal(t, "1 MiB of input", c.ok("execute_command", with(command("wc", "-c"), "stdin", strings.Repeat("x", 1<<20))).Stdout, "1048576\n")
	if result := c.begin("execute_command", with(command("wc"), "stdin", strings.Repeat(`x"}`, 5<<20)))(); result.Error == nil || !strings.Contains(result.Error.Message, "16 MiB") {
		t.Errorf("%v", result)
	}
	equal(t, "the next call", c.ok("execute_command", command("wc", "-l", "f")).Stdout, "1 f\n")

	raw := mcptest.Start(t, site.Server("--allow", "wc")).Initialize(t, "2024-11-05", object{})
	for line, code := range map[string]int{
		"not json": -32700, `{"id":1`: -32700, "[]": -32600, "{}": -32600, strings.Repeat("[", 100_000): -32700,
		`{"jsonrpc":"2.0","id":99,"method":"nothing"}` + "\r": -32601,
	} {
		raw.WriteLine([]byte("\n" + line))
		if reply := <-raw.Unasked; reply.Error == nil || reply.Error.Code != code {
			t.Errorf("%.40s: %+v", line, reply.Error)
		}
	}
	equal(t, "the next call", raw.Call("execute_command", command("wc", "-l", "f")).Fields().Stdout, "1 f\n")
}

func TestElicitationIn20250618(t *testing.T) {
	site := mcptest.NewSite(t)
	raw := mcptest.Start(t, site.Server(askingPolicy(t, site))).Initialize(t, "2025-06-18", object{"elicitation": object{}})
	for answer, runs := range map[string]bool{`"result":{"action":"accept"}`: true, `"result":{}`: false, `"error":{"code":1,"message":"no"}`: false} {
		_, await := raw.Begin("tools/call", object{"name": "execute_command", "arguments": command("touch", "new")})
		question := <-raw.Unasked
		equal(t, "method", question.Method, "elicitation/create")
		raw.WriteLine(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%d,%s}`, question.ID, answer))
		equal(t, answer, !await().ToolResult().IsError, runs)
	}
	id, _ := raw.Begin("tools/call", object{"name": "execute_command", "arguments": command("touch", "late")})
	<-raw.Unasked
	raw.Send(0, "notifications/cancelled", object{"requestId": id})
	equal(t, "a cancelled call takes its question back", (<-raw.Unasked).Method, "notifications/cancelled")
	absent(t, site.Root+"/late")
}

func TestElicitationIn20260728(t *testing.T) {
	site := mcptest.NewSite(t)
	raw := mcptest.Start(t, site.Server(askingPolicy(t, site)))
	touch := func(file, ticket, action string) mcptest.Result {
		params := stateless("execute_command", command("touch", file))
		if action != "" {
			params["requestState"], params["inputResponses"] = ticket, object{"approval": object{"action": action}}
		}
		return raw.Request("tools/call", params).ToolResult()
	}
	asked := touch("a", "", "")
	equal(t, "result type", asked.ResultType, "input_required")
	contains(t, asked.InputRequests["approval"].Params.Message, "touch a")
	equal(t, "a yes to another call", touch("b", asked.RequestState, "accept").ResultType, "input_required")
	equal(t, "a yes to no question", touch("a", "", "accept").ResultType, "input_required")
	equal(t, "a no is an error", touch("a", touch("a", "", "").RequestState, "decline").IsError, true)
	absent(t, site.Root+"/a")
	absent(t, site.Root+"/b")
	ticket := touch("a", "", "").RequestState
	equal(t, "a yes", touch("a", ticket, "accept").ResultType, "complete")
	equal(t, "the new file", read(t, site.Root+"/a"), "")
	equal(t, "the same yes again", touch("a", ticket, "accept").ResultType, "input_required")
}

func TestEveryRequestIsInTheJournal(t *testing.T) {
	site := mcptest.NewSite(t)
	c := connect(t, site.Server("--tools", "guard,shell", "--allow-write", "cat,false"))
	c.ok("guard_exec", with(guarded("false"), "env", object{"TZ": "private"}))
	c.ok("shell_execute", with(shell("cat", ">", "out"), "stdin", "private"))
	c.refused("shell_execute", shell("cat", "|", "rm", "f"))
	c.refused("shell_execute", shell("cat", "|"))
	c.refused("guard_exec", object{})
	c.refused("nothing", object{})
	var got list
	for _, r := range site.Records(t) {
		line := fmt.Sprint(r.Tool, " ", r.Command, r.Args, " ", r.Decision)
		if r.Outcome != nil {
			line += fmt.Sprint(" ", r.ExitCode)
		}
		got = append(got, line)
	}
	equal(t, "records", strings.Join(got, "\n"), `guard_exec false[] allowed
guard_exec false[] allowed 1
shell_execute cat[> out] allowed
shell_execute cat[> out] allowed 0
shell_execute rm[f] refused
shell_execute cat[|] refused
guard_exec [] refused
nothing [] refused`)
	equal(t, "stdin or a variable's value is in the journal", strings.Contains(read(t, site.Journal+"/audit.jsonl"), "private"), false)
}

func TestABadStartSaysWhy(t *testing.T) {
	site := mcptest.NewSite(t)
	testbed.WriteFile(t, site.Home+"/bad.json", "{\n\"version\": 1,\n\"comands\": {}\n}", 0o644)
	for args, want := range map[string]string{
		"--policy " + site.Home + "/bad.json": "comands", "--root /missing": "/missing", "--tools nothing": `"nothing"`, "--nothing": "--nothing",
		"--http :0": "bearer token", "--token-file x": "--http", "--http :0 --tls-cert x": "--tls-key", "--http :0 --token-file f": "16 characters",
		"--state redis://x": "--http", "--http :0 --oidc-issuer https://x": "--oidc-audience", "--http :0 --oidc-issuer http://x --oidc-audience a": "https", "--journal-key f": "key",
		"--http :0 --oidc-issuer https://x --oidc-audience a --state x": "redis://HOST", "--journal-collector x": "collector",
	} {
		result := testbed.Run(t, site.Server(strings.Fields(args)...))
		if result.Status != 1 || result.Stdout != "" || !strings.Contains(result.Stderr, want) || strings.Count(result.Stderr, "\n") != 1 {
			t.Errorf("%s: %+v", args, result)
		}
	}
}
