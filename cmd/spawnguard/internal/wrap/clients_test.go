package wrap

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/profiles"
)

// In these files, «a|b» is a before wrapping and b after. L is the launcher, and
// RUN is the flags that every server gets.
var clientFiles = map[string]string{
	"codex/config.toml": `model = "x" # mine
[projects."/a"]
trust_level = "trusted"

[mcp_servers.plain]
command = «'cat'|L» # why
args = [«|RUN, "--env", "A", "--env", "B", "--env", "C", "--", 'cat', »"-u"]
env_vars = ["B", { name = "C", source = "local" }]

[mcp_servers.plain.env]
A = "secret"

[mcp_servers."with space"]
  command = «"cat"|L» # none«|
  args = [RUN, "--", "cat"]»
  startup_timeout_sec = 20

[mcp_servers]
inline = { command = «"cat"|L, args = [RUN, "--", "cat"]», enabled = true }
dotted . command = «"""cat"""|L
dotted . args = [RUN, "--", """cat"""]»
empty = { args = [«|RUN, "--", "cat" »], command = «"cat"|L» }
remote.url = "https://example.com/mcp"
tall.command = «"cat"|L»
tall.args = [ # flags
    «|"run",
    "--named-only",
    "--home",
    "h",
    "--",
    "cat",
    »'-u', # ]
]
[[other.list]]
command = "cat"`,
	".gemini/settings.json": `{"mcp": {"allowed": ["a"], "serverCommand": "cat -u"}, "mcpServers": {
  "a": {"command": «"cat"|L», "args": [ «|RUN, "--env", "K", "--", "cat", »"-u" ], "env": {"K": "$K"}, "trust": false},
  "b": {"httpUrl": "https://example.com/mcp"}}}`,
	"zed/settings.json": `// Zed settings
{"context_servers": {
  "new": {"source": "custom", "command": «"cat"|L», "args": [«|RUN, "--", "cat" »], "env": {}},
  "old": {"command": {"path": «"cat"|L», "args": [«|RUN, "--env", "K", "--", "cat", »"-u"], "env": {"K": "v"}}, "settings": {}},
  "extension": {"settings": {"token": "t"}},
},}`,
	"opencode.jsonc": `{"mcp": {
  "a": {"type": "local", "command": [«|L, RUN, "--env", "K", "--", »"cat", "-u"], "environment": {"K": "{env:K}"}},
  "servers": {"type": "local", "command": [«|L, RUN, "--", »"cat"]},
  "far": {"type": "remote", "url": "https://example.com/mcp"}, "off": {"enabled": false}}}`,
	"mcp.json": `{"mcpServers": {"a": {"command": «"c\u0061t"|L, "args": [RUN, "--", "c\u0061t"]» /**/ ,}}}`,
}

func beforeAndAfter(file string) (before, after string) {
	change := regexp.MustCompile(`(?s)«(.*?)\|(.*?)»`)
	after = strings.NewReplacer("L", `"`+launcher+`"`, "RUN", `"run", "--named-only", "--home", "h"`).Replace(change.ReplaceAllString(file, "$2"))
	return change.ReplaceAllString(file, "$1"), after
}

func TestEachClientsFileIsWrappedAndRestored(t *testing.T) {
	home := newHome(t)
	for name, file := range clientFiles {
		for _, file := range []string{file, "\ufeff" + strings.ReplaceAll(file+"\n", "\n", "\r\n")} {
			before, after := beforeAndAfter(file)
			got, _, err := Config(home+"/"+name, []byte(before), Options{Launcher: launcher, Grant: profiles.Grant{Home: "h"}})
			if err != nil || string(got) != after {
				t.Errorf("%s: %v\n%s\nwant\n%s", name, err, got, after)
			}
			got, _, err = Config(home+"/"+name, []byte(after), Options{Launcher: "/moved/spawnguard", Undo: true})
			if err != nil || string(got) != before {
				t.Errorf("undoing %s: %v\n%s\nwant\n%s", name, err, got, before)
			}
		}
	}
}

func TestWhatCannotBeWrappedIsNamed(t *testing.T) {
	for name, want := range map[string]string{".gemini/settings.json": "one line of shell", "zed/settings.json": "an extension starts it"} {
		before, _ := beforeAndAfter(clientFiles[name])
		_, outcomes, err := Config(newHome(t)+"/"+name, []byte(before), Options{Launcher: launcher})
		if !slices.ContainsFunc(outcomes, func(o Outcome) bool { return strings.Contains(o.State, want) }) {
			t.Errorf("%s: %+v, %v", name, outcomes, err)
		}
	}
}

func TestUndoAfterAClientHasRewrittenTheFile(t *testing.T) {
	for args, want := range map[string]string{
		"[\n \"run\",\n \"--\",\n \"cat\",\n]":    "\"cat\", \"args\": [\n \n]",
		"[\n \"run\",\n \"--\",\n \"cat\"\n]":     "\"cat\", \"args\": [\n \n]",
		`["run","--ro","/x","--","cat","--","x"]`: `"cat", "args": ["--","x"]`,
		`["run", "cat"]`:                          `"spawnguard", "args": ["run", "cat"]`,
		`["run", "--"]`:                           `"spawnguard", "args": ["run", "--"]`,
	} {
		const other = `"b": {"command": "spawnguard", "args": ["run", "--", "cat"]}`
		got, _, err := Config("/c.json", []byte(`{"servers": {"a": {"command": "spawnguard", "args": `+args+`}, `+other+`}}`),
			Options{Launcher: launcher, Undo: true, Servers: []string{"a"}})
		if err != nil || string(got) != `{"servers": {"a": {"command": `+want+`}, `+other+`}}` {
			t.Errorf("%s: %v\n%s", args, err, got)
		}
	}
}

func TestUndoKeepsCommentsAmongTheWrappersWords(t *testing.T) {
	for args, want := range map[string]string{
		"[\n  \"run\",\n  \"--\",\n  \"cat\",\n  # mine, too\n  \"-u\",\n]": "[\n  # mine, too\n  \"-u\",\n]",
		"[\"run\", # a\n \"--\" # b, c\n , \"cat\", \"-u\"]":                "[# a\n # b, c\n  \"-u\"]",
		"[\"run\", # a\n\"--\", \"cat\"]":                                   "[# a\n]",
		"[# a\n\"run\", \"--\", \"cat\"]":                                   "[# a\n]",
		"[\"run\", \"--\", \"cat\" # a\n,]":                                 "[# a\n]",
		"[\"run\", \"--\", \"cat\" # a\n]":                                  "[# a\n]",
	} {
		for path, file := range map[string]func(command, args string) string{
			"/c.toml": func(command, args string) string {
				return "[mcp_servers.a]\ncommand = \"" + command + "\"\nargs = " + args
			},
			"/line.json": func(command, args string) string {
				return `{"servers": {"a": {"command": "` + command + `", "args": ` + strings.ReplaceAll(args, "#", "//") + "}}}"
			},
			"/block.json": func(command, args string) string {
				return `{"servers": {"a": {"command": "` + command + `", "args": ` + regexp.MustCompile("#(.*)").ReplaceAllString(args, "/*$1*/") + "}}}"
			},
		} {
			got, _, err := Config(path, []byte(file("spawnguard", args)), Options{Launcher: launcher, Undo: true})
			if want := file("cat", want); err != nil || string(got) != want {
				t.Errorf("%s: %v\n%s\nwant\n%s", path, err, got, want)
			}
		}
	}
}

func TestBadTOML(t *testing.T) {
	for text, want := range map[string]string{
		"":                                    "c.toml has no [mcp_servers] table",
		"a = 1\n\nb = [\"x\" \"y\"]\nc = 1\n": "c.toml:3: ",
		"[mcp_servers.a]\ncommand = 1":        `c.toml:2: "command" of "a" must be a string`,
		"[mcp_servers.a]\ncommand = 'x'\ncommand = 'y'": `c.toml:3: "command" is defined twice`,
		"[mcp_servers.a]\ncommand = 'x'\nargs = [1]":    `c.toml:3: "args" of "a" must be a list of strings`,
		"[[mcp_servers]]\ncommand = 'x'":                "c.toml:1: the servers must be an object",
		"a = " + strings.Repeat("[", 1<<20):             "nested more than",
	} {
		if _, _, err := Config("/c.toml", []byte(text), Options{Launcher: launcher}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: %v, want %s", text, err, want)
		}
	}
}

func FuzzUndoRestoresEveryCommand(f *testing.F) {
	for name, file := range clientFiles {
		before, _ := beforeAndAfter(file)
		f.Add(before, strings.HasSuffix(name, ".toml"))
	}
	f.Fuzz(func(t *testing.T, text string, toml bool) {
		path := map[bool]string{false: "/absent/c.json", true: "/absent/c.toml"}[toml]
		options := Options{Launcher: launcher, Grant: profiles.Grant{Env: []string{"A=\"\\\x7f\n'é"}}}
		once, outcomes, err := Config(path, []byte(text), options)
		if err != nil || slices.ContainsFunc(outcomes, func(o Outcome) bool { return o.State == "already wrapped" }) {
			return
		}
		restored, _, err := Config(path, once, Options{Launcher: launcher, Undo: true})
		if err != nil {
			t.Fatalf("%v\n%s", err, once)
		}
		// A list takes the place of a null, and Zed's entries keep one.
		if string(restored) != text && !strings.Contains(text, "null") && !strings.Contains(text, "context_servers") {
			t.Errorf("wrapped:\n%s\nrestored:\n%s", once, restored)
		}
		if _, _, err := Config(path, restored, options); err != nil {
			t.Errorf("%v\n%s", err, restored)
		}
	})
}
