package mcptest

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// An Endpoint is where requests over HTTP go.
type Endpoint struct {
	Base string
	Web  *http.Client
}

// A Replica is a server on a free loopback port.
type Replica struct {
	Endpoint
	Cmd *exec.Cmd
	Log Log
	// Stop sends SIGTERM and waits.
	Stop   func() error
	killed atomic.Bool
}

// Listen starts a server on HTTP, which must end cleanly with the test unless it is killed.
func Listen(t testing.TB, cmd *exec.Cmd) *Replica {
	t.Helper()
	r := &Replica{Cmd: cmd}
	cmd.Args, cmd.Stderr = append(cmd.Args, "--http=:0"), &r.Log
	Must(t, cmd.Start())
	r.Stop = sync.OnceValue(func() error {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		return cmd.Wait()
	})
	t.Cleanup(func() {
		if err := r.Stop(); err != nil && !r.killed.Load() {
			t.Errorf("the server ended with %v: %s", err, &r.Log)
		}
	})
	Eventually(t, "the server listens", func() bool { return strings.Contains(r.Log.String(), "/mcp\n") })
	_, address, _ := strings.Cut(r.Log.String(), "listening on ")
	r.Base, _, _ = strings.Cut(address, "/mcp\n")
	if !strings.Contains(r.Base, "://127.0.0.1:") {
		t.Fatalf("not on loopback: %s", &r.Log)
	}
	r.Web = newWebClient()
	return r
}

// newWebClient keeps no connection open, which would count among a server's descriptors.
func newWebClient() *http.Client {
	return &http.Client{Transport: &http.Transport{DisableKeepAlives: true, ExpectContinueTimeout: time.Minute}, Timeout: 2 * time.Minute}
}

// Kill gives the server no chance to tidy up.
func (r *Replica) Kill() {
	r.killed.Store(true)
	_ = r.Cmd.Process.Kill()
	_ = r.Stop()
}

// Reload sends SIGHUP, and returns what the server says of it.
func (r *Replica) Reload(t testing.TB) string { return Reload(t, r.Cmd, &r.Log) }

// Reload is for a server on either transport.
func Reload(t testing.TB, cmd *exec.Cmd, log *Log) (said string) {
	t.Helper()
	before := len(log.String())
	Must(t, cmd.Process.Signal(syscall.SIGHUP))
	Eventually(t, "the server has reloaded", func() bool {
		said = log.String()[before:]
		return strings.Contains(said, "reloaded the policy") || strings.Contains(said, "the policy was not reloaded")
	})
	return said
}

// A Balancer sends each request to the next of its replicas that has not been killed.
type Balancer struct {
	Endpoint
	// Replicas are to be set before the first request.
	Replicas []*Replica
	// Token, unless empty, is added to each request.
	Token string
	next  atomic.Uint64
}

// NewBalancer listens on loopback until the test ends.
func NewBalancer(t testing.TB) *Balancer {
	b := &Balancer{}
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Transport: &http.Transport{DisableKeepAlives: true},
		Rewrite: func(r *httputil.ProxyRequest) {
			replica := b.Replicas[b.next.Add(1)%uint64(len(b.Replicas))]
			for tries := 0; replica.killed.Load() && tries < 100; tries++ {
				replica = b.Replicas[b.next.Add(1)%uint64(len(b.Replicas))]
			}
			target, _ := url.Parse(replica.Base)
			r.SetURL(target)
			if r.Out.Body != nil { // a quick reply would close it while it is being passed on
				body, _ := io.ReadAll(r.Out.Body)
				r.Out.Body = io.NopCloser(bytes.NewReader(body))
			}
			if r.Out.Host = r.In.Host; b.Token != "" {
				r.Out.Header.Set("Authorization", "Bearer "+b.Token)
			}
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, err.Error(), http.StatusBadGateway)
		},
	})
	t.Cleanup(func() {
		proxy.CloseClientConnections()
		proxy.Close()
	})
	b.Endpoint = Endpoint{proxy.URL, newWebClient()}
	return b
}

// A Response has the Status 0 if there was none.
type Response struct {
	Status int
	Header http.Header
	Body   string
}

// Send posts a body, or gets with none. Headers are "Name: value".
func (e Endpoint) Send(ctx context.Context, path string, body []byte, headers ...string) Response {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	request, _ := http.NewRequestWithContext(ctx, method, e.Base+path, bytes.NewReader(body))
	for _, header := range append([]string{"Content-Type: application/json", "Accept: application/json, text/event-stream"}, headers...) {
		name, value, _ := strings.Cut(header, ": ")
		if request.Header.Set(name, value); name == "Host" {
			request.Host = value
		}
	}
	reply, err := e.Web.Do(request)
	if err != nil {
		return Response{Body: err.Error()}
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if err != nil {
		return Response{Body: err.Error()}
	}
	return Response{reply.StatusCode, reply.Header, string(text)}
}

// Message decodes the body. One that is no message is an error with the status as its code.
func (r Response) Message() (message Message) {
	if json.Unmarshal([]byte(r.Body), &message) != nil {
		message.Error = &Error{Code: r.Status, Message: r.Body}
	}
	return message
}

// Bearer is the header for a token.
func Bearer(token string) string { return "Authorization: Bearer " + token }

// Stateless is a tool call in protocol version 2026-07-28, which the SDK lacks.
func Stateless(tool string, args Object) Object {
	return Object{"name": tool, "arguments": args, "_meta": Object{
		"io.modelcontextprotocol/protocolVersion":    "2026-07-28",
		"io.modelcontextprotocol/clientCapabilities": Object{"elicitation": Object{"form": Object{}}},
	}}
}

// Request sends a request in that version.
func (e Endpoint) Request(ctx context.Context, token, method string, params Object) Message {
	body, _ := json.Marshal(Object{"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
	name, _ := params["name"].(string)
	return e.Send(ctx, "/mcp", body, Bearer(token), "MCP-Protocol-Version: 2026-07-28", "Mcp-Method: "+method, "Mcp-Name: "+name).Message()
}

// Call calls a tool in that version.
func (e Endpoint) Call(ctx context.Context, token, tool string, args Object) Result {
	return e.Request(ctx, token, "tools/call", Stateless(tool, args)).ToolResult()
}
