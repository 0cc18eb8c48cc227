// Package proxy is a sandbox's only way out: HTTP, CONNECT, SOCKS5 and diverted
// connections, to listed hosts. It puts credentials into requests that are theirs,
// and forwards published ports inwards.
package proxy

import (
	"bufio"
	"context"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spawnguard/spawnguard/internal/denial"
	"github.com/spawnguard/spawnguard/nsjail/internal/divert"
)

// The proxy's ports on the sandbox's loopback. They are above the ephemeral range,
// and none that a command's own server would choose.
const (
	Port         = 61080
	divertedPort = 61081
)

// handshakeTimeout bounds each wait before a connection is established.
const handshakeTimeout = 30 * time.Second

// Options say what a Proxy allows.
type Options struct {
	// Hosts are HOST[:PORT] destinations. A credential's host is one too.
	Hosts       []string
	Credentials []Credential
	// Published are ports of the loopback that stay the sandbox's own, as the host's
	// would lead back there.
	Published []uint16
	// Ask, if set, has the last word on a HOST:PORT that is not allowed.
	Ask    func(ctx context.Context, address string) bool
	Advise denial.Adviser
}

// An allowance is the rules in force, until outdated is closed.
type allowance struct {
	rules
	outdated chan struct{}
}

// A Proxy serves one sandbox.
type Proxy struct {
	allowed   atomic.Pointer[allowance]
	vault     *vault // nil without credentials
	published []uint16
	upstreams upstreams
	log       destinationLog
	names     names
	ask       func(ctx context.Context, address string) bool
	advise    denial.Adviser
	server    *server
	table     *divert.Table // nil unless connections are diverted
	// newSocket reaches the sandbox's own loopback. Once a loopback address is
	// listed, clients send all of loopback to the proxy, which hands the rest back.
	newSocket func() (*os.File, error)

	lookup func(ctx context.Context, host string) ([]netip.Addr, error)
	dial   func(ctx context.Context, address string) (net.Conn, error)
}

// New returns a proxy, which goes through the upstream one that this process's
// environment names.
func New(options Options) (*Proxy, error) { return newProxy(options, os.Getenv) }

func newProxy(options Options, getenv func(string) string) (_ *Proxy, err error) {
	p := &Proxy{
		published: options.Published,
		ask:       options.Ask,
		advise:    options.Advise,
		server:    newServer(),
		lookup: func(ctx context.Context, host string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		},
		dial: func(ctx context.Context, address string) (net.Conn, error) {
			return (&net.Dialer{Control: unpaceLoopback}).DialContext(ctx, "tcp", address)
		},
	}
	var initial rules
	if len(options.Credentials) > 0 {
		if p.vault, err = newVault(options.Credentials); err != nil {
			return nil, err
		}
		initial = p.vault.hosts()
	}
	p.allowed.Store(&allowance{initial, make(chan struct{})})
	if p.upstreams, err = readUpstreams(getenv); err != nil {
		return nil, err
	}
	return p, p.Allow(options.Hosts)
}

func (p *Proxy) rules() rules { return p.allowed.Load().rules }

// Allow adds destinations, at any time, but not concurrently with itself or Divert.
func (p *Proxy) Allow(hosts []string) error {
	more, err := parseRules(hosts)
	if err != nil {
		return err
	}
	close(p.allowed.Swap(&allowance{slices.Concat(p.rules(), more), make(chan struct{})}).outdated)
	return p.divertAddresses(more)
}

// Allows reports whether a HOST:PORT is listed, or a HOST is on any port.
func (p *Proxy) Allows(address string) bool {
	t, err := parseTarget(address, 0)
	return err == nil && (p.rules().list(t) || t.port == 0 && p.rules().name(t.host))
}

// Check returns what is wrong with a list of destinations, if anything.
func Check(hosts []string) error {
	_, err := parseRules(hosts)
	return err
}

// serve starts answering on listener, which it then owns, and returns at once.
func (p *Proxy) serve(listener net.Listener) {
	p.server.serve(listener, func(ctx context.Context, conn net.Conn) {
		client := newStream(conn)
		_ = client.SetReadDeadline(time.Now().Add(handshakeTimeout))
		switch first, err := client.reader.Peek(1); {
		case err != nil:
		case first[0] == socksVersion:
			p.serveSOCKS(ctx, client)
		default:
			p.serveHTTP(ctx, client)
		}
	})
}

// Close ends the listener and every connection, and waits for them.
func (p *Proxy) Close() { p.server.close() }

// Destinations returns what was asked for so far: the allowed, then the refused.
func (p *Proxy) Destinations() []Destination { return p.log.snapshot() }

// A stream is a connection with what has been read ahead from it.
type stream struct {
	net.Conn
	reader *bufio.Reader
}

func (s stream) Read(p []byte) (int, error) { return s.reader.Read(p) }

func newStream(conn net.Conn) stream { return stream{conn, bufio.NewReader(conn)} }
