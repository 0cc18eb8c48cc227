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

	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
	"github.com/spawnguard/spawnguard/nsjail/internal/script"
)

// killGrace is how long init gets to kill everything and report it.
const killGrace = 5 * time.Second

// A NamespaceError means that this host would not give the sandbox namespaces.
type NamespaceError struct{ Err error }

func (e *NamespaceError) Error() string { return e.Err.Error() }
func (e *NamespaceError) Unwrap() error { return e.Err }

// An Init is a sandbox's first process.
type Init struct {
	birth           Birth
	process         *script.Process
	control, launch int
	ready           plan.Message

	mu       sync.Mutex // held to write to control, or to signal the process
	released bool
	backstop *time.Timer

	asking sync.Mutex // held from a question to its answer
	// answers is made when the command is sent. Whoever calls Next then passes them on.
	answers chan answer
}

// Pid returns init's process id.
func (i *Init) Pid() int { return i.process.Pid }

// Prepare has init carry out a plan, and returns what plan.Ready brings.
func (i *Init) Prepare(p *plan.Plan, attached []int) ([]int, error) {
	if err := i.SendPlan(p, attached); err != nil {
		return nil, err
	}
	return i.AwaitReady()
}

// SendPlan is the first half of Prepare, for a caller with work to do meanwhile.
func (i *Init) SendPlan(p *plan.Plan, attached []int) error {
	if err := plan.Send(i.control, p, attached...); err != nil && !errors.Is(err, unix.EPIPE) && !errors.Is(err, unix.ECONNRESET) {
		return fmt.Errorf("send the sandbox its plan: %w", err)
	}
	return nil
}

// AwaitReady is the second half.
func (i *Init) AwaitReady() ([]int, error) {
	answer, endpoints, err := i.receive()
	switch {
	case errors.Is(err, io.EOF):
		return nil, i.bootFailure()
	case err != nil:
		return nil, fmt.Errorf("hear from the sandbox: %w", err)
	case answer.Kind == plan.NoNamespaces:
		return nil, &NamespaceError{&answer.Failure}
	case answer.Kind != plan.Ready:
		return nil, &answer.Failure
	}
	if i.ready = answer; answer.Spent != 0 {
		waitFor(answer.Spent)
	}
	return endpoints, nil
}

func (i *Init) bootFailure() error {
	failure := i.readFailure()
	switch {
	case failure == nil:
		return errors.New("the sandbox's init ended before it was ready")
	case failure.Name == plan.StepNamespaces, failure.Name == plan.StepLoopback, failure.Name == plan.StepCapabilities:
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

// Next waits for init's next news of a command that runs. It returns io.EOF if init
// has died. After that, or plan.Exited, it must not be called again.
func (i *Init) Next() (plan.Message, error) {
	for {
		message, attached, err := i.receive()
		if err == nil && message.Kind == plan.Answer {
			i.answers <- answer{message, attached}
			continue
		}
		if err != nil || message.Kind == plan.Exited {
			close(i.answers)
		}
		return message, err
	}
}

func (i *Init) receive() (plan.Message, []int, error) {
	var message plan.Message
	attached, err := plan.Receive(i.control, &message)
	if err != nil {
		kernel.CloseAll(attached...)
		return message, nil, err
	}
	return message, attached, nil
}

// Request sends init a message.
func (i *Init) Request(kind plan.MessageKind, signal unix.Signal) error {
	return i.send(&plan.Message{Kind: kind, Number: uint64(signal)})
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
	kernel.CloseAll(i.control, i.launch)
	i.mu.Unlock()
	reap(i.process)
}

func reap(process *script.Process) {
	waitFor(process.Pid)
	process.Done()
}

func waitFor(pid int) (status unix.WaitStatus) {
	for {
		if _, err := unix.Wait4(pid, &status, 0, nil); !errors.Is(err, unix.EINTR) {
			return status
		}
	}
}
