// Package proxy is a sandbox's only way out: HTTP, CONNECT and SOCKS5 on one
// listener, to listed hosts. It also forwards published ports inwards.
package proxy

import (
	"bufio"
	"context"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/spawnguard/spawnguard/internal/denial"
)

// Port is where the proxy listens on the sandbox's loopback. It is above the
// ephemeral range, and no port that a command's own server would choose.
const Port = 61080

// handshakeTimeout bounds each wait before a connection is established.
const handshakeTimeout = 30 * time.Second

// A Proxy serves one sandbox.
type Proxy struct {
	rules     rules
	upstreams upstreams
	log       destinationLog
	advise    denial.Adviser
	server    *server
	newSocket func() (*os.File, error)

	lookup func(ctx context.Context, host string) ([]netip.Addr, error)
	dial   func(ctx context.Context, address string) (net.Conn, error)
}

// New returns a proxy to the given HOST[:PORT] destinations, which goes through
// the upstream proxy that this process's environment names.
func New(allowHosts []string, advise denial.Adviser) (*Proxy, error) {
	return newProxy(allowHosts, advise, os.Getenv)
}

func newProxy(allowHosts []string, advise denial.Adviser, getenv func(string) string) (*Proxy, error) {
	rules, err := parseRules(allowHosts)
	if err != nil {
		return nil, err
	}
	upstreams, err := readUpstreams(getenv)
	if err != nil {
		return nil, err
	}
	return &Proxy{
		rules:     rules,
		upstreams: upstreams,
		advise:    advise,
		server:    newServer(),
		lookup: func(ctx context.Context, host string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		},
		dial: func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		},
	}, nil
}

// ReachInside gives the proxy a source of unconnected TCP sockets of the
// sandbox's network namespace. Once a loopback address is listed, clients send
// all of loopback to the proxy, which uses these to hand back what is meant for
// the command's own servers. Call it before Serve.
func (p *Proxy) ReachInside(newSocket func() (*os.File, error)) { p.newSocket = newSocket }

// Serve starts answering on listener, which it then owns, and returns at once.
func (p *Proxy) Serve(listener net.Listener) {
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

func newStream(conn net.Conn) stream { return stream{conn, bufio.NewReader(conn)} }
