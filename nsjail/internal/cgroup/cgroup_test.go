package cgroup

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"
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
		if got := fmt.Sprint(cpuMax(cpus)); got != want {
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

func TestNothingIsLoggedWhereOpenat2IsRefused(t *testing.T) {
	var logged strings.Builder
	logrus.SetOutput(&logged)
	defer logrus.SetOutput(os.Stderr)
	runtime.LockOSThread() // for good, so that the filter ends with the test
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_OPENAT2, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		t.Fatal(err)
	}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(program))); errno != 0 {
		t.Fatal(errno)
	}
	skipOpenat2Warning()
	group(t.TempDir()).words("cgroup.controllers")
	logrus.Info("the program's own line")
	if got := logged.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, "own line") {
		t.Errorf("logged %q", got)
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
