// Package mcp serves a [guard.Guard] as Model Context Protocol tools, on stdio
// or streamable HTTP. The tools only translate: guard makes every decision.
package mcp

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	wire "github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/spawnguard/spawnguard/guard"
	"github.com/spawnguard/spawnguard/internal/memo"
	"github.com/spawnguard/spawnguard/internal/version"
	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/profiles"
)

// The tool sets that no policy selects.
const (
	// JobTools run commands in the background.
	JobTools profiles.ToolSet = "jobs"
	// AgentTools are run, process and edit.
	AgentTools profiles.ToolSet = "agent"
)

// Options adjust a [Server].
type Options struct {
	// ToolSets, unless empty, replace the policy's.
	ToolSets []profiles.ToolSet
	// Warn, unless nil, receives what the operator should know, a line at a time.
	Warn func(line string)
}

// A Server offers tools to clients.
type Server struct {
	current  atomic.Pointer[generation]
	tokens   tokenTable
	sets     []profiles.ToolSet
	warn     func(string)
	protocol *server.MCPServer
	metrics  *metrics
	// stopping refuses new calls.
	stopping atomic.Bool
	// probe reports on a trial sandbox, once.
	probe func() (*nsjail.Report, error)
}

// A generation is one version of the policy.
type generation struct {
	guard *guard.Guard
	// toolboxes are by a user's policy.
	toolboxes memo.Map[*profiles.Policy, *toolbox]
	replaced  chan struct{}
}

// New returns a server for g, which stays the caller's to close.
func New(g *guard.Guard, options Options) (*Server, error) {
	s := &Server{sets: options.ToolSets, warn: options.Warn, metrics: newMetrics()}
	s.current.Store(&generation{guard: g, replaced: make(chan struct{})})
	if len(s.sets) == 0 {
		s.sets = g.Policy().ToolSets
	}
	if len(s.sets) == 0 {
		s.sets = []profiles.ToolSet{profiles.GuardTools}
	}
	if s.warn == nil {
		s.warn = func(string) {}
	}
	s.probe, s.protocol = sync.OnceValues(s.probeSandbox), s.newProtocol()
	if _, _, err := s.viewOf(guard.Caller{}); err != nil {
		return nil, err
	}
	return s, nil
}

// SetPolicy puts a policy in force for new calls, as [guard.Guard.WithPolicy] does.
func (s *Server) SetPolicy(policy *profiles.Policy) error {
	g, err := s.current.Load().guard.WithPolicy(policy)
	if err == nil {
		close(s.current.Swap(&generation{guard: g, replaced: make(chan struct{})}).replaced)
	}
	return err
}

// viewOf returns the guard and the tools as a caller has them now.
func (s *Server) viewOf(caller guard.Caller) (*guard.Guard, *toolbox, error) {
	current := s.current.Load()
	g, err := current.guard.For(caller)
	if err != nil {
		return nil, nil, err
	}
	tools, err := current.toolboxes.Get(g.Policy(), func() (*toolbox, error) { return newToolbox(g.Policy(), s.sets) })
	return g, tools, err
}

func (s *Server) offers(set profiles.ToolSet) bool { return slices.Contains(s.sets, set) }

// newProtocol leaves the methods of MCP to mcp-go. Each user has tools of their
// own, so it is told of only one, which stands for them all.
func (s *Server) newProtocol() *server.MCPServer {
	const standIn = "tool"
	hooks := &server.Hooks{}
	hooks.AddAfterInitialize(func(ctx context.Context, _ any, request *wire.InitializeRequest, result *wire.InitializeResult) {
		x := exchangeIn(ctx)
		x.handshake.Store(&handshake{Version: result.ProtocolVersion, CanAsk: canAsk(request.Params.Capabilities)})
		result.Capabilities.Tools.ListChanged = x.lasts
		if result.Capabilities.Extensions = nil; s.offers(AgentTools) && result.ProtocolVersion == wire.ProtocolVersion20251125 {
			result.Capabilities.Tasks = wire.NewTasksCapability()
		}
	})
	hooks.AddAfterDiscover(func(_ context.Context, _ any, _ *wire.DiscoverRequest, result *wire.DiscoverResult) {
		if s.offers(AgentTools) {
			result.Capabilities.Extensions = map[string]any{tasksExtension: struct{}{}}
		}
	})
	hooks.AddAfterListTools(func(ctx context.Context, _ any, _ *wire.ListToolsRequest, result *wire.ListToolsResult) {
		result.Tools = exchangeIn(ctx).tools.listing
	})
	hooks.AddBeforeCallTool(func(ctx context.Context, _ any, request *wire.CallToolRequest) {
		exchangeIn(ctx).toolName, request.Params.Name = request.Params.Name, standIn
	})
	options := []server.ServerOption{server.WithToolCapabilities(false), server.WithHooks(hooks), server.WithRecovery()}
	if s.offers(AgentTools) {
		options = append(options, server.WithInstructions(instructions))
	}
	protocol := server.NewMCPServer("spawnguard", version.Number, options...)
	protocol.AddTool(wire.NewTool(standIn), func(ctx context.Context, request wire.CallToolRequest) (*wire.CallToolResult, error) {
		return exchangeIn(ctx).callTool(ctx, &request)
	})
	return protocol
}
