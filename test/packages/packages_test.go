// These tests build for this machine, and so stay out of the arm64 guest.
//go:build amd64

package packages

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/internal/version"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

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
	t.Run("rpm", func(t *testing.T) {
		rpm, root := filepath.Join(out, "spawnguard-"+version.Number+"-1.x86_64.rpm"), t.TempDir()
		build(t, "sh", "-c", `rpm2cpio "$0" | cpio -idD "$1" --no-absolute-filenames`, rpm, root)
		checkMainJobs(t, root+"/usr/bin")
		checkSeccompProfiles(t, root+"/usr/bin")
		// Another package owns these, with another mode, and rpm would refuse to install.
		files := strings.Fields(build(t, "rpm", "--dbpath", t.TempDir(), "-qpl", rpm))
		if slices.Contains(files, "/usr") || slices.Contains(files, "/usr/bin") || !slices.Contains(files, "/usr/share/zsh/site-functions/_spawnguard") {
			t.Errorf("its files: %q", files)
		}
	})
	t.Run("tarball", func(t *testing.T) {
		name := "spawnguard-" + version.Number + "-linux-amd64"
		build(t, "tar", "-C", unpacked, "-xf", filepath.Join(out, name+".tar.gz"))
		checkMainJobs(t, filepath.Join(unpacked, name, "bin"))
		checkSeccompProfiles(t, filepath.Join(unpacked, name, "bin"))
	})
	t.Run("arm64", func(t *testing.T) {
		for file, unpack := range map[string]string{
			"spawnguard-%s-linux-arm64.tar.gz": `mkdir usr && tar -C usr --strip-components 1 -xf "$0"`,
			"spawnguard_%s_arm64.deb":          `test "$(dpkg-deb -f "$0" Architecture)" = arm64 && dpkg-deb -x "$0" .`,
			"spawnguard-%s-1.aarch64.rpm":      `test "$(rpm --dbpath "$PWD/db" -qp --qf '%{ARCH}' "$0")" = aarch64 && rpm2cpio "$0" | cpio -id --no-absolute-filenames`,
		} {
			root := t.TempDir()
			build(t, "env", "-C", root, "sh", "-c", unpack, filepath.Join(out, fmt.Sprintf(file, version.Number)))
			for _, name := range []string{"spawnguard", "spawnguard-mcp", "spawnguard-scan"} {
				checkStatic(t, filepath.Join(root, "usr/bin", name), elf.EM_AARCH64)
			}
		}
	})
}
