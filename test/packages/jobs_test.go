package packages

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	docker "github.com/moby/profiles/seccomp"
	"github.com/spawnguard/spawnguard/internal/version"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

const checkout = "../.."

// checkMainJobs runs each program as a user would, away from the checkout.
func checkMainJobs(t *testing.T, bin string) {
	t.Helper()
	home := t.TempDir()
	work := filepath.Join(home, "work")
	testbed.WriteFile(t, filepath.Join(home, "secret"), "hush\n", 0o644)
	testbed.WriteFile(t, filepath.Join(work, "tool.py"), "import os, sys\nos.system('ls ' + sys.argv[1])\n", 0o644)
	const session = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"execute_command","arguments":{"command":"ls"}}}`
	for script, want := range map[string]string{
		`spawnguard --version`: version.Number,
		`spawnguard doctor`:    "can run confined",
		`cat ../secret; spawnguard run -- sh -c 'echo kept >file; cat ../secret || echo refused'; cat file`: "hush\nrefused\nkept\n",
		`spawnguard scan .`: "tool.py",
		// The server's input stays open until the answer has come.
		`mkfifo ../done; { echo '` + session + `'; cat ../done; } | spawnguard mcp --root . --allow ls | { grep -m 1 '"id":2'; : >../done; }`: "tool.py",
	} {
		cmd := exec.Command("timeout", "60", "sh", "-c", script)
		cmd.Dir, cmd.Env = work, []string{"HOME=" + home, "PATH=" + bin + ":/usr/bin:/bin"}
		if result := testbed.Run(t, cmd); !strings.Contains(result.Stdout, want) {
			t.Errorf("%s\n%+v, want %q", script, result, want)
		}
	}
}

// runWithProfile runs "mkdir made" under a seccomp profile.
func runWithProfile(t *testing.T, bin, profile string) testbed.Result {
	cmd := exec.Command(filepath.Join(bin, "spawnguard"), "run", "--seccomp-profile", "profile.json", "--", "mkdir", "made")
	cmd.Dir, cmd.Env = t.TempDir(), []string{"PATH=/usr/bin:/bin"}
	testbed.WriteFile(t, filepath.Join(cmd.Dir, "profile.json"), profile, 0o644)
	return testbed.Run(t, cmd)
}

func checkSeccompProfiles(t *testing.T, bin string) {
	t.Helper()
	dockerDefault, err := json.Marshal(docker.DefaultProfile())
	if err != nil {
		t.Fatal(err)
	}
	podmanDefault, err := os.ReadFile(checkout + "/.cache/podman/usr/share/containers/seccomp.json")
	if err != nil {
		testbed.Unavailable(t, "%v; make test unpacks it", err)
	}
	for _, c := range []struct {
		profile, stderr string
		status          int
	}{
		{string(dockerDefault), "", 0},
		{string(podmanDefault), "", 0},
		{strings.NewReplacer(`"mkdir",`, "", `"mkdirat",`, "").Replace(string(podmanDefault)), "not implemented", 1},
		{`{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO"}]}`, "not permitted", 1},
		{`{"defaultAction": "ALLOW"}`, `profile.json: defaultAction: unknown action "ALLOW"`, 125},
	} {
		if result := runWithProfile(t, bin, c.profile); result.Status != c.status || !strings.Contains(result.Stderr, c.stderr) {
			t.Errorf("%.80s: %+v", c.profile, result)
		}
	}
}
