package denials_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/profiles"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// learn returns what was proposed, having checked that learning changed nothing
// and that the command passes under it.
func (h host) learn(flags string, command ...string) profiles.Command {
	h.t.Helper()
	const listing = "find @/project @/data @/out @/home/notes -printf '%p %s\n' | sort"
	before := h.run("sh", "-c", listing)
	learning, _ := h.confined("--learn @/policy.json "+flags, command...)
	policy, err := profiles.ReadFile(h.expand("@/policy.json"))
	if learning.Status != 0 || err != nil {
		h.t.Fatalf("%v: %+v", err, learning)
	}
	if after := h.run("sh", "-c", listing); after != before {
		h.t.Errorf("learning changed files:\n%s", after.Stdout)
	}
	if result, _ := h.confined("--policy @/policy.json", command...); result.Status != 0 || result.Stdout != learning.Stdout {
		h.t.Errorf("under the policy: %+v; while learning: %+v", result, learning)
	}
	return policy.Commands[h.expand(command[0])]
}

func (h host) short(paths []string) string {
	return strings.ReplaceAll(strings.Join(paths, " "), h.top, "@")
}

func TestLearnProposesTheLeast(t *testing.T) {
	for _, c := range []struct {
		script, readOnly, writable, hidden string
		effect                             profiles.Effect
	}{
		{script: "cat README", effect: profiles.Read},
		{script: "echo >new", effect: profiles.Write},
		{script: "cp /bin/echo /tmp/built-inside && /tmp/built-inside", effect: profiles.Read},
		{script: "echo >new && rm new", effect: profiles.Write},
		{script: "cat ../data/input && cat ~/notes/todo ~/.config/tool/settings", readOnly: "@/data/input @/home/.config/tool/settings @/home/notes/todo", effect: profiles.Read},
		{script: "cat @/data/input; test -e @/data/other; true", readOnly: "@/data/input", effect: profiles.Read},
		{script: "cp @/data/input @/out/new", readOnly: "@/data/input", writable: "@/out", effect: profiles.Read},
		{script: "ls @/data", readOnly: "@/data", hidden: "@/data/.env", effect: profiles.Read},
		{script: "@/tools/greet", readOnly: "@/tools/greet", effect: profiles.Read},
		{script: "echo >/tmp/scratch && echo >~/scratch && mkdir -p ~/.config/new", effect: profiles.Read},
	} {
		t.Run(c.script, func(t *testing.T) {
			h := newHost(t)
			got := h.learn("", sh(c.script)...)
			if h.short(got.ReadOnly) != c.readOnly || h.short(got.Writable) != c.writable || h.short(got.Hidden) != c.hidden || got.Effect != c.effect || got.MayRunAny {
				t.Errorf("%+v", got)
			}
		})
	}
}

func TestLearnListsProgramsAndUsedHosts(t *testing.T) {
	testbed.Tool(t, "curl")
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	address := server.Listener.Addr().String()
	h := newHost(t)
	got := h.learn("--allow-host unused.invalid --allow-host 127.0.0.1", sh("curl -sS "+address)...)
	if len(got.MayRun) != 1 || filepath.Base(got.MayRun[0]) != "curl" || !slices.Equal(got.AllowedHosts, []string{address}) {
		t.Errorf("%+v", got)
	}
	if result, _ := h.confined("--policy @/policy.json", sh("cat README")...); result.Status == 0 {
		t.Error("the policy lets another program run")
	}
}

func TestLearnAProgramByPathAndOneThatIsBuilt(t *testing.T) {
	newHost(t).learn("", "@/tools/greet")
	newHost(t).learn("", "../tools/greet")
	newHost(t).learn("", sh("cp /bin/echo built && ./built hi")...)
}

func TestLearnNeverSharesSecrets(t *testing.T) {
	for _, script := range []string{
		"cat ~/.ssh/id_ed25519", "cat @/data/input @/data/.env", "cat @/data/innocent", "grep -r SECRET @/home @/data",
	} {
		h := newHost(t)
		h.run("ln", "-s", "@/home/.ssh/id_ed25519", "@/data/innocent")
		if control := h.run("sh", "-c", script); !strings.Contains(control.Stdout, "SECRET") {
			t.Fatalf("unconfined %s: %+v", script, control)
		}
		result, _ := h.confined("--learn @/policy.json", sh(script)...)
		if _, err := os.Stat(h.expand("@/policy.json")); err == nil || result.Status == 0 || strings.Contains(result.Stdout, "SECRET") {
			t.Errorf("%s: %+v", script, result)
		}
	}
}

func TestLearnOverwritesNothing(t *testing.T) {
	h := newHost(t)
	result := h.run(testbed.Program("spawnguard"), "run", "--learn", "README", "--", "true")
	if result.Status != 125 || h.run("cat", "README").Stdout != "readme\n" {
		t.Errorf("%+v", result)
	}
}
