package cgroup

import (
	"os"
	"os/exec"
	"testing"
)

// What needs real controllers is tested in the guest, by test/cgroup and test/systemd.

func TestCPUMaxStaysWithinTheKernelsRange(t *testing.T) {
	for cpus, want := range map[float64]string{
		0.5:   "50000 100000",
		3:     "300000 100000",
		0.005: "5000 1000000",
		1e-9:  "1000 1000000",
		1e30:  "1000000000000 100000",
	} {
		if got := cpuMax(cpus); got != want {
			t.Errorf("%v CPUs: got %q, want %q", cpus, got, want)
		}
	}
}

func TestEnclosingUnitIsTheInnermost(t *testing.T) {
	for own, want := range map[group]string{
		"":                               ".",
		"/jobs/shell":                    ".",
		"/system.slice/a.service/worker": "a.service",
		"/system.slice/_cpu.service":     "cpu.service",
		"/user.slice/user-1.slice/user@1.service/app.slice/b.scope": "b.scope",
	} {
		if got := enclosingUnit(mountPoint + own).name(); got != want {
			t.Errorf("%s: got %q, want %q", own, got, want)
		}
	}
}

func TestBusEscape(t *testing.T) {
	if got, want := busEscape("1a-b@2.service"), "_31a_2db_402_2eservice"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOnlyDescendantsAreOurs(t *testing.T) {
	child := exec.Command("cat")
	input, err := child.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = input.Close(), child.Wait() }()
	for pid, want := range map[int]bool{os.Getpid(): true, child.Process.Pid: true, os.Getppid(): false, 0: false} {
		if isOurs(pid) != want {
			t.Errorf("isOurs(%d) is not %v", pid, want)
		}
	}
}
