package testbed

import (
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
)

// LandlockABI returns the level that the kernel reports, or 0.
func LandlockABI() int {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(abi)
}

// LowerLandlock has the kernel report a lower ABI to the calling thread, which
// must stay locked, and to all that it starts. The kernel still enforces: it
// treats a ruleset as the oldest kernel that would accept it does.
func LowerLandlock(t *testing.T, abi int) {
	t.Helper()
	const thirdArgument = 32
	program := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_LANDLOCK_CREATE_RULESET, Jf: 3},
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: thirdArgument},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.LANDLOCK_CREATE_RULESET_VERSION, Jf: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	}
	header := unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(&header)))
	if errno != 0 {
		t.Fatal(errno)
	}
	go func() {
		defer func() { _ = unix.Close(int(listener)) }()
		for events := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}; events[0].Revents&unix.POLLHUP == 0; {
			var question kernel.Notification
			if _, _ = unix.Poll(events, -1); events[0].Revents != unix.POLLIN || !question.Receive(int(listener)) {
				continue
			}
			if abi == 0 {
				question.Return(int(listener), 0, unix.ENOSYS)
			} else {
				question.Return(int(listener), int64(abi), 0)
			}
		}
	}()
}
