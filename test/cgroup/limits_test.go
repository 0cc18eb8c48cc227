//go:build guest

package cgroup

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/test/internal/guest"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func TestMain(m *testing.M) { guest.Main(m) }

const (
	run      = `spawnguard run --report "$REPORT" `
	use48MiB = "dd if=/dev/zero of=/dev/null bs=48M count=1"
	mebibyte = 1 << 20
)

func leaves(t *testing.T) []string {
	return strings.Fields(guest.Output(t, "find /sys/fs/cgroup -name 'spawnguard-run-*'"))
}

func checkNoLeaves(t *testing.T) {
	t.Helper()
	if left := leaves(t); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestMemoryLimit(t *testing.T) {
	result, report := guest.Report(t, run+"--memory 100M -- "+use48MiB)
	if result.Status != 0 || report.OOMKilled || !slices.Contains(report.Layers, nsjail.Cgroup) {
		t.Errorf("under the limit: %+v %+v", result, report)
	}
	if peak := report.Usage.MaxRSSBytes; peak < 48*mebibyte || peak > 100*mebibyte {
		t.Errorf("a peak of %d bytes", peak)
	}
	result, report = guest.Report(t, run+"--memory 20M -- "+use48MiB)
	if result.Status != 137 || !report.OOMKilled || !strings.Contains(result.Stderr, "--memory") {
		t.Errorf("over the limit: %+v %+v", result, report)
	}
	checkNoLeaves(t)
}

func TestSwapIsNoWayRoundTheMemoryLimit(t *testing.T) {
	guest.NeedRoot(t)
	guest.Output(t, "for disk in /dev/ram[0-7]; do mkswap $disk; swapon $disk; done")
	defer guest.Output(t, "for disk in /dev/ram[0-7]; do swapoff $disk; done")
	control := newGroup(t)
	guest.Output(t, "cd "+control+"; echo 20M >memory.max; echo 0 >cgroup.procs; "+use48MiB)

	if result, report := guest.Report(t, run+"--memory 20M -- "+use48MiB); !report.OOMKilled {
		t.Errorf("%+v %+v", result, report)
	}
}

func TestProcessLimitCountsOnlyTheCommand(t *testing.T) {
	const fourProcesses = ` -- sh -c 'sleep 60 & sleep 60 & sleep 60 & echo started'`
	if result, _ := guest.Report(t, run+"--pids 4"+fourProcesses); result.Status != 0 || result.Stdout != "started\n" {
		t.Errorf("at the limit: %+v", result)
	}
	result, report := guest.Report(t, run+"--pids 3"+fourProcesses)
	if result.Status == 0 || !strings.Contains(result.Stderr, "can't fork") {
		t.Errorf("over the limit: %+v", result)
	}
	if !slices.ContainsFunc(report.Denials, func(d nsjail.Denial) bool { return strings.Contains(d.Hint, "--pids") }) {
		t.Errorf("no hint in %+v", report)
	}
	checkNoLeaves(t)
}

// Only the upper bound is asserted, since a busy host slows the guest.
func TestCPULimit(t *testing.T) {
	_, report := guest.Report(t, run+"--cpus 0.1 --timeout 3s -- sh -c 'while :; do :; done'")
	if share := report.Usage.CPUMs / report.DurationMs; !report.TimedOut || share <= 0 || share > 0.2 {
		t.Errorf("used %.2f of a processor: %+v", share, report)
	}
}

func TestProfileLimitsReachTheKernel(t *testing.T) {
	_, finish := guest.Start(t, "spawnguard run --profile standard --pids 7 -- sh -c 'echo ready; cat'")
	got := guest.Output(t, "cd "+leaves(t)[0]+"; echo $(cat memory.max cpu.max pids.max)")
	if want := "536870912 50000 100000 7"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if err := finish(); err != nil {
		t.Error(err)
	}
}

func TestCommandCannotRaiseItsLimits(t *testing.T) {
	const raise = `for file in $(find /sys/fs/cgroup -name memory.max); do echo max >$file; done; echo 0 >/sys/fs/cgroup/cgroup.procs; `
	if result, report := guest.Report(t, run+"--memory 20M --ro /sys -- sh -c '"+raise+use48MiB+"'"); !report.OOMKilled {
		t.Errorf("%+v %+v", result, report)
	}
}

func TestNextLauncherSweepsOnlyTheDead(t *testing.T) {
	const hold = "exec spawnguard run --pids 9 -- sh -c 'echo ready; cat'"
	_, finishLive := guest.Start(t, hold)
	live := leaves(t)
	doomed, finishDoomed := guest.Start(t, "exec spawnguard run --pids 9 -- sh -c 'setsid sleep 987 & echo ready; sleep 987'")
	if err := doomed.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = finishDoomed()
	guest.Await(t, "test -z \"$(pidof sleep)\"; test $(pidof spawnguard | wc -w) -le 3") // the live launcher, its init and its standby

	guest.Output(t, "spawnguard run --pids 9 -- true")
	if left := leaves(t); !slices.Equal(left, live) {
		t.Errorf("after the sweep %v, want %v", left, live)
	}
	if err := finishLive(); err != nil {
		t.Error(err)
	}
	checkNoLeaves(t)
}

func TestHogsStopAtTheirLimitsBesideANeighbour(t *testing.T) {
	const limits = "--memory 32M --pids 32 --cpus 0.5 "
	_, finishNeighbour := guest.Start(t, "spawnguard run "+limits+"-- sh -c 'echo ready; cat; ls | cat'")

	t.Run("fork bomb", func(t *testing.T) {
		before := leaves(t)
		_, finish := guest.Start(t, "spawnguard run "+limits+
			"-- sh -c 'bomb() { bomb | bomb & sleep 99; }; echo ready; bomb 2>/dev/null & exec cat'")
		leaf := slices.DeleteFunc(leaves(t), func(l string) bool { return slices.Contains(before, l) })[0]
		guest.Await(t, "grep -q 'max [1-9]' "+leaf+"/pids.events")
		if peak, _ := strconv.Atoi(guest.Output(t, "cat "+leaf+"/pids.peak")); peak > 33 {
			t.Errorf("%d processes", peak)
		}
		guest.Output(t, "spawnguard run "+limits+"-- sh -c 'ls | cat'")
		if err := finish(); err != nil {
			t.Error(err)
		}
	})
	for name, hog := range map[string]string{
		"memory hog":      "tail /dev/zero",
		"/tmp filler":     "cat /dev/zero >/tmp/full",
		"/dev/shm filler": "cat /dev/zero >/dev/shm/full",
		"home filler":     "cat /dev/zero >~/full",
	} {
		t.Run(name, func(t *testing.T) {
			result, report := guest.Report(t, run+limits+"-- sh -c '"+hog+"'")
			if !stoppedAtLimit(result, report) || report.Usage.MaxRSSBytes > 40*mebibyte {
				t.Errorf("%+v %+v", result, report)
			}
		})
	}
	if err := finishNeighbour(); err != nil {
		t.Errorf("the neighbour: %v", err)
	}
	checkNoLeaves(t)
}

func stoppedAtLimit(result testbed.Result, report nsjail.Report) bool {
	return report.OOMKilled || strings.Contains(result.Stderr, "No space left")
}

func TestAMemoryLimitTooSmallToStartInIsNamed(t *testing.T) {
	for _, size := range []string{"1", "4K", "16K", "64K"} {
		if result := testbed.Run(t, guest.Shell(t, "spawnguard run --memory "+size+" -- "+use48MiB)); result.Status == 0 || !strings.Contains(result.Stderr, "--memory") {
			t.Errorf("%s: %+v", size, result)
		}
	}
	checkNoLeaves(t)
}

func TestANestedCommandCannotRaiseItsLimit(t *testing.T) {
	const raise = `/usr/bin/unshare -UrmC sh -c 'mkdir /tmp/c; mount -t cgroup2 none /tmp/c; mkdir -p /tmp/c/a/b && chmod 0 /tmp/c/a; ls /tmp/c; ` + use48MiB + "'"
	result, report := guest.Report(t, run+"--nested --memory 20M -- "+raise)
	if !report.OOMKilled || !strings.Contains(result.Stdout, "cgroup.procs") || strings.Contains(result.Stdout, "memory.max") {
		t.Errorf("%+v %+v", result, report)
	}
	checkNoLeaves(t)
}

// The guest's kernel has its firewall in modules, and the guest lacks those.
func TestWithoutNftablesTheProxyStillServes(t *testing.T) {
	result, report := guest.Report(t, run+"--allow-host a.invalid -- wget -q -O- http://b.invalid")
	if !strings.Contains(result.Stderr, "403") || !strings.Contains(report.Missing["direct-tcp"], "nftables") {
		t.Errorf("%+v %+v", result, report)
	}
}
