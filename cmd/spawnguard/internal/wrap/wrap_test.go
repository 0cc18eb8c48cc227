package wrap

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/profiles"
)

const launcher = "/usr/local/bin/spawnguard"

// newHome makes a home directory with executable files, whose text follows a
// space, and empties the environment.
func newHome(t testing.TB, files ...string) string {
	home := hostpath.Real(t.TempDir())
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		t.Setenv(name, "")
	}
	t.Setenv("HOME", home)
	t.Setenv("PATH", "/usr/bin:/bin")
	for _, file := range files {
		name, text, _ := strings.Cut(file, " ")
		path := filepath.Join(home, name)
		if os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.WriteFile(path, []byte(text), 0o755) != nil {
			t.Fatal("cannot write", path)
		}
	}
	return home
}

func TestOnlyTheCommandAndItsArgumentsChange(t *testing.T) {
	home := newHome(t)
	const before = `{
  // mine
  "z": 12345678901234567890.0, "a": "<\u00e9>",
  "mcpServers": {
    "remote": { "url": "https://example.com/mcp" },
    "line": { "command": "cat", "args": ["-u"], "env": { "TOKEN": "secret" }, "disabled": true },
    "tall": {
      "command": "cat", /* why */
      "args": [
        "-u", // unbuffered
      ],
    },
    "bare": {
      "command": "cat"
    },
    "own": { "command": "/opt/spawnguard-mcp" }
  }
} // end`
	after := strings.NewReplacer(
		`"cat", "args": [`, `"`+launcher+`", "args": ["run", "--named-only", "--home", "h", "--env", "TOKEN", "--", "cat", `,
		"\"cat\", /* why */\n      \"args\": [", `"`+launcher+"\", /* why */\n      \"args\": [\n        \"run\",\n        \"--named-only\",\n        \"--home\",\n        \"h\",\n        \"--\",\n        \"cat\",",
		"\"cat\"\n", `"`+launcher+"\",\n      \"args\": [\"run\", \"--named-only\", \"--home\", \"h\", \"--\", \"cat\"]\n",
	).Replace(before)
	for _, saved := range []func(string) string{
		func(text string) string { return text },
		func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") + "\r\n" },
	} {
		got, _, err := Config(home+"/c.json", []byte(saved(before)), Options{Launcher: launcher, Grant: profiles.Grant{Home: "h"}})
		if err != nil || string(got) != saved(after) {
			t.Fatalf("%v\n%s", err, got)
		}
		again, _, err := Config(home+"/c.json", got, Options{Launcher: "/moved/spawnguard", Grant: profiles.Grant{ReadOnly: []string{home}}})
		if err != nil || string(again) != string(got) {
			t.Errorf("wrapped twice: %v\n%s", err, again)
		}
	}
}

func withoutHome(flags []string) []string {
	i := slices.Index(flags, "--home")
	return slices.Concat(flags[:i], flags[i+2:])
}

func TestGrants(t *testing.T) {
	home := newHome(t, "s/package.json", "s/dist/main.js", "t/package.json", "t/node_modules/x/cli.js", "lone.py", "tools/server", "notes/a",
		"venv/pyvenv.cfg", "venv/bin/python", ".nvm/v/bin/npx", ".nvm/v/lib/x",
		".npmrc registry=https://ann:secret@npm.example/all/\n@corp:registry=http://corp.example:81/")
	const npm = "--allow-host npm.example:443 --env npm_config_registry=https://npm.example/all/"
	for entry, want := range map[string]string{
		`"command": "node", "args": ["~/s/dist/main.js", "~/notes", "~/lone.py"]`: "--ro ~/s",
		`"command": "node", "args": ["~/t/node_modules/x/cli.js", "/"]`:           "--ro ~/t/node_modules",
		`"command": "node", "args": ["dist/main.js"], "cwd": "~/s"`:               "--ro ~/s",
		`"command": "cat", "args": ["~/lone.py"], "cwd": "~"`:                     "",
		`"command": "~/venv/bin/python", "args": ["~/lone.py"]`:                   "--ro ~/venv --ro ~/lone.py",
		`"command": "cat", "cwd": "/var/tmp"`:                                     "",
		`"command": "~/tools/server"`:                                             "--ro ~/tools/server",
		`"command": "uv", "args": ["--directory", "~/s", "run", "x"]`:             "--ro ~/s",
		`"command": "npx", "args": ["-y", "x"]`:                                   "--cache s " + npm,
		`"command": "~/.nvm/v/bin/npx", "args": ["x"]`:                            "--cache s --ro ~/.nvm/v/bin --ro ~/.nvm/v/lib " + npm,
		`"command": "npx", "args": ["@corp/x"]`:                                   "--cache s --allow-host corp.example:81 " + npm,
		`"command": "npx", "env": {"npm_config_registry": "https://own.example"}`: "--cache s --allow-host own.example:443 --env npm_config_registry",
		`"command": "uvx", "args": ["x"]`:                                         "--cache s --allow-host pypi.org:443 --allow-host files.pythonhosted.org:443",
		`"command": "uvx", "args": ["--index-url=https://py.example/s", "x"]`:     "--cache s --allow-host py.example:443",
	} {
		text := strings.ReplaceAll(`{"servers": {"s": {`+entry+`}}}`, "~", home)
		_, outcomes, err := Config(home+"/c.json", []byte(text), Options{Launcher: launcher})
		if err != nil {
			t.Fatal(err)
		}
		got := strings.ReplaceAll(strings.Join(withoutHome(outcomes[0].Flags)[1:], " "), home, "~")
		if got = regexp.MustCompile(`-[0-9a-f]{12} `).ReplaceAllString(got, " "); got != want {
			t.Errorf("%s\n got %s\nwant %s", entry, got, want)
		}
	}
}

func TestServersOfOneNameInTwoProjectsShareNoCacheOrHome(t *testing.T) {
	const project = `{"mcpServers": {"s": {"command": "npx"}}}`
	_, outcomes, err := Config(newHome(t)+"/c.json", []byte(`{"projects": {"/a": `+project+`, "/b": `+project+`}}`), Options{Launcher: launcher})
	if err != nil || len(outcomes) != 2 || outcomes[0].Flags[1] != "--cache" || outcomes[0].Flags[2] == outcomes[1].Flags[2] ||
		outcomes[0].Flags[3] != "--home" || outcomes[0].Flags[4] == outcomes[1].Flags[4] {
		t.Errorf("%+v, %v", outcomes, err)
	}
}

func TestConfigurationInsideAGrantIsHidden(t *testing.T) {
	home := newHome(t, "app/.mcp.json")
	_, outcomes, err := Config(home+"/app/.mcp.json", []byte(`{"mcpServers": {"a": {"command": "cat"}, "b": {"command": "cat"}}}`),
		Options{Launcher: launcher, Grant: profiles.Grant{Writable: []string{home + "/app"}}, Servers: []string{"b"}})
	if want := []string{"--named-only", "--rw", home + "/app", "--hide", home + "/app/.mcp.json"}; err != nil || len(outcomes) != 1 || !slices.Equal(withoutHome(outcomes[0].Flags), want) {
		t.Errorf("%+v, %v", outcomes, err)
	}
}

func TestOverriddenVariableIsNamed(t *testing.T) {
	path := newHome(t) + "/c.json"
	t.Setenv("HOME", "/home/absent")
	text := []byte(`{"servers": {"a": {"command": "cat", "env": {"STATE": "/tmp/absent/m.json", "TOKEN": "t"}}}}`)
	for _, state := range []string{"wrapped", "already wrapped"} {
		wrapped, outcomes, err := Config(path, text, Options{Launcher: launcher})
		if err != nil {
			t.Fatal(err)
		}
		notes := strings.Join(outcomes[0].Notes, "\n")
		if outcomes[0].State != state || !strings.Contains(notes, "editing STATE in the entry has no effect") || strings.Contains(notes, "TOKEN") {
			t.Errorf("%+v", outcomes)
		}
		text = wrapped
	}
}

func TestBadConfigurations(t *testing.T) {
	for text, want := range map[string]string{
		`{"other": 1}`:                                           `c.json has no "mcpServers" or "servers" object`,
		"{\n\"mcpServers\": []}":                                 "c.json:2: the servers must be an object",
		`{"mcpServers": {"a": {"command": ["x"]}}}`:              `"command" of "a" must be a string`,
		`{"mcpServers": {"a": {"command": "x", "args": "-v"}}}`:  `"args" of "a" must be a list of strings`,
		`{"mcpServers": {"a": {"command": "x", "env": ["A"]}}}`:  `"env" of "a" must be an object`,
		`{"mcpServers": {"a": {"command": "x", "env": {"":1}}}}`: "no variable's name",
	} {
		if _, _, err := Config("/c.json", []byte(text), Options{Launcher: launcher}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %s", text, err, want)
		}
	}
}

func TestReplaceKeepsBackupsLinkAndMode(t *testing.T) {
	home := newHome(t, "dotfiles/c.json one")
	path := home + "/c.json"
	if os.Symlink("dotfiles/c.json", path) != nil || os.Chmod(path, 0o640) != nil {
		t.Fatal("cannot set up")
	}
	for _, step := range [][2]string{{"one", "two"}, {"two", "three"}} {
		if _, err := Replace(path, []byte(step[0]), []byte(step[1])); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := Replace(path, []byte("stale"), []byte("lost")); err == nil {
		t.Error("a file that had changed was replaced")
	}
	for name, want := range map[string]string{"dotfiles/c.json": "three", "c.json.bak": "one", "c.json.bak.1": "two"} {
		data, _ := os.ReadFile(filepath.Join(home, name))
		if info, err := os.Lstat(filepath.Join(home, name)); err != nil || string(data) != want || info.Mode() != 0o640 {
			t.Errorf("%s = %q, %v, %v", name, data, info, err)
		}
	}
	if entries, _ := os.ReadDir(home + "/dotfiles"); len(entries) != 1 || hostpath.Exists(path+".bak.2") {
		t.Errorf("left behind: %v", entries)
	}
}

func FuzzWrappingTwiceChangesNothing(f *testing.F) {
	f.Add(`{"mcpServers":{"a":{"args":null,"command":"npx",},"b":{"command":"x"/**/,"command":"y"//` + "\n}}}")
	f.Add(`{"projects":{"/p":{"mcpServers":{"a":{"command":"uvx","args":[/**/],"env":{"A":1}}}}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		once, _, err := Config("/absent/c.json", []byte(text), Options{Launcher: launcher})
		if err != nil {
			return
		}
		if twice, _, err := Config("/absent/c.json", once, Options{Launcher: launcher}); err != nil || string(twice) != string(once) {
			t.Errorf("%v\n once: %s\ntwice: %s", err, once, twice)
		}
	})
}
