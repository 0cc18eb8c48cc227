package mcp_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/audit/journal"
	"github.com/spawnguard/spawnguard/test/internal/mcptest"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func TestAReadCommandCannotWrite(t *testing.T) {
	site := mcptest.NewSite(t)
	newRepository(t, site.Root)
	c := connect(t, site.Server("--allow", "find,sort,git"))
	for _, words := range []list{{"find", ".", "-fprintf", "made", "%p"}, {"sort", "-o", "made", "f"}, {"git", "config", "a.b", "c"}} {
		if got := c.ok("execute_command", command(words...)); got.ExitCode == 0 {
			t.Errorf("%v: %+v", words, got)
		}
		absent(t, site.Root+"/made")
		if strings.Contains(read(t, site.Root+"/.git/config"), "[a]") {
			t.Errorf("%v changed the configuration", words)
		}
		outside(t, site.Root, words...)
		_ = os.Remove(site.Root + "/made")
	}
}

func TestNothingLeadsOutOfTheRoots(t *testing.T) {
	site := mcptest.NewSite(t)
	must(t, os.Symlink(site.Outside, site.Root+"/link"))
	c := connect(t, site.Server("--allow", "cat,grep,sh"))
	for _, path := range (list{"link/secret", "../outside/secret", site.Outside + "/secret"}) {
		c.refused("execute_command", command("cat", path), "outside the allowed roots", "--root")
	}
	// No check of arguments can see these.
	for _, words := range []list{{"grep", "-Rh", "secret"}, {"sh", "-c", "cat link/secret"}, {"sh", "-c", "cd .. && cat outside/secret"}} {
		equal(t, "control", outside(t, site.Root, words...), "the secret\n")
		equal(t, strings.Join(words, " "), c.ok("execute_command", command(words...)).Stdout, "")
	}
}

func TestDescendantsRunOnlyWhatIsAllowed(t *testing.T) {
	site := mcptest.NewSite(t)
	newRepository(t, site.Root)
	c := connect(t, site.Server("--allow-write", "find,git,cat"))
	equal(t, "an allowed program", c.ok("execute_command", command("find", "f", "-exec", "cat", "{}", ";")).Stdout, "kept\n")
	testbed.WriteFile(t, site.Root+"/copy", read(t, "/bin/rm"), 0o755)
	for _, words := range []list{{"find", "f", "-exec", "rm", "{}", ";"}, {"find", "f", "-exec", "./copy", "{}", ";"}, {"git", "-c", "alias.x=!rm f", "x"}} {
		contains(t, c.ok("execute_command", command(words...)).Stderr, "Permission denied")
		equal(t, "f", read(t, site.Root+"/f"), "kept\n")
		outside(t, site.Root, words...)
		absent(t, site.Root+"/f")
		testbed.WriteFile(t, site.Root+"/f", "kept\n", 0o644)
	}
}

func TestThePolicyAndJournalAreNeverWritable(t *testing.T) {
	site := mcptest.NewSite(t)
	site.Home, site.Journal = site.Root, site.Root+"/journal"
	c := connect(t, site.Server(site.Policy(t, object{"commands": object{"sh": object{"effect": "write", "mayRun": "any"}}})))
	before := read(t, site.Root+"/policy.json")
	for script, succeeds := range map[string]bool{
		"echo > other; mv other moved": true,
		"echo > policy.json":           false, "rm policy.json": false, "mv journal moved2": false, "echo >> journal/audit.jsonl": false,
	} {
		equal(t, script, c.ok("execute_command", command("sh", "-c", script)).ExitCode == 0, succeeds)
	}
	equal(t, "the policy", read(t, site.Root+"/policy.json"), before)
	equal(t, "records", len(site.Records(t)), 10)
}

func TestAGrantSwappedWithinOneRequest(t *testing.T) {
	site := mcptest.NewSite(t)
	must(t, os.MkdirAll(site.Root+"/a/granted", 0o755))
	must(t, os.Mkdir(site.Root+"/b", 0o755))
	must(t, os.Symlink(site.Outside, site.Root+"/b/granted"))
	c := connect(t, site.Server("--tools=shell", site.Policy(t, object{"commands": object{
		"mv": object{"effect": "write"}, "sh": object{"effect": "read", "readOnly": list{site.Root + "/a/granted"}, "mayRun": "any"},
	}})))
	got := c.refused("shell_execute", shell("mv", "a", "c", "&&", "mv", "b", "a", "&&", "sh", "-c", "cat a/granted/secret"), "granted")
	equal(t, "output", got.Stdout, "")
	equal(t, "status", got.Status, 1)
	equal(t, "control", read(t, site.Root+"/a/granted/secret"), "the secret\n")
}

func TestDestinationsAreInTheJournal(t *testing.T) {
	testbed.Tool(t, "curl")
	serve := func() string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("served")) }))
		t.Cleanup(server.Close)
		address, err := url.Parse(server.URL)
		must(t, err)
		return address.Host
	}
	listed, unlisted := serve(), serve()
	site := mcptest.NewSite(t)
	c := connect(t, site.Server(site.Policy(t, object{"commands": object{"curl": object{"effect": "read", "allowedHosts": list{listed}}}})))
	for address, allowed := range map[string]bool{listed: true, unlisted: false} {
		got := c.ok("execute_command", command("curl", "-sf", "--noproxy", "", "http://"+address))
		equal(t, "served", got.Stdout == "served", allowed)
		records := site.Records(t)
		if last := records[len(records)-1]; len(last.Destinations) != 1 || last.Destinations[0] != (journal.Destination{Address: address, Allowed: allowed, Requests: 1}) {
			t.Errorf("%s: %+v", address, last.Outcome)
		}
	}
}

func TestWithoutUserNamespaces(t *testing.T) {
	site := mcptest.NewSite(t)
	server := site.Server("--allow", "sh,cat", "--allow-write", "touch")
	wrapped := exec.Command(testbed.Tool(t, "bwrap"), append(strings.Fields("--unshare-user --disable-userns --bind / / --dev /dev --proc /proc"), server.Args...)...)
	wrapped.Dir, wrapped.Env = server.Dir, server.Env
	c := connect(t, wrapped)
	got := c.ok("guard_exec", guarded("sh", "-c", "cat f; cat ../outside/secret; echo x > f"))
	equal(t, "output", got.Stdout, "kept\n")
	equal(t, "f", read(t, site.Root+"/f"), "kept\n")
	equal(t, "namespaces are reported missing", got.Sandbox.Missing["namespaces"] != "", true)
	contains(t, c.call("sandbox_status", object{}).Text(), `"namespaces": "`)
	mcptest.Eventually(t, "the server warns", func() bool { return c.seen().Stderr != "" })
	contains(t, c.seen().Stderr, "without user namespaces", "missing: ", "protected-paths", "exec-allowlist")
	equal(t, "lines on stderr", strings.Count(c.seen().Stderr, "\n"), 1)
}

func TestAProgramWrittenUnderAGrantDoesNotStandIn(t *testing.T) {
	site := mcptest.NewSite(t)
	bin := site.Outside + "/tools/bin"
	must(t, os.MkdirAll(bin, 0o755))
	testbed.WriteFile(t, site.Root+"/script", "#!/bin/sh\necho planted\n", 0o755)
	site.Env = append(site.Env, "PATH="+bin+":/usr/bin:/bin")
	c := connect(t, site.Server(site.Policy(t, object{"commands": object{
		"cp": object{"effect": "read", "writable": list{site.Outside + "/tools"}}, "cat": object{"effect": "read"},
	}})))
	equal(t, "before", c.ok("execute_command", command("cat", "f")).Stdout, "kept\n")
	equal(t, "the copy's status", c.ok("execute_command", command("cp", "script", bin+"/cat")).ExitCode, 0)
	c.refused("execute_command", command("cat", "f"), "hides /usr/bin/cat")
}
