package mcp_test

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/mcptest"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

const firstToken, secondToken = "first-token-0123456789", "second-token-0123456789"

// A sharedServer listens on a free loopback port.
type sharedServer struct {
	*mcptest.Replica
	t *testing.T
}

// share keeps the tokens in the project, as a Windows editor would save them.
func share(t *testing.T, site *mcptest.Site, args ...string) *sharedServer {
	t.Helper()
	testbed.WriteFile(t, site.Root+"/tokens", "\ufeff"+firstToken+"\r\n# a comment\r\n\r\n"+secondToken+"\r\n", 0o600)
	return &sharedServer{mcptest.Listen(t, site.Server(append(args, "--token-file", "tokens")...)), t}
}

func (s *sharedServer) connect(token string, answers ...string) *client {
	s.t.Helper()
	return visit(s.t, s.Endpoint, token, answers...)
}

func visit(t *testing.T, server mcptest.Endpoint, token string, answers ...string) *client {
	t.Helper()
	return dial(t, object{"url": server.Base + "/mcp", "token": token, "answers": answers})
}

var bearer, stateless = mcptest.Bearer, mcptest.Stateless

var initialize = []byte(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}`)

func TestWhoMayCall(t *testing.T) {
	site := mcptest.NewSite(t)
	s := share(t, site, "--allow", "sh,cat", "--http-host", "mcp.example.com", "--http-origin", "https://app.example.com")
	first := bearer(firstToken)
	for _, c := range []struct {
		headers list
		want    int
	}{
		{list{}, 401}, {list{bearer("")}, 401}, {list{bearer(firstToken + "x")}, 401}, {list{bearer("# a comment")}, 401}, {list{"Authorization: Basic " + firstToken}, 401},
		{list{first}, 200}, {list{bearer(secondToken)}, 200},
		{list{first, "Host: localhost:1"}, 200}, {list{first, "Host: mcp.example.com:443"}, 200}, {list{first, "Host: other.example.com"}, 403},
		{list{first, "Origin: https://app.example.com"}, 200}, {list{first, "Origin: https://other.example.com"}, 403}, {list{first, "Origin: null"}, 403},
		{list{first, "Origin: " + s.Base}, 200}, {list{first, "Origin: " + strings.Replace(s.Base, "127.0.0.1", "localhost", 1)}, 200},
		{list{first, "Origin: http://127.0.0.1:1"}, 403}, {list{first, "Host: other.example.com", "Origin: http://other.example.com"}, 403},
	} {
		equal(t, strings.Join(c.headers, ", "), s.Send(t.Context(), "/mcp", initialize, c.headers...).Status, c.want)
	}
	session := "Mcp-Session-Id: " + s.Send(t.Context(), "/mcp", initialize, first).Header.Get("Mcp-Session-Id")
	ping := []byte(`{"jsonrpc":"2.0","id":2,"method":"ping"}`)
	equal(t, "a session with its token", s.Send(t.Context(), "/mcp", ping, first, session).Status, 200)
	equal(t, "a session with another", s.Send(t.Context(), "/mcp", ping, bearer(secondToken), session).Status, 404)
	equal(t, "a large request", s.Send(t.Context(), "/mcp", make([]byte, 16<<20+1), first, session, "Expect: 100-continue").Status, 413)

	c := s.connect(firstToken)
	equal(t, "the tokens, from inside", c.ok("guard_exec", guarded("sh", "-c", "cat f tokens")).Stdout, "kept\n")
	c.refused("guard_exec", guarded("rm"))
	c.refused("nothing", object{}, "unknown tool")
	for _, record := range site.Records(t) {
		contains(t, record.Client, "token 1")
	}
	equal(t, "/healthz", s.Send(t.Context(), "/healthz", nil).Body, "ok\n")
	equal(t, "/metrics with no token", s.Send(t.Context(), "/metrics", nil).Status, 401)
	contains(t, s.Send(t.Context(), "/metrics", nil, first).Body,
		`spawnguard_calls_total{tool="guard_exec",outcome="ok"} 1`, `spawnguard_calls_total{tool="guard_exec",outcome="refused"} 1`,
		`spawnguard_call_duration_seconds_bucket{tool="guard_exec",le="+Inf"} 2`, "# TYPE spawnguard_calls_active gauge\nspawnguard_calls_active 0\n")
}

func TestClientsAreKeptApart(t *testing.T) {
	t.Parallel()
	site, sleep := mcptest.NewSite(t), mcptest.NewSleep()
	s := share(t, site, "--allow", "sleep,echo", "--tools", "guard,jobs")
	register := object{"toolName": "say", "executable": "echo", "argsPatterns": list{}}
	say := with(guarded("echo", "hi"), "toolName", "say")
	a, b := s.connect(firstToken), s.connect(firstToken)
	a.ok("register_allowlist", register)
	equal(t, "output", a.ok("guard_exec", say).Stdout, "hi\n")
	b.refused("guard_exec", say, "not registered")
	id := a.ok("job_start", command("sleep", string(sleep))).ID
	for _, tool := range (list{"job_read", "job_write", "job_stop"}) {
		b.refused(tool, object{"id": id}, "no job")
	}
	members(t, b.call("job_list", object{}), `{"jobs": []}`)
	mcptest.Eventually(t, "the job runs", sleep.Running)
	a.close()
	mcptest.Eventually(t, "the job ends with its session", sleep.Ended)
	equal(t, "the client in the journal", site.Records(t)[0].Client, "token 1, session 1")

	// With no sessions, a client is a token.
	s.Call(t.Context(), firstToken, "register_allowlist", register)
	equal(t, "the same token", s.Call(t.Context(), firstToken, "guard_exec", say).Fields().Stdout, "hi\n")
	equal(t, "another token", s.Call(t.Context(), secondToken, "guard_exec", say).Fields().Code, "SHELLGUARD_DENIED")
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	go s.Call(ctx, firstToken, "guard_exec", guarded("sleep", string(sleep)))
	mcptest.Eventually(t, "the call runs", sleep.Running)
	cancel := with(stateless("", nil), "requestId", 1)
	equal(t, "a cancellation", s.Send(t.Context(), "/mcp", mcptest.Encode(t, object{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": cancel}),
		bearer(secondToken), "MCP-Protocol-Version: 2026-07-28", "Mcp-Method: notifications/cancelled").Status, 202)
	b.ok("guard_exec", guarded("sleep", "0.2"))
	equal(t, "the call outlives another client's cancellation", sleep.Running(), true)
	hangUp()
	mcptest.Eventually(t, "the call ends with its connection", sleep.Ended)
}

func TestQuestionsProgressAndCancellingOverHTTP(t *testing.T) {
	t.Parallel()
	site, sleep := mcptest.NewSite(t), mcptest.NewSleep()
	c := share(t, site, site.Policy(t, object{"commands": object{"sleep": object{"effect": "read", "permission": "ask"}}})).connect(firstToken, "decline", "accept")
	c.refused("execute_command", command("sleep", "0"), "did not approve")
	c.begin("execute_command", command("sleep", string(sleep)))
	mcptest.Eventually(t, "it runs and sends progress", func() bool { return sleep.Running() && c.seen().Progress > 0 })
	c.cancel()
	mcptest.Eventually(t, "it ends", sleep.Ended)
}

func TestGracefulStop(t *testing.T) {
	t.Parallel()
	site, job, gate := mcptest.NewSite(t), mcptest.NewSleep(), mcptest.NewSleep()
	s := share(t, site, "--allow", "sh,sleep", "--tools", "guard,jobs", "--grace", "1m")
	c := s.connect(firstToken)
	c.ok("job_start", command("sleep", string(job)))
	await := c.begin("guard_exec", guarded("sh", "-c", "sleep "+string(gate)+"; echo finished"))
	mcptest.Eventually(t, "the call runs", gate.Running)
	stopped := make(chan error, 1)
	go func() { stopped <- s.Stop() }()
	mcptest.Eventually(t, "the server is unhealthy", func() bool { return s.Send(t.Context(), "/healthz", nil).Status == http.StatusServiceUnavailable })
	c.refused("guard_exec", guarded("sleep", "0"), "stopping")
	must(t, syscall.Kill(gate.Pids()[0], syscall.SIGTERM))
	equal(t, "the running call", await().Fields().Stdout, "finished\n")
	must(t, <-stopped)
	equal(t, "the job has ended", job.Ended(), true)

	s = share(t, site, "--allow", "sleep", "--grace", "10ms")
	await = s.connect(firstToken).begin("guard_exec", guarded("sleep", string(gate)))
	mcptest.Eventually(t, "the call runs", gate.Running)
	must(t, s.Stop())
	equal(t, "a call past the grace period fails", await().IsError && gate.Ended(), true)
}

func TestTLS(t *testing.T) {
	site := mcptest.NewSite(t)
	lender := httptest.NewTLSServer(nil) // for its certificate, and a client that trusts it
	defer lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	must(t, err)
	testbed.WriteFile(t, site.Home+"/key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})), 0o600)
	testbed.WriteFile(t, site.Home+"/cert", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})), 0o644)
	s := share(t, site, "--allow", "echo", "--tls-cert", site.Home+"/cert", "--tls-key", site.Home+"/key", "--public-metrics")
	s.Web = lender.Client()
	contains(t, s.Base, "https://")
	equal(t, "output", s.Call(t.Context(), firstToken, "guard_exec", guarded("echo", "hi")).Fields().Stdout, "hi\n")
	equal(t, "/metrics", s.Send(t.Context(), "/metrics", nil).Status, 200)
}
