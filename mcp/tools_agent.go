package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	wire "github.com/mark3labs/mcp-go/mcp"

	"github.com/spawnguard/spawnguard/guard"
)

const instructions = "Use run for commands, process for those in the background and for the rest of long output, and edit for files. " +
	"All work in a sandbox under the operator's policy. A refusal or a notice says what would allow the action: tell the user, and do not work around it."

const (
	// agentKeptBytes of each stream can be paged.
	agentKeptBytes = 16 << 20
	// replyPause is the silence after which a program is taken to have answered.
	replyPause = 150 * time.Millisecond
)

// agentTools are few and short, since a model reads them in every conversation.
func (b *toolbox) agentTools() []*tool {
	text, number, flag := aString(""), &schema{Type: "integer"}, aBool("")
	output := func(more properties) *schema {
		more["error"], more["notices"], more["diff"] = text, stringList(""), text
		return objectOf(more)
	}
	dryRun, runs := aBool("Change no file; return a diff."), b.commandHints(false)
	return []*tool{{
		name: "run",
		description: "Run a command, given as a list of words. There is no shell: no quoting, globs, variables or cd. " +
			"A word that is exactly |, &&, ||, ;, <, >, >>, 2>, 2>> or 2>&1 works as in one. " + b.describeCommands(false) + " " + b.describeSandbox(),
		input: objectOf(properties{
			"command": stringList(`Such as ["grep","-rn","a b","src"].`), "cwd": aString("Default: the first root."), "stdin": text,
			"timeoutMs": anInteger(1, "Can only shorten the limit."), "dryRun": dryRun,
			"background": aBool("Return at once, with an id for process."), "tty": aBool("Give it a terminal, for a REPL or a prompt. Use with background."),
		}, "command"),
		output: output(properties{"stdout": text, "stderr": text, "exitCode": number, "id": text, "state": text, "omittedBytes": number}),
		hints:  runs, asTask: true, run: with(agentRun), fail: failPlainly,
	}, {
		name:        "process",
		description: "Read, write to, list or stop background commands, or page through long output. read, write and stop return the output since the last read.",
		input: objectOf(properties{
			"action": oneOf("", "read", "write", "list", "stop"), "id": aString("From run."),
			"stdin": aString(`To write; end a line with \n.`), "close": aBool("After writing, end the input."),
			"offset": anInteger(0, "Read stdout from this byte."), "stderrOffset": anInteger(0, ""), "waitMs": anInteger(0, "For output. Default: 1000."),
		}, "action"),
		output: output(properties{
			"stdout": text, "stderr": text, "exitCode": number, "id": text, "state": text, "more": flag, "nextOffset": number, "nextStderrOffset": number,
			"processes": {Type: "array", Items: objectOf(properties{"id": text, "command": text, "state": text, "exitCode": number})},
		}),
		hints: runs, run: with(agentProcess), fail: failPlainly,
	}, {
		name:        "edit",
		description: "Read or create a text file in the roots, or replace text in one." + b.describeEditing(),
		input: objectOf(properties{
			"action": oneOf("", "read", "create", "replace"), "path": text,
			"line": anInteger(1, "read: the first line."), "lines": anInteger(1, "read: how many."),
			"content": aString("create: the text."), "overwrite": aBool("create: even if the file exists."),
			"oldText": aString("replace: exact text that occurs once."), "newText": text, "all": aBool("replace: every occurrence."), "dryRun": dryRun,
		}, "action", "path"),
		output: output(properties{"content": text, "totalLines": number, "nextLine": number, "bytes": number, "replacements": number}),
		hints:  b.editHints(), run: with(agentEdit), fail: failPlainly,
	}}
}

// An agentOutput is the result of run or process. Of the sandbox's report it has only
// the notices, which a model can act on.
type agentOutput struct {
	Stdout           string   `json:"stdout"`
	Stderr           string   `json:"stderr"`
	ExitCode         *int     `json:"exitCode,omitempty"`
	ID               string   `json:"id,omitempty"`
	State            string   `json:"state,omitempty"`
	OmittedBytes     int64    `json:"omittedBytes,omitempty"`
	More             bool     `json:"more,omitempty"`
	NextOffset       *int64   `json:"nextOffset,omitempty"`
	NextStderrOffset *int64   `json:"nextStderrOffset,omitempty"`
	Diff             *string  `json:"diff,omitempty"`
	Error            string   `json:"error,omitempty"`
	Notices          []string `json:"notices,omitempty"`
}

// take adds how a job has ended, if it has.
func (a *agentOutput) take(state jobState) {
	a.ExitCode, a.Error = state.ExitCode, state.Error
	switch report := state.Sandbox; {
	case state.State == timedOut:
		a.Error = "the command timed out"
	case state.State == exited && report != nil && report.Signal != nil:
		a.Notices = append(a.Notices, "killed by "+*report.Signal)
	}
	if state.Sandbox != nil {
		a.Notices = append(a.Notices, denialLines(state.Sandbox)...)
	}
}

// result has all of it in the text too, which is all that some clients show the model.
func (a *agentOutput) result(isError bool) *wire.CallToolResult {
	var text strings.Builder
	add := func(wanted bool, part string) {
		if wanted && text.Len() > 0 && !strings.HasSuffix(text.String(), "\n") {
			text.WriteString("\n")
		}
		if wanted {
			text.WriteString(part)
		}
	}
	add(a.Stdout != "", a.Stdout)
	add(a.Stderr != "", "[stderr]\n"+a.Stderr)
	add(a.Error != "", "["+a.Error+"]")
	add(a.State != "", fmt.Sprintf("[process %s: %s]", a.ID, a.State))
	add(a.More, "[there is more; read again]")
	if a.ExitCode != nil {
		add(*a.ExitCode != 0 || text.Len() == 0 || a.State != "", exitText(*a.ExitCode))
	}
	if a.Diff != nil {
		add(true, diffText(*a.Diff))
	}
	add(len(a.Notices) > 0, noticeText(a.Notices))
	return &wire.CallToolResult{Content: textItems(text.String()), StructuredContent: a, IsError: isError}
}

type runArguments struct {
	Command    []string `json:"command"`
	Cwd        string   `json:"cwd"`
	Stdin      *string  `json:"stdin"`
	TimeoutMs  float64  `json:"timeoutMs"`
	DryRun     bool     `json:"dryRun"`
	Background bool     `json:"background"`
	TTY        bool     `json:"tty"`
}

func agentRun(c *call, a runArguments) (*wire.CallToolResult, error) {
	request, err := c.parseRequest(a.Cwd, a.Stdin, a.Command)
	if err != nil {
		return nil, err
	}
	request.Timeout, request.DryRun, request.Terminal = duration(a.TimeoutMs, time.Millisecond), a.DryRun, a.TTY
	if a.Background {
		c.inBackground(&request, a.Stdin)
	}
	j := c.newJob(&request, agentKeptBytes)
	if !a.Background && !c.mayMakeTask() {
		j.run(c.ctx, request)
		if j.finish(); j.result == nil {
			return nil, j.stopped
		}
		return j.runResult(j.isLong() && c.keepJob(j) == nil, c.takeNotes()), nil
	}
	if err := c.detach(j, request); err != nil {
		return nil, err
	}
	if a.Background {
		started := (&agentOutput{ID: j.id, State: running, Notices: c.takeNotes()}).result(false)
		if c.asksForTask() {
			c.replyWithTask(j, started)
		}
		return started, nil
	}
	if !c.asksForTask() && j.endsSoon(c.ctx) {
		if !j.isLong() {
			c.forgetJob(j)
		}
		return j.runResult(true, c.takeNotes()), nil
	}
	c.replyWithTask(j, nil)
	return &wire.CallToolResult{}, nil
}

// endsSoon stops the job if the call is cancelled, since nobody would learn its id.
func (j *job) endsSoon(ctx context.Context) bool {
	defer context.AfterFunc(ctx, j.stop)()
	select {
	case <-j.done:
		return true
	case <-time.After(taskPatience):
		return false
	}
}

func (j *job) isLong() bool { return j.stdout.end() > pageBytes || j.stderr.end() > pageBytes }

// runResult is for a job that has ended. If it is kept, its output can be paged.
func (j *job) runResult(kept bool, notes []string) *wire.CallToolResult {
	output := &agentOutput{Notices: slices.Clone(notes)}
	j.mu.Lock()
	defer j.mu.Unlock()
	show := func(s *jobStream, offset string) string {
		first, last, between := s.ends()
		if s.unread = cmp.Or(s.unread, int64(len(first))); between == 0 {
			return string(first)
		}
		remedy := ""
		if output.OmittedBytes += between; kept {
			output.ID, remedy = j.id, fmt.Sprintf("; to see them, use process to read id %s from %s %d", j.id, offset, len(first))
		}
		return fmt.Sprintf("%s\n[… %d bytes left out%s …]\n%s", first, between, remedy, last)
	}
	output.Stdout, output.Stderr = show(&j.stdout, "offset"), show(&j.stderr, "stderrOffset")
	if output.take(j.state()); errors.Is(j.stopped, context.Canceled) {
		output.Error = "the command was stopped"
	}
	if j.dryRun && j.result != nil {
		output.Diff = new(captured(j.result.Diff).text())
	}
	return output.result(j.stopped != nil)
}

type processArguments struct {
	Action string `json:"action"`
	jobID
	Stdin        *string  `json:"stdin"`
	Close        bool     `json:"close"`
	Offset       *float64 `json:"offset"`
	StderrOffset *float64 `json:"stderrOffset"`
	WaitMs       *float64 `json:"waitMs"`
}

func agentProcess(c *call, a processArguments) (*wire.CallToolResult, error) {
	reading := []string{"id", "offset", "stderrOffset", "waitMs"}
	takes := map[string][]string{"read": reading, "stop": reading, "write": append(reading, "stdin", "close")}
	if err := c.takesOnly(a.Action, takes[a.Action]...); err != nil {
		return nil, err
	}
	switch {
	case a.Action == "list":
		return listProcesses(c)
	case a.ID == "":
		return nil, c.refuseArguments("id is required to " + a.Action)
	case a.Action == "write" && a.Stdin == nil && !a.Close:
		return nil, c.refuseArguments("stdin or close is required to write")
	}
	wanted := order{
		ID: a.ID, Stop: a.Action == "stop", Close: a.Close, Read: pageBytes, Offset: offsetOf(a.Offset), StderrOffset: offsetOf(a.StderrOffset),
		Wait: c.waitFor(*cmp.Or(a.WaitMs, new(1000.0))), Quiet: replyPause,
	}
	if a.Action == "write" {
		wanted.Writer, wanted.Stdin = c.tool.name, []byte(*cmp.Or(a.Stdin, new("")))
	}
	o, err := c.orderJob(wanted)
	if err != nil {
		return nil, err
	}
	read := o.Output
	output := &agentOutput{
		Stdout: read.Stdout, Stderr: read.Stderr, ID: read.ID, State: read.State, More: read.More,
		NextOffset: &read.NextOffset, NextStderrOffset: &read.NextStderrOffset, Notices: c.takeNotes(),
	}
	if read.SkippedBytes > 0 {
		output.Notices = append(output.Notices, fmt.Sprintf("the %d bytes before this are no longer kept", read.SkippedBytes))
	}
	if !read.More {
		output.Diff = o.Diff
	}
	output.take(read.jobState)
	return output.result(false), nil
}

func listProcesses(c *call) (*wire.CallToolResult, error) {
	type process struct {
		jobID
		Command  string `json:"command"`
		State    string `json:"state"`
		ExitCode *int   `json:"exitCode,omitempty"`
	}
	all, err := c.allJobs(c.ctx)
	if err != nil {
		return nil, err
	}
	listed := struct {
		Processes []process `json:"processes"`
	}{[]process{}}
	for _, o := range all {
		listed.Processes = append(listed.Processes, process{o.Output.jobID, o.Output.Command, o.Output.State, o.Output.ExitCode})
	}
	return jsonResult(listed)
}

// parseRequest reads a command line that is a list of words.
func (c *call) parseRequest(dir string, stdin *string, words []string) (guard.Request, error) {
	commands, err := guard.ParseCommands(words)
	if err != nil {
		var whole guard.Command
		if len(words) > 0 {
			whole = guard.Command{Program: words[0], Args: words[1:]}
		}
		return guard.Request{}, c.refuse(whole, err)
	}
	return c.newRequest(dir, stdin, commands...), nil
}
