package scan_test

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/spawnguard/spawnguard/audit/scan"
	"github.com/spawnguard/spawnguard/audit/scan/report"
)

// Runs repeat, unless -rapid.seed is given.
func init() { _ = flag.Set("rapid.seed", "1") }

// A dialect holds the parts of a server whose function handler has a flaw.
type dialect struct {
	extension, tools, caller string // formats of a body and of an argument
	test                     string
	bodies, servers          []string
}

var dialects = []dialect{{
	extension: ".js", test: "tools.test.js",
	tools:  "import { exec, execFile } from 'node:child_process';\nconst run = (line) => exec(line);\nexport function handler(x) {\n%s;\nreturn { content: [] };\n}\n",
	caller: "import { handler } from './tools.js';\nexport function call(other) { handler(%s); }\n",
	bodies: []string{"exec(`ls ${x}`)", "exec('ls ' + x.dir)", "run('ls ' + x)", "exec(x)", "execFile(x)", "execFile('sh', ['-c', x])", "execFile('git', ['show', x])", "eval(x)"},
	servers: []string{"",
		"import { handler } from './tools.js';\nserver.tool('a', handler);",
		"import { handler } from './tools.js';\nimport { serve } from 'framework';\nserve({ handlers: [handler] });",
		"import '@modelcontextprotocol/sdk/server/mcp.js';\nserver.tool('a', (await import(name)).handler);"},
}, {
	extension: ".py", test: "test_tools.py",
	tools:  "import os, subprocess\ndef run(line): os.system(line)\ndef handler(x):\n    %s\n",
	caller: "from tools import handler\ndef call(other): handler(%s)\n",
	bodies: []string{"os.system(f'ls {x}')", "run('ls ' + x)", "os.system(x)", "subprocess.run([x])", "subprocess.run(['sh', '-c', x])", "subprocess.run(['git', 'show', x])"},
	servers: []string{"",
		"from tools import handler\nmcp.add_tool(handler)",
		"from tools import handler\nimport framework\nframework.serve([handler])",
		"import mcp, importlib\nserver.add_tool(getattr(importlib.import_module(name), other))"},
}, {
	extension: ".go", test: "tools_test.go",
	tools:  "package p\nimport \"os/exec\"\nfunc run(line string) { exec.Command(\"sh\", \"-c\", line) }\nfunc Handler(x string) {\n%s\n}\n",
	caller: "package p\nfunc call(other string) { Handler(%s) }\n",
	bodies: []string{`run("ls " + x)`, `exec.Command("sh", "-c", "ls " + x)`, `exec.Command(x)`, `exec.Command("git", "show", x)`},
	servers: []string{"package p",
		"package p\nfunc tool(c Context, r mcp.CallToolRequest) { Handler(r.GetString(\"x\")) }",
		"package p\nimport \"example.org/framework\"\nfunc main() { framework.Serve(Handler) }"},
}}

// A caller can move the blame, so findings are told apart by where the command runs.
func worstBySink(result report.Result) map[report.Location]report.Finding {
	worst := map[report.Location]report.Finding{}
	for _, f := range result.Findings {
		sink := f.Location
		if f.Sink != nil {
			sink = *f.Sink
		}
		if other, seen := worst[sink]; (!seen || f.Reachable && !other.Reachable && f.Severity == other.Severity) && f.ID != report.MissingTimeout && f.ID != report.UnboundedBuffer {
			worst[sink] = f
		}
	}
	return worst
}

// Only a function that nothing marks as a handler may be graded lower for the
// server's own calls of it, as a wrapper that is given constants is.
func TestAddingACallerNeverRemovesAFinding(t *testing.T) {
	compared := 0
	rapid.Check(t, func(r *rapid.T) {
		d := rapid.SampledFrom(dialects).Draw(r, "dialect")
		body, server := rapid.SampledFrom(d.bodies).Draw(r, "body"), rapid.IntRange(0, len(d.servers)-1).Draw(r, "server")
		dir := write(t, files{"tools" + d.extension: fmt.Sprintf(d.tools, body), "server" + d.extension: d.servers[server]})
		mayBeWrapper := server == 0 || strings.Contains(d.servers[server], "(name)") && (strings.HasSuffix(body, "(x)") || strings.Contains(body, "x]"))
		before := worstBySink(scanDir(t, dir, scan.Options{}))
		for _, name := range rapid.SliceOfNDistinct(rapid.SampledFrom([]string{d.test, "a" + d.extension, "z" + d.extension}), 1, 3, rapid.ID).Draw(r, "callers") {
			argument := rapid.SampledFrom([]string{`"main"`, `""`, "1", "other"}).Draw(r, "argument")
			must(t, os.WriteFile(dir+"/"+name, fmt.Appendf(nil, d.caller, argument), 0o644))
			after := worstBySink(scanDir(t, dir, scan.Options{}))
			for sink, was := range before {
				compared++
				now, listed := after[sink]
				if lowered := now.Severity.Rank() < was.Severity.Rank(); !listed || was.Reachable && !now.Reachable || lowered && (name == d.test || !mayBeWrapper) {
					r.Fatalf("%s turned %+v into %+v", name, was, now)
				}
			}
			before = after
		}
	})
	if compared == 0 {
		t.Error("no project had a finding")
	}
}
