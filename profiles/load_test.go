package profiles

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/nsjail"
)

// newHome gives the test an empty environment and a home directory, and starts
// it in ~/app.
func newHome(t testing.TB) string {
	t.Helper()
	home, scratch := hostpath.Real(t.TempDir()), t.TempDir()
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		t.Setenv(name, "")
		_ = os.Unsetenv(name)
	}
	t.Setenv("HOME", home)
	t.Setenv("TMPDIR", scratch)
	t.Setenv("PATH", "/usr/bin:/bin")
	create(t, home, "app/")
	t.Chdir(home + "/app")
	return home
}

// create makes directories, whose names end in /, and executable files, whose
// text follows a space.
func create(t testing.TB, dir string, entries ...string) {
	t.Helper()
	for _, entry := range entries {
		name, text, _ := strings.Cut(entry, " ")
		parent, file := filepath.Split(dir + "/" + name)
		err := os.MkdirAll(parent, 0o755)
		if err == nil && file != "" {
			err = os.WriteFile(parent+file, []byte(text), 0o755)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func symlink(t testing.TB, target, link string) {
	t.Helper()
	if err := os.Symlink(target, link); err != nil {
		t.Fatal(err)
	}
}

func load(t testing.TB, options Options) *Policy {
	t.Helper()
	policy, err := Load(options)
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func wantError(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("error = %v\nwant    %s", err, want)
	}
}

func limitsOf(t testing.TB, policy *Policy, name string) nsjail.Limits {
	t.Helper()
	command, _ := policy.Command(name)
	limits, err := policy.Limits(command)
	if err != nil {
		t.Fatal(err)
	}
	return limits
}

func TestProfiles(t *testing.T) {
	for name, want := range map[string]nsjail.Limits{
		"strict":     {Timeout: 5 * time.Second, StdoutBytes: 1048576, StderrBytes: 262144, Descriptors: 32, MemoryBytes: 134217728, CPUs: 0.2, Processes: 64},
		"standard":   {Timeout: 30 * time.Second, StdoutBytes: 10485760, StderrBytes: 1048576, Descriptors: 256, MemoryBytes: 536870912, CPUs: 0.5, Processes: 512},
		"permissive": {Timeout: 5 * time.Minute, StdoutBytes: 104857600, StderrBytes: 10485760, Descriptors: 1024},
	} {
		got, _ := Limits(name)
		equal(t, name, got, want)
	}
	_, err := Limits("lax")
	wantError(t, err, `unknown profile "lax": use strict, standard or permissive`)
}

// Each step adds a source that outranks all before it.
func TestFirstSourceWinsAndNoneAreMerged(t *testing.T) {
	home := newHome(t)
	naming := func(command string) string { return ` {"commands": {"` + command + `": {}}}` }
	create(t, home, "app/policy.json"+naming("no"), "app/.mac-shell-mcp/config.json"+naming("no"), "app/spawnguard/policy.json"+naming("no"))
	t.Setenv("XDG_CONFIG_HOME", ".")
	var options Options
	own := []ToolSet{GuardTools, ScopedTools}
	for _, step := range []struct {
		add      func()
		source   Source
		sets     []ToolSet
		commands []string
	}{
		{func() {}, Unconfigured, []ToolSet{GuardTools}, []string{}},
		{func() { create(t, home, ".config/spawnguard/policy.json"+naming("a")) }, File, own, []string{"a"}},
		{func() { t.Setenv("MAC_SHELL_COMMANDS", " ls , wc") }, MacShell, []ToolSet{ScopedTools}, []string{"ls", "wc"}},
		{func() { create(t, home, ".mac-shell-mcp/config.json"+naming("b")) }, MacShell, []ToolSet{ScopedTools}, []string{"b"}},
		{func() { create(t, home, "mac.json"+naming("c")); t.Setenv("MAC_SHELL_MCP_CONFIG", home+"/mac.json") }, MacShell, []ToolSet{ScopedTools}, []string{"c"}},
		{func() { t.Setenv("ALLOW_COMMANDS", "") }, ShellServer, []ToolSet{ShellTools}, []string{}},
		{func() { t.Setenv("ALLOW_COMMANDS", "d, e,"); t.Setenv("ALLOWED_COMMANDS", "e,f") }, ShellServer, []ToolSet{ShellTools}, []string{"d", "e", "f"}},
		{func() { create(t, home, "own.json"+naming("g")); t.Setenv("SPAWNGUARD_POLICY", "~/own.json") }, File, own, []string{"g"}},
		{func() { options = Options{Allow: []string{"h,i"}, AllowWrite: []string{"j"}} }, Flags, own, []string{"h", "i", "j"}},
		{func() { create(t, home, "flag.json"+naming("k")); options = Options{File: "../flag.json"} }, File, own, []string{"k"}},
	} {
		step.add()
		policy := load(t, options)
		equal(t, "source", policy.Source, step.source)
		equal(t, "tool sets", policy.ToolSets, step.sets)
		equal(t, "commands", policy.CommandNames(), step.commands)
	}
}

func TestShellServerVariables(t *testing.T) {
	home := newHome(t)
	t.Setenv("ALLOW_PATTERNS", `py.*,l|ls`)
	policy := load(t, Options{})
	for name, want := range map[string]bool{"python3": true, "ls": true, "lsof": false, "xpy": false, "ls\n": false} {
		if command, found := policy.Command(name); found != want || (found && command.Effect != Write) {
			t.Errorf("Command(%q) = %+v, %v", name, command, found)
		}
	}
	equal(t, "roots", policy.Roots, []string{home + "/app"})
	equal(t, "limits", limitsOf(t, policy, "ls"), nsjail.Limits{Timeout: 30 * time.Second, StdoutBytes: mib, StderrBytes: mib, Descriptors: 1024, Processes: 1024})
	equal(t, "longest timeout", policy.MaxTimeout, 300*time.Second)
	equal(t, "journal", policy.AuditLogDir, home+"/.local/state/spawnguard")

	t.Chdir(home)
	t.Setenv("MCP_SHELL_MAX_TIMEOUT_SECONDS", "10")
	t.Setenv("MCP_SHELL_OUTPUT_LIMIT_BYTES", "-1")
	t.Setenv("MCP_SHELL_CHILD_ENV_ALLOWLIST", "KEPT, UNSET")
	t.Setenv("KEPT", "yes")
	t.Setenv("SECRET", "no")
	t.Setenv("SPAWNGUARD_ALLOW_HOSTS", "a.example, b.example:8443")
	policy = load(t, Options{})
	spec := specOf(t, policy, "ls")
	equal(t, "roots when started at home", policy.Roots, nil)
	equal(t, "timeout", spec.PreferredLimits.Timeout, 10*time.Second)
	equal(t, "output", spec.PreferredLimits.StdoutBytes, mib)
	equal(t, "warnings", len(policy.Warnings), 1)
	equal(t, "environment", spec.Env, []string{"PATH=/usr/bin:/bin", "KEPT=yes"})
	equal(t, "hosts", spec.AllowHosts, []string{"a.example", "b.example:8443"})
}

func TestMacShellVariables(t *testing.T) {
	home := newHome(t)
	t.Setenv("MAC_SHELL_ROOTS", "~/app")
	t.Setenv("MAC_SHELL_COMMANDS", "rm")
	policy := load(t, Options{})
	equal(t, "commands", policy.CommandNames(), []string{"cat", "echo", "grep", "head", "ls", "pwd", "tail", "wc"})
	equal(t, "pwd's arguments", policy.Commands["pwd"].AllowedArgs, []string{})
	equal(t, "origin", policy.Origin, "host environment")
	equal(t, "journal", policy.AuditLogDir, home+"/.mac-shell-mcp/audit")
	equal(t, "environment", specOf(t, policy, "ls").Env, []string{"PATH=/usr/bin:/bin:/usr/sbin:/sbin", "LC_ALL=C"})
	if !slices.ContainsFunc(policy.Warnings, func(w string) bool { return strings.Contains(w, "list rm") }) {
		t.Errorf("warnings = %q", policy.Warnings)
	}
}

func TestBadVariablesAndFlags(t *testing.T) {
	for _, c := range []struct {
		variable string
		options  Options
		want     string
	}{
		{"ALLOW_PATTERNS=(?!rm).*", Options{}, "ALLOW_PATTERNS: pattern `(?!rm).*` uses a lookahead"},
		{"ALLOW_PATTERNS=a)|(b", Options{}, "ALLOW_PATTERNS: pattern `a)|(b`"},
		{"SPAWNGUARD_ROOTS=~", Options{}, "is too wide"},
		{"MAC_SHELL_ROOTS=/", Options{}, "MAC_SHELL_ROOTS: root / is too wide"},
		{"SPAWNGUARD_POLICY=policy.json", Options{}, "never read from the working directory"},
		{"SPAWNGUARD_POLICY=/absent.json", Options{}, "/absent.json: no such file or directory (named by SPAWNGUARD_POLICY)"},
		{"SPAWNGUARD_NET=yes", Options{Allow: []string{"ls"}}, "SPAWNGUARD_NET=yes: use none or host"},
		{"SPAWNGUARD_ALLOW_HOSTS=https://a.example", Options{Allow: []string{"ls"}}, "is not HOST or HOST:PORT"},
		{"A=", Options{Roots: []string{"absent"}}, "/app/absent does not exist"},
		{"A=", Options{Roots: []string{"/bin/sh"}}, "is not a directory"},
		{"A=", Options{File: "p.json", Allow: []string{"ls"}}, "cannot be combined"},
		{"A=", Options{File: "/dev/zero"}, "over the limit of 1 MiB"},
	} {
		newHome(t)
		name, value, _ := strings.Cut(c.variable, "=")
		t.Setenv(name, value)
		_, err := Load(c.options)
		wantError(t, err, c.want)
	}
}

func TestPatternsBeyondRE2AreNamed(t *testing.T) {
	for pattern, want := range map[string]string{
		`a(?=b)`: "lookahead", `(?<!a)b`: "lookbehind", `(?<=a)b>`: "lookbehind", `(a)\1`: "backreference", `(?<x>a)\k<x>`: "backreference", `[`: "missing closing ]",
	} {
		_, err := CompilePattern(pattern)
		wantError(t, err, want)
	}
}

func TestPatternsTakeUnicodeEscapes(t *testing.T) {
	for pattern, text := range map[string]string{`^[\u0041-\u0043]\u00e9$`: "Bé", `^\\u0041$`: `\u0041`} {
		if compiled, err := CompilePattern(pattern); err != nil || !compiled.MatchString(text) {
			t.Errorf("%s does not match %s: %v", pattern, text, err)
		}
	}
}
