package mcp_test

import (
	"os"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/mcptest"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func shellServer(t *testing.T, allowed string, env ...string) (*mcptest.Site, *client) {
	t.Helper()
	site := mcptest.NewSite(t)
	site.Env = append(append(site.Env, "ALLOW_COMMANDS="+allowed), env...)
	return site, connect(t, site.Server())
}

func TestOperatorsWorkAsInAShell(t *testing.T) {
	site, c := shellServer(t, "echo,cat,true,false,ls,wc,find")
	for _, line := range (list{
		"false && echo a || echo b ; echo c",
		"true || echo a && echo b",
		"true && cat",
		"echo one > new ; echo two >> new ; cat < new | wc -l",
		"ls missing 2> errors ; wc -l errors",
		"ls missing 2>&1 | wc -l",
		"ls missing f 2>&1 > listed | wc -l ; cat listed",
		"echo a > first | wc -c ; cat first",
		"cat < missing || echo failed",
		"echo gone > /dev/null ;",
		"false | true && echo last",
	}) {
		got := c.ok("shell_execute", with(shell(strings.Fields(line)...), "stdin", "input\n"))
		equal(t, line, got.Stdout, outside(t, site.Root, "sh", "-c", "echo input | {\n"+line+"\n}"))
	}
	equal(t, "find", c.ok("shell_execute", shell("find", "f", "-exec", "cat", "{}", ";")).Stdout, "kept\n")
	equal(t, "status", c.call("shell_execute", shell("echo", "a", ";", "false")).Text(), "a\n\n[exit status 1]")
	c.refused("shell_execute", shell("echo", "|"), "Error executing command: Unexpected shell operator: |", "no command after it")
	c.refused("shell_execute", object{"command": list{}}, "No command provided")
}

func TestShellScope(t *testing.T) {
	site, c := shellServer(t, "echo,cat,mv,pwd,mkdir")
	newRepository(t, site.Root)
	c.refused("shell_execute", with(shell("pwd"), "directory", site.Outside), "outside the allowed roots", "SPAWNGUARD_ROOTS")
	c.refused("shell_execute", with(shell("pwd"), "directory", "missing"), "Directory does not exist: missing")
	c.refused("shell_execute", shell("echo", "x", ">", "../outside/new"), "outside the allowed roots")
	c.ok("shell_execute", shell("mkdir", "sub"))
	equal(t, "pwd", c.ok("shell_execute", with(shell("pwd"), "directory", "sub")).Stdout, site.Root+"/sub\n")

	// The link is moved into place after the decision, so it is the kernel that refuses.
	must(t, os.Mkdir(site.Root+"/early", 0o755))
	must(t, os.Symlink(site.Outside, site.Root+"/early/link"))
	equal(t, "control", read(t, site.Root+"/early/link/secret"), "the secret\n")
	for _, attempt := range (list{"cat late/link/secret", "cat < late/link/secret", "echo x > late/link/secret"}) {
		got := c.ok("shell_execute", shell(strings.Fields("mv early late && echo moved && "+attempt+" || mv late early")...))
		if got.Stdout != "moved\n" || got.Stderr == "" {
			t.Errorf("%s: %+v", attempt, got)
		}
	}
	equal(t, "secret", read(t, site.Outside+"/secret"), "the secret\n")
	c.call("shell_execute", shell("echo", "x", ">", ".git/hooks/pre-commit"))
	absent(t, site.Root+"/.git/hooks/pre-commit")
}

func TestShellLimits(t *testing.T) {
	_, c := shellServer(t, "sleep", "MCP_SHELL_DEFAULT_TIMEOUT_SECONDS=1", "MCP_SHELL_MAX_TIMEOUT_SECONDS=2")
	long := c.begin("shell_execute", with(shell("sleep", "60"), "timeout", 60))
	c.refused("shell_execute", shell("sleep", "60", "|", "sleep", "60"), "Error executing command: Command timed out after 1 seconds")
	contains(t, long().Text(), "Command timed out after 2 seconds")

	_, c = shellServer(t, "yes,printenv", "MCP_SHELL_OUTPUT_LIMIT_BYTES=5", "MCP_SHELL_CHILD_ENV_ALLOWLIST=A", "A=1", "B=2")
	equal(t, "output", c.refused("shell_execute", shell("yes"), "stdout exceeded output limit of 5 bytes").Stdout, "y\ny\ny")
	equal(t, "environment", c.ok("shell_execute", shell("printenv", "A", "B")).Stdout, "1\n")
}

func TestDryRun(t *testing.T) {
	site, c := shellServer(t, "echo,rm,cat,tee,tr")
	result := c.call("shell_execute", with(shell("rm", "f", "&&", "echo", "new", "|", "tr", "a-z", "A-Z", "|", "tee", "g", "&&", "cat", "g"), "dryRun", true))
	equal(t, "output", result.Fields().Stdout, "NEW\nNEW\n")
	contains(t, result.Fields().Diff, "-kept\n", "+NEW\n")
	contains(t, result.Text(), "dry run", "-kept\n")
	equal(t, "f", read(t, site.Root+"/f"), "kept\n")
	absent(t, site.Root+"/g")

	site = mcptest.NewSite(t)
	scratch := site.Outside + "/scratch"
	must(t, os.Mkdir(scratch, 0o755))
	site.Env = append(site.Env, "TMPDIR="+scratch)
	c = connect(t, site.Server("--allow-write", "rm", "--allow", "cat"))
	for tool, args := range map[string]object{"guard_exec": guarded("rm", "f"), "guard_spawn": guarded("rm", "f"), "execute_command": command("rm", "f")} {
		contains(t, c.ok(tool, with(args, "dryRun", true)).Diff, "deleted file", "-kept\n")
	}
	contains(t, c.call("execute_command", with(command("cat", "f"), "dryRun", true)).Text(), "kept\n", "no file would change")
	equal(t, "f", read(t, site.Root+"/f"), "kept\n")
	equal(t, "temporary files", outside(t, scratch, "ls", "-A"), "")
	equal(t, "the real call is a replay", c.ok("guard_exec", guarded("rm", "f")).IsReplay, false)
	absent(t, site.Root+"/f")
}

func TestAPatternDoesNotLeadToOtherPrograms(t *testing.T) {
	site, c := shellServer(t, "", `ALLOW_PATTERNS=ls.*,/usr/bin/.*,.*\.sh`)
	for _, path := range (list{site.Root + "/lsd/tool", site.Root + "/lsd/tool.sh", site.Outside + "/tool"}) {
		testbed.WriteFile(t, path, "#!/bin/sh\necho ran\n", 0o755)
	}
	for _, program := range (list{"lsd/tool", "lsd" + strings.Repeat("/..", 16) + "/usr/bin/id", "/usr/bin/../.." + site.Outside + "/tool"}) {
		outside(t, site.Root, "sh", "-c", program)
		c.refused("shell_execute", shell(program), "Command not allowed", "ALLOW_COMMANDS")
	}
	for _, program := range (list{"ls", "/usr/bin/id", "lsd/tool.sh", "./lsd/tool.sh"}) {
		equal(t, program, c.ok("shell_execute", shell(program)).Status, 0)
	}
}

// These would succeed in the sandbox's own home, and leave nothing.
func TestANewPathOutsideTheRootsIsRefused(t *testing.T) {
	site, c := shellServer(t, "mkdir,echo")
	must(t, os.Symlink(site.Home+"/new", site.Root+"/away"))
	must(t, os.Symlink("made", site.Root+"/near"))
	c.refused("shell_execute", shell("mkdir", "-p", site.Home+"/a/b/c"), "outside the allowed roots")
	c.refused("shell_execute", shell("echo", "x", ">", "away"), "outside the allowed roots")
	c.ok("shell_execute", shell("mkdir", "-p", "a/b/c", "&&", "echo", "x", ">", "near"))
	equal(t, "through a link inside", read(t, site.Root+"/made"), "x\n")
}
