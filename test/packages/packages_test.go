package packages

import (
	"debug/elf"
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

// build runs a command in the checkout, which must succeed.
func build(t *testing.T, name string, args ...string) string {
	t.Helper()
	cmd := exec.Command(name, args...)
	cmd.Dir = checkout
	result := testbed.Run(t, cmd)
	if result.Status != 0 {
		t.Fatalf("%v: %+v", cmd.Args, result)
	}
	return result.Stdout
}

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

func checkStatic(t *testing.T, path string, machine elf.Machine) {
	t.Helper()
	file, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if file.Machine != machine || file.Section(".interp") != nil {
		t.Errorf("%s is not a static program for %v", path, machine)
	}
}

func TestGoInstall(t *testing.T) {
	bin := t.TempDir()
	build(t, "env", "GOBIN="+bin, "go", "install", "./cmd/...")
	checkMainJobs(t, bin)

	// What is left is what "go install ./cmd/spawnguard" installs.
	for _, name := range []string{"spawnguard-scan", "spawnguard-mcp"} {
		if err := os.Remove(filepath.Join(bin, name)); err != nil {
			t.Fatal(err)
		}
	}
	checkSeccompProfiles(t, bin)
	result := testbed.Run(t, exec.Command(filepath.Join(bin, "spawnguard"), "scan"))
	if result.Status != 127 || !strings.Contains(result.Stderr, "spawnguard-scan is not installed") {
		t.Errorf("without the scanner: %+v", result)
	}
}

func TestDist(t *testing.T) {
	if os.Getenv("SPAWNGUARD_TEST_BIN") == "" {
		testbed.Unavailable(t, "needs nfpm and the static programs: make test")
	}
	out, unpacked := t.TempDir(), t.TempDir()
	build(t, "hack/dist.sh", out)
	build(t, "env", "-C", out, "sha256sum", "--check", "SHA256SUMS")

	t.Run("deb", func(t *testing.T) {
		deb := filepath.Join(out, "spawnguard_"+version.Number+"_amd64.deb")
		build(t, "dpkg-deb", "--extract", deb, unpacked)
		for _, name := range []string{"spawnguard", "spawnguard-mcp", "spawnguard-scan"} {
			checkStatic(t, filepath.Join(unpacked, "usr/bin", name), elf.EM_X86_64)
		}
		checkMainJobs(t, filepath.Join(unpacked, "usr/bin"))
		checkSeccompProfiles(t, filepath.Join(unpacked, "usr/bin"))

		share := filepath.Join(unpacked, "usr/share")
		for page, want := range map[string]string{"spawnguard": "doctor", "spawnguard-run": "--allow-host", "spawnguard-mcp": "--root"} {
			result := testbed.Run(t, exec.Command(testbed.Tool(t, "man"), "--warnings", "-M", share+"/man", page))
			if !strings.Contains(result.Stdout, want) || result.Stderr != "" {
				t.Errorf("man %s: %+v", page, result)
			}
		}
		for file, want := range map[string]string{
			"bash-completion/completions/spawnguard":                 "__start_spawnguard",
			"zsh/vendor-completions/_spawnguard":                     "#compdef",
			"fish/vendor_completions.d/spawnguard.fish":              "complete -c spawnguard",
			"spawnguard/apparmor/spawnguard":                         "userns,",
			"doc/spawnguard/examples/systemd/spawnguard-mcp.service": "Delegate=yes",
			"doc/spawnguard/copyright":                               "github.com/spf13/cobra",
		} {
			if text, err := os.ReadFile(filepath.Join(share, file)); !strings.Contains(string(text), want) {
				t.Errorf("%s lacks %q: %v", file, want, err)
			}
		}
	})
	t.Run("tarballs", func(t *testing.T) {
		amd64, arm64 := "spawnguard-"+version.Number+"-linux-amd64", "spawnguard-launcher-"+version.Number+"-linux-arm64"
		for _, name := range []string{amd64, arm64} {
			build(t, "tar", "-C", unpacked, "-xf", filepath.Join(out, name+".tar.gz"))
		}
		checkMainJobs(t, filepath.Join(unpacked, amd64, "bin"))
		checkStatic(t, filepath.Join(unpacked, arm64, "bin/spawnguard"), elf.EM_AARCH64)
	})
}
