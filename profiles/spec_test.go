package profiles

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/internal/environ"
	"github.com/spawnguard/spawnguard/nsjail"
)

func specOf(t testing.TB, policy *Policy, name string) nsjail.Spec {
	t.Helper()
	command, found := policy.Command(name)
	spec, err := policy.Spec(command, "")
	if !found || err != nil {
		t.Fatalf("%s: found %v, %v", name, found, err)
	}
	return spec
}

func envOf(spec nsjail.Spec, name string) string { return environ.Get(spec.Env, name) }

func TestSpecMountsRootsByEffectAndAddsGrants(t *testing.T) {
	home := newHome(t)
	create(t, home, "docs/", "out/", "tools/own")
	t.Setenv("PASSED", "1")
	t.Setenv("SECRET", "1")
	policy := parse(t, `{"allowedRoots": ["app"], "readOnly": ["docs"], "auditLogDir": "log", "env": ["PASSED", "A=top"], "commands": {
		"cat": {},
		"own": {"program": "tools/own", "effect": "write", "writable": ["out"], "env": ["A=own"]}}}`, File)

	cat := specOf(t, policy, "cat")
	equal(t, "read-only", cat.ReadOnly, []string{home + "/docs", home + "/app"})
	equal(t, "writable", len(cat.Writable)+len(cat.Caches), 0)
	equal(t, "protected", cat.Protected, []string{home + "/policy.json", home + "/log"})
	if !cat.NamedOnly || cat.Dir != home+"/app" || cat.HostNetwork || envOf(cat, "PASSED") != "1" || envOf(cat, "SECRET") != "" {
		t.Errorf("spec = %+v", cat)
	}

	own := specOf(t, policy, "own")
	equal(t, "writable", own.Writable, []string{home + "/out", home + "/app"})
	equal(t, "read-only", own.ReadOnly, []string{home + "/docs", home + "/tools/own"})
	equal(t, "A", envOf(own, "A"), "own")
	if command := policy.Commands["own"]; !policy.ListsEnv(command, "PASSED") || policy.ListsEnv(command, "A") || policy.ListsEnv(command, "SECRET") {
		t.Error("a call may set only what is listed without a value")
	}
}

func TestCommandsNetworkReplacesThePolicys(t *testing.T) {
	newHome(t)
	for _, c := range []struct{ top, command, want string }{
		{`"net": "host"`, ``, "host"},
		{`"net": "host"`, `"net": "none"`, ""},
		{`"net": "host"`, `"allowedHosts": ["b"]`, "b"},
		{`"allowedHosts": ["a"]`, `"allowedHosts": ["b"]`, "a b"},
		{`"allowedHosts": ["a"]`, `"net": "none"`, ""},
		{`"allowedHosts": ["a"]`, `"net": "host"`, "host"},
	} {
		spec := specOf(t, parse(t, `{`+c.top+`, "commands": {"ls": {`+c.command+`}}}`, File), "ls")
		got := strings.Join(spec.AllowHosts, " ")
		if spec.HostNetwork {
			got += "host"
		}
		equal(t, c.top+" and "+c.command, got, c.want)
	}
}

func TestMayRun(t *testing.T) {
	home := newHome(t)
	create(t, home, "p/bin/find", "p/bin/cat", "p/bin/rm", "p/bin/mv", "p/bin/curl", "p/bin/sh", "p/bin/make", "p/bin/git", "p/bin/cp", "p/lib/git-core/")
	policy := parse(t, `{"allowedRoots": ["app"], "programDirectories": ["p/bin"], "deniedCommands": ["mv"], "commands": {
		"find": {}, "git": {}, "make": {}, "absent": {}, "mv": {}, "rm": {"permission": "ask"},
		"listed": {"program": "make", "mayRun": ["git", "absent"]},
		"free": {"program": "find", "mayRun": "any"}}}`, File)
	for name, want := range map[string]string{
		"find":   "p/bin/find p/bin/git p/bin/make p/lib/git-core",
		"git":    "p/bin/git p/lib/git-core",
		"listed": "p/bin/git p/bin/make p/lib/git-core",
		"make":   "/tmp app cache p/bin/cat p/bin/cp p/bin/find p/bin/git p/bin/make p/bin/sh p/lib/git-core",
	} {
		spec := specOf(t, policy, name)
		var got []string
		for _, path := range spec.AllowExec {
			if slices.Contains(spec.Caches, path) {
				path = "cache"
			}
			got = append(got, strings.TrimPrefix(path, home+"/"))
		}
		slices.Sort(got)
		equal(t, name, strings.Join(got, " "), want)
		equal(t, name+" as a best effort", spec.AllowExecBestEffort, name != "listed")
	}
	equal(t, "any", specOf(t, policy, "free").AllowExec, nil)
}

func TestPlantedLinkMakesNoPrivateFileExecutable(t *testing.T) {
	home := newHome(t)
	create(t, home, "private/script", "app/bin/go")
	symlink(t, home+"/private/script", home+"/app/bin/cat")
	symlink(t, home+"/private/script", home+"/app/bin/gofmt")
	symlink(t, "/bin/sh", home+"/app/bin/dash")
	policy := parse(t, `{"allowedRoots": ["app"], "programDirectories": ["app/bin"], "commands": {"cat": {}, "go": {}, "dash": {}, "ls": {}}}`, File)
	equal(t, "may run", specOf(t, policy, "ls").AllowExec, []string{home + "/app/bin/dash", home + "/app/bin/go"})
}

func TestGrantSwappedForASymlinkIsRefused(t *testing.T) {
	home := newHome(t)
	create(t, home, "app/build/out/", "private/out/")
	policy := parse(t, `{"allowedRoots": ["app"], "commands": {"ls": {"writable": ["app/build/out"]}}}`, File)
	specOf(t, policy, "ls")
	if err := os.RemoveAll(home + "/app/build"); err != nil {
		t.Fatal(err)
	}
	symlink(t, home+"/private", home+"/app/build")
	_, err := policy.Spec(policy.Commands["ls"], "")
	wantError(t, err, "goes through the symlink "+home+"/app/build")
}

func BenchmarkSpec(b *testing.B) {
	newHome(b)
	policy := load(b, Options{Allow: []string{"ls,cat,grep,true"}, AllowWrite: []string{"git,make"}})
	for _, name := range []string{"true", "git", "make"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				specOf(b, policy, name)
			}
		})
	}
}

func TestAProgramInTheWorkspaceDoesNotStandInForAnAllowedOne(t *testing.T) {
	home := newHome(t)
	create(t, home, "app/bin/cat", "app/bin/own")
	t.Setenv("PATH", home+"/app/bin:/usr/bin")
	policy := parse(t, `{"allowedRoots": ["app"], "commands": {"sh": {"effect": "write", "mayRun": ["cat", "own"]}}}`, File)
	equal(t, "allowed", specOf(t, policy, "sh").AllowExec, []string{"/usr/bin/sh", "/usr/bin/cat", home + "/app/bin/own"})
}

func TestWithNoPolicyAProgramBringsNoGrants(t *testing.T) {
	home := newHome(t)
	create(t, home, "app/.git/")
	for source, wantCaches := range map[Source]int{Flags: 1, Unconfigured: 0} {
		spec, err := (&Policy{Source: source, Roots: []string{home + "/app"}}).Spec(Command{Name: "make", Effect: Read}, "")
		if err != nil || len(spec.Caches) != wantCaches {
			t.Errorf("%s: caches %v, %v", source, spec.Caches, err)
		}
	}
}
