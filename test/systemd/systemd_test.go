//go:build guest

// These tests start in a service without Delegate=yes, as a login shell is in a
// scope without it. Root deals with the system's manager, and the user with theirs.
package systemd

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/guest"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func TestMain(m *testing.M) {
	if err := os.Setenv("XDG_RUNTIME_DIR", "/run/user/"+strconv.Itoa(os.Geteuid())); err != nil {
		panic(err)
	}
	guest.Main(m)
}

const (
	launcher = "/usr/local/bin/spawnguard"
	hold     = launcher + " run --memory 30M --cpus 0.5 --pids 9 -- sh -c 'echo ready; cat'"
	findLeaf = "find /sys/fs/cgroup -name 'spawnguard-run-*'"
)

func systemdRun(t *testing.T) string {
	manager := "--system"
	if os.Geteuid() != 0 {
		manager = "--user"
	}
	guest.Await(t, "busctl "+manager+" status org.freedesktop.systemd1")
	return "systemd-run --quiet --collect " + manager + " "
}

// checkLeaf runs script, and checks that the sandbox is limited inside the unit.
func checkLeaf(t *testing.T, script, unit string) {
	t.Helper()
	_, finish := guest.Start(t, script)
	leaf := guest.Output(t, findLeaf)
	if !strings.Contains(leaf, unit) || strings.Contains(leaf, "/user@") != (os.Geteuid() != 0) {
		t.Fatalf("the leaf is %q, want one in %s", leaf, unit)
	}
	if got := guest.Output(t, "cd "+leaf+"; echo $(cat memory.max cpu.max pids.max)"); got != "31457280 50000 100000 9" {
		t.Errorf("its limits are %q", got)
	}
	if err := finish(); err != nil {
		t.Error(err)
	}
	guest.Await(t, `test -z "$(find /sys/fs/cgroup -name 'spawnguard-*')"`)
}

func TestAsksForAScopeThatEndsWithIt(t *testing.T) {
	systemdRun(t)
	checkLeaf(t, hold, ".slice/spawnguard-")
	result, report := guest.Report(t, `spawnguard run --report "$REPORT" --memory 20M -- dd if=/dev/zero of=/dev/null bs=48M count=1`)
	if result.Status != 137 || !report.OOMKilled {
		t.Errorf("%+v %+v", result, report)
	}
}

func TestLeavesAnUndelegatedScopeAlone(t *testing.T) {
	checkLeaf(t, systemdRun(t)+"--scope --unit plain "+hold, ".slice/spawnguard-")
}

func TestStaysInADelegatedScope(t *testing.T) {
	checkLeaf(t, systemdRun(t)+"--scope --unit given-1 -p Delegate=yes "+hold, "/given-1.scope/")
}

func TestStaysInADelegatedService(t *testing.T) {
	checkLeaf(t, systemdRun(t)+"--pipe --same-dir --unit given-2 -p Delegate=yes "+hold, "/given-2.service/")
}

func TestSystemServiceOfAUser(t *testing.T) {
	guest.NeedRoot(t)
	checkLeaf(t, systemdRun(t)+"--pipe --unit given-3 -p Delegate=yes -p User=nobody -p WorkingDirectory=/var/tmp "+hold, "/given-3.service/")
}

func TestNeverEscapesAUnit(t *testing.T) {
	for options, want := range map[string]string{
		"--pipe --same-dir":         "main process",
		"--scope -p MemoryMax=400M": "escape the limits",
	} {
		result := testbed.Run(t, guest.Shell(t, systemdRun(t)+options+" "+hold))
		if result.Status != 125 || !strings.Contains(result.Stderr, want) || !strings.Contains(result.Stderr, "set Delegate=yes") {
			t.Errorf("%s: %+v", options, result)
		}
	}
}

func TestScopeGoesAfterKill(t *testing.T) {
	systemdRun(t)
	cmd, _ := guest.Start(t, "exec "+hold)
	if err := cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	guest.Await(t, `test -z "$(find /sys/fs/cgroup -name 'spawnguard-*')"`)
}

func TestExampleUnitHasEveryLayer(t *testing.T) {
	guest.NeedRoot(t)
	systemdRun(t)
	guest.Output(t, "echo served >/srv/spawnguard/file; systemctl start spawnguard-mcp")
	answer := guest.Output(t, "SPAWNGUARD_TOKEN=$(cat /etc/spawnguard/tokens)\n"+testbed.CatOverHTTP)
	if !strings.Contains(answer, "served") || !strings.Contains(answer, `"missing":{}`) || !strings.Contains(answer, `"cgroup"`) {
		t.Error(answer)
	}
	guest.Output(t, "systemctl stop spawnguard-mcp; ! systemctl is-failed spawnguard-mcp")
	guest.Await(t, `test -z "$(find /sys/fs/cgroup -name 'spawnguard-*')"`)
}
