package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	wire "github.com/mark3labs/mcp-go/mcp"

	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/internal/state/redis"
)

// HTTPOptions say who may use a shared server.
type HTTPOptions struct {
	// Tokens are the bearer tokens, of at least 16 bytes each. Before one, a user's name
	// may stand, as in "alice: TOKEN". There must be one, unless OIDC is set.
	Tokens []string
	OIDC   OIDC
	// Hosts are the names that the Host header may have, besides localhost and IP
	// addresses, which cannot be rebound.
	Hosts []string
	// Origins are the web origins that may call, such as "https://app.example.com".
	// A request with any other Origin header but the server's own is refused.
	Origins []string
	// PublicMetrics serves /metrics without a token.
	PublicMetrics bool
	// Grace is how long calls may go on after the server is told to stop.
	Grace time.Duration
	// State, unless empty, is the URL of a Redis or Valkey server through which replicas
	// act as one.
	State string
	// Ready, unless nil, is called when requests are being answered.
	Ready func()
}

// Check reports whether the options can be served.
func (o HTTPOptions) Check() error {
	if len(o.Tokens) == 0 && o.OIDC.Issuer == "" {
		return errors.New("a shared server needs a bearer token")
	}
	for _, origin := range o.Origins {
		if u, err := url.Parse(origin); err != nil || origin != u.Scheme+"://"+u.Host {
			return fmt.Errorf("%q is not an origin such as https://app.example.com", origin)
		}
	}
	if o.State != "" {
		if _, err := redis.Options(o.State); err != nil {
			return err
		}
	}
	known, err := readTokens(o.Tokens)
	if err == nil && len(known) == 0 && o.OIDC.Issuer == "" {
		err = errors.New("a shared server needs a bearer token, and the users who are listed have none")
	}
	return cmp.Or(err, o.OIDC.check())
}

// Serve answers streamable HTTP at /mcp, with /healthz and /metrics, until ctx is
// done. It then lets calls finish for the grace period, and ends the rest and all
// jobs. For TLS, pass a TLS listener.
func (s *Server) Serve(ctx context.Context, listener net.Listener, options HTTPOptions) (err error) {
	if err := options.Check(); err != nil {
		return err
	}
	if err := s.SetTokens(options.Tokens); err != nil {
		return err
	}
	h := &httpHandler{replica: s.newReplica(), options: options, stateUp: func() bool { return true }}
	_, h.port, _ = net.SplitHostPort(listener.Addr().String())
	if options.OIDC.Issuer != "" {
		if h.provider, err = options.OIDC.discover(ctx); err != nil {
			return err
		}
	}
	if options.State != "" {
		defer h.join()()
	}
	defer s.startProbe()()
	tidying, stopTidying := context.WithCancel(ctx)
	defer stopTidying()
	go h.tidy(tidying)
	web := &http.Server{
		Handler: h, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: log.New(io.Discard, "", 0), // anyone who can connect could fill it
	}
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	if options.Ready != nil {
		options.Ready()
	}
	select {
	case err = <-failed:
	case <-ctx.Done():
		h.drain()
	}
	h.close()
	// What was just ended gets a moment to say so.
	last, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_, _ = web.Shutdown(last), web.Close()
	return err
}

type httpHandler struct {
	*replica
	options  HTTPOptions
	port     string
	provider *provider
	stateUp  func() bool
}

// join puts the shared store in the place of memory.
func (h *httpHandler) join() (leave func()) {
	options, _ := redis.Options(h.options.State) // Check has read it
	store := redis.Open(options, redis.Replica{Name: h.name, Receive: h.receive, Connected: h.restore, Warn: h.server.warn})
	h.store, h.shared, h.stateUp = store, true, store.Up
	return store.Close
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
	switch {
	case r.URL.Path == "/healthz":
		h.serveHealth(w)
	case !h.allowsHost(r.Host):
		http.Error(w, "this Host is not allowed; name it with --http-host", http.StatusForbidden)
	case origin != "" && !h.allowOrigin(w, origin, r.Host):
		http.Error(w, "this Origin is not allowed; name it with --http-origin", http.StatusForbidden)
	case origin != "" && r.Method == http.MethodOptions:
		w.Header().Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
		w.Header().Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
		w.WriteHeader(http.StatusNoContent)
	case h.provider != nil && strings.HasPrefix(r.URL.Path+"/", metadataPath+"/"):
		h.provider.serveMetadata(w, r)
	case r.URL.Path == "/metrics" && h.options.PublicMetrics:
		h.serveMetrics(w)
	default:
		h.serveUser(w, r)
	}
}

func (h *httpHandler) serveUser(w http.ResponseWriter, r *http.Request) {
	switch who, err := h.identify(r); {
	case err != nil:
		h.challenge(w, r, err)
	case r.URL.Path == "/metrics":
		h.serveMetrics(w)
	case r.URL.Path == "/mcp":
		h.serveMCP(w, r, who)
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

func (h *httpHandler) serveMetrics(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/plain; version=0.0.4")
	_ = h.server.metrics.write(w, len(h.clientsWhere((*client).isSession)), len(h.jobs.where((*job).running)), h.stateUp())
}

var errNoToken = errors.New("there is no token")

func (h *httpHandler) identify(r *http.Request) (*identity, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if token = strings.TrimSpace(token); token == "" || !strings.EqualFold(scheme, "Bearer") {
		return nil, errNoToken
	}
	if who := h.server.tokens.find(token); who != nil {
		return who, nil
	} else if h.provider == nil {
		return nil, errors.New("the token is not known")
	}
	return h.provider.identify(r.Context(), token)
}

// challenge refuses a request as RFC 6750 and RFC 9728 describe.
func (h *httpHandler) challenge(w http.ResponseWriter, r *http.Request, cause error) {
	status, parameters := http.StatusUnauthorized, []string{}
	if errors.Is(cause, errScope) {
		status, parameters = http.StatusForbidden, append(parameters, `error="insufficient_scope"`)
	} else if !errors.Is(cause, errNoToken) {
		parameters = append(parameters, `error="invalid_token"`)
	}
	if h.provider != nil {
		parameters = append(parameters, h.provider.challenge(r)...)
	}
	w.Header().Set("WWW-Authenticate", strings.TrimSpace("Bearer "+strings.Join(parameters, ", ")))
	http.Error(w, printable.Line(printable.Clip(cause.Error()))+"; send a valid token in the header Authorization: Bearer TOKEN", status)
}

func (h *httpHandler) allowsHost(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	if _, err := netip.ParseAddr(host); err == nil || strings.EqualFold(host, "localhost") {
		return true
	}
	if public := h.options.OIDC.publicURL(); public != nil && strings.EqualFold(public.Hostname(), host) {
		return true
	}
	return slices.ContainsFunc(h.options.Hosts, func(allowed string) bool {
		return strings.EqualFold(allowed, host) || strings.EqualFold(allowed, hostPort)
	})
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback() || strings.EqualFold(host, "localhost")
}

// allowOrigin takes the server's own too. The request's Host has been checked, so no
// page can have that origin by rebinding a name.
func (h *httpHandler) allowOrigin(w http.ResponseWriter, origin, host string) bool {
	u, err := url.Parse(origin)
	isOwn := err == nil && (u.Scheme == "http" || u.Scheme == "https") && (strings.EqualFold(u.Host, host) || isLoopback(u.Hostname()) && u.Port() == h.port)
	if !isOwn && !slices.ContainsFunc(h.options.Origins, func(a string) bool { return strings.EqualFold(a, origin) }) {
		return false
	}
	w.Header().Set("Access-Control-Allow-Origin", origin)
	w.Header().Set("Access-Control-Expose-Headers", wire.HeaderSessionID+", WWW-Authenticate")
	w.Header().Set("Vary", "Origin")
	return true
}
