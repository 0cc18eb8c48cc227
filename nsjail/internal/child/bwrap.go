package child

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
	"github.com/spawnguard/spawnguard/nsjail/internal/script"
)

// A bwrapSandbox is the state of an init that carries out a plan.Bwrap.
type bwrapSandbox struct {
	plan            plan.Bwrap
	control, launch int

	first  *script.Process
	socket int    // to the first process
	buffer []byte // where that receives its calls
	// Descriptors that the first process has.
	hostProc int
	gate     [2]int // a pipe, on which the command waits for the reaper
	// usedStreams are the standard streams that it closed, and may have reused.
	usedStreams []int
}

// buildBwrapIfAsked does not return if the launcher has a plan.Bwrap to send.
func buildBwrapIfAsked() {
	sockets, asked := unix.Getenv(plan.BwrapVariable)
	if !asked {
		return
	}
	var b bwrapSandbox
	control, launch, _ := strings.Cut(sockets, " ")
	b.control, _ = strconv.Atoi(control)
	b.launch, _ = strconv.Atoi(launch)
	if err := b.run(); err != nil {
		_ = plan.Send(b.control, &plan.Message{Kind: plan.Failed, Text: err.Error()})
		unix.Exit(1)
	}
	unix.Exit(0)
}

func (b *bwrapSandbox) run() error {
	ignoreSignals()
	unix.CloseOnExec(b.control)
	unix.CloseOnExec(b.launch)
	if _, err := plan.Receive(b.control, &b.plan); err != nil {
		return failed("read the plan", err)
	}
	if err := b.startFirstProcess(); err != nil {
		return failed("start the sandbox's first process", err)
	}
	if err := plan.Send(b.control, &plan.Message{Kind: plan.Ready, Number: uint64(b.first.Pid)}); err != nil {
		return err
	}
	if b.plan.Pause {
		if _, err := plan.Receive(b.control, new(plan.Message)); err != nil {
			return err
		}
	}
	if err := b.furnishNamespaces(); err != nil {
		return err
	}
	if err := b.buildRoot(); err != nil {
		return err
	}
	if !b.awaitUnblocking() {
		return nil
	}
	calls, err := b.remainingCalls()
	if err != nil {
		return err
	}
	message := calls.Continuation(script.Address(b.buffer))
	if len(message) > len(b.buffer) {
		return failed(plan.CallExecute, unix.E2BIG)
	}
	// The first process shares this memory, and the command can trace it. It reads
	// up to end of file, which only this process's exit brings.
	if err := plan.SendBytes(b.socket, message, nil); !errors.Is(err, unix.EPIPE) {
		return failed("send the command", err)
	}
	return nil
}

func (b *bwrapSandbox) furnishNamespaces() error {
	maps := sandbox{plan: plan.Plan{UIDMap: b.plan.UIDMap, GIDMap: b.plan.GIDMap}}
	if err := maps.writeIDMaps(); err != nil {
		return err
	}
	if b.plan.Loopback {
		if err := raiseLoopback(); err != nil {
			return failed("bring up the loopback interface", err)
		}
	}
	if b.plan.SetHostname {
		if err := unix.Sethostname([]byte(b.plan.Hostname)); err != nil {
			return failed("set the host name", err)
		}
	}
	if b.plan.FileLabel != "" {
		return failed("set the file label", writeFile(b.hostProc, "thread-self/attr/fscreate", 0, b.plan.FileLabel))
	}
	return nil
}

// awaitUnblocking reports false if the first process was killed meanwhile.
func (b *bwrapSandbox) awaitUnblocking() bool {
	if b.plan.BlockFD == plan.NoFD {
		return true
	}
	events := []unix.PollFd{{Fd: int32(b.plan.BlockFD), Events: unix.POLLIN}, {Fd: int32(b.socket), Events: unix.POLLRDHUP}}
	for {
		if _, err := unix.Poll(events, -1); !errors.Is(err, unix.EINTR) {
			break
		}
	}
	if events[1].Revents != 0 {
		return false
	}
	_, _ = unix.Read(b.plan.BlockFD, make([]byte, 1)) // whatever comes of it, the wait is over
	return true
}

// startFirstProcess starts the process that the launcher's caller knows the
// sandbox by. It then waits for remainingCalls.
func (b *bwrapSandbox) startFirstProcess() (err error) {
	if b.buffer, err = mapCommandBuffer(); err != nil {
		return err
	}
	if b.hostProc, err = unix.Open("/proc", unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
		return failed("open /proc", err)
	}
	if err := unix.Pipe2(b.gate[:], unix.O_CLOEXEC); err != nil {
		return err
	}
	sockets, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	b.socket = sockets[0]

	calls := &script.Script{ReportFD: sockets[1]}
	unwanted := append([]int{b.control, b.socket, b.plan.BlockFD}, b.plan.SpentFDs...)
	for _, step := range b.plan.Steps {
		if step.Kind == plan.Proc {
			sendNewProc(calls, sockets[1])
		}
		unwanted = append(unwanted, step.FD)
	}
	closeInScript(calls, unwanted...)
	b.usedStreams = slices.DeleteFunc(unwanted, func(fd int) bool { return fd > unix.Stderr })
	calls.Call("take a name", unix.SYS_PRCTL, unix.PR_SET_NAME, calls.String("bwrap"))
	restoreSignals(calls, b.plan.IgnoredSignals)
	calls.Jump(calls.Await(sockets[1], b.buffer))

	flags := uint64(unix.CLONE_PARENT)
	if b.plan.NewPIDs {
		flags |= unix.CLONE_NEWPID
	}
	b.first, err = calls.Start(flags)
	closeAll(append(b.plan.SpentFDs, sockets[1], b.launch)...)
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

func (b *bwrapSandbox) receiveNewProc() (int, error) {
	var record [script.FailureSize]byte
	attached, err := plan.ReceiveBytes(b.socket, record[:])
	if err != nil {
		return -1, err
	}
	if len(attached) == 0 {
		return -1, script.ParseFailure(record)
	}
	return attached[0], nil
}
