package script

import (
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Process runs a script. It reads the script from the caller's memory, so
// the Process must stay reachable until it has executed a program or ended.
type Process struct {
	Pid   int
	image []byte
}

// Done frees the script of a process that no longer reads it.
func (p *Process) Done() { p.image = nil }

// cloneAndRun makes the clone or clone3 call. The new process walks the steps
// from entry without touching a stack; the caller gets its pid, or -errno.
func cloneAndRun(trap, arg1, arg2 uintptr, entry uint64) int

// Start runs the script in a new process, with the given CLONE_NEW* flags and
// every signal blocked.
func (s *Script) Start(flags uint64) (*Process, error) {
	return s.start(unix.SYS_CLONE, uintptr(flags|unix.CLONE_VM|uint64(unix.SIGCHLD)), 0)
}

// StartInCgroup is Start for a process born in a cgroup. It needs clone3.
func (s *Script) StartInCgroup(flags uint64, cgroupDir int) (*Process, error) {
	args := &struct {
		flags, pidfd, childTID, parentTID, exitSignal, stack, stackSize, tls, setTID, setTIDSize, cgroup uint64
	}{flags: flags | unix.CLONE_VM | unix.CLONE_INTO_CGROUP, exitSignal: uint64(unix.SIGCHLD), cgroup: uint64(cgroupDir)}
	var pinner runtime.Pinner
	pinner.Pin(args)
	defer pinner.Unpin()
	return s.start(unix.SYS_CLONE3, uintptr(unsafe.Pointer(args)), unsafe.Sizeof(*args))
}

func (s *Script) start(trap, arg1, arg2 uintptr) (*Process, error) {
	// In place, so a script can be started only once.
	process := &Process{image: s.image}
	base := Address(process.image)
	s.appendLinked(process.image[:0], base)

	process.Pid = cloneWithSignalsBlocked(trap, arg1, arg2, s.entry(base))
	if process.Pid < 0 {
		return nil, unix.Errno(-process.Pid)
	}
	return process, nil
}

// cloneWithSignalsBlocked keeps Go's signal handlers, which the new process
// inherits, from ever running in it. With signals blocked and no stack check, the
// goroutine cannot change threads; LockOSThread would start one more.
//
//go:nosplit
//go:norace
func cloneWithSignalsBlocked(trap, arg1, arg2 uintptr, entry uint64) int {
	const size = 8
	everything, previous := ^uint64(0), uint64(0)
	_, _, errno := syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&everything)), uintptr(unsafe.Pointer(&previous)), size, 0, 0)
	if errno != 0 {
		return -int(errno)
	}
	pid := cloneAndRun(trap, arg1, arg2, entry)
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&previous)), 0, size, 0, 0)
	return pid
}
