package released_test

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tailscale/hujson"

	"github.com/spawnguard/spawnguard/test/internal/mcptest"
)

const statusRefused = 126

// A run is a command under a policy, and how it must end.
type run struct {
	what   string
	args   []string
	status int
	stdout string
}

func (h *home) expectRuns(policy string, runs []run) {
	h.t.Helper()
	h.output("policy", "check", strings.TrimPrefix(policy, "--policy="))
	for _, r := range runs {
		if got := h.spawnguard(append([]string{"run", policy, "--"}, r.args...)...); got.Status != r.status || got.Stdout != r.stdout {
			h.t.Errorf("%s: %q gave %+v, want status %d and %q", r.what, r.args, got, r.status, r.stdout)
		}
	}
}

func (h *home) expectFile(name, want string) {
	h.t.Helper()
	if got := read(h.t, h.path(name)); got != want {
		h.t.Errorf("%s holds %q, want %q", name, got, want)
	}
}

func shell(script string) []string { return []string{"sh", "-c", script} }

func TestPolicyFromInit(t *testing.T) {
	h := newHome(t)
	h.expectRuns(h.policy("init.json"), []run{
		{"a reader", []string{"cat", "readme"}, 0, "text of app/readme\n"},
		{"a writer", []string{"touch", "new"}, 0, ""},
		{"outside the root", []string{"cat", "../docs/guide"}, statusRefused, ""},
		{"not listed", []string{"rm", "readme"}, statusRefused, ""},
	})
	h.expectFile("app/new", "")
}

func TestPolicyFromLearn(t *testing.T) {
	h := newHome(t)
	h.expectRuns(h.policy("learnt.json"), []run{
		{"what was learnt", shell("cat ../docs/guide >copy"), 0, ""},
		{"another file", shell("cat ../notes/todo || echo stopped"), 0, "stopped\n"},
		{"another program", shell("ls || echo stopped"), 0, "stopped\n"},
	})
	h.expectFile("app/copy", "text of docs/guide\n")
}

func TestEveryKeyRuns(t *testing.T) {
	h := newHome(t)
	policy := h.policy("every-key.json")
	h.expectRuns(policy, []run{
		{"allowedRoots", []string{"cat", "readme", "private"}, 0, "text of app/readme\ntext of app/private\n"},
		{"deniedCommands", []string{"rm", "readme"}, statusRefused, ""},
		{"permission deny", []string{"cp", "readme", "copy"}, statusRefused, ""},
		{"effect write", []string{"touch", "new"}, 0, ""},
		{"effect read", shell("echo >readme || echo stopped"), 0, "stopped\n"},
		{"argsPatterns", []string{"echo", "hello"}, 0, "hello\n"},
		{"argsPatterns", []string{"echo", "goodbye"}, statusRefused, ""},
		{"program", []string{"list", "-1", "readme"}, 0, "readme\n"},
		{"allowedArgs", []string{"list", "-l"}, statusRefused, ""},
		{"readOnly", shell("cat ../docs/guide ../notes/todo"), 0, "text of docs/guide\ntext of notes/todo\n"},
		{"another command's readOnly", []string{"cat", "../notes/todo"}, statusRefused, ""},
		{"writable", shell("echo top >../out/f; echo own >../scratch/f"), 0, ""},
		{"hidden", shell("cat .env || cat private || echo stopped"), 0, "stopped\n"},
		{"sockets", shell("test -S ../agent.sock"), 0, ""},
		{"env", shell(`echo "$GREETING,$EDITOR,$OWN,$UNLISTED"`), 0, "hello,ed,yes,\n"},
		{"mayRun", shell("ls || echo stopped"), 0, "stopped\n"},
	})
	h.expectFile("app/new", "")
	h.expectFile("out/f", "top\n")
	h.expectFile("scratch/f", "own\n")

	explain := func(args ...string) string {
		return h.output(append([]string{"policy", "explain", policy, "--"}, args...)...)
	}
	expectContains(t, explain("cat"), "*.example.com:443", "20s", "4 KiB of stdout", "1024 descriptors")
	expectContains(t, explain("echo", "hello"), "the host's", "5s", "32 descriptors")
	expectContains(t, explain("curl"), "*.example.com:443", "127.0.0.1:61777", "anything")
	if decision, _, _ := strings.Cut(explain("mv", "readme", "moved"), "\n"); !strings.HasSuffix(decision, " ask") {
		t.Errorf("permission ask: %s", decision)
	}
	if got := h.spawnguard("run", policy, "--chdir", "below", "--", "list"); got.Status != statusRefused {
		t.Errorf("cwdPattern: %+v", got)
	}
}

func TestEveryKeyServes(t *testing.T) {
	h := newHome(t)
	server := h.serve()
	var listed struct{ Tools []struct{ Name string } }
	must(t, json.Unmarshal(server.Request("tools/list", mcptest.Object{}).Result, &listed))
	var tools []string
	for _, tool := range listed.Tools {
		tools = append(tools, tool.Name)
	}
	if slices.Sort(tools); !slices.Equal(tools, []string{"execute_command", "get_policy"}) {
		t.Errorf("enabledTools: %q", tools)
	}
	var policy struct{ ProgramDirectories []string }
	must(t, json.Unmarshal(server.Call("get_policy", mcptest.Object{}).StructuredContent, &policy))
	if !slices.Equal(policy.ProgramDirectories, []string{"/usr/bin", "/bin"}) {
		t.Errorf("programDirectories: %q", policy.ProgramDirectories)
	}
	flood := server.Call("execute_command", mcptest.Object{"command": "sh", "args": []string{"-c", "printf %5000s x"}})
	if fields := flood.Fields(); !fields.Truncated || len(fields.Stdout) != 4096 {
		t.Errorf("maxOutputBytes: %v", flood)
	}
	if _, err := os.Stat(h.path("journal/audit.jsonl")); err != nil {
		t.Errorf("auditLogDir: %v", err)
	}
}

// serve starts the server under the policy that has every key.
func (h *home) serve() *mcptest.Peer {
	cmd := h.command("spawnguard-mcp", h.policy("every-key.json"))
	// Not the policy's programDirectories, so that those can be told from the default.
	cmd.Env = append(cmd.Env, "PATH=/bin")
	return mcptest.Start(h.t, cmd).Initialize(h.t, "2025-06-18", mcptest.Object{})
}

// The schema is the one that the release printed.
func TestEveryKeyIsInTheFixture(t *testing.T) {
	type object = map[string]json.RawMessage
	var schema struct {
		Properties  object
		Definitions struct{ Command struct{ Properties object } }
	}
	must(t, json.Unmarshal([]byte(read(t, fixtures+"policies/policy.schema.json")), &schema))
	if len(schema.Properties) == 0 || len(schema.Definitions.Command.Properties) == 0 {
		t.Fatal("the schema names no keys")
	}
	text, err := hujson.Standardize([]byte(read(t, fixtures+"policies/every-key.json")))
	must(t, err)
	var top object
	var commands map[string]object
	must(t, json.Unmarshal(text, &top))
	must(t, json.Unmarshal(top["commands"], &commands))
	for key := range schema.Properties {
		if top[key] == nil {
			t.Errorf("%s is not at the top", key)
		}
	}
	for key := range schema.Definitions.Command.Properties {
		used := false
		for _, command := range commands {
			used = used || command[key] != nil
		}
		if !used {
			t.Errorf("%s is under no command", key)
		}
	}
}
