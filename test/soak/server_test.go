package soak_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/spawnguard/spawnguard/test/internal/mcptest"
)

// A server is spawnguard-mcp on either transport.
type server struct {
	pid int
	// call with a patience cancels the call after that long.
	call func(tool string, args object, patience time.Duration) mcptest.Result
	// metrics is nil on stdio.
	metrics func() string
}

func startStdio(t *testing.T, site *mcptest.Site, args ...string) *server {
	peer := mcptest.Start(t, site.Server(args...)).Initialize(t, "2025-11-25", object{})
	t.Cleanup(func() {
		if len(peer.Unasked) > 0 || peer.Stderr.String() != "" {
			t.Errorf("%d replies to no request; stderr: %s", len(peer.Unasked), &peer.Stderr)
		}
	})
	return &server{pid: peer.Cmd.Process.Pid, call: func(tool string, args object, patience time.Duration) mcptest.Result {
		id, await := peer.Begin("tools/call", object{"name": tool, "arguments": args})
		if patience == 0 {
			return await().ToolResult()
		}
		time.Sleep(patience)
		peer.Send(0, "notifications/cancelled", object{"requestId": id})
		return mcptest.Result{}
	}}
}

func startHTTP(t *testing.T, site *mcptest.Site, args ...string) *server {
	const token = "a-token-for-the-soak"
	cmd := site.Server(args...)
	cmd.Env = append(cmd.Env, "SPAWNGUARD_TOKEN="+token)
	replica := mcptest.Listen(t, cmd)
	t.Cleanup(func() {
		if _ = replica.Stop(); strings.Count(replica.Log.String(), "\n") != 1 {
			t.Errorf("stderr: %s", &replica.Log)
		}
	})
	s := &server{pid: cmd.Process.Pid}
	s.metrics = func() string { return replica.Send(t.Context(), "/metrics", nil, mcptest.Bearer(token)).Body }
	s.call = func(tool string, args object, patience time.Duration) mcptest.Result {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		if patience > 0 {
			time.AfterFunc(patience, cancel)
		}
		return replica.Call(ctx, token, tool, args)
	}
	return s
}
