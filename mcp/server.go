// Package mcp serves a [guard.Guard] as Model Context Protocol tools, on stdio
// or streamable HTTP. The tools only translate: guard makes every decision.
package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	wire "github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/spawnguard/spawnguard/guard"
	"github.com/spawnguard/spawnguard/internal/version"
	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/profiles"
)

// JobTools is the tool set for commands in the background. No policy selects it.
const JobTools profiles.ToolSet = "jobs"

// Options adjust a [Server].
type Options struct {
	// ToolSets, unless empty, replace the policy's.
	ToolSets []profiles.ToolSet
	// Warn, unless nil, receives what the operator should know, a line at a time.
	Warn func(line string)
}

// A Server offers tools to clients.
type Server struct {
	guard    *guard.Guard
	policy   *profiles.Policy
	sets     []profiles.ToolSet
	warn     func(string)
	protocol *server.MCPServer
	// offered has the tools by name; disabled, those that the policy leaves out.
	offered  map[string]*tool
	disabled []string
	jobs     jobTable
	metrics  *metrics
	// stopping refuses new calls.
	stopping atomic.Bool
	// probe reports on a trial sandbox, once.
	probe func() (*nsjail.Report, error)
}

// New returns a server for g, which stays the caller's to close.
func New(g *guard.Guard, options Options) (*Server, error) {
	s := &Server{guard: g, policy: g.Policy(), sets: options.ToolSets, warn: options.Warn, offered: map[string]*tool{}, metrics: newMetrics()}
	if len(s.sets) == 0 {
		s.sets = s.policy.ToolSets
	}
	if len(s.sets) == 0 {
		s.sets = []profiles.ToolSet{profiles.GuardTools}
	}
	if s.warn == nil {
		s.warn = func(string) {}
	}
	s.probe = sync.OnceValues(s.probeSandbox)
	hooks := &server.Hooks{}
	s.protocol = server.NewMCPServer("spawnguard", version.Number,
		server.WithToolCapabilities(false), server.WithHooks(hooks), server.WithRecovery())
	for _, set := range s.sets {
		tools, err := s.toolsOf(set)
		if err != nil {
			return nil, err
		}
		for _, t := range tools {
			if err := s.offer(t); err != nil {
				return nil, err
			}
		}
	}
	s.answerUnknownTools(hooks)
	return s, nil
}

func (s *Server) toolsOf(set profiles.ToolSet) ([]*tool, error) {
	switch set {
	case profiles.GuardTools:
		return append(s.guardTools(), auditTools()...), nil
	case profiles.ShellTools:
		return s.shellTools(), nil
	case profiles.ScopedTools:
		return s.scopedTools(), nil
	case JobTools:
		return s.jobTools(), nil
	}
	return nil, fmt.Errorf("unknown tool set %q: use guard, shell, scoped or jobs", set)
}

func (s *Server) offer(t *tool) error {
	if enabled := s.policy.EnabledTools; enabled != nil && !slices.Contains(enabled, t.name) && t.name != "get_policy" {
		s.disabled = append(s.disabled, t.name)
		return nil
	}
	input, err := json.Marshal(t.input)
	if err != nil {
		return err
	}
	s.offered[t.name] = t
	s.protocol.AddTool(wire.Tool{Name: t.name, Description: t.description, RawInputSchema: input, Annotations: t.hints},
		func(ctx context.Context, request wire.CallToolRequest) (*wire.CallToolResult, error) {
			return s.handle(ctx, t, &request), nil
		})
	return nil
}

// answerUnknownTools fails a call of an unknown tool as the server that a tool
// set replaces did. mcp-go has no hook for that, so such calls are sent to a tool
// that is never listed.
func (s *Server) answerUnknownTools(hooks *server.Hooks) {
	const standIn = "unknown"
	hooks.AddBeforeCallTool(func(_ context.Context, _ any, request *wire.CallToolRequest) {
		if name := request.Params.Name; s.offered[name] == nil {
			request.Params.Name, request.Params.Arguments = standIn, name
		}
	})
	hooks.AddAfterListTools(func(_ context.Context, _ any, _ *wire.ListToolsRequest, result *wire.ListToolsResult) {
		result.Tools = slices.DeleteFunc(result.Tools, func(t wire.Tool) bool { return t.Name == standIn })
	})
	scopedOnly := slices.Contains(s.sets, profiles.ScopedTools) && !slices.Contains(s.sets, profiles.GuardTools)
	s.protocol.AddTool(wire.NewTool(standIn), func(ctx context.Context, request wire.CallToolRequest) (*wire.CallToolResult, error) {
		name, _ := request.Params.Arguments.(string)
		unknown := toolNotFound("unknown tool: " + clip(name))
		disabled := slices.Contains(s.disabled, name)
		if disabled {
			unknown = toolNotFound(fmt.Sprintf(`tool %s is disabled; add it to "enabledTools" in %s`, name, s.policy.Origin))
		}
		caller := s.guard
		if from, _ := ctx.Value(originKey{}).(origin); from.client != nil {
			caller = from.client.guard
		}
		_ = caller.Record(clip(name), guard.Command{}, unknown) // it is refused either way
		if disabled || scopedOnly {
			return nil, server.NewHandlerError(unknown)
		}
		return plainFailure(unknown), nil
	})
}

type toolNotFound string

func (e toolNotFound) Error() string { return string(e) }

func (e toolNotFound) JSONRPCError() wire.JSONRPCError {
	return wire.JSONRPCError{JSONRPC: wire.JSONRPC_VERSION, Error: wire.JSONRPCErrorDetails{Code: wire.METHOD_NOT_FOUND, Message: string(e)}}
}
