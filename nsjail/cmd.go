package nsjail

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/spawnguard/spawnguard/internal/denial"
)

// A Cmd is a command to run in a sandbox. It runs once.
type Cmd struct {
	Spec

	// Path is the program: a path, or a name to look up on the PATH in Env.
	Path string
	// Args holds the arguments, with the program's name first.
	Args []string

	// The streams are as in os/exec: nil is the null device, and an *os.File is
	// handed over as it is, unless a byte limit applies to it. A terminal is
	// never handed over; the command gets one of its own, relayed.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// ExtraFiles become descriptors 3, 4 and so on. A nil entry stays closed.
	ExtraFiles []*os.File
	// Redirects are applied to the streams in order, inside the sandbox.
	Redirects []Redirect

	// ForwardSignals has the command stand in for the calling process while it
	// runs: signals that would end or stop that go to the command.
	ForwardSignals bool
	// Warn, if set, is told what a user should know before the command starts,
	// such as that namespaces are missing.
	Warn func(message string)
	// Advise, if set, spells the remedy in each hint, warning and error, in the
	// words of the calling program, or returns "" if it has none. Otherwise the
	// remedy names a field of the Spec. It may be called concurrently.
	Advise func(Want) string
	// Ask, if set, decides on each connection to a HOST:PORT that is not allowed,
	// other than the host's loopback. It may be called concurrently, and must return
	// when ctx is done.
	Ask func(ctx context.Context, address string) bool
	// Pool, if set, supplies a sandbox that was built ahead.
	Pool *Pool

	ctx  context.Context
	call *call
	done chan struct{}
}

// A Redirect opens Path, with os.OpenFile's Flag, as descriptor FD: 0, 1 or 2.
// With no Path, FD becomes a copy of CopyOf.
type Redirect struct {
	FD     int
	Path   string
	Flag   int
	CopyOf int
}

// Command returns a Cmd that runs the named program in the default sandbox. When
// ctx is done, the command and all its descendants are killed.
func Command(ctx context.Context, name string, args ...string) *Cmd {
	return &Cmd{ctx: ctx, Path: name, Args: append([]string{name}, args...)}
}

var (
	errStarted    = errors.New("nsjail: already started")
	errNotStarted = errors.New("nsjail: not started")
)

// Start builds the sandbox and starts the command in it. If it succeeds, Wait
// must be called.
func (c *Cmd) Start() error {
	if err := c.start(); err != nil {
		return err
	}
	c.done = make(chan struct{})
	go func() {
		defer close(c.done)
		c.call.supervise()
	}()
	return nil
}

func (c *Cmd) start() (err error) {
	if c.call != nil {
		return errStarted
	}
	if c.ctx == nil {
		c.ctx = context.Background()
	}
	c.call, err = startCall(c)
	if lack, curable := errors.AsType[*denial.Error](err); curable {
		return fmt.Errorf("%w%s", err, c.adviser().Hint("", lack.Want))
	}
	return err
}

// Wait waits until the command has ended, none of its descendants is left, and
// its output has been delivered. The error is nil, an [*ExitError], [ErrTimeout],
// [ErrStdoutLimit], [ErrStderrLimit], the context's, or one from a stream.
// After a timeout or the context's end, it leaves behind a Write that has not
// returned for a second.
func (c *Cmd) Wait() error {
	if c.done == nil {
		return errNotStarted
	}
	<-c.done
	return c.call.err
}

// Run is Start and then Wait.
func (c *Cmd) Run() error {
	if err := c.start(); err != nil {
		return err
	}
	c.call.supervise()
	return c.call.err
}

// Output runs the command and returns its standard output, even with an error.
func (c *Cmd) Output() ([]byte, error) {
	if c.Stdout != nil {
		return nil, errors.New("nsjail: Stdout already set")
	}
	var stdout bytes.Buffer
	c.Stdout = &stdout
	err := c.Run()
	return stdout.Bytes(), err
}

// Signal sends a signal to the started command. It returns os.ErrProcessDone if
// that has ended.
func (c *Cmd) Signal(signal syscall.Signal) error {
	if c.call == nil {
		return errNotStarted
	}
	return c.call.signal(signal)
}

// Pid returns the host's process id of the sandbox's init, or 0 before Start.
func (c *Cmd) Pid() int {
	if c.call == nil {
		return 0
	}
	return c.call.sandbox.init.Pid()
}

// Report returns the report, which is complete once Wait or Run has returned.
// It is nil if the command was not started.
func (c *Cmd) Report() *Report {
	if c.call == nil {
		return nil
	}
	return &c.call.report
}
