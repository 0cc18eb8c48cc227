package mcp_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/mcptest"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// agent connects and lists the tools, after which the SDK checks results against their schemas.
func agent(t *testing.T, site *mcptest.Site, args ...string) *client {
	t.Helper()
	c := connect(t, site.Server(append(args, "--tools=agent")...))
	c.tools()
	return c
}

func process(action, id string) object { return object{"action": action, "id": id} }

// readUntil reads on from what a process has shown, until that has the text.
func (c *client) readUntil(shown mcptest.Fields, text string) (last mcptest.Fields) {
	c.t.Helper()
	last = shown
	mcptest.Eventually(c.t, "the output has "+text, func() bool {
		if strings.Contains(shown.Stdout+"["+last.State+"]", text) {
			return true
		}
		last = c.ok("process", process("read", shown.ID))
		shown.Stdout += last.Stdout
		return false
	})
	last.Stdout = shown.Stdout
	return last
}

func TestRun(t *testing.T) {
	t.Parallel()
	site := mcptest.NewSite(t)
	c := agent(t, site, "--allow", "cat,grep,sh,seq,sleep", "--allow-write", "rm")
	tools := c.tools()
	equal(t, "tools", strings.Join(slices.Sorted(maps.Keys(tools)), " "), "edit process run")
	for name, tool := range tools {
		equal(t, name+"'s outputSchema", tool.OutputSchema.Type, "object")
	}
	var instructions string
	c.ask("instructions", object{}, &instructions)
	contains(t, instructions, "run", "process", "edit")

	plain := c.call("run", with(shell("cat", "|", "grep", "b", "&&", "cat", "f"), "stdin", "a\nb\n"))
	equal(t, "the result", string(plain.StructuredContent), `{"stdout":"b\nkept\n","stderr":"","exitCode":0}`)
	equal(t, "its text", plain.Text(), "b\nkept\n")
	denied := c.call("run", shell("sh", "-c", "echo x > f"))
	contains(t, denied.Text(), "[stderr]\n", "[exit status 2]", "[sandbox: write", "--allow-write")
	contains(t, c.ok("run", with(shell("rm", "f"), "dryRun", true)).Diff, "-kept")
	equal(t, "the file", read(t, site.Root+"/f"), "kept\n")
	c.refused("run", shell("ls"), "Command not allowed: ls")
	c.refused("run", with(shell("cat", "f"), "cwd", site.Outside), "outside the allowed roots")
	equal(t, "a timeout", c.refused("run", with(shell("sleep", "60"), "timeoutMs", 50), "timed out").ExitCode, 124)

	all, long := outside(t, site.Root, "seq", "400000"), c.ok("run", shell("seq", "400000"))
	first, rest, _ := strings.Cut(long.Stdout, "\n[… ")
	_, last, _ := strings.Cut(rest, " …]\n")
	if len(long.Stdout) > 33<<10 || !strings.HasPrefix(all, first) || !strings.HasSuffix(all, last) || len(first)+len(last)+int(long.OmittedBytes) != len(all) {
		t.Fatalf("%d bytes, and %d omitted", len(long.Stdout), long.OmittedBytes)
	}
	contains(t, rest, fmt.Sprintf("id %s from offset %d", long.ID, len(first)))
	for more := true; more; {
		page := c.ok("process", process("read", long.ID))
		first, more = first+page.Stdout, page.More
	}
	equal(t, "the pages make the whole", first == all, true)
	equal(t, "a page by its offset", c.ok("process", with(process("read", long.ID), "offset", len(all)-7)).Stdout, "400000\n")
}

func TestProcesses(t *testing.T) {
	t.Parallel()
	site, sleep := mcptest.NewSite(t), mcptest.NewSleep()
	c := agent(t, site, "--allow", "cat,sleep,tr")
	cat := c.ok("run", with(with(shell("cat", "|", "tr", "a-z", "A-Z"), "background", true), "stdin", "one\n"))
	c.ok("run", with(shell("sleep", string(sleep)), "background", true))
	listed := c.ok("process", object{"action": "list"}).Processes
	equal(t, "the list", fmt.Sprint(listed[0].Command, listed[0].State, len(listed)), "cat | tr a-z A-Zrunning2")
	ended := c.readUntil(c.ok("process", with(with(process("write", cat.ID), "stdin", "two\n"), "close", true)), "[exited]")
	equal(t, "output", ended.Stdout, "ONE\nTWO\n")
	c.refused("process", with(process("write", cat.ID), "stdin", "x"), "has ended")
	c.refused("process", with(process("read", cat.ID), "stdin", "x"), "stdin is not for the action read")
	c.refused("process", object{"action": "stop"}, "id is required")
	equal(t, "state", c.ok("process", process("stop", listed[1].ID)).State, "stopped")
	equal(t, "it has ended", sleep.Ended(), true)
}

func TestTerminals(t *testing.T) {
	t.Parallel()
	testbed.Tool(t, "/usr/bin/python3")
	c := agent(t, mcptest.NewSite(t), "--allow", "python3,sh,cat,sleep", "--job-timeout=5m")
	onTerminal := func(words ...string) object { return with(shell(words...), "tty", true) }
	inBackground := func(words ...string) mcptest.Fields {
		return c.ok("run", with(onTerminal(words...), "background", true))
	}
	typeIn := func(id, text string) mcptest.Fields {
		return c.ok("process", with(process("write", id), "stdin", text))
	}

	const check = "test -t 0 && test -t 1 && test -t 2"
	equal(t, "without tty", c.ok("run", shell("sh", "-c", check)).ExitCode, 1)
	equal(t, "with tty", c.ok("run", onTerminal("sh", "-c", check+" && echo yes >/dev/tty")).Stdout, "yes\n")
	equal(t, "input is echoed once, and ends", c.ok("run", with(onTerminal("cat", "&&", "cat", "f"), "stdin", "typed\n")).Stdout, "typed\ntyped\nkept\n")
	equal(t, "a pipeline", c.ok("run", onTerminal("cat", "f", "|", "sh", "-c", "test -t 1 && cat")).Stdout, "kept\n")

	repl := c.readUntil(inBackground("python3", "-q"), ">>> ")
	c.readUntil(typeIn(repl.ID, "import time; print('zz' * 2); time.sleep(300)\n"), "zzzz")
	c.readUntil(typeIn(repl.ID, "\x03"), "KeyboardInterrupt\n>>> ")
	c.readUntil(typeIn(repl.ID, "6 * 7\n"), "42\n>>> ")
	equal(t, "the REPL's status", c.readUntil(c.ok("process", with(process("write", repl.ID), "close", true)), "[exited]").ExitCode, 0)

	prompt := c.readUntil(inBackground("sh", "-c", `printf 'Go on? ' >/dev/tty; read a </dev/tty; echo "got $a"`), "Go on? ")
	c.readUntil(typeIn(prompt.ID, "y\n"), "got y\n")
}

func edit(action, path string, more ...any) object {
	args := object{"action": action, "path": path}
	for pair := range slices.Chunk(more, 2) {
		args[pair[0].(string)] = pair[1]
	}
	return args
}

func TestEdit(t *testing.T) {
	t.Parallel()
	site := mcptest.NewSite(t)
	testbed.WriteFile(t, site.Root+"/.env", "hidden\n", 0o644)
	testbed.WriteFile(t, site.Root+"/run.bat", "one\r\ntwo\r\n\xff\r\n", 0o755)
	must(t, os.Symlink(site.Outside, site.Root+"/link"))
	must(t, os.Symlink(site.Outside+"/new", site.Root+"/dangling"))
	outside(t, site.Root, "git", "init", "-q")
	c := agent(t, site, site.Policy(t, object{"hidden": list{site.Root + "/.env"}, "commands": object{"make": object{"effect": "write"}}}))

	equal(t, "read", c.ok("edit", edit("read", "f")).Content, "kept\n")
	page := c.ok("edit", edit("read", site.Root+"/routes.txt", "lines", 1))
	equal(t, "a page", fmt.Sprint(page.Content, page.NextLine), "GET /api/v1/users\n2")
	c.ok("edit", edit("create", "a/b/new", "content", "x x\n"))
	c.refused("edit", edit("create", "a/b/new", "content", ""), "exists already")
	c.refused("edit", edit("replace", "a/b/new", "oldText", "x", "newText", "y"), "occurs 2 times")
	c.refused("edit", edit("replace", "a/b/new", "oldText", "z", "newText", "y"), "is not in")
	contains(t, c.ok("edit", edit("replace", "a/b/new", "oldText", "x x", "newText", "y", "dryRun", true)).Diff, "-x x\n+y\n")
	equal(t, "the file", read(t, site.Root+"/a/b/new"), "x x\n")
	equal(t, "replacements", c.ok("edit", edit("replace", "a/b/new", "oldText", "x", "newText", "", "all", true)).Replacements, 2)
	c.ok("edit", edit("replace", "run.bat", "oldText", "one\ntwo", "newText", "1\n2"))
	equal(t, "line ends and other bytes stay", read(t, site.Root+"/run.bat"), "1\r\n2\r\n\xff\r\n")
	info, err := os.Stat(site.Root + "/run.bat")
	must(t, err)
	equal(t, "its mode", info.Mode(), 0o755)

	for _, path := range (list{site.Outside + "/secret", "../outside/secret", "link/secret", ".env", "/etc/hostname", "a", "missing"}) {
		c.refused("edit", edit("read", path))
	}
	for _, path := range (list{site.Outside + "/new", "link/new", "dangling", "none/../../outside/new", ".git/hooks/pre-commit", ".env", site.Journal + "/new"}) {
		c.refused("edit", edit("create", path, "content", "x", "overwrite", true))
	}
	absent(t, site.Outside+"/new")
	absent(t, site.Root+"/.git/hooks/pre-commit")
	equal(t, "the hidden file", read(t, site.Root+"/.env"), "hidden\n")
	contains(t, c.call("edit", edit("replace", ".git/config", "oldText", "[core]", "newText", "[core]\npager = evil")).Text(), "sandbox: protected")
	equal(t, "git's configuration has the change", strings.Contains(read(t, site.Root+"/.git/config"), "evil"), false)

	c.ok("edit", edit("create", "f", "content", "0 1 2 3 4 5 6 7", "overwrite", true))
	var edits []func() mcptest.Result
	for i := range 8 {
		edits = append(edits, c.begin("edit", edit("replace", "f", "oldText", fmt.Sprint(i), "newText", "x")))
	}
	for _, await := range edits {
		await()
	}
	equal(t, "edits side by side", read(t, site.Root+"/f"), "x x x x x x x x")
	last := site.Records(t)[len(site.Records(t))-1]
	equal(t, "the journal", fmt.Sprintln(last.Tool, last.Command, last.Args, last.Effect), fmt.Sprintf("edit cat [> %s/f] write\n", site.Root))
}

func TestEditNeedsAGrant(t *testing.T) {
	t.Parallel()
	site := mcptest.NewSite(t)
	c := agent(t, site, site.Policy(t, object{"writable": list{site.Outside}, "commands": object{"ls": object{}}}))
	equal(t, "read", c.ok("edit", edit("read", "f")).Content, "kept\n")
	c.refused("edit", edit("replace", "f", "oldText", "kept", "newText", "x"), `"effect": "write"`)
	c.ok("edit", edit("create", site.Outside+"/new", "content", "x"))
	agent(t, site, site.Policy(t, object{"commands": object{}})).refused("edit", edit("read", "f"), "no command is allowed")

	c = connect(t, site.Server("--tools=agent", site.Policy(t, object{"commands": object{"rm": object{"effect": "write", "permission": "ask"}}})), "decline", "accept")
	c.refused("edit", edit("replace", "f", "oldText", "kept", "newText", "no"), "did not approve")
	c.ok("edit", edit("replace", "f", "oldText", "kept", "newText", "yes"))
	contains(t, c.seen().Questions[1], site.Root+"/f", `"kept"`, `"yes"`)
	equal(t, "the file", read(t, site.Root+"/f"), "yes\n")
}

func TestRulesBySubcommand(t *testing.T) {
	t.Parallel()
	site := mcptest.NewSite(t)
	outside(t, site.Root, "git", "init", "-q")
	outside(t, site.Root, "git", "add", "f")
	c := connect(t, site.Server("--tools=agent,guard", site.Policy(t, object{"commands": object{
		"git log": object{}, "git commit": object{"effect": "write"}, "git push": object{"permission": "ask"}, "sh": object{},
	}})), "decline")
	c.ok("run", shell("git", "-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-qm", "first"))
	equal(t, "log", c.ok("run", shell("git", "--no-pager", "log", "--format=%s")).Stdout, "first\n")
	equal(t, "log by its rule's name", c.ok("guard_exec", guarded("git log", "--format=%s")).Stdout, "first\n")
	c.ok("run", shell("git", "log", "--output=out"))
	absent(t, site.Root+"/out")
	c.refused("run", shell("git", "status"), "Command not allowed: git status. Allowed commands: git commit, git log, git push")
	c.refused("run", shell("git", "-C", ".", "push"), "did not approve")
	equal(t, "git from a shell, where no rule would hold", c.ok("run", shell("sh", "-c", "git log")).ExitCode, 126)
	c = connect(t, site.Server("--tools=agent", "--allow=git log,sh"))
	equal(t, "git from a shell, beside a list of subcommands", c.ok("run", shell("sh", "-c", "git status")).ExitCode, 126)
}

type taskStep struct {
	Type   string
	Task   struct{ TaskID, Status, StatusMessage string }
	Result mcptest.Result
}

func TestTasksIn20251125(t *testing.T) {
	t.Parallel()
	site, sleep := mcptest.NewSite(t), mcptest.NewSleep()
	c := agent(t, site, "--allow", "cat,sleep")
	asTask := func(args object) (steps []taskStep) {
		c.ask("task", object{"name": "run", "args": args}, &steps)
		equal(t, "the first step", steps[0].Type, "taskCreated")
		return steps[len(steps)-2:]
	}
	equal(t, "the result", asTask(with(shell("cat"), "stdin", "hi"))[1].Result.Fields().Stdout, "hi")
	contains(t, fmt.Sprint(asTask(shell("rm", "f"))[0].Task), "failed", "Command not allowed")
	equal(t, "a background command", asTask(with(shell("cat"), "background", true))[1].Result.Fields().State, "running")

	_, await := c.bridge.Begin("task", object{"connection": c.connection, "name": "run", "args": shell("sleep", string(sleep))})
	var listed struct {
		Tasks []struct{ TaskID, Status string }
	}
	mcptest.Eventually(t, "it is listed", func() bool { c.ask("tasks", object{}, &listed); return len(listed.Tasks) == 4 })
	var cancelled struct{ Status string }
	c.ask("cancelTask", object{"id": listed.Tasks[3].TaskID}, &cancelled)
	equal(t, "before and after", fmt.Sprint(listed.Tasks[3].Status, cancelled.Status, sleep.Ended()), "workingcancelledtrue")
	await()
}

// withTasks declares the extension for tasks in protocol version 2026-07-28.
func withTasks(params object) object {
	meta := stateless("", nil)["_meta"].(object)
	meta["io.modelcontextprotocol/clientCapabilities"] = object{"extensions": object{"io.modelcontextprotocol/tasks": object{}}}
	return with(params, "_meta", meta)
}

type extensionTask struct {
	ResultType, TaskID, Status string
	TTLMs                      int
	Result                     mcptest.Result
}

func taskIn(t *testing.T, reply mcptest.Message) (task extensionTask) {
	t.Helper()
	if reply.Error != nil {
		t.Fatal(reply.Error)
	}
	must(t, json.Unmarshal(reply.Result, &task))
	return task
}

func TestTasksIn20260728(t *testing.T) {
	t.Parallel()
	site, sleep := mcptest.NewSite(t), mcptest.NewSleep()
	raw := mcptest.Start(t, site.Server("--tools=agent", "--allow", "sh,sleep"))
	contains(t, string(raw.Request("server/discover", withTasks(object{})).Result), "io.modelcontextprotocol/tasks")
	start := func(script string) extensionTask {
		task := taskIn(t, raw.Request("tools/call", withTasks(object{"name": "run", "arguments": shell("sh", "-c", script)})))
		equal(t, "the reply", fmt.Sprint(task.ResultType, task.Status, task.TTLMs), "taskworking3600000")
		return task
	}
	about := func(method string, task extensionTask) extensionTask {
		return taskIn(t, raw.Request(method, withTasks(object{"taskId": task.TaskID})))
	}
	task := start("sleep " + string(sleep) + "; echo done")
	mcptest.Eventually(t, "it runs", sleep.Running)
	gate, _ := os.FindProcess(sleep.Pids()[0])
	must(t, gate.Kill())
	mcptest.Eventually(t, "it completes", func() bool { task = about("tasks/get", task); return task.Status == "completed" })
	equal(t, "its result", task.Result.Fields().Stdout, "done\n")

	task = start("sleep " + string(sleep))
	equal(t, "the acknowledgement", about("tasks/cancel", task).ResultType, "complete")
	equal(t, "after it", about("tasks/get", task).Status, "cancelled")
	equal(t, "without the extension", raw.Request("tasks/get", with(stateless("", nil), "taskId", task.TaskID)).Error.Code, -32021)
}
