package profiles

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

func version1(t testing.TB) (home, text string) {
	t.Helper()
	data, err := os.ReadFile("testdata/version1.json")
	if err != nil {
		t.Fatal(err)
	}
	home = newHome(t)
	create(t, home, "app/.env", "docs/", "out/", "agent.sock")
	return home, string(data)
}

func parse(t testing.TB, text string, source Source) *Policy {
	t.Helper()
	policy, err := parseFile(hostpath.Home()+"/policy.json", []byte(text), source)
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

func TestVersion1HoweverItWasSaved(t *testing.T) {
	home, text := version1(t)
	want := &Policy{
		Source: File, Origin: home + "/policy.json", ToolSets: []ToolSet{GuardTools, ScopedTools},
		EnabledTools: []string{"execute_command"}, Roots: []string{home + "/app"},
		ProgramDirectories: []string{"/usr/bin", "/bin"}, DeniedCommands: []string{"rm"},
		Commands: map[string]Command{
			"git":  {Name: "git", Program: "git", Effect: Read, Permission: Allow, ArgsPatterns: []string{"^log$", "^--oneline$"}, Grants: Grants{Profile: Strict}},
			"npm":  {Name: "npm", Program: "npm", Effect: Write, Permission: Ask, MayRunAny: true, Grants: Grants{AllowedHosts: []string{"packages.example.com"}}},
			"list": {Name: "list", Program: "/bin/ls", Effect: Read, Permission: Allow, AllowedArgs: []string{"-l"}, CwdPattern: home + "/app/**", MayRun: []string{}},
		},
		Grants: Grants{
			ReadOnly: []string{home + "/docs"}, Writable: []string{home + "/out"}, Hidden: []string{home + "/app/.env"}, Sockets: []string{home + "/agent.sock"},
			Env: []string{"CI=1", "EDITOR"}, Net: NoNetwork, AllowedHosts: []string{"*.example.com:443"}, Profile: Permissive,
		},
		Protected: []string{home + "/policy.json"},
		Timeout:   20 * time.Second, MaxOutputBytes: 4096, MaxConcurrent: 2,
		AuditLogDir: home + "/journal", MaxAuditFiles: 3, MaxAuditBytes: 1_000_000,
	}
	for name, variant := range map[string]string{
		"as it is":         text,
		"BOM":              "\ufeff" + text,
		"CRLF":             strings.ReplaceAll(text, "\n", "\r\n"),
		"no last newline":  strings.TrimSpace(text) + " // the end",
		"block comments":   strings.ReplaceAll(text, `": `, `": /* [[{ " */ `),
		"relative to file": strings.ReplaceAll(strings.ReplaceAll(text, `"~/`, `"./`), "./app/**", "~/app/**"),
	} {
		equal(t, name, parse(t, variant, File), want)
	}
}

func TestBadFilesNameLineAndCause(t *testing.T) {
	home := newHome(t)
	symlink(t, home, home+"/app/link")
	for text, want := range map[string]string{
		"":                                  "p.json: the file is empty",
		"[]":                                "p.json:1: a policy must be an object",
		"{\n\"version\": 1\n\"net\": 1}":    "p.json:3: invalid character '\"' after object value",
		"{\n\"version\": 1,\n":              "p.json:2: parsing value: unexpected EOF",
		"\xff\xfe{\x00":                     "p.json:1: the file is not UTF-8",
		strings.Repeat("[", 1<<19):          "p.json:1: nested deeper than the limit of 64",
		"{\"new\": 1,\n\"version\": 2}":     `p.json:2: "version" is 2, and this release reads version 1`,
		"{\r\n\r\n\"allowed_root\": []}":    `p.json:3: unknown key "allowed_root" in a policy; did you mean "allowedRoots"?`,
		`{"commands":{"ls":{"shell":1}}}`:   `unknown key "shell" in command "ls"; the keys are allowedArgs, `,
		"{\"env\":[],\n\"env\":[]}":         `p.json:2: "env" appears twice`,
		`{"commands":{"ls":{},"ls":{}}}`:    `"ls" appears twice`,
		`{"commands":["ls"]}`:               `"commands" must be an object`,
		`{"commands":{"":{}}}`:              "empty",
		`{"allowedRoots":"app"}`:            `"allowedRoots" must be a list of strings`,
		`{"allowedRoots":[null]}`:           `"allowedRoots" must have only strings`,
		"{\"allowedRoots\":[\n\"~\"]}":      `p.json:2: "allowedRoots": root ` + home + " is too wide",
		`{"allowedRoots":["app/link"]}`:     "is too wide",
		`{"allowedRoots":[""]}`:             "a path cannot be empty",
		`{"hidden":["~/absent"]}`:           "/absent, which does not exist",
		`{"timeoutMs":"5"}`:                 `"timeoutMs" must be a whole number from 1`,
		`{"timeoutMs":0}`:                   `"timeoutMs" must be a whole number from 1`,
		`{"timeoutMs":1e400}`:               `"timeoutMs" must be a whole number from 1`,
		`{"profile":"lax"}`:                 `"profile" is "lax"; use one of ["strict" "standard" "permissive" "none"]`,
		`{"env":["=x"]}`:                    "takes NAME or NAME=VALUE",
		`{"env":["A=\u0000"]}`:              "cannot hold a NUL",
		`{"allowedHosts":["https://a.b/"]}`: "is not HOST or HOST:PORT",

		`{"net":"host","allowedHosts":["a.b"]}`:             "not both",
		`{"commands":{"ls":{"mayRun":"all"}}}`:              `must be a list of programs, or "any"`,
		`{"commands":{"ls":{"cwdPattern":"["}}}`:            "is not a valid glob",
		`{"commands":{"ls":{"argsPatterns":["(?=a)"]}}}`:    "uses a lookahead",
		`{"allowedRoots":["app"],"writable":["app/link/"]}`: "goes through the symlink " + home + "/app/link",
	} {
		_, err := parseFile(home+"/p.json", []byte(text), File)
		wantError(t, err, want)
	}
}

func TestDialects(t *testing.T) {
	home := newHome(t)
	const bare = `{"commands": {"cat": {"effect": "read"}}}`
	equal(t, "own file's arguments", parse(t, bare, File).Commands["cat"].AllowedArgs, nil)
	equal(t, "mac-shell-mcp's arguments", parse(t, bare, MacShell).Commands["cat"].AllowedArgs, []string{})
	equal(t, "own file without commands", len(parse(t, `{}`, File).Commands), 8)
	equal(t, "own file with none", len(parse(t, `{"commands": {}}`, File).Commands), 0)
	equal(t, "mac-shell-mcp's with none", len(parse(t, `{"commands": {}}`, MacShell).Commands), 8)

	policy := parse(t, `{"colour": 1, "_note": 1, "allowedRoots": ["gone", "app"], "hidden": ["app"]}`, MacShell)
	equal(t, "warnings", len(policy.Warnings), 2)
	equal(t, "roots", policy.Roots, []string{home + "/app"})
	equal(t, "our keys in its file", policy.Hidden, []string{home + "/app"})
	equal(t, "bounds", []int{policy.MaxConcurrent, policy.MaxAuditFiles, int(policy.MaxAuditBytes)}, []int{4, 10, 10485760})
	equal(t, "protected, where the directory holds a root", policy.Protected, []string{home + "/policy.json"})
	equal(t, "protected", parse(t, `{}`, MacShell).Protected, []string{home + "/policy.json", home})
}

func TestTimeoutReplacesTheDefaultButOnlyTightensAProfile(t *testing.T) {
	newHome(t)
	policy := parse(t, `{"timeoutMs": 60000, "commands": {"a": {}, "b": {"profile": "strict"}, "c": {"profile": "permissive"}}}`, File)
	for name, want := range map[string]time.Duration{"a": time.Minute, "b": 5 * time.Second, "c": time.Minute} {
		equal(t, name, limitsOf(t, policy, name).Timeout, want)
	}
}

type schemaNode struct {
	Ref         string                `json:"$ref"`
	Description string                `json:"description"`
	Enum        []string              `json:"enum"`
	Maximum     int64                 `json:"maximum"`
	Properties  map[string]schemaNode `json:"properties"`
	Definitions map[string]schemaNode `json:"definitions"`
}

func TestSchemaAndManualAreInStepWithTheReader(t *testing.T) {
	manual, err := os.ReadFile("../docs/policy.md")
	grants, _ := os.ReadFile("../docs/grants.md")
	manual = append(manual, grants...)
	if err != nil {
		t.Fatal(err)
	}
	home := newHome(t)
	var root schemaNode
	if err := json.Unmarshal([]byte(Schema()), &root); err != nil {
		t.Fatal(err)
	}
	d := &decoder{policy: &Policy{}}
	for _, level := range []struct {
		node          schemaNode
		keys          []key
		before, after string
	}{
		{root, d.policyKeys(), "{", "}"},
		{root.Definitions["command"], d.commandKeys(&Command{}), `{"commands":{"ls":{`, "}}}"},
	} {
		var names []string
		for _, k := range level.keys {
			names = append(names, k.name)
		}
		slices.Sort(names)
		equal(t, "the schema's keys", slices.Sorted(maps.Keys(level.node.Properties)), names)
		for name, node := range level.node.Properties {
			if node.Ref != "" {
				node = root.Definitions[strings.TrimPrefix(node.Ref, "#/definitions/")]
			}
			if node.Description == "" || !strings.Contains(string(manual), "| `"+name+"` |") {
				t.Errorf("%s lacks a description in the schema or a row in the manual", name)
			}
			try := func(value any) error {
				encoded, _ := json.Marshal(value)
				_, err := parseFile(home+"/p.json", []byte(level.before+`"`+name+`":`+string(encoded)+level.after), File)
				return err
			}
			if node.Enum != nil {
				wantError(t, try("other"), `["`+strings.Join(node.Enum, `" "`)+`"]`)
			}
			if node.Maximum > 0 && (try(node.Maximum) != nil || try(node.Maximum+2) == nil) {
				t.Errorf("the reader's maximum for %s is not the schema's %d", name, node.Maximum)
			}
		}
	}
}

func FuzzParseFile(f *testing.F) {
	packageDir, _ := os.Getwd()
	home, text := version1(f)
	f.Chdir(packageDir) // where the corpus is
	f.Add(text, false)
	f.Add(`{"commands":{"_":"","a":{"mayRun":["/"]}},"x":[{}]}`, true)
	f.Fuzz(func(t *testing.T, text string, macShell bool) {
		source := File
		if macShell {
			source = MacShell
		}
		policy, err := parseFile(home+"/p.json", []byte(text), source)
		if err != nil {
			if !strings.HasPrefix(err.Error(), home+"/p.json:") {
				t.Errorf("the error does not name the file: %v", err)
			}
			return
		}
		if slices.ContainsFunc(policy.Roots, hostpath.HoldsHome) {
			t.Errorf("roots = %q", policy.Roots)
		}
		for _, command := range policy.Commands {
			if limits, err := policy.Limits(command); err != nil || limits.Timeout <= 0 || limits.StdoutBytes <= 0 {
				t.Errorf("limits = %+v, %v", limits, err)
			}
		}
	})
}

func TestMacShellFileKeepsItsMeaningUnderTheFlag(t *testing.T) {
	create(t, newHome(t), `.mac-shell-mcp/config.json {"commands": {"cat": {}}}`)
	equal(t, "arguments", load(t, Options{File: "~/.mac-shell-mcp/config.json"}).Commands["cat"].AllowedArgs, []string{})
}
