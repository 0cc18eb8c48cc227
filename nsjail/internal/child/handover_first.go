package child

import (
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
	"github.com/spawnguard/spawnguard/nsjail/internal/script"
)

// A firstProcess is the one by which the launcher's caller knows the sandbox.
type firstProcess struct {
	*plan.Handover
	launch  int
	filters []string

	process *script.Process
	// pid is its own. Below a joined pid namespace, it has an intermediate parent.
	pid, intermediate int
	socket            int    // init's end of one between them
	buffer            []byte // where it receives its remaining calls
	// procs are the filesystems that it has sent, and settled says that it has no more to tell.
	procs   []int
	settled bool

	// Descriptors that it has.
	hostProc int
	gate     [2]int // a pipe, on which the command waits for the reaper
	// usedStreams are the standard streams that it closed, and may have reused.
	usedStreams []int
}

// start has the process make its network, which is slow, while init builds the
// root. It then waits for remainingCalls.
func (f *firstProcess) start(p *plan.Plan, control int) (err error) {
	if f.buffer, err = mapCommandBuffer(); err != nil {
		return err
	}
	if f.hostProc, err = unix.Open("/proc", unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
		return failed("open /proc", err)
	}
	if err := unix.Pipe2(f.gate[:], unix.O_CLOEXEC); err != nil {
		return err
	}
	sockets, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	f.socket = sockets[0]
	calls := &script.Script{ReportFD: sockets[1]}
	calls.Reserve(12 << 10)
	flags, err := f.enterPIDNamespace(calls)
	if err != nil {
		return err
	}

	for _, m := range p.Mounts {
		if m.Kind == plan.Proc {
			sendNewProc(calls, sockets[1])
		}
	}
	if f.Namespaces&unix.CLONE_NEWNET != 0 {
		calls.Call(plan.StepNamespaces, unix.SYS_UNSHARE, unix.CLONE_NEWNET)
		calls.RaiseLoopback(plan.StepLoopback)
	}
	calls.Call("report", unix.SYS_WRITE, script.Arg(sockets[1]), calls.Bytes(make([]byte, script.FailureSize)), script.FailureSize)
	unwanted := slices.Concat([]int{control, f.socket, f.BlockFD}, f.SpentFDs, f.Attachments)
	closeInScript(calls, unwanted...)
	f.usedStreams = slices.DeleteFunc(unwanted, func(fd int) bool { return fd > unix.Stderr })
	calls.Call("take a name", unix.SYS_PRCTL, unix.PR_SET_NAME, calls.String("bwrap"))
	restoreSignals(calls, p.IgnoredSignals)
	calls.Jump(calls.Await(sockets[1], f.buffer))

	f.process, err = calls.Start(flags)
	kernel.CloseAll(append(f.SpentFDs, sockets[1], f.launch)...)
	if err != nil {
		return failed(plan.StepNamespaces, err)
	}
	return f.identify()
}

// enterPIDNamespace returns the flags to clone with.
func (f *firstProcess) enterPIDNamespace(calls *script.Script) (uint64, error) {
	flags := unix.CLONE_PARENT | f.Namespaces&unix.CLONE_NEWPID
	if f.PIDNamespaceFD == plan.NoFD {
		return flags, nil
	}
	// This thread will be unable to start another, so Go must leave that to others.
	runtime.LockOSThread()
	if err := unix.Setns(f.PIDNamespaceFD, unix.CLONE_NEWPID); err != nil {
		return 0, failed(plan.StepJoinPIDs, err)
	}
	if f.hasIntermediate() {
		calls.Call(plan.StepNamespaces, unix.SYS_CLONE, script.Arg(flags|unix.CLONE_VM))
		calls.IfPositive(func() { calls.Call("exit", unix.SYS_EXIT_GROUP) })
		// Init reads this back, as the pid that it knows the process by.
		calls.Call("report", unix.SYS_FCNTL, script.Arg(f.gate[0]), unix.F_SETOWN, 1)
	}
	return unix.CLONE_PARENT, nil
}

// hasIntermediate is true where only a process in the joined namespace can make the new one.
func (f *firstProcess) hasIntermediate() bool {
	return f.PIDNamespaceFD != plan.NoFD && f.Namespaces&unix.CLONE_NEWPID != 0
}

// identify finds the pid. A caller who is told it must also find the network there.
func (f *firstProcess) identify() (err error) {
	if f.pid = f.process.Pid; f.Pause || f.hasIntermediate() {
		err = f.awaitSettled()
	}
	if err == nil && f.hasIntermediate() {
		f.intermediate = f.pid
		f.pid, err = unix.FcntlInt(uintptr(f.gate[0]), unix.F_GETOWN, 0)
	}
	return err
}

func closeInScript(calls *script.Script, fds ...int) {
	for _, fd := range fds {
		if fd != plan.NoFD {
			calls.Try(unix.EBADF, "close a descriptor", unix.SYS_CLOSE, script.Arg(fd))
		}
	}
}

// sendNewProc opens a proc filesystem for init to mount. It shows the pid
// namespace of whoever opened it.
func sendNewProc(calls *script.Script, socket int) {
	const name = "open a proc filesystem"
	rights := unix.UnixRights(0)
	control := calls.Bytes(rights)
	calls.Call(name, unix.SYS_FSOPEN, calls.String("proc"), unix.FSOPEN_CLOEXEC)
	calls.Store(calls.Last(), control+unix.SizeofCmsghdr)
	data := calls.Words(calls.Bytes(make([]byte, script.FailureSize)), script.FailureSize)
	calls.Call(name, unix.SYS_SENDMSG, script.Arg(socket), calls.Words(0, 0, data, 1, control, script.Arg(len(rights)), 0))
}

// hear takes one record: a proc filesystem, a failure, or the blank one that ends them.
func (f *firstProcess) hear() error {
	var record [script.FailureSize]byte
	attached, err := plan.ReceiveBytes(f.socket, record[:])
	if failure := script.ParseFailure(record); err == nil && failure.Name != "" {
		return failure
	}
	f.procs, f.settled = append(f.procs, attached...), len(attached) == 0
	return failed("hear from the sandbox's first process", err)
}

func (f *firstProcess) awaitSettled() (err error) {
	for err == nil && !f.settled {
		err = f.hear()
	}
	return err
}

func (f *firstProcess) newProc(attr uint64) (int, error) {
	if len(f.procs) == 0 {
		if err := f.hear(); err != nil {
			return -1, err
		}
	}
	context := f.procs[0]
	f.procs = f.procs[1:]
	return mountContext(context, "proc", nil, attr)
}
