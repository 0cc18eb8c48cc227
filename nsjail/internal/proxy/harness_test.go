package proxy

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/spawnguard/spawnguard/internal/denial"
)

// A harness is a proxy whose resolver is a table, and whose dialer notes the
// address and then connects to the test's own server.
type harness struct {
	*Proxy
	t       *testing.T
	address string

	mutex           sync.Mutex
	lookups, dialed []string
}

type setup struct {
	allow  []string
	names  map[string][]string
	env    map[string]string
	ask    func(context.Context, string) bool
	server string // where every dial really goes
}

func start(t *testing.T, s setup) *harness {
	t.Helper()
	p, err := newProxy(Options{Hosts: s.allow, Ask: s.ask, Advise: func(want denial.Want) string { return "allow " + want.Value }}, func(name string) string { return s.env[name] })
	if err != nil {
		t.Fatal(err)
	}
	if s.server == "" {
		s.server = webServer(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Host+r.RequestURI) })
	}
	h := &harness{Proxy: p, t: t}
	p.lookup = func(_ context.Context, host string) (addrs []netip.Addr, err error) {
		h.note(&h.lookups, host)
		if s.names[host] == nil {
			return nil, &net.DNSError{Err: "no such host", Name: host}
		}
		for _, text := range s.names[host] {
			addrs = append(addrs, netip.MustParseAddr(text))
		}
		return addrs, nil
	}
	p.dial = func(ctx context.Context, address string) (net.Conn, error) {
		h.note(&h.dialed, address)
		if address == deadRoute {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return net.Dial("tcp", s.server)
	}
	listener := listen(t)
	h.address = listener.Addr().String()
	p.serve(listener)
	t.Cleanup(p.Close)
	return h
}

const deadRoute = "[2001:db8::dead]:80"

func (h *harness) note(list *[]string, entry string) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	*list = append(*list, entry)
}

func (h *harness) expect(list *[]string, want ...string) {
	h.t.Helper()
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if !slices.Equal(*list, want) {
		h.t.Errorf("got %q, want %q", *list, want)
	}
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

func webServer(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func (h *harness) client(scheme string) *http.Client {
	transport := &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: scheme, Host: h.address}), ExpectContinueTimeout: time.Minute}
	h.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

func (h *harness) get(scheme, location string) (status int, body string) {
	response, err := h.client(scheme).Get(location)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	data, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(data)
}

// exchange sends raw bytes and returns all that comes back.
func exchange(t *testing.T, address, message string) string {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, message)
	_ = conn.(*net.TCPConn).CloseWrite()
	reply, _ := io.ReadAll(conn)
	return string(reply)
}

// rawServer greets each client, reads to the end of its input, and then answers.
func rawServer(t *testing.T, greeting string, answer func(received string) string) string {
	listener := listen(t)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_, _ = io.WriteString(conn, greeting)
			received, _ := io.ReadAll(conn)
			_, _ = io.WriteString(conn, answer(string(received)))
			conn.Close()
		}
	}()
	return listener.Addr().String()
}

func echo(received string) string { return received }
