package toolchain

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// levelVariable tells these tests which Landlock ABI they are run at.
const levelVariable = "SPAWNGUARD_TEST_LANDLOCK"

// The tests run again at the last ABI before each change: none, no renames, no
// truncation, no device ioctls, no scopes, and no rule for sockets.
func TestOnOlderKernels(t *testing.T) {
	const tests = "^Test(Landlock.*|Git|GitInALinkedWorktree|GoTools|Npm|MakeWithGcc|Cargo|Java|Python|Pyenv|LinksOnPath|ACommandsOwnSocketsWork)$"
	self, _ := os.Executable()
	for _, abi := range []int{0, 1, 2, 4, 5, 8} {
		t.Run(fmt.Sprint("ABI ", abi), func(t *testing.T) {
			if t.Parallel(); abi > testbed.LandlockABI() {
				t.Skip("this kernel is older")
			}
			cmd := exec.Command(self, "-test.run", tests)
			cmd.Env = append(os.Environ(), fmt.Sprint(levelVariable, "=", abi))
			runtime.LockOSThread()
			testbed.LowerLandlock(t, abi)
			if result := testbed.Run(t, cmd); result.Status != 0 {
				t.Error(result.Stdout, result.Stderr)
			}
		})
	}
}

func TestLandlockIsReportedAsItIs(t *testing.T) {
	p := newProject(t)
	abi := testbed.LandlockABI()
	if level, set := os.LookupEnv(levelVariable); set && level != strconv.Itoa(abi) {
		t.Fatalf("the ABI is %d, not %s", abi, level)
	}
	var report nsjail.Report
	if err := json.Unmarshal([]byte(p.must(p.run("--net", "host", "--report", "/dev/stdout", "true"))), &report); err != nil {
		t.Fatal(err)
	}
	if (report.Missing["landlock"] != "") != (abi < 2) || (report.Missing["abstract-sockets"] != "") != (abi < 6) {
		t.Errorf("at ABI %d: %v", abi, report.Missing)
	}
}

func TestLandlockAloneBuildsOrSaysWhyNot(t *testing.T) {
	p := newProject(t, "cargo", "gcc", "/usr/bin/python3")
	p.write("Cargo.toml", "[package]\nname = \"app\"\nversion = \"0.1.0\"\n")
	p.write("src/lib.rs", "")
	abi := testbed.LandlockABI()
	switch result := p.withoutNamespaces("cargo", "build"); {
	case abi == 0 && result.Status == 125 && strings.Contains(result.Stderr, "Landlock"):
		return
	case abi == 1 && result.Status != 0 && strings.Contains(result.Stderr, "Linux 5.19"):
	case abi < 2 || result.Status != 0:
		t.Errorf("at ABI %d: %+v", abi, result)
	}
	const talk = `import socket
server = socket.create_server("s", family=socket.AF_UNIX)
socket.socket(socket.AF_UNIX).connect("s")`
	if result := p.withoutNamespaces("--net", "host", "/usr/bin/python3", "-c", talk); (result.Status == 0) != (abi >= 9) {
		t.Errorf("its own socket at ABI %d: %+v", abi, result)
	}
}
