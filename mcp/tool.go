package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	wire "github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/spawnguard/spawnguard/guard"
	"github.com/spawnguard/spawnguard/internal/printable"
)

// A tool is what a client can call.
type tool struct {
	name, description string
	input             *schema
	hints             wire.ToolAnnotation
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
	*client
	ctx     context.Context
	tool    *tool
	request *wire.CallToolRequest
}

// with gives a tool its arguments as a struct.
func with[Arguments any](run func(*call, Arguments) (*wire.CallToolResult, error)) func(*call) (*wire.CallToolResult, error) {
	return func(c *call) (*wire.CallToolResult, error) {
		var arguments Arguments
		if raw := c.request.Params.RawArguments; len(raw) > 0 {
			if err := json.Unmarshal(raw, &arguments); err != nil {
				return nil, c.refuse(guard.Command{}, fmt.Errorf("invalid arguments: %w", err))
			}
		}
		return run(c, arguments)
	}
}

func (s *Server) handle(ctx context.Context, t *tool, request *wire.CallToolRequest) *wire.CallToolResult {
	from, _ := ctx.Value(originKey{}).(origin)
	if from.client == nil || !from.client.enter() {
		return plainFailure(errors.New("the session has ended; start a new one"))
	}
	if from.connection != nil {
		ctx = context.WithoutCancel(ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(from.client.ctx, cancel)()
	if from.connection != nil {
		defer context.AfterFunc(from.connection, cancel)()
	}
	c := &call{from.client, ctx, t, request}
	defer c.reportProgress()()
	// This comes before the end of progress, which waits for a client that does not read.
	defer c.leave()

	began := s.metrics.begin()
	result, err := c.run()
	s.metrics.end(t.name, began, result, err)
	if asking, ok := errors.AsType[*inputRequired](err); ok {
		return asking.result
	} else if err != nil {
		return t.fail(c, err)
	}
	return result
}

func (c *call) run() (*wire.CallToolResult, error) {
	if c.server.stopping.Load() {
		return nil, c.refuse(guard.Command{}, errors.New("the server is stopping; connect again and repeat the call"))
	}
	arguments := c.request.Params.Arguments
	if arguments == nil {
		arguments = map[string]any{}
	}
	if err := c.tool.input.check(arguments); err != nil {
		return nil, c.refuse(guard.Command{}, fmt.Errorf("invalid arguments: %s", printable.Line(strings.TrimLeft(err.Error(), ". "))))
	}
	return c.tool.run(c)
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
	request.Approve = func(_ context.Context, question string) error { return c.approve(question, stdin) }
	if stdin != nil {
		request.Stdin = bytes.NewBufferString(*stdin)
	}
	return request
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

func (c *call) notify(method string, params map[string]any) {
	if session, ok := server.ClientSessionFromContext(c.ctx).(*stdioSession); ok {
		session.notify(method, params)
		return
	}
	_ = c.server.protocol.SendNotificationToClient(c.ctx, method, params) // a slow client may miss some
}

// duration converts a count from the wire, which may be too large for one.
func duration(count float64, unit time.Duration) time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	return time.Duration(min(count*float64(unit), float64(century)))
}
