package mcp_test

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/spawnguard/spawnguard/test/internal/mcptest"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

const firstToken, secondToken = "first-token-0123456789", "second-token-0123456789"

// A sharedServer listens on a free loopback port.
type sharedServer struct {
	t    *testing.T
	cmd  *exec.Cmd
	base string
	web  *http.Client
	// stop sends SIGTERM and waits.
	stop func() error
}

// share keeps the tokens in the project, as a Windows editor would save them.
func share(t *testing.T, site *mcptest.Site, args ...string) *sharedServer {
	t.Helper()
	testbed.WriteFile(t, site.Root+"/tokens", "\ufeff"+firstToken+"\r\n# a comment\r\n\r\n"+secondToken+"\r\n", 0o600)
	s := &sharedServer{t: t, cmd: site.Server(append(args, "--http", ":0", "--token-file", "tokens")...), web: &http.Client{Transport: &http.Transport{ExpectContinueTimeout: time.Minute}}}
	var log mcptest.Log
	s.cmd.Stderr = &log
	must(t, s.cmd.Start())
	s.stop = sync.OnceValue(func() error {
		_ = s.cmd.Process.Signal(syscall.SIGTERM)
		return s.cmd.Wait()
	})
	t.Cleanup(func() {
		if err := s.stop(); err != nil {
			t.Errorf("the server ended with %v: %s", err, &log)
		}
	})
	mcptest.Eventually(t, "the server speaks", func() bool { return strings.HasSuffix(log.String(), "\n") })
	_, address, _ := strings.Cut(log.String(), "listening on ")
	s.base = strings.TrimSuffix(address, "/mcp\n")
	if !strings.Contains(s.base, "://127.0.0.1:") {
		t.Fatalf("not on loopback: %s", &log)
	}
	return s
}

func (s *sharedServer) connect(token string, answers ...string) *client {
	s.t.Helper()
	return dial(s.t, object{"url": s.base + "/mcp", "token": token, "answers": answers})
}

type response struct {
	status int
	header http.Header
	body   string
}

// send gives the status 0 if there is no response. Headers are "Name: value".
func (s *sharedServer) send(ctx context.Context, path string, body []byte, headers ...string) response {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	request, _ := http.NewRequestWithContext(ctx, method, s.base+path, bytes.NewReader(body))
	for _, header := range append(list{"Content-Type: application/json", "Accept: application/json, text/event-stream"}, headers...) {
		name, value, _ := strings.Cut(header, ": ")
		if request.Header.Set(name, value); name == "Host" {
			request.Host = value
		}
	}
	reply, err := s.web.Do(request)
	if err != nil {
		return response{body: err.Error()}
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	return response{reply.StatusCode, reply.Header, string(text)}
}

func (s *sharedServer) callStateless(ctx context.Context, token, tool string, args object) mcptest.Result {
	body, _ := json.Marshal(object{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": stateless(tool, args)})
	reply := s.send(ctx, "/mcp", body, bearer(token), "MCP-Protocol-Version: 2026-07-28", "Mcp-Method: tools/call", "Mcp-Name: "+tool)
	var message mcptest.Message
	if json.Unmarshal([]byte(reply.body), &message) != nil {
		message.Error = &mcptest.Error{Code: reply.status, Message: reply.body}
	}
	return message.ToolResult()
}

func bearer(token string) string { return "Authorization: Bearer " + token }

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
	} {
		equal(t, strings.Join(c.headers, ", "), s.send(t.Context(), "/mcp", initialize, c.headers...).status, c.want)
	}
	session := "Mcp-Session-Id: " + s.send(t.Context(), "/mcp", initialize, first).header.Get("Mcp-Session-Id")
	ping := []byte(`{"jsonrpc":"2.0","id":2,"method":"ping"}`)
	equal(t, "a session with its token", s.send(t.Context(), "/mcp", ping, first, session).status, 200)
	equal(t, "a session with another", s.send(t.Context(), "/mcp", ping, bearer(secondToken), session).status, 404)
	equal(t, "a large request", s.send(t.Context(), "/mcp", make([]byte, 16<<20+1), first, session, "Expect: 100-continue").status, 413)

	c := s.connect(firstToken)
	equal(t, "the tokens, from inside", c.ok("guard_exec", guarded("sh", "-c", "cat f tokens")).Stdout, "kept\n")
	c.refused("guard_exec", guarded("rm"))
	c.refused("nothing", object{}, "unknown tool")
	for _, record := range site.Records(t) {
		contains(t, record.Client, "token 1")
	}
	equal(t, "/healthz", s.send(t.Context(), "/healthz", nil).body, "ok\n")
	equal(t, "/metrics with no token", s.send(t.Context(), "/metrics", nil).status, 401)
	contains(t, s.send(t.Context(), "/metrics", nil, first).body,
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
	s.callStateless(t.Context(), firstToken, "register_allowlist", register)
	equal(t, "the same token", s.callStateless(t.Context(), firstToken, "guard_exec", say).Fields().Stdout, "hi\n")
	equal(t, "another token", s.callStateless(t.Context(), secondToken, "guard_exec", say).Fields().Code, "SHELLGUARD_DENIED")
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	go s.callStateless(ctx, firstToken, "guard_exec", guarded("sleep", string(sleep)))
	mcptest.Eventually(t, "the call runs", sleep.Running)
	cancel := with(stateless("", nil), "requestId", 1)
	equal(t, "a cancellation", s.send(t.Context(), "/mcp", mcptest.Encode(t, object{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": cancel}),
		bearer(secondToken), "MCP-Protocol-Version: 2026-07-28", "Mcp-Method: notifications/cancelled").status, 202)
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
	go func() { stopped <- s.stop() }()
	mcptest.Eventually(t, "the server is unhealthy", func() bool { return s.send(t.Context(), "/healthz", nil).status == http.StatusServiceUnavailable })
	c.refused("guard_exec", guarded("sleep", "0"), "stopping")
	must(t, syscall.Kill(gate.Pids()[0], syscall.SIGTERM))
	equal(t, "the running call", await().Fields().Stdout, "finished\n")
	must(t, <-stopped)
	equal(t, "the job has ended", job.Ended(), true)

	s = share(t, site, "--allow", "sleep", "--grace", "10ms")
	await = s.connect(firstToken).begin("guard_exec", guarded("sleep", string(gate)))
	mcptest.Eventually(t, "the call runs", gate.Running)
	must(t, s.stop())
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
	s.web = lender.Client()
	contains(t, s.base, "https://")
	equal(t, "output", s.callStateless(t.Context(), firstToken, "guard_exec", guarded("echo", "hi")).Fields().Stdout, "hi\n")
	equal(t, "/metrics", s.send(t.Context(), "/metrics", nil).status, 200)
}
