package launch

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/nofile"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
	"github.com/spawnguard/spawnguard/nsjail/internal/script"
)

// Values of Command.Files that are no descriptor.
const (
	Closed = -1
	// Null is the sandbox's own /dev/null. Root could chmod the host's.
	Null = -2
)

// Names of the steps of [Init.Exec] that can fail by the command's own fault.
const (
	StepChdir   = plan.StepChdir
	StepExecute = plan.StepExecute
	// StepRedirect is followed by the redirect's index.
	StepRedirect = "redirect "
)

// ErrDead means that the sandbox ended before it was sent its command.
var ErrDead = errors.New("the sandbox ended before its command was sent")

// A Command is all that is decided only once a sandbox is ready.
type Command struct {
	Path, Dir string
	Args, Env []string
	// Files become the command's descriptors 0, 1, 2 and so on.
	Files     []int
	Redirects []Redirect
	// Descriptors, unless 0, lowers the limit on open files.
	Descriptors int
	// Timeout, unless 0, is kept by init too, for a launcher that is stopped by then.
	Timeout time.Duration
	// Filters go on last, so they need to allow nothing but execve.
	Filters [][]byte
}

// A Redirect opens Path as FD, or with no Path makes FD a copy of CopyOf.
type Redirect struct {
	FD     int
	Path   string
	Flag   int
	CopyOf int
}

// Exec starts the command, and returns once it is running. A call that failed
// on the way is a *script.Failure.
func (i *Init) Exec(command *Command) error {
	i.answers = make(chan answer, 1)
	err := i.exec(command)
	if err != nil {
		close(i.answers)
	}
	return err
}

func (i *Init) exec(command *Command) error {
	if most := i.ready.ParkedFD - 2; len(command.Files) > most {
		return fmt.Errorf("%d descriptors to pass on: at most %d can be", len(command.Files), most)
	}
	calls := &script.Script{ReportFD: i.ready.ParkedFD}
	script.Value(calls, deadline(command.Timeout))
	sent := arrangeFiles(calls, command.Files)
	calls.Call(StepChdir, unix.SYS_CHDIR, calls.String(command.Dir))
	for index, redirect := range command.Redirects {
		addRedirect(calls, fmt.Sprint(StepRedirect, index), redirect)
	}
	if slack, err := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0); err == nil {
		calls.Call("restore the timer slack", unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, script.Arg(max(slack, 1)))
	}
	limit := nofile.Inherited
	if most := uint64(command.Descriptors); most != 0 {
		limit.Hard = min(most, limit.Hard)
		limit.Soft = limit.Hard
	}
	// A caller that has since lowered its hard limit is tighter already.
	calls.Try(unix.EPERM, "limit descriptors", unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, script.Value(calls, limit))
	for _, filter := range command.Filters {
		calls.InstallFilter(filter)
	}
	calls.Call(StepExecute, unix.SYS_EXECVE, calls.String(command.Path), calls.Strings(command.Args), calls.Strings(command.Env))

	message := calls.Continuation(i.ready.Number)
	if len(message) > plan.CommandBufferSize {
		return &script.Failure{Name: StepExecute, Errno: unix.E2BIG}
	}
	err := plan.SendBytes(i.launch, message, sent)
	if errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET) {
		err = ErrDead
	}
	_ = unix.Shutdown(i.launch, unix.SHUT_WR)
	if err != nil && !errors.Is(err, ErrDead) {
		return fmt.Errorf("send the sandbox its command: %w", err)
	}
	if failure := i.readFailure(); failure != nil {
		return failure
	}
	return err
}

func deadline(timeout time.Duration) uint64 {
	var now unix.Timespec
	if timeout == 0 || unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) != nil {
		return 0
	}
	return uint64(now.Nano()) + uint64(timeout)
}

// arrangeFiles returns the descriptors to send. They arrive as 0, 1, 2 and so
// on, and are moved up from the last, so that none is overwritten.
func arrangeFiles(calls *script.Script, files []int) (sent []int) {
	const name = "arrange the command's descriptors"
	sent = slices.DeleteFunc(slices.Clone(files), func(fd int) bool { return fd < 0 })
	arrived := len(sent)
	for number, fd := range slices.Backward(files) {
		if fd < 0 {
			continue
		}
		if arrived--; arrived != number {
			calls.Call(name, unix.SYS_DUP3, script.Arg(arrived), script.Arg(number))
			calls.Call(name, unix.SYS_CLOSE, script.Arg(arrived))
		}
	}
	for _, fd := range files {
		if fd == Null {
			calls.Call("open /dev/null", unix.SYS_OPENAT, unix.AT_FDCWD, calls.String("/dev/null"), unix.O_RDWR)
		}
	}
	return sent
}

// addRedirect relies on open returning the lowest free number, so FD must be
// one of the three standard streams.
func addRedirect(calls *script.Script, name string, redirect Redirect) {
	fd := script.Arg(redirect.FD)
	switch {
	case redirect.Path != "":
		calls.Call(name, unix.SYS_CLOSE, fd)
		flag := script.Arg(redirect.Flag&^unix.O_CLOEXEC | unix.O_NOCTTY)
		calls.Call(name, unix.SYS_OPENAT, unix.AT_FDCWD, calls.String(redirect.Path), flag, 0o666)
	case redirect.CopyOf != redirect.FD:
		calls.Call(name, unix.SYS_DUP3, script.Arg(redirect.CopyOf), fd)
	}
}
