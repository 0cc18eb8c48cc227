package mcp

import (
	"errors"
	"fmt"
	"time"

	wire "github.com/mark3labs/mcp-go/mcp"

	"github.com/spawnguard/spawnguard/guard"
)

// jobKeptBytes is how much of the end of each stream a job keeps.
const jobKeptBytes = 1 << 20

func (b *toolbox) jobTools() []*tool {
	id, runs := aString("The job's id, from job_start."), b.commandHints(false)
	return []*tool{{
		name: "job_start",
		description: fmt.Sprintf("Start an allowed command in the background, without a shell, and return its id. Up to %d jobs run at once. ", b.maxJobs()) +
			b.describeCommands(false) + " " + b.describeSandbox(),
		input: objectOf(properties{
			"command": aString("An allowed command's name."), "args": stringList(aboutArgs), "cwd": aString(aboutCwd), "env": stringMap(aboutEnv),
			"toolName":  aString("The registration that allows the command, if the policy does not name it."),
			"timeoutMs": anInteger(1, "A shorter timeout than the server's for jobs, in milliseconds."),
		}, "command"),
		hints: runs, run: with(jobStart), fail: failPlainly,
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
		hints:       runs, run: with(jobWrite), fail: failPlainly,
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
	c.inBackground(&request, nil)
	j := c.newJob(&request, jobKeptBytes)
	if err := c.detach(j, request); err != nil {
		return nil, err
	}
	return jsonResult(j.state())
}

// orderJob records an order that would have changed a job, had there been one.
func (c *call) orderJob(wanted order) (outcome, error) {
	o, err := c.order(c.ctx, wanted)
	if errors.Is(err, errNoJob) && (wanted.Stop || wanted.Writer != "") {
		err = c.refuse(guard.Command{}, err)
	}
	return o, err
}

type jobReadArguments struct {
	jobID
	Offset       float64 `json:"offset"`
	StderrOffset float64 `json:"stderrOffset"`
	WaitMs       float64 `json:"waitMs"`
}

func jobRead(c *call, a jobReadArguments) (*wire.CallToolResult, error) {
	o, err := c.orderJob(order{ID: a.ID, Read: maxTextBytes, Offset: offsetOf(&a.Offset), StderrOffset: offsetOf(&a.StderrOffset), Wait: c.waitFor(a.WaitMs)})
	if err != nil {
		return nil, err
	}
	return jsonResult(o.Output)
}

type jobWriteArguments struct {
	jobID
	Stdin string `json:"stdin"`
	Close bool   `json:"close"`
}

func jobWrite(c *call, a jobWriteArguments) (*wire.CallToolResult, error) {
	o, err := c.orderJob(order{ID: a.ID, Writer: c.tool.name, Stdin: []byte(a.Stdin), Close: a.Close})
	if err != nil {
		return nil, err
	}
	return jsonResult(struct {
		WrittenBytes int `json:"writtenBytes"`
		jobState
	}{o.Written, o.Output.jobState})
}

func jobList(c *call) (*wire.CallToolResult, error) {
	all, err := c.allJobs(c.ctx)
	if err != nil {
		return nil, err
	}
	states := []jobState{}
	for _, o := range all {
		o.Output.Sandbox = nil
		states = append(states, o.Output.jobState)
	}
	return jsonResult(struct {
		Jobs []jobState `json:"jobs"`
	}{states})
}

func jobStop(c *call, a jobID) (*wire.CallToolResult, error) {
	o, err := c.orderJob(order{ID: a.ID, Stop: true})
	if err != nil {
		return nil, err
	}
	return jsonResult(o.Output.jobState)
}
