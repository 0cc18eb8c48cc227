package mcp

import (
	"errors"
	"fmt"

	wire "github.com/mark3labs/mcp-go/mcp"

	"github.com/spawnguard/spawnguard/guard"
	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/nsjail"
)

// A guardFailure is an error of the guard set. Bad arguments and failures to
// start have no code.
type guardFailure struct {
	Error string       `json:"error"`
	Code  string       `json:"code,omitempty"`
	Meta  *failureMeta `json:"meta,omitempty"`
}

type failureMeta struct {
	ToolName      string `json:"toolName,omitempty"`
	Command       string `json:"command,omitempty"`
	File          string `json:"file,omitempty"`
	Pattern       string `json:"pattern,omitempty"`
	CanonicalHash string `json:"canonicalHash,omitempty"`
	TimeoutMs     int64  `json:"timeoutMs,omitempty"`
	Bytes         int64  `json:"bytes,omitempty"`
	Limit         int64  `json:"limit,omitempty"`
}

func failAsGuard(c *call, err error) *wire.CallToolResult {
	failure := guardFailure{Error: errorText(err)}
	if refusal, ok := errors.AsType[*guard.Refusal](err); ok && refusal.Reason != guard.BadRequest {
		failure.Code, failure.Meta = "SHELLGUARD_DENIED", &failureMeta{ToolName: printable.Clip(c.request.GetString("toolName", ""))}
		switch {
		case refusal.Reason == guard.BadPattern:
			failure.Code, failure.Meta.Pattern = "SHELLGUARD_INVALID_REGISTRATION", refusal.Subject
		case refusal.Reason == guard.Replayed:
			failure.Meta.CanonicalHash = refusal.Subject
		case refusal.Reason == guard.BadProgramName && c.tool.name == "guard_spawn":
			failure.Meta = &failureMeta{File: refusal.Subject}
		case refusal.Reason == guard.BadProgramName:
			failure.Meta = &failureMeta{Command: refusal.Subject}
		}
	}
	result, err := jsonResult(failure)
	if err != nil {
		return plainFailure(err)
	}
	result.IsError = true
	return result
}

// stoppedFailure says why a command was stopped, or is nil if it was not.
func stoppedFailure(result *guard.Result, stopped error) *guardFailure {
	limits := result.Limits
	switch {
	case stopped == nil:
		return nil
	case errors.Is(stopped, nsjail.ErrTimeout):
		ms := limits.Timeout.Milliseconds()
		return &guardFailure{fmt.Sprintf("timed out after %d ms", ms), "SHELLGUARD_TIMEOUT", &failureMeta{TimeoutMs: ms}}
	case errors.Is(stopped, nsjail.ErrStdoutLimit):
		return &guardFailure{stopped.Error(), "SHELLGUARD_STDOUT_LIMIT", &failureMeta{Bytes: result.StdoutBytes, Limit: limits.StdoutBytes}}
	case errors.Is(stopped, nsjail.ErrStderrLimit):
		return &guardFailure{stopped.Error(), "SHELLGUARD_STDERR_LIMIT", &failureMeta{Bytes: result.StderrBytes, Limit: limits.StderrBytes}}
	}
	return &guardFailure{Error: errorText(stopped)}
}
