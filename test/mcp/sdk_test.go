// Package mcp_test drives spawnguard-mcp with the official TypeScript SDK.
package mcp_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/mcptest"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

type (
	object = mcptest.Object
	list   = []string
)

var must = mcptest.Must

func TestMain(m *testing.M) { testbed.Main(m, "spawnguard", "spawnguard-mcp", "spawnguard-scan") }

// bridge is one Node process for all tests. It ends with its input.
var bridge = sync.OnceValues(func() (*mcptest.Peer, error) { return mcptest.StartPeer(exec.Command("node", "bridge.mjs")) })

// A client is the SDK's client, connected to a server.
type client struct {
	t          *testing.T
	bridge     *mcptest.Peer
	connection int
}

// connect has the SDK start a server. With answers, the client can ask its user,
// who gives them in turn.
func connect(t *testing.T, server *exec.Cmd, answers ...string) *client {
	t.Helper()
	env := map[string]string{}
	for _, entry := range server.Env {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	return dial(t, object{"command": server.Path, "args": server.Args[1:], "env": env, "cwd": server.Dir, "answers": answers})
}

func dial(t *testing.T, params object) *client {
	t.Helper()
	testbed.Tool(t, "node")
	if _, err := os.Stat("node_modules/@modelcontextprotocol/sdk"); err != nil {
		testbed.Unavailable(t, "the SDK is not installed; make test installs it")
	}
	peer, err := bridge()
	must(t, err)
	c := &client{t: t, bridge: peer}
	c.ask("connect", params, &c.connection)
	t.Cleanup(c.close)
	return c
}

func (c *client) ask(method string, params object, result any) {
	c.t.Helper()
	params["connection"] = c.connection
	reply := c.bridge.Request(method, params)
	if reply.Error != nil {
		c.t.Fatalf("%s: %s", method, reply.Error.Message)
	}
	if result != nil {
		must(c.t, json.Unmarshal(reply.Result, result))
	}
}

func (c *client) close()  { c.ask("close", object{}, nil) }
func (c *client) cancel() { c.ask("cancel", object{}, nil) }

// begin calls a tool, and returns a function that awaits the result.
func (c *client) begin(tool string, args object) func() mcptest.Result {
	_, await := c.bridge.Begin("call", object{"connection": c.connection, "name": tool, "args": args})
	return func() mcptest.Result { return await().ToolResult() }
}

// call returns a tool's result, be it a failure or not.
func (c *client) call(tool string, args object) mcptest.Result {
	c.t.Helper()
	result := c.begin(tool, args)()
	if result.Error != nil || len(result.StructuredContent) == 0 {
		c.t.Fatalf("%s %.200s: %v", tool, fmt.Sprint(args), result)
	}
	return result
}

// ok calls a tool that must succeed.
func (c *client) ok(tool string, args object) mcptest.Fields {
	c.t.Helper()
	result := c.call(tool, args)
	if result.IsError {
		c.t.Fatalf("%s %.200s: %v", tool, fmt.Sprint(args), result)
	}
	return result.Fields()
}

// refused calls a tool that must fail with a text that has all of the words.
func (c *client) refused(tool string, args object, words ...string) mcptest.Fields {
	c.t.Helper()
	result := c.call(tool, args)
	if !result.IsError {
		c.t.Errorf("%s %.200s was not refused: %v", tool, fmt.Sprint(args), result)
	}
	contains(c.t, result.Text(), words...)
	return result.Fields()
}

// seen is what a client got besides results.
type seen struct {
	Questions, Errors []string
	Progress, Logins  int
	Stderr            string
}

func (c *client) seen() (s seen) {
	c.ask("seen", object{}, &s)
	return s
}

type listedTool struct {
	Name, Description         string
	InputSchema, OutputSchema listedSchema
	Annotations               json.RawMessage
}

type listedSchema struct {
	Type       string
	Properties map[string]listedSchema
	Items      *listedSchema
}

func (c *client) tools() map[string]listedTool {
	var result struct{ Tools []listedTool }
	c.ask("list", object{}, &result)
	tools := map[string]listedTool{}
	for _, tool := range result.Tools {
		tools[tool.Name] = tool
	}
	return tools
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.300q, want %.300q", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func contains(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is not in %.1000q", word, text)
		}
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

func absent(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Lstat(path); err == nil {
		t.Errorf("%s exists", path)
	}
}

// outside runs a command unconfined in dir, as a control, and returns its output.
func outside(t *testing.T, dir string, words ...string) string {
	t.Helper()
	cmd := exec.Command(testbed.Tool(t, words[0]), words[1:]...)
	cmd.Dir, cmd.Env = dir, list{"PATH=/usr/bin:/bin", "HOME=" + dir, "EMAIL=a@example.com", "GIT_AUTHOR_NAME=a", "GIT_COMMITTER_NAME=a"}
	result := testbed.Run(t, cmd)
	if result.Status != 0 {
		t.Fatalf("%v: %+v", words, result)
	}
	return result.Stdout
}

func command(words ...string) object { return object{"command": words[0], "args": words[1:]} }
func shell(words ...string) object   { return object{"command": words} }

func guarded(words ...string) object {
	return object{"toolName": words[0], "command": words[0], "file": words[0], "args": words[1:]}
}

func with(args object, name string, value any) object {
	args[name] = value
	return args
}
