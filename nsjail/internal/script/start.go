package script

import (
	"runtime"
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

	// The new process inherits Go's signal handlers, which must never run in it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var previous unix.Sigset_t
	everything := unix.Sigset_t{Val: [16]uint64{^uint64(0)}}
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &everything, &previous); err != nil {
		return nil, err
	}
	process.Pid = cloneAndRun(trap, arg1, arg2, s.entry(base))
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &previous, nil) // cannot fail where the first call worked
	if process.Pid < 0 {
		return nil, unix.Errno(-process.Pid)
	}
	return process, nil
}
