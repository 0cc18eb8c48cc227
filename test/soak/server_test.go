package soak_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"syscall"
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
	cmd, log := site.Server(append(args, "--http=:0")...), new(mcptest.Log)
	cmd.Env, cmd.Stderr = append(cmd.Env, "SPAWNGUARD_TOKEN="+token), log
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		if err := cmd.Wait(); err != nil || strings.Count(log.String(), "\n") != 1 {
			t.Errorf("the server ended with %v: %s", err, log)
		}
	})
	mcptest.Eventually(t, "the server listens", func() bool { return strings.Contains(log.String(), "/mcp\n") })
	_, address, _ := strings.Cut(log.String(), "listening on ")
	base, _, _ := strings.Cut(address, "/mcp\n")

	// Connections that stayed open would count as the server's descriptors.
	web := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 2 * time.Minute}
	send := func(ctx context.Context, path, tool string, body []byte) ([]byte, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, base+path, bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		for name, value := range map[string]string{
			"Authorization": "Bearer " + token, "Content-Type": "application/json",
			"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": tool,
		} {
			request.Header.Set(name, value)
		}
		response, err := web.Do(request)
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		return io.ReadAll(response.Body)
	}
	s := &server{pid: cmd.Process.Pid}
	s.metrics = func() string {
		text, err := send(t.Context(), "/metrics", "", nil)
		must(t, err)
		return string(text)
	}
	s.call = func(tool string, args object, patience time.Duration) mcptest.Result {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		if patience > 0 {
			time.AfterFunc(patience, cancel)
		}
		body, _ := json.Marshal(object{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": object{"name": tool, "arguments": args, "_meta": object{
			"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": object{},
		}}})
		var reply mcptest.Message
		text, err := send(ctx, "/mcp", tool, body)
		if err == nil {
			err = json.Unmarshal(text, &reply)
		}
		if err != nil {
			reply.Error = &mcptest.Error{Message: err.Error()}
		}
		return reply.ToolResult()
	}
	return s
}
