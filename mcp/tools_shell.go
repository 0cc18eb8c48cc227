package mcp

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	wire "github.com/mark3labs/mcp-go/mcp"

	"github.com/spawnguard/spawnguard/nsjail"
)

// shellTools is mcp-shell-server's one tool.
func (b *toolbox) shellTools() []*tool {
	timeout := "A shorter timeout than the policy's, in seconds."
	if b.policy.MaxTimeout > 0 {
		timeout = fmt.Sprintf("The timeout in seconds. Default: %v; at most %v.", b.policy.Timeout.Seconds(), b.policy.MaxTimeout.Seconds())
	}
	return []*tool{{
		name: "shell_execute",
		description: "Run commands given as a list of words. No shell reads them: there is no quoting, globbing, expansion or cd. " +
			"A word that is exactly |, &&, ||, ;, <, >, >>, 2>, 2>> or 2>&1 works as in a shell. " +
			b.describeCommands(false) + " " + b.describeSandbox(),
		input: objectOf(properties{
			"command":   stringList(`The words, such as ["grep", "-r", "a b", ".", "|", "wc", "-l"].`),
			"stdin":     aString(aboutStdin),
			"directory": aString("The working directory, inside the roots."),
			"timeout":   anInteger(1, timeout),
			"dryRun":    aBool(aboutDryRun),
		}, "command"),
		hints: b.commandHints(false), run: with(shellExecute), fail: failAsShell,
	}}
}

type shellArguments struct {
	Command   []string `json:"command"`
	Stdin     *string  `json:"stdin"`
	Directory string   `json:"directory"`
	Timeout   float64  `json:"timeout"`
	DryRun    bool     `json:"dryRun"`
}

type shellResult struct {
	streams
	Status        int            `json:"status"`
	ExecutionTime float64        `json:"execution_time"`
	Error         string         `json:"error,omitempty"`
	TimedOut      bool           `json:"timedOut"`
	Sandbox       *nsjail.Report `json:"sandbox,omitempty"`
}

const shellErrorPrefix = "Error executing command: "

func shellExecute(c *call, a shellArguments) (*wire.CallToolResult, error) {
	request, err := c.parseRequest(a.Directory, a.Stdin, a.Command)
	if err != nil {
		return nil, err
	}
	request.Timeout, request.DryRun = duration(a.Timeout, time.Second), a.DryRun
	f, err := c.execute(request)
	if err != nil {
		return nil, err
	}
	result := shellResult{Status: status(f.Report), ExecutionTime: f.Duration.Seconds(), TimedOut: f.Report.TimedOut, Sandbox: f.Report}
	var before, after string
	if f.stopped != nil {
		// The last command that ran may have succeeded, but the call has not.
		result.Error, result.Status = shellStopText(f), cmp.Or(result.Status, 1)
		before = shellErrorPrefix + result.Error
	} else if result.Status != 0 {
		after = exitText(result.Status)
	}
	texts := []string{before, f.stdout.text(), f.stderr.text(), after, f.diffText(a.DryRun), noticeText(denialLines(f.Report))}
	result.streams = f.fit(structuredOnly, a.DryRun, texts...)
	return &wire.CallToolResult{Content: textItems(texts...), StructuredContent: result, IsError: f.stopped != nil}, nil
}

func shellStopText(f *finished) string {
	switch {
	case errors.Is(f.stopped, nsjail.ErrTimeout):
		return fmt.Sprintf("Command timed out after %v seconds", f.Limits.Timeout.Seconds())
	case errors.Is(f.stopped, nsjail.ErrStdoutLimit):
		return fmt.Sprintf("stdout exceeded output limit of %d bytes", f.Limits.StdoutBytes)
	case errors.Is(f.stopped, nsjail.ErrStderrLimit):
		return fmt.Sprintf("stderr exceeded output limit of %d bytes", f.Limits.StderrBytes)
	}
	return errorText(f.stopped)
}

func failAsShell(_ *call, err error) *wire.CallToolResult {
	text := errorText(err)
	return &wire.CallToolResult{IsError: true, Content: textItems(shellErrorPrefix + text), StructuredContent: shellResult{Status: 1, Error: text}}
}
