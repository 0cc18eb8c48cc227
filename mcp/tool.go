package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	wire "github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/spawnguard/spawnguard/guard"
	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/profiles"
)

// A tool is what a client can call.
type tool struct {
	name, description string
	// output may be nil.
	input, output *schema
	// asTask says that a client may ask for a task in place of the result.
	asTask bool
	hints  wire.ToolAnnotation
	// run gets arguments that fit input.
	run func(*call) (*wire.CallToolResult, error)
	// fail shows an error in the way of the tool's set.
	fail func(*call, error) *wire.CallToolResult
}

func hints(readOnly, destructive bool) wire.ToolAnnotation {
	return wire.ToolAnnotation{ReadOnlyHint: &readOnly, DestructiveHint: &destructive}
}

// A call is one use of a tool.
type call struct {
	*exchange
	ctx     context.Context
	tool    *tool
	request *wire.CallToolRequest
	// notes tell the caller what was not done as it asked.
	notes []string
}

func (c *call) note(text string) { c.notes = append(c.notes, printable.Line(printable.Clip(text))) }

// takeNotes is for a tool whose result has a place for them. Others get them added.
func (c *call) takeNotes() (notes []string) {
	notes, c.notes = c.notes, nil
	return notes
}

// with gives a tool its arguments as a struct.
func with[Arguments any](run func(*call, Arguments) (*wire.CallToolResult, error)) func(*call) (*wire.CallToolResult, error) {
	return func(c *call) (*wire.CallToolResult, error) {
		var arguments Arguments
		if raw := c.request.Params.RawArguments; len(raw) > 0 {
			if err := json.Unmarshal(raw, &arguments); err != nil {
				return nil, c.refuseArguments(err.Error())
			}
		}
		return run(c, arguments)
	}
}

var (
	errSessionEnded = errors.New("the session has ended; start a new one")
	errStopping     = errors.New("the server is stopping; connect again and repeat the call")
)

func (x *exchange) callTool(ctx context.Context, request *wire.CallToolRequest) (*wire.CallToolResult, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c := &call{exchange: x, ctx: ctx, tool: x.tools.offered[x.toolName], request: request}
	switch {
	case c.tool == nil:
		return c.answerUnknownTool()
	case c.asksForTask() && !c.tool.asTask:
		return nil, server.NewHandlerError(protocolError{wire.METHOD_NOT_FOUND, c.tool.name + " cannot run as a task"})
	case !x.enter():
		return plainFailure(errSessionEnded), nil
	}
	defer context.AfterFunc(x.ctx, cancel)()
	defer context.AfterFunc(x.who.valid, cancel)()
	defer c.reportProgress()()
	// This comes before the end of progress, which waits for a client that does not read.
	defer c.leave()

	began := c.server.metrics.begin()
	result, err := c.run()
	c.server.metrics.end(c.tool.name, began, result, err)
	if asking, ok := errors.AsType[*inputRequired](err); ok {
		return asking.result, nil
	} else if err != nil {
		result = c.tool.fail(c, err)
	}
	if addNotices(result, c.takeNotes()); c.asksForTask() && c.task == nil {
		return result, c.wrapInTask(result)
	}
	return result, nil
}

// answerUnknownTool fails a call as the server that a tool set replaces did, in the
// versions of the protocol that it spoke, and otherwise as the protocol says.
func (c *call) answerUnknownTool() (*wire.CallToolResult, error) {
	unknown, disabled := protocolError{wire.INVALID_PARAMS, "unknown tool: " + printable.Clip(c.toolName)}, slices.Contains(c.tools.disabled, c.toolName)
	if disabled {
		unknown.message = fmt.Sprintf(`tool %s is disabled; add it to "enabledTools" in %s`, c.toolName, c.tools.policy.Origin)
	}
	_ = c.guard.Record(printable.Clip(c.toolName), guard.Command{}, unknown) // it is refused either way
	switch s := c.server; {
	case s.offers(AgentTools) || server.IsModernRequest(c.ctx):
	case disabled || s.offers(profiles.ScopedTools) && !s.offers(profiles.GuardTools):
		unknown.code = wire.METHOD_NOT_FOUND
	default:
		return plainFailure(unknown), nil
	}
	return nil, server.NewHandlerError(unknown)
}

// A protocolError is a JSON-RPC error in place of a tool's result.
type protocolError struct {
	code    int
	message string
}

func (e protocolError) Error() string { return e.message }

func (e protocolError) JSONRPCError() wire.JSONRPCError {
	return wire.JSONRPCError{JSONRPC: wire.JSONRPC_VERSION, Error: wire.JSONRPCErrorDetails{Code: e.code, Message: e.message}}
}

func (c *call) run() (*wire.CallToolResult, error) {
	if c.server.stopping.Load() {
		return nil, c.refuse(guard.Command{}, errStopping)
	}
	arguments := c.request.Params.Arguments
	if arguments == nil {
		arguments = map[string]any{}
	}
	var ignored []string
	if err := c.tool.input.check(arguments, &ignored); err != nil {
		return nil, c.refuseArguments(strings.TrimLeft(err.Error(), ". "))
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(ignored))) {
		c.note(fmt.Sprintf("ignored the unknown argument %.64q", name))
	}
	return c.tool.run(c)
}

// takesOnly refuses the arguments that are for another of a tool's actions, unless
// they are empty, as some models send them all.
func (c *call) takesOnly(action string, names ...string) error {
	for name, value := range c.request.GetArguments() {
		isEmpty := value == nil || value == "" || value == false || value == 0.0
		if c.tool.input.Properties[name] != nil && name != "action" && !slices.Contains(names, name) && !isEmpty {
			return c.refuseArguments(fmt.Sprintf("%s is not for the action %s", name, action))
		}
	}
	return nil
}

func (c *call) refuseArguments(fault string) error {
	return c.refuse(guard.Command{}, errors.New("invalid arguments: "+printable.Line(fault)))
}

// refuse records a call that failed before it could become a request for guard.
func (c *call) refuse(command guard.Command, refusal error) error {
	if err := c.guard.Record(c.tool.name, command, refusal); err != nil {
		return fmt.Errorf("%w; also, %w", refusal, err)
	}
	return refusal
}

// newRequest starts the guard request that every tool which runs commands makes.
func (c *call) newRequest(dir string, stdin *string, commands ...guard.Command) guard.Request {
	request := guard.Request{Tool: c.tool.name, Commands: commands, Dir: dir}
	request.Approve, request.Lowered = func(_ context.Context, question string) error { return c.approve(question, stdin) }, c.note
	if stdin != nil {
		request.Stdin = bytes.NewBufferString(*stdin)
	}
	return request
}

// inBackground makes a request a job's.
func (c *call) inBackground(request *guard.Request, stdin *string) {
	request.Background = true
	request.Approve = func(_ context.Context, question string) error {
		return c.approve(question+"\nIt runs in the background, and can be sent input later without asking again.", stdin)
	}
}

// progressInterval is also how long a call takes before it counts as long.
const progressInterval = time.Second

// reportProgress tells a client that asked for it that the call is alive, until
// the function that it returns is called.
func (c *call) reportProgress() (stop func()) {
	meta := c.request.Params.Meta
	if meta == nil || meta.ProgressToken == nil {
		return func() {}
	}
	var mu sync.Mutex
	var timer *time.Timer
	seconds, stopped := 0, false
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(progressInterval, func() {
		mu.Lock()
		defer mu.Unlock()
		if stopped || c.ctx.Err() != nil {
			return
		}
		seconds++
		c.notify(string(wire.MethodNotificationProgress), map[string]any{
			"progressToken": meta.ProgressToken, "progress": seconds, "message": fmt.Sprintf("%s: %d s so far", c.tool.name, seconds),
		})
		timer.Reset(progressInterval)
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		stopped = true
		timer.Stop()
	}
}

// duration converts a count from the wire, which may be too large for one.
func duration(count float64, unit time.Duration) time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	return time.Duration(min(count*float64(unit), float64(century)))
}
