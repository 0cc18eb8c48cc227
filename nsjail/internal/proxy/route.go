package proxy

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/denial"
	"github.com/spawnguard/spawnguard/nsjail/internal/divert"
)

const (
	// Behind an upstream proxy, names often do not resolve here at all.
	lookupTimeoutWithUpstream = 2 * time.Second
	// nextAddressDelay is how long an address has before the next is tried too.
	nextAddressDelay = 250 * time.Millisecond
)

const notAllowed = "not an allowed host"

// A refusal is the error for a destination that the rules do not allow.
type refusal struct {
	target target
	hint   string
}

func (r *refusal) Error() string { return r.target.String() + ": " + r.hint }

func (p *Proxy) refuse(t, needed target, reason string) error {
	want := denial.Want{Access: denial.Host, Value: needed.String()}
	p.log.record(t.String(), reason, want)
	return &refusal{t, p.advise.Hint(reason, want)}
}

func (p *Proxy) permits(ctx context.Context, t target) bool {
	isThisHost := t.addr.IsLoopback() || t.addr.IsUnspecified()
	return p.rules().list(t) || p.ask != nil && !isThisHost && p.awaitAnswer(ctx, t)
}

// awaitAnswer takes a rule that is added meanwhile for a yes.
func (p *Proxy) awaitAnswer(ctx context.Context, t target) bool {
	ctx, withdraw := context.WithCancelCause(ctx)
	defer withdraw(nil)
	go func() {
		for ctx.Err() == nil {
			listed := p.allowed.Load()
			if listed.list(t) {
				withdraw(denial.ErrGranted)
			}
			select {
			case <-listed.outdated:
			case <-ctx.Done():
			}
		}
	}()
	return p.ask(ctx, t.String()) || p.rules().list(t)
}

// connect judges t and opens a connection that lasts as long as ctx. For a plain
// HTTP request it may return one to the upstream proxy, which it then names.
func (p *Proxy) connect(ctx context.Context, t target, plainHTTP bool) (stream, *upstream, error) {
	if t.isLoopback() {
		conn, err := p.connectLoopback(ctx, t)
		return conn, nil, err
	}
	// An unlisted name is not even resolved: a query would carry data out.
	if !p.permits(ctx, t) {
		return stream{}, nil, p.refuse(t, t, notAllowed)
	}
	via := p.upstreams.choose(t, plainHTTP)
	addrs, err := p.resolve(ctx, t, via != nil)
	var checked []target
	var internal target
	for _, addr := range addrs {
		if candidate := addressTarget(addr, t.port); isPublic(addr) || candidate == t || p.rules().list(candidate) {
			checked = append(checked, candidate)
		} else if internal.host == "" {
			internal = candidate
		}
	}
	// An upstream proxy picks among the addresses itself, so all must pass.
	if internal.host != "" && (via != nil || len(checked) == 0) {
		if via != nil || !p.permits(ctx, internal) {
			return stream{}, nil, p.refuse(t, internal, "resolves to "+internal.host+", which is not a public address")
		}
		checked = []target{internal}
	}
	p.log.record(t.String(), "", denial.Want{})
	if via != nil {
		return p.connectUpstream(ctx, via, t, plainHTTP)
	}
	if err != nil {
		return stream{}, nil, err
	}
	conn, err := p.dialFirst(ctx, checked)
	return conn, nil, err
}

// connectLoopback reaches the host's loopback where that address is listed, and
// otherwise the sandbox's own.
func (p *Proxy) connectLoopback(ctx context.Context, t target) (stream, error) {
	first := loopbackAddresses(t)[0]
	if listed := p.listedLoopback(t); len(listed) > 0 {
		p.log.record(t.String(), "", denial.Want{})
		return p.dialFirst(ctx, listed)
	}
	if p.newSocket != nil && t.port != Port && t.port != divertedPort {
		if conn, err := dialInside(ctx, p.newSocket, netip.AddrPortFrom(first.addr, t.port)); err == nil {
			return conn, nil
		}
	}
	return stream{}, p.refuse(t, first, "nothing listens there in the sandbox, and the host's loopback must be listed by address")
}

func loopbackAddresses(t target) []target {
	if t.addr.IsValid() {
		return []target{t}
	}
	return []target{addressTarget(loopback4(), t.port), addressTarget(netip.IPv6Loopback(), t.port)}
}

func (p *Proxy) listedLoopback(t target) []target {
	return slices.DeleteFunc(loopbackAddresses(t), func(address target) bool { return !p.rules().list(address) || slices.Contains(p.published, t.port) })
}

func loopback4() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

func (p *Proxy) resolve(ctx context.Context, t target, hasUpstream bool) ([]netip.Addr, error) {
	if t.addr.IsValid() {
		return []netip.Addr{t.addr}, nil
	}
	if inDomain(t.host, "invalid") { // never asked of DNS (RFC 6761)
		return nil, &net.DNSError{Err: "no such host", Name: t.host, IsNotFound: true}
	}
	timeout := handshakeTimeout
	if hasUpstream {
		timeout = lookupTimeoutWithUpstream
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return p.lookup(ctx, t.host)
}

func unpaceLoopback(_, address string, socket syscall.RawConn) error {
	if to, _ := netip.ParseAddrPort(address); !to.Addr().IsLoopback() {
		return nil
	}
	return socket.Control(func(fd uintptr) {
		_ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, divert.Unpaced)
	})
}

// dialFirst returns a connection to whichever address answers first, so that a
// dead route, as IPv6 often has, costs little.
func (p *Proxy) dialFirst(ctx context.Context, addresses []target) (stream, error) {
	dialing, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	type attempt struct {
		conn net.Conn
		err  error
	}
	attempts := make(chan attempt, len(addresses))
	var err error = &net.AddrError{Err: "no address"}
	for pending := 0; pending > 0 || len(addresses) > 0; {
		var next <-chan time.Time
		if len(addresses) > 0 {
			go func(address string) {
				conn, err := p.dial(dialing, address)
				if err == nil {
					closeWith(ctx, conn)
				}
				attempts <- attempt{conn, err}
			}(addresses[0].String())
			addresses, pending, next = addresses[1:], pending+1, time.After(nextAddressDelay)
		}
		select {
		case result := <-attempts:
			if result.err == nil {
				return newStream(result.conn), nil
			}
			err, pending = result.err, pending-1
		case <-next:
		}
	}
	return stream{}, err
}
