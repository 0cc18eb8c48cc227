// Package launch is the launcher's end of one sandbox: it starts init, gives it
// its plan, sends the command and hears how it ended.
package launch

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	_ "github.com/spawnguard/spawnguard/nsjail/internal/child" // what the re-executed program runs
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
	"github.com/spawnguard/spawnguard/nsjail/internal/script"
)

// killGrace is how long init gets to kill everything and report it.
const killGrace = 5 * time.Second

const initTimerSlack = script.Arg(3 * time.Millisecond)

// A NamespaceError means that this host would not give the sandbox namespaces.
type NamespaceError struct{ Err error }

func (e *NamespaceError) Error() string { return e.Err.Error() }
func (e *NamespaceError) Unwrap() error { return e.Err }

// An Init is a sandbox's first process.
type Init struct {
	process         *script.Process
	control, launch int
	buffer          uint64
	parked          int // as plan.Ready said

	mu       sync.Mutex // held to write to control, or to signal the process
	released bool
	backstop *time.Timer
}

// Start re-executes this program as init, in the namespaces that the CLONE_NEW*
// flags name. It returns at once, so that the plan can be made while init boots.
func Start(namespaces uint64) (*Init, error) {
	control, launch, err := socketPairs()
	if err != nil {
		return nil, err
	}
	defer CloseAll(control[1], launch[1])

	// The other namespaces take longer to make, and the new process makes them
	// in its own time.
	const atBirth = unix.CLONE_NEWUSER | unix.CLONE_NEWPID
	process, err := bootScript(namespaces&^atBirth, control[1], launch[1]).Start(namespaces & atBirth)
	if err != nil {
		CloseAll(control[0], launch[0])
		if namespaces == 0 || errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.ENOMEM) {
			return nil, fmt.Errorf("start a process: %w", err)
		}
		return nil, &NamespaceError{fmt.Errorf("create a user namespace: %w", err)}
	}
	return &Init{process: process, control: control[0], launch: launch[0]}, nil
}

const (
	stepUnshare      = "create namespaces"
	stepCapabilities = "keep capabilities in the user namespace"
)

func bootScript(namespaces uint64, control, launch int) *script.Script {
	calls := &script.Script{ReportFD: launch}
	calls.Reserve(8 << 10)
	// Signals for the caller's job must not reach init.
	calls.Call("start a session", unix.SYS_SETSID)
	// Go's monitor thread would wake every 20 µs while init works.
	calls.Call("set the timer slack", unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, initTimerSlack)
	const arranging = "arrange init's descriptors"
	calls.Call(arranging, unix.SYS_DUP3, script.Arg(control), plan.ControlFD)
	calls.Call(arranging, unix.SYS_DUP3, script.Arg(launch), plan.LaunchFD)
	calls.ReportFD = plan.LaunchFD
	calls.Call(arranging, unix.SYS_CLOSE_RANGE, 3, 1<<31-1)
	if namespaces != 0 {
		calls.Call(stepUnshare, unix.SYS_UNSHARE, script.Arg(namespaces))
		keepCapabilities(calls)
	}
	calls.Call("execute /proc/self/exe", unix.SYS_EXECVE, calls.String("/proc/self/exe"),
		calls.Strings([]string{"spawnguard-init"}), calls.Strings(initEnvironment()))
	return calls
}

// keepCapabilities makes them all ambient, as only those survive an execve by a
// uid other than 0.
func keepCapabilities(calls *script.Script) {
	count := script.CapabilityCount()
	calls.SetCapabilities(stepCapabilities, 1<<count-1)
	for capability := range script.Arg(count) {
		calls.Call(stepCapabilities, unix.SYS_PRCTL, unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, capability)
	}
}

func socketPairs() (control, launch [2]int, err error) {
	if control, err = unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0); err != nil {
		return control, launch, fmt.Errorf("create a socket pair: %w", err)
	}
	if launch, err = unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0); err != nil {
		CloseAll(control[:]...)
		return control, launch, fmt.Errorf("create a socket pair: %w", err)
	}
	return control, launch, nil
}

func initEnvironment() []string {
	// One processor reaps and one watches, whatever the cgroup allows.
	env := []string{plan.InitVariable + "=1", "GOMAXPROCS=2", "GODEBUG=containermaxprocs=0,updatemaxprocs=0,memprofilerate=0"}
	if libraries, set := os.LookupEnv("LD_LIBRARY_PATH"); set {
		env = append(env, "LD_LIBRARY_PATH="+libraries) // this program may need it to load
	}
	return env
}

// Pid returns init's process id.
func (i *Init) Pid() int { return i.process.Pid }

// Prepare has init carry out a plan, and returns what plan.Ready brings.
func (i *Init) Prepare(p *plan.Plan, attached []int) ([]int, error) {
	if err := plan.Send(i.control, p, attached...); err != nil && !errors.Is(err, unix.EPIPE) && !errors.Is(err, unix.ECONNRESET) {
		return nil, fmt.Errorf("send the sandbox its plan: %w", err)
	}
	answer, endpoints, err := i.Next()
	switch {
	case errors.Is(err, io.EOF):
		return nil, i.bootFailure()
	case err != nil:
		return nil, fmt.Errorf("hear from the sandbox: %w", err)
	case answer.Kind == plan.NoNamespaces:
		return nil, &NamespaceError{errors.New(answer.Text)}
	case answer.Kind != plan.Ready:
		return nil, errors.New(answer.Text)
	}
	i.buffer, i.parked = answer.Number, answer.ParkedFD
	return endpoints, nil
}

func (i *Init) bootFailure() error {
	failure := i.readFailure()
	switch {
	case failure == nil:
		return errors.New("the sandbox's init ended before it was ready")
	case failure.Name == stepUnshare || failure.Name == stepCapabilities:
		return &NamespaceError{failure}
	}
	return failure
}

func (i *Init) readFailure() *script.Failure {
	var record [script.FailureSize]byte
	if _, err := plan.ReceiveBytes(i.launch, record[:]); err != nil {
		return nil
	}
	return script.ParseFailure(record)
}

// Next waits for init's next message. It returns io.EOF if init has died.
func (i *Init) Next() (plan.Message, []int, error) {
	var message plan.Message
	attached, err := plan.Receive(i.control, &message)
	if err != nil {
		CloseAll(attached...)
		return message, nil, err
	}
	return message, attached, nil
}

// Request sends init a message.
func (i *Init) Request(kind plan.MessageKind, signal unix.Signal) error {
	return i.send(&plan.Message{Kind: kind, Number: uint64(signal)})
}

// KillAfter has init keep a timeout, for a launcher that may be stopped by then.
func (i *Init) KillAfter(timeout time.Duration) {
	_ = i.send(&plan.Message{Kind: plan.KillAfter, Number: uint64(timeout)}) // an init that has gone needs none
}

func (i *Init) send(message *plan.Message) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.released || plan.Send(i.control, message) != nil {
		return os.ErrProcessDone
	}
	return nil
}

// Kill has init end everything, exactly as it would if the launcher died.
func (i *Init) Kill() {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.released || i.backstop != nil {
		return
	}
	_ = unix.Shutdown(i.control, unix.SHUT_WR)
	i.backstop = time.AfterFunc(killGrace, i.Abort)
}

// Abort kills init itself, which in a pid namespace takes all else along.
func (i *Init) Abort() {
	i.mu.Lock()
	defer i.mu.Unlock()
	if !i.released {
		_ = unix.Kill(i.process.Pid, unix.SIGKILL)
	}
}

// Release lets go of init, which then ends, and reaps it. Most of the time that
// takes is the kernel's, dismantling the namespaces.
func (i *Init) Release() {
	i.mu.Lock()
	i.released = true
	if i.backstop != nil {
		i.backstop.Stop()
	}
	CloseAll(i.control, i.launch)
	i.mu.Unlock()
	reap(i.process)
}

func reap(process *script.Process) {
	for {
		if _, err := unix.Wait4(process.Pid, nil, 0, nil); !errors.Is(err, unix.EINTR) {
			break
		}
	}
	process.Done()
}

// CloseAll closes descriptors that hold no unwritten data.
func CloseAll(fds ...int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}
