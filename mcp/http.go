package mcp

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	wire "github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

const minTokenBytes = 16

// HTTPOptions say who may use a shared server.
type HTTPOptions struct {
	// Tokens are the bearer tokens, of at least 16 bytes each. There must be one.
	Tokens []string
	// Hosts are the names that the Host header may have, besides localhost and IP
	// addresses, which cannot be rebound.
	Hosts []string
	// Origins are the web origins that may call, such as "https://app.example.com".
	// A request with any other Origin header is refused.
	Origins []string
	// PublicMetrics serves /metrics without a token.
	PublicMetrics bool
	// Grace is how long calls may go on after the server is told to stop.
	Grace time.Duration
}

// Check reports whether the options can be served.
func (o HTTPOptions) Check() error {
	if len(o.Tokens) == 0 {
		return errors.New("a shared server needs a bearer token")
	}
	if slices.ContainsFunc(o.Tokens, func(token string) bool { return len(token) < minTokenBytes }) {
		return fmt.Errorf("a bearer token must have at least %d characters; make one with: openssl rand -hex 32", minTokenBytes)
	}
	for _, origin := range o.Origins {
		if u, err := url.Parse(origin); err != nil || origin != u.Scheme+"://"+u.Host {
			return fmt.Errorf("%q is not an origin such as https://app.example.com", origin)
		}
	}
	return nil
}

// Serve answers streamable HTTP at /mcp, with /healthz and /metrics, until ctx is
// done. It then lets calls finish for the grace period, and ends the rest and all
// jobs. For TLS, pass a TLS listener.
func (s *Server) Serve(ctx context.Context, listener net.Listener, options HTTPOptions) error {
	if err := options.Check(); err != nil {
		return err
	}
	defer s.startProbe()()
	h := &httpHandler{server: s, options: options, clients: newHTTPClients(s, len(options.Tokens))}
	for _, token := range options.Tokens {
		h.tokens = append(h.tokens, sha256.Sum256([]byte(token)))
	}
	h.transport = server.NewStreamableHTTPServer(s.protocol,
		server.WithSessionIdManagerResolver(h.clients), server.WithSessionIdleTTL(sessionIdleTime),
		server.WithMaxRequestBodyBytes(maxRequestBytes),
		// Progress and questions travel on their call's own response.
		server.WithDisableStreaming(true),
		// ServeHTTP checks Host on every address, not only on loopback.
		server.WithDisableLocalhostProtection(true),
		server.WithStreamableHTTPLogger(slog.New(slog.DiscardHandler)))
	web := &http.Server{
		Handler: h, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: log.New(io.Discard, "", 0), // anyone who can connect could fill it
	}
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
		h.drain()
	}
	h.clients.close()
	// What was just ended gets a moment to say so.
	last, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_, _, _ = h.transport.Shutdown(last), web.Shutdown(last), web.Close()
	return err
}

type httpHandler struct {
	server    *Server
	options   HTTPOptions
	tokens    [][sha256.Size]byte
	clients   *httpClients
	transport *server.StreamableHTTPServer
}

// drain refuses new calls and waits for the others. The server goes on listening,
// since a running call may need its answer to a question, or its cancellation.
func (h *httpHandler) drain() {
	h.server.stopping.Store(true)
	deadline := time.Now().Add(h.options.Grace)
	for h.server.metrics.active.Load() > 0 && time.Now().Before(deadline) {
		time.Sleep(20 * time.Millisecond)
	}
}

func (h *httpHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	origin := r.Header.Get("Origin")
	token, authorized := h.authorize(r)
	switch {
	case r.URL.Path == "/healthz":
		h.serveHealth(w)
	case !h.allowsHost(r.Host):
		http.Error(w, "this Host is not allowed; name it with --http-host", http.StatusForbidden)
	case origin != "" && !allowOrigin(w, origin, h.options.Origins):
		http.Error(w, "this Origin is not allowed; name it with --http-origin", http.StatusForbidden)
	case origin != "" && r.Method == http.MethodOptions:
		w.Header().Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
		w.Header().Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
		w.WriteHeader(http.StatusNoContent)
	case r.URL.Path == "/metrics" && (authorized || h.options.PublicMetrics):
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		_ = h.server.metrics.write(w, h.clients.count(), len(h.server.jobs.where((*job).running)))
	case !authorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, "send a valid token in the header Authorization: Bearer TOKEN", http.StatusUnauthorized)
	case r.URL.Path == "/mcp":
		h.serveMCP(w, r, token)
	default:
		http.Error(w, "the MCP endpoint is /mcp", http.StatusNotFound)
	}
}

func (h *httpHandler) serveHealth(w http.ResponseWriter) {
	if h.server.stopping.Load() {
		http.Error(w, "stopping", http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ok\n")
}

func (h *httpHandler) serveMCP(w http.ResponseWriter, r *http.Request, token int) {
	var from origin
	switch session := r.Header.Get(server.HeaderKeySessionID); {
	case wire.IsModernProtocol(r.Header.Get(wire.HeaderProtocolVersion)):
		// With no session, mcp-go would let any client cancel this call by its id.
		from = origin{h.clients.byToken[token], r.Context()}
	case session != "":
		if from.client = h.clients.find(session, token); from.client == nil {
			http.Error(w, "no such session on this server; initialize again", http.StatusNotFound)
			return
		}
	case h.server.stopping.Load() || !h.clients.makeRoom(token):
		http.Error(w, "the server is stopping, or has too many busy sessions", http.StatusServiceUnavailable)
		return
	}
	h.transport.ServeHTTP(w, r.WithContext(withOrigin(context.WithValue(r.Context(), tokenKey{}, token), from)))
}

// authorize returns the index of the request's token.
func (h *httpHandler) authorize(r *http.Request) (token int, ok bool) {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	sum := sha256.Sum256([]byte(strings.TrimSpace(given)))
	for i := range h.tokens {
		if subtle.ConstantTimeCompare(sum[:], h.tokens[i][:]) == 1 {
			token, ok = i, true
		}
	}
	return token, ok && strings.EqualFold(scheme, "Bearer")
}

func (h *httpHandler) allowsHost(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	if _, err := netip.ParseAddr(host); err == nil || strings.EqualFold(host, "localhost") {
		return true
	}
	return slices.ContainsFunc(h.options.Hosts, func(allowed string) bool {
		return strings.EqualFold(allowed, host) || strings.EqualFold(allowed, hostPort)
	})
}

func allowOrigin(w http.ResponseWriter, origin string, allowed []string) bool {
	if !slices.ContainsFunc(allowed, func(a string) bool { return strings.EqualFold(a, origin) }) {
		return false
	}
	w.Header().Set("Access-Control-Allow-Origin", origin)
	w.Header().Set("Access-Control-Expose-Headers", server.HeaderKeySessionID)
	w.Header().Set("Vary", "Origin")
	return true
}
