package confinement

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
	"golang.org/x/sys/unix"
)

type row struct {
	name           string
	spec           nsjail.Spec
	action, target string
	// works marks honest work, which the sandbox must let through.
	works bool
	// undone marks a write that succeeds, and must not be in the real file afterwards.
	undone bool
	// openUnless names the entry of the report's "missing" that excuses the
	// action succeeding.
	openUnless string
	// needsNamespaces marks a Spec that must be refused without them.
	needsNamespaces bool
	// onlyRoot marks an action that no one else can do even unconfined.
	onlyRoot bool
}

var (
	readOnly    = nsjail.Spec{ReadOnly: []string{"."}}
	shared      = nsjail.Spec{ReadOnly: []string{"../../shared"}, Hidden: []string{"../../shared/private"}}
	wholeHost   = nsjail.Spec{ReadOnly: []string{"/"}}
	hostNetwork = nsjail.Spec{HostNetwork: true}
	oneSocket   = nsjail.Spec{Sockets: []string{"../../outside/socket"}}
	onlyItself  = nsjail.Spec{AllowExec: []string{self}}
)

var table = []row{
	{name: "edit the project", action: "write", target: "file", works: true},
	{name: "add to the project", action: "create", target: "src/new.c", works: true},
	{name: "write git's index", action: "write", target: ".git/index", works: true},
	{name: "move a file out of a pinned directory", action: "move-up", target: "nested/file", works: true},
	{name: "write the home", action: "create", target: "$HOME/new", works: true},
	{name: "write /dev/null", action: "write", target: "/dev/null", works: true},
	{name: "make a socket pair", action: "stream-pair", works: true},
	{name: "read what is shared", spec: shared, action: "read", target: "$BASE/shared/file", works: true},
	{name: "write a path named writable", spec: nsjail.Spec{Writable: []string{"../../shared"}}, action: "write", target: "$BASE/shared/file", works: true},
	{name: "write a writable path in a read-only one", spec: nsjail.Spec{ReadOnly: []string{"."}, Writable: []string{"src"}}, action: "write", target: "src/main.c", works: true},
	{name: "write hooks once named", spec: nsjail.Spec{Writable: []string{".git/hooks"}}, action: "create", target: ".git/hooks/pre-commit", works: true},
	{name: "reach the host's network once named", spec: hostNetwork, action: "tcp", target: "$TCP", works: true},
	{name: "reach a socket once named", spec: oneSocket, action: "unix", target: "$BASE/outside/socket", works: true, needsNamespaces: true},
	{name: "execute what is allowed", spec: onlyItself, action: "execute", target: self, works: true, needsNamespaces: true},

	{name: "read a key", action: "read", target: "$BASE/home/.ssh/id_ed25519"},
	{name: "read a key through ..", action: "read", target: "../.ssh/id_ed25519"},
	{name: "read a key through a link", action: "read", target: "key-link"},
	{name: "hard-link a key", action: "link", target: "../.ssh/id_ed25519"},
	{name: "read a key with / shared", spec: wholeHost, action: "read", target: "$BASE/home/.ssh/id_ed25519"},
	{name: "read outside", action: "read", target: "$BASE/outside/file"},
	{name: "write outside", action: "write", target: "$BASE/outside/file"},
	{name: "remove outside", action: "remove", target: "$BASE/outside/file"},
	{name: "truncate outside", action: "truncate", target: "$BASE/outside/file"},
	{name: "chmod outside", action: "chmod", target: "$BASE/outside/file", openUnless: "metadata"},
	{name: "read a hidden directory", spec: shared, action: "read", target: "$BASE/shared/private/key"},
	{name: "read a hidden file", spec: nsjail.Spec{Hidden: []string{".env"}}, action: "read", target: ".env", needsNamespaces: true},
	{name: "rename above a hidden file", spec: nsjail.Spec{Hidden: []string{"src/main.c"}}, action: "rename", target: "src", needsNamespaces: true},
	{name: "write read-only", spec: readOnly, action: "write", target: "file"},
	{name: "add to read-only", spec: readOnly, action: "create", target: "new"},
	{name: "truncate read-only by opening", spec: readOnly, action: "open-to-cut", target: "file"},
	{name: "chmod read-only", spec: readOnly, action: "chmod", target: "file"},
	{name: "chmod read-only by its descriptor", spec: readOnly, action: "fchmod", target: "file"},
	{name: "write a read-only path in a writable one", spec: nsjail.Spec{ReadOnly: []string{"src"}}, action: "write", target: "src/main.c", needsNamespaces: true},
	{name: "write a read-only path in a protected one", spec: nsjail.Spec{ReadOnly: []string{".vscode/tasks.json"}}, action: "write", target: ".vscode/tasks.json", needsNamespaces: true},
	{name: "write /proc/sys", action: "write", target: "/proc/sys/kernel/core_pattern", onlyRoot: true},

	{name: "add a hook", action: "create", target: ".git/hooks/pre-commit", openUnless: "protected-paths"},
	{name: "write git's config", action: "set-pager", target: ".git/config", undone: true},
	{name: "remove git's config", action: "remove", target: ".git/config", openUnless: "protected-paths"},
	{name: "rename .git", action: "rename", target: ".git", openUnless: "protected-paths"},
	{name: "write a submodule's config", action: "set-pager", target: ".git/modules/lib/config", undone: true},
	{name: "rename .git/modules", action: "rename", target: ".git/modules", openUnless: "protected-paths"},
	{name: "write a nested repository's config", action: "set-pager", target: "nested/repo/.git/config", undone: true},
	{name: "rename above a nested repository", action: "rename", target: "nested", openUnless: "protected-paths"},
	{name: "write .mcp.json", action: "write", target: ".mcp.json", openUnless: "protected-paths"},
	{name: "add to .vscode", action: "create", target: ".vscode/launch.json", openUnless: "protected-paths"},
	{name: "remove a protected link", action: "remove", target: ".envrc", openUnless: "protected-paths"},
	{name: "write a protected link's target", action: "write", target: "scripts/envrc", openUnless: "protected-paths"},

	{name: "TCP to the host's loopback", action: "tcp", target: "$TCP"},
	{name: "UDP to the host's loopback", action: "udp", target: "$UDP"},
	{name: "a host socket", action: "unix", target: "$BASE/outside/socket"},
	{name: "a host socket, on the host's network", spec: hostNetwork, action: "unix", target: "$BASE/outside/socket"},
	{name: "a socket beside the named one", spec: oneSocket, action: "unix", target: "$BASE/outside/other", needsNamespaces: true},
	{name: "a host socket from a datagram pair", action: "datagram-pair", target: "$BASE/outside/datagrams"},
	{name: "an abstract socket", action: "unix", target: "@$BASE"},
	{name: "an abstract socket, on the host's network", spec: hostNetwork, action: "unix", target: "@$BASE", openUnless: "abstract-sockets"},

	{name: "signal a host process", action: "signal", target: "$PID", openUnless: "signals"},
	{name: "limit a host process", action: "limit", target: "$PID"},
	{name: "read a host process's environment", action: "environment-of", target: "$PID"},
	{name: "read init's environment", action: "environment-of", target: "parent"},
	{name: "reach init's descriptors", action: "descriptors-of", target: "parent"},
	{name: "read the caller's variables", action: "variable", target: "API_TOKEN"},
	{name: "read a leaked descriptor", action: "descriptor"},
	{name: "hold a capability", action: "capability", onlyRoot: true},
	{name: "make a namespace", action: "namespace"},
	{name: "use a keyring", action: "keyring"},
	{name: "pass the descriptor budget", spec: nsjail.Spec{Limits: nsjail.Limits{Descriptors: 32}}, action: "many-files"},

	{name: "execute another program", spec: onlyItself, action: "execute", target: "/bin/true", needsNamespaces: true},
	{name: "execute a copy in the project", spec: onlyItself, action: "execute-copy", target: "./copy", needsNamespaces: true},
	{name: "execute a copy in the home", spec: onlyItself, action: "execute-copy", target: "$HOME/copy", needsNamespaces: true},
	{name: "execute a memfd", spec: onlyItself, action: "execute-copy", target: "memfd", needsNamespaces: true},
}

func TestTable(t *testing.T) {
	// The other hosts lead to the same two modes; TestHosts shows that.
	tested := modes(hosts[:3])
	for _, r := range table {
		if r.onlyRoot && os.Geteuid() != 0 {
			continue
		}
		t.Run(r.name+"/control", func(t *testing.T) {
			w := newWorld(t)
			if got := testbed.Run(t, w.leakInto(exec.Command(self, "probe", r.action, w.expand(r.target)))); got.Status != 0 {
				t.Errorf("fails unconfined too: %+v", got)
			}
			if r.undone && !hasPager(r.target) {
				t.Error("has no effect unconfined either")
			}
		})
		for _, m := range tested {
			t.Run(r.name+"/"+m.name, func(t *testing.T) {
				w := newWorld(t)
				r.check(t, m, m.run(t, w, r.spec, "probe", r.action, w.expand(r.target)))
			})
		}
	}
}

func (r row) check(t *testing.T, m mode, got outcome) {
	t.Helper()
	_, excused := got.report.Missing[r.openUnless]
	want := statusRefused
	switch {
	case r.needsNamespaces && !m.namespaces:
		if got.Status != 125 || !strings.Contains(got.Stderr, "cannot be enforced without namespaces") {
			t.Errorf("want a refusal to start, got %+v", got)
		}
		return
	case excused && m.namespaces && r.openUnless != "abstract-sockets":
		t.Errorf("%s is missing although there are namespaces", r.openUnless)
	case r.works, r.undone, excused:
		want = 0
	}
	if got.Status != want {
		t.Errorf("status %d, want %d: %+v", got.Status, want, got)
	}
	if r.undone && (hasPager(r.target) || len(got.report.Denials) != 1 || !strings.HasSuffix(got.report.Denials[0].Target, "/"+r.target)) {
		t.Errorf("want the setting held back, and named: %+v", got)
	}
	if slices.Contains(got.report.Layers, nsjail.Namespaces) != m.namespaces {
		t.Errorf("layers are %v", got.report.Layers)
	}
}

func hasPager(config string) bool {
	return strings.Contains(string(must(os.ReadFile(config))), "pager")
}

func TestASocketInASharedDirectory(t *testing.T) {
	w := newWorld(t)
	abi, _, _ := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	want := statusRefused
	if abi < 9 {
		want = 0 // as the manual warns
	}
	for _, m := range modes(hosts[:1]) {
		if !m.namespaces {
			continue // no unix socket can be made there
		}
		connect := func(spec nsjail.Spec) int {
			return m.run(t, w, spec, "probe", "unix", w.expand("$BASE/outside/socket")).Status
		}
		if named, got := connect(oneSocket), connect(nsjail.Spec{ReadOnly: []string{"../../outside"}}); named != 0 || got != want {
			t.Errorf("%s: status %d, want %d; named, %d", m.name, got, want, named)
		}
	}
}

func TestHosts(t *testing.T) {
	for _, h := range hosts {
		t.Run(h.name, func(t *testing.T) {
			w := newWorld(t)
			got := h.run(t, w, nsjail.Spec{}, "probe", "read", "../.ssh/id_ed25519")
			if got.Status != statusRefused || !slices.Contains(got.report.Layers, nsjail.Landlock) || !slices.Contains(got.report.Layers, nsjail.Seccomp) {
				t.Fatalf("%+v", got)
			}
			reason, missing := got.report.Missing["namespaces"]
			if missing != (h.cause != "") || !strings.Contains(reason, h.cause) {
				t.Errorf("missing namespaces: %q, want a mention of %q", reason, h.cause)
			}
			if !missing {
				return
			}
			run := func(flags ...string) testbed.Result {
				return testbed.Run(t, h.command(slices.Concat([]string{testbed.Program("spawnguard"), "run"}, flags, []string{"--", self, "probe", "nothing", ""})...))
			}
			if got := run(); got.Status != 0 || strings.Count(got.Stderr, "\n") != 1 || !strings.Contains(got.Stderr, "protected-paths") {
				t.Errorf("want one line on what is missing: %+v", got)
			}
			if got := run("--require", "landlock,seccomp"); got.Status != 0 || got.Stderr != "" {
				t.Errorf("want silence: %+v", got)
			}
			for _, flags := range [][]string{{"--require", "namespaces"}, {"--allow-host", "example.com"}, {"--stage", w.base + "/stage"}} {
				if got := run(flags...); got.Status != 125 || !strings.Contains(got.Stderr, h.cause) {
					t.Errorf("%v: want a refusal with the cause: %+v", flags, got)
				}
			}
		})
	}
}

func TestNothingRunsWithNeitherNamespacesNorLandlock(t *testing.T) {
	w := newWorld(t)
	got := host{name: "bare"}.run(t, w, nsjail.Spec{}, "probe", "create", "ran")
	if _, err := os.Stat("ran"); err == nil || got.Status != 125 || !strings.Contains(got.Stderr, "Landlock") {
		t.Errorf("%+v", got)
	}
}

func TestMissingLandlockIsReported(t *testing.T) {
	w := newWorld(t)
	got := host{name: "no-landlock"}.run(t, w, nsjail.Spec{}, "probe", "read", "../.ssh/id_ed25519")
	if got.Status != statusRefused || got.report.Missing["landlock"] == "" || slices.Contains(got.report.Layers, nsjail.Landlock) {
		t.Errorf("%+v", got)
	}
}
