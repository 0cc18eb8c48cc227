//go:build guest

// Package guest is what the tests that run only in the QEMU guest share.
package guest

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// Main runs a package's tests, but not on a real machine: they exhaust memory
// and processes, and change cgroups and security policy.
func Main(m *testing.M) {
	if _, err := os.Stat("/run-tests"); err != nil {
		os.Stderr.WriteString("these tests run only in the guest: make test-guest\n")
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// NeedRoot skips the test in the ordinary user's turn.
func NeedRoot(t *testing.T) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("runs in root's turn")
	}
}

// Shell returns a command that runs script in an empty directory.
func Shell(t *testing.T, script string) *exec.Cmd {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = t.TempDir()
	return cmd
}

// Output runs script, which must succeed, and returns its trimmed output.
func Output(t *testing.T, script string) string {
	t.Helper()
	result := testbed.Run(t, Shell(t, script))
	if result.Status != 0 {
		t.Fatalf("%s\n%+v", script, result)
	}
	return strings.TrimSpace(result.Stdout)
}

// Report runs a script that has spawnguard write a report to "$REPORT".
func Report(t *testing.T, script string) (testbed.Result, nsjail.Report) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "report.json")
	result := testbed.Run(t, Shell(t, "export REPORT="+path+"\n"+script))
	var report nsjail.Report
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &report)
	}
	if err != nil {
		t.Fatalf("%s\n%+v\n%v", script, result, err)
	}
	return result, report
}

// Start starts script and waits for its first line. Its input is closed, and it
// is waited for, by the returned function or at the end of the test.
func Start(t *testing.T, script string) (cmd *exec.Cmd, finish func() error) {
	t.Helper()
	cmd = Shell(t, script)
	cmd.Stderr = os.Stderr
	input, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	finish = func() error {
		_ = input.Close()
		return cmd.Wait()
	}
	t.Cleanup(func() { _ = finish() })
	if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
		t.Fatalf("%s: %v", script, err)
	}
	return cmd, finish
}

// Await waits until script succeeds.
func Await(t *testing.T, script string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); exec.Command("sh", "-ec", script).Run() != nil; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never came true: %s", script)
		}
	}
}
