package mcp

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	wire "github.com/mark3labs/mcp-go/mcp"

	"github.com/spawnguard/spawnguard/guard"
	"github.com/spawnguard/spawnguard/nsjail"
)

const (
	// maxJobWait stays under the minute after which clients give a call up.
	maxJobWait       = 50 * time.Second
	jobWritePatience = 5 * time.Second
)

func (s *Server) jobTools() []*tool {
	id := aString("The job's id, from job_start.")
	return []*tool{{
		name: "job_start",
		description: fmt.Sprintf("Start an allowed command in the background, without a shell, and return its id. Up to %d jobs run at once. ", maxClientRunning) +
			s.describeCommands(false) + " " + s.describeSandbox(),
		input: objectOf(properties{
			"command": aString("An allowed command's name."), "args": stringList(aboutArgs), "cwd": aString(aboutCwd), "env": stringMap(aboutEnv),
			"toolName":  aString("The registration that allows the command, if the policy does not name it."),
			"timeoutMs": anInteger(1, "A shorter timeout than the server's for jobs, in milliseconds."),
		}, "command"),
		hints: hints(false, true), run: with(jobStart), fail: failPlainly,
	}, {
		name: "job_read",
		description: "Read a job's state and up to 64 KiB of each stream. To go on, pass nextOffset and nextStderrOffset as the offsets. " +
			"The last 1 MiB of each stream is kept.",
		input: objectOf(properties{
			"id": id, "offset": anInteger(0, "Where to start in stdout, in bytes."), "stderrOffset": anInteger(0, "Where to start in stderr, in bytes."),
			"waitMs": anInteger(0, fmt.Sprintf("How long to wait for new output or the job's end, up to %d.", maxJobWait.Milliseconds())),
		}, "id"),
		hints: hints(true, false), run: with(jobRead), fail: failPlainly,
	}, {
		name:        "job_write",
		description: "Write to a job's standard input.",
		input:       objectOf(properties{"id": id, "stdin": aString("The text, with any newline that it needs."), "close": aBool("Then end the input.")}, "id"),
		hints:       hints(false, true), run: with(jobWrite), fail: failPlainly,
	}, {
		name:        "job_list",
		description: "List this client's jobs, running and ended.",
		input:       objectOf(properties{}),
		hints:       hints(true, false), run: jobList, fail: failPlainly,
	}, {
		name:        "job_stop",
		description: "End a job and every process that it started. Its output can still be read.",
		input:       objectOf(properties{"id": id}, "id"),
		hints:       hints(false, true), run: with(jobStop), fail: failPlainly,
	}}
}

type jobID struct {
	ID string `json:"id"`
}

// jobState is what every job tool says of a job.
type jobState struct {
	jobID
	Command string `json:"command"`
	// State is running, exited, stopped, timed-out or failed.
	State      string         `json:"state"`
	ExitCode   *int           `json:"exitCode,omitempty"`
	Error      string         `json:"error,omitempty"`
	DurationMs float64        `json:"durationMs"`
	Sandbox    *nsjail.Report `json:"sandbox,omitempty"`
}

func (j *job) state() jobState {
	state := jobState{jobID: jobID{j.id}, Command: clip(strings.TrimSpace(j.command.Program + " " + strings.Join(j.command.Args, " "))), State: "running"}
	if j.running() {
		state.DurationMs = milliseconds(time.Since(j.began))
		return state
	}
	if j.result != nil {
		state.ExitCode, state.DurationMs, state.Sandbox = new(status(j.result.Report)), milliseconds(j.result.Duration), j.result.Report
	}
	switch {
	case j.stopped == nil:
		state.State = "exited"
	case errors.Is(j.stopped, context.Canceled):
		state.State = "stopped"
	case errors.Is(j.stopped, nsjail.ErrTimeout):
		state.State = "timed-out"
	default:
		state.State, state.Error = "failed", errorText(j.stopped)
	}
	return state
}

type jobStartArguments struct {
	namedTool
	stageArguments
	Cwd       string            `json:"cwd"`
	Env       map[string]string `json:"env"`
	TimeoutMs float64           `json:"timeoutMs"`
}

func jobStart(c *call, a jobStartArguments) (*wire.CallToolResult, error) {
	request := c.newRequest(a.Cwd, nil, guard.Command{Rule: a.ToolName, Program: a.Command, Args: a.Args})
	request.Env, request.Timeout = a.Env, duration(a.TimeoutMs, time.Millisecond)
	request.Approve = func(_ context.Context, question string) error {
		return c.approve(question+"\nIt runs in the background, and can be sent input later without asking again.", nil)
	}
	j, err := c.startJob(request)
	if err != nil {
		return nil, err
	}
	return jsonResult(j.state())
}

type jobReadArguments struct {
	jobID
	Offset       float64 `json:"offset"`
	StderrOffset float64 `json:"stderrOffset"`
	WaitMs       float64 `json:"waitMs"`
}

type jobOutput struct {
	Stdout           string `json:"stdout"`
	Stderr           string `json:"stderr"`
	NextOffset       int64  `json:"nextOffset"`
	NextStderrOffset int64  `json:"nextStderrOffset"`
	// SkippedBytes were asked for, and are no longer kept.
	SkippedBytes int64 `json:"skippedBytes"`
	// More says that there is output after this already.
	More bool `json:"more"`
	jobState
}

func jobRead(c *call, a jobReadArguments) (*wire.CallToolResult, error) {
	j, err := c.server.jobs.find(c.client, a.ID)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(c.ctx, min(duration(a.WaitMs, time.Millisecond), maxJobWait))
	defer cancel()
	const farthest = 1 << 53
	for {
		output, changed := j.read(int64(min(a.Offset, farthest)), int64(min(a.StderrOffset, farthest)))
		if output.Stdout != "" || output.Stderr != "" || output.State != "running" || ctx.Err() != nil {
			return jsonResult(output)
		}
		select {
		case <-changed:
		case <-j.done:
		case <-ctx.Done():
		}
	}
}

func (j *job) read(offset, stderrOffset int64) (jobOutput, <-chan struct{}) {
	// The state comes first: a job that has ended has written everything.
	output := jobOutput{jobState: j.state()}
	ended := output.State != "running"
	j.mu.Lock()
	defer j.mu.Unlock()
	var skipped int64
	output.Stdout, output.NextOffset, output.SkippedBytes = j.stdout.read(offset, ended)
	output.Stderr, output.NextStderrOffset, skipped = j.stderr.read(stderrOffset, ended)
	output.SkippedBytes += skipped
	output.More = output.NextOffset < j.stdout.end() || output.NextStderrOffset < j.stderr.end()
	return output, j.changed
}

type jobWriteArguments struct {
	jobID
	Stdin string `json:"stdin"`
	Close bool   `json:"close"`
}

func jobWrite(c *call, a jobWriteArguments) (*wire.CallToolResult, error) {
	j, err := c.server.jobs.find(c.client, a.ID)
	if err != nil {
		return nil, c.refuse(guard.Command{}, err)
	}
	if err := c.guard.Record(c.tool.name, j.command, nil); err != nil {
		return nil, err
	}
	written := 0
	if a.Stdin != "" {
		if written, err = j.write(a.Stdin, jobWritePatience); err != nil {
			return nil, err
		}
	}
	if a.Close {
		_ = j.stdin.Close() // it may be closed already
	}
	return jsonResult(struct {
		WrittenBytes int `json:"writtenBytes"`
		jobState
	}{written, j.state()})
}

func jobList(c *call) (*wire.CallToolResult, error) {
	states := []jobState{}
	for _, j := range c.server.jobs.where(func(j *job) bool { return j.owner == c.client }) {
		state := j.state()
		state.Sandbox = nil
		states = append(states, state)
	}
	return jsonResult(struct {
		Jobs []jobState `json:"jobs"`
	}{states})
}

func jobStop(c *call, a jobID) (*wire.CallToolResult, error) {
	j, err := c.server.jobs.find(c.client, a.ID)
	if err != nil {
		return nil, c.refuse(guard.Command{}, err)
	}
	j.stop()
	select {
	case <-j.done:
	case <-c.ctx.Done():
	}
	return jsonResult(j.state())
}
