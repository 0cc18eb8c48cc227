package mcp_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/mcptest"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// A job is a call, before it is spelled for one of the three servers' tools.
type job struct {
	words list
	stdin string
	// brief gives it a timeout of three seconds.
	brief bool
}

// A replaced server is configured as its own documentation says, and called
// through its own tools.
type replaced func(t *testing.T, site *mcptest.Site, scripts map[string]string) func(job) mcptest.Result

var programs = list{"seq", "head", "cat", "wc", "grep", "echo", "printf", "ls", "sleep", "tee"}

func installScripts(t *testing.T, dir string, scripts map[string]string) (names list) {
	for name, text := range scripts {
		testbed.WriteFile(t, dir+"/"+name, "#!/bin/sh\n"+text+"\n", 0o755)
		names = append(names, name)
	}
	return names
}

// The scripts are in the home directory, on the server's PATH.
func asShellServer(t *testing.T, site *mcptest.Site, scripts map[string]string) func(job) mcptest.Result {
	names := installScripts(t, site.Home+"/bin", scripts)
	site.Env = append(site.Env, "PATH="+site.Home+"/bin:/usr/bin:/bin", "ALLOW_COMMANDS="+strings.Join(slices.Concat(programs, names), ", "))
	c := connect(t, site.Server())
	return func(j job) mcptest.Result {
		args := object{"command": j.words, "stdin": j.stdin, "directory": site.Root}
		if j.brief {
			args["timeout"] = 3
		}
		return c.call("shell_execute", args)
	}
}

func asMacShell(t *testing.T, site *mcptest.Site, scripts map[string]string) func(job) mcptest.Result {
	commands := object{}
	for _, name := range slices.Concat(programs, installScripts(t, site.Home+"/bin", scripts)) {
		commands[name] = object{"program": name, "effect": "read", "allowedArgs": list{"-n", "-c", "-l", "-E", "-F"}}
	}
	testbed.WriteFile(t, site.Home+"/.mac-shell-mcp/config.json", string(mcptest.Encode(t, object{
		"allowedRoots": list{site.Root}, "programDirectories": list{"/usr/bin", "/bin", site.Home + "/bin"}, "commands": commands,
	})), 0o644)
	c := connect(t, site.Server())
	return func(j job) mcptest.Result {
		var stages []object
		for words := j.words; len(words) > 0; {
			end := slices.IndexFunc(append(slices.Clip(words), "|"), func(word string) bool { return word == "|" || word == "&&" })
			stages, words = append(stages, command(words[:end]...)), words[min(end+1, len(words)):]
		}
		tool, args := "execute_pipeline", object{"stages": stages}
		if len(stages) == 1 {
			tool, args = "execute_command", stages[0]
		}
		if j.brief {
			args["timeoutMs"] = 3000
		}
		return c.call(tool, with(args, "stdin", j.stdin))
	}
}

// mcp-stdio-shellguard has no configuration, pipelines or stdin: those go through
// a registered sh.
func asShellguard(t *testing.T, site *mcptest.Site, scripts map[string]string) func(job) mcptest.Result {
	installScripts(t, site.Root, scripts)
	c := connect(t, site.Server())
	for _, name := range append(list{"sh"}, programs...) {
		patterns := list{}
		if name == "ls" {
			patterns = list{"^-l$", "^[a-z]+$"}
		}
		c.ok("register_allowlist", object{"toolName": name, "executable": "/bin/" + name, "argsPatterns": patterns})
	}
	return func(j job) mcptest.Result {
		words := j.words
		switch {
		case scripts[words[0]] != "":
			words = list{"sh", words[0]}
		case slices.Contains(words, "notallowed"):
			words = list{"notallowed"}
		case j.stdin != "" || slices.Contains(words, "|"):
			line := strings.ReplaceAll("'"+strings.Join(words, "' '")+"'", "'|'", "|")
			words = list{"sh", "-c", `printf %s "$0" | ` + line, j.stdin}
		}
		args := with(guarded(words...), "command", "/bin/"+words[0])
		if j.brief {
			args["timeoutMs"] = 3000
		}
		return c.call("guard_exec", args)
	}
}

func TestCasesUnderEachConfiguration(t *testing.T) {
	for name, start := range map[string]replaced{"mcp-shell-server": asShellServer, "mac-shell-mcp": asMacShell, "mcp-stdio-shellguard": asShellguard} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			site, sleep := mcptest.NewSite(t), mcptest.NewSleep()
			run := start(t, site, map[string]string{
				"euro":       `printf '\342\202'; sleep 0.1; printf '\254'`,
				"background": "sleep " + string(sleep) + " & sleep 0.2; kill -0 $! && echo started",
				"slow":       `printf 'so far\342\202'; sleep ` + string(sleep),
			})
			for _, c := range []struct {
				job
				want string
			}{
				{job{words: list{"seq", "1", "9999999", "|", "head", "-n", "2"}}, "1\n2\n"},
				{job{words: list{"seq", "1", "inf", "|", "head", "-n", "2"}}, "1\n2\n"}, // only streaming ends this
				{job{words: list{"cat", "|", "wc", "-c"}, stdin: "abc"}, "3\n"},
				{job{words: list{"grep", "nomatch", "f", "|", "wc", "-l"}}, "0\n"},
				{job{words: list{"grep", "-E", "a|b;c"}, stdin: "a"}, "a\n"},
				{job{words: list{"echo", "  x"}}, "  x\n"},
				{job{words: list{"printf", "[%s]", ""}}, "[]"},
				{job{words: list{"printf", "[%s]", "", "a"}}, "[][a]"},
				{job{words: list{"grep", "-F", "/api/v1", "routes.txt"}}, "GET /api/v1/users\n"},
				{job{words: list{"euro"}}, "€"},
				{job{words: list{"background"}}, "started\n"},
			} {
				result := run(c.job)
				f := result.Fields()
				if result.IsError || f.Stdout != c.want || f.Stderr != "" || f.ExitCode+f.Status != 0 || f.Sandbox.TimedOut {
					t.Errorf("%q: want %q, got %v", c.words, c.want, result)
				}
				if name != "mcp-stdio-shellguard" { // whose text is JSON
					equal(t, "text", result.Text(), c.want)
				}
			}
			equal(t, "the background sleep has ended", sleep.Ended(), true)

			result := run(job{words: list{"echo", "x", ">", "f", "&&", "notallowed"}})
			equal(t, "notallowed is refused", result.IsError, true)
			contains(t, result.Text(), "notallowed")
			equal(t, "f", read(t, site.Root+"/f"), "kept\n")

			for range 200 {
				result := run(job{words: list{"ls", "missing"}})
				if f := result.Fields(); result.IsError || f.ExitCode+f.Status != 2 || !strings.Contains(result.Text(), "No such file or directory") {
					t.Fatalf("ls missing: %v", result)
				}
			}

			result = run(job{words: list{"slow"}, brief: true})
			if f := result.Fields(); f.Stdout != "so far" || !f.Sandbox.TimedOut || !f.Truncated || sleep.Running() {
				t.Errorf("slow: %v", result)
			}
			contains(t, result.Text(), "so far", "timed out")
			equal(t, "a timeout is an error", result.IsError, name != "mac-shell-mcp")

			// mcp-shell-server's configuration has no way to list flags.
			result = run(job{words: list{"ls", "-lR"}})
			equal(t, "ls -lR is refused", result.IsError, name != "mcp-shell-server")
		})
	}
}

func TestEmptyAllowCommands(t *testing.T) {
	site := mcptest.NewSite(t)
	site.Env = append(site.Env, "ALLOW_COMMANDS=")
	connect(t, site.Server()).refused("shell_execute", shell("ls"), "Error executing command: ", "ALLOW_COMMANDS")
}

func TestMacShellVariables(t *testing.T) {
	site := mcptest.NewSite(t)
	site.Env = append(site.Env, "MAC_SHELL_ROOTS="+site.Root, "MAC_SHELL_COMMANDS=ls,grep")
	server := site.Server()
	server.Dir = "/"
	c := connect(t, server)
	equal(t, "grep", c.ok("execute_command", command("grep", "-F", "/api/v1", "routes.txt")).Stdout, "GET /api/v1/users\n")
	c.refused("execute_command", command("ls", "-lR"), "-R is not listed")
	c.refused("execute_command", command("cat", "f"), "grep, ls", "MAC_SHELL_COMMANDS")
}
