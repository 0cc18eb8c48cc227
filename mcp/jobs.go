package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	wire "github.com/mark3labs/mcp-go/mcp"

	"github.com/spawnguard/spawnguard/guard"
	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/nsjail"
)

// A job is a request whose output outlives the call that started it.
type job struct {
	id       string
	starter  *client
	guard    *guard.Guard
	commands []guard.Command
	began    time.Time
	// background jobs count against their quota, and take input through stdin.
	background, dryRun bool
	stop               context.CancelFunc
	stdin              *os.File
	// writing keeps one call's input in one piece, under its own deadline. It also
	// guards inputClosed.
	writing     chan struct{}
	inputClosed bool

	mu             sync.Mutex
	stdout, stderr jobStream
	// changed is closed, and replaced, when there is new output.
	changed chan struct{}
	// isTask says that the client knows it as a task. Its result is then answer, or
	// else that of run with notes.
	isTask bool
	answer *wire.CallToolResult
	notes  []string

	// done is closed when the rest is set.
	done    chan struct{}
	ended   time.Time
	result  *guard.Result
	stopped error
}

// newJob keeps so many bytes of the end of each stream.
func (c *call) newJob(request *guard.Request, kept int) *job {
	j := &job{
		id: shortID(), starter: c.client, guard: c.guard, commands: request.Commands, began: time.Now(), background: request.Background, dryRun: request.DryRun,
		stop: func() {}, stdout: jobStream{most: kept}, stderr: jobStream{most: kept}, writing: make(chan struct{}, 1), changed: make(chan struct{}), done: make(chan struct{}),
	}
	request.Stdout, request.Stderr = jobWriter{j, &j.stdout}, jobWriter{j, &j.stderr}
	return j
}

func (j *job) run(ctx context.Context, request guard.Request) {
	if j.result, j.stopped = j.guard.Run(ctx, request); j.result != nil {
		boundReport(j.result.Report)
	}
}

func (j *job) finish() {
	j.ended = time.Now()
	close(j.done)
}

func (j *job) running() bool {
	select {
	case <-j.done:
		return false
	default:
		return true
	}
}

// detach returns once the request's command runs, or with why it does not.
func (c *call) detach(j *job, request guard.Request) error {
	ctx, stop := context.WithCancel(c.client.ctx)
	j.stop = stop
	release, err := c.admitJob(j, &request)
	if err != nil {
		stop()
		return c.refuse(j.commands[0], err)
	}
	started := make(chan struct{})
	request.Started = func() { close(started) }
	go func() {
		defer c.leave()
		defer context.AfterFunc(c.who.valid, stop)()
		j.run(ctx, request)
		stop()
		release()
		j.finish()
		c.trimJobs(c.owner)
	}()
	// A call that is cancelled never learns the id, so its job must not stay.
	defer context.AfterFunc(c.ctx, stop)()
	select {
	case <-started:
	case <-j.done:
		if j.result == nil {
			c.forgetJob(j)
			return j.stopped
		}
	}
	return nil
}

// write gives a job input, waiting a while for it to be read.
func (j *job) write(text []byte) (int, error) {
	_ = j.stdin.SetWriteDeadline(time.Now().Add(jobWritePatience)) // a closed pipe fails the write too
	written, err := j.stdin.Write(text)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return written, fmt.Errorf("job %s is not reading its input: it took the first %d of %d bytes; send the rest later", j.id, written, len(text))
	case err != nil:
		j.inputClosed = true
		return written, fmt.Errorf("job %s has ended or its input is closed; it took %d of %d bytes", j.id, written, len(text))
	}
	return written, nil
}

// openInput gives a background job a pipe, with the request's own input at its start.
func (j *job) openInput(request *guard.Request) (closeInput func(), err error) {
	input, stdin, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	if j.stdin = stdin; request.Stdin != nil {
		j.writing <- struct{}{}
		go func(first io.Reader) {
			defer func() { <-j.writing }()
			_, _ = io.Copy(stdin, first) // the command need not read it all
		}(request.Stdin)
	}
	request.Stdin = input
	return func() { _, _ = input.Close(), stdin.Close() }, nil
}

type jobID struct {
	ID string `json:"id"`
}

// The states of a job.
const (
	running, exited, stopped = "running", "exited", "stopped"
	timedOut, failed, lost   = "timed-out", "failed", "lost"
)

// jobState is what every job tool says of a job.
type jobState struct {
	jobID
	Command    string         `json:"command"`
	State      string         `json:"state"`
	ExitCode   *int           `json:"exitCode,omitempty"`
	Error      string         `json:"error,omitempty"`
	DurationMs float64        `json:"durationMs"`
	Sandbox    *nsjail.Report `json:"sandbox,omitempty"`
}

func (j *job) commandLine() string {
	var words []string
	for _, command := range j.commands {
		words = append(append(words, string(command.Join), command.Program), command.Args...)
	}
	return printable.Clip(strings.TrimSpace(strings.Join(words, " ")))
}

func (j *job) state() jobState {
	state := jobState{jobID: jobID{j.id}, Command: j.commandLine(), State: running}
	if j.running() {
		state.DurationMs = milliseconds(time.Since(j.began))
		return state
	}
	if j.result != nil {
		state.ExitCode, state.DurationMs, state.Sandbox = new(status(j.result.Report)), milliseconds(j.result.Duration), j.result.Report
	}
	switch {
	case j.stopped == nil:
		state.State = exited
	case errors.Is(j.stopped, context.Canceled):
		state.State = stopped
	case errors.Is(j.stopped, nsjail.ErrTimeout):
		state.State = timedOut
	default:
		state.State, state.Error = failed, errorText(j.stopped)
	}
	return state
}
