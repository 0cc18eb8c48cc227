package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/divert"
)

// Inside makes a socket of the sandbox's network. It is called concurrently.
type Inside func(family, kind, protocol int) (int, error)

// stream prefers IPv6, which reaches both families.
func (inside Inside) stream() (*os.File, error) {
	fd, err := inside(unix.AF_INET6, unix.SOCK_STREAM, 0)
	if errors.Is(err, unix.EAFNOSUPPORT) {
		fd, err = inside(unix.AF_INET, unix.SOCK_STREAM, 0)
	}
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "socket"), nil
}

// bound returns a socket at a port of 127.0.0.1, or with AF_INET6 of every address.
func (inside Inside) bound(family, kind, port int) (*os.File, error) {
	fd, err := inside(family, kind, 0)
	if err != nil {
		return nil, err
	}
	var address unix.Sockaddr = &unix.SockaddrInet4{Port: port, Addr: loopback4().As4()}
	if family == unix.AF_INET6 {
		address = &unix.SockaddrInet6{Port: port}
	}
	if err = unix.Bind(fd, address); err == nil && kind == unix.SOCK_STREAM {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, fmt.Errorf("listen on port %d in the sandbox: %w", port, err)
	}
	return os.NewFile(uintptr(fd), "socket"), nil
}

func (inside Inside) listen(family, port int) (net.Listener, error) {
	socket, err := inside.bound(family, unix.SOCK_STREAM, port)
	if errors.Is(err, unix.EAFNOSUPPORT) && family == unix.AF_INET6 {
		return inside.listen(unix.AF_INET, port)
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = socket.Close() }()
	return net.FileListener(socket)
}

// Enter starts serving the clients in a sandbox that follow [Proxy.Env].
func (p *Proxy) Enter(inside Inside) error {
	listener, err := inside.listen(unix.AF_INET, Port)
	if err == nil {
		p.newSocket = inside.stream
		p.serve(listener)
	}
	return err
}

// Divert starts serving all its other TCP clients too, and their lookups.
func (p *Proxy) Divert(inside Inside) error {
	listener, err := inside.listen(unix.AF_INET6, divertedPort)
	if err != nil {
		return err
	}
	p.server.serve(listener, p.serveDiverted)
	socket, err := inside.bound(unix.AF_INET, unix.SOCK_DGRAM, Port)
	if err != nil {
		return err
	}
	defer func() { _ = socket.Close() }()
	queries, err := net.FilePacketConn(socket)
	if err != nil {
		return err
	}
	p.server.closeLater(func() { _ = queries.Close() })
	p.server.running.Go(func() { p.serveNames(queries) })

	rules, err := inside(unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_NETFILTER)
	if err != nil {
		return fmt.Errorf("open netfilter: %w", err)
	}
	routes, err := inside(unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE)
	if err != nil {
		return errors.Join(err, unix.Close(rules))
	}
	table, err := divert.New(routes, rules, divert.Options{Own: standInRange(), TCP: divertedPort, DNS: Port, Kept: append([]uint16{Port}, p.published...)})
	if err != nil {
		return err
	}
	p.server.closeLater(table.Close)
	p.table = table
	if p.ask != nil {
		_ = table.Add(netip.IPv6Unspecified(), 0) // a kernel may have no IPv6
		if err := table.Add(netip.IPv4Unspecified(), 0); err != nil {
			return err
		}
	}
	return p.divertAddresses(p.rules())
}

// divertAddresses leaves out names, which resolve into a range that is diverted whole.
func (p *Proxy) divertAddresses(rs rules) error {
	for _, r := range rs {
		if p.table == nil || !r.addr.IsValid() || r.addr.IsUnspecified() {
			continue
		}
		if err := p.table.Add(r.addr, r.port); err != nil && r.addr.Is4() { // a kernel may have no IPv6
			return err
		}
	}
	return nil
}

// serveDiverted can say no only by a reset, as the client's connect has succeeded.
func (p *Proxy) serveDiverted(ctx context.Context, conn net.Conn) {
	client := conn.(*net.TCPConn)
	to, err := divert.Destination(client)
	t := p.names.target(to)
	if err == nil && (!t.isLoopback() || t.port != divertedPort) {
		origin, _, err := p.connect(ctx, t, false)
		if p.log.noteFailure(t.String(), err); err == nil {
			p.tunnel(ctx, newStream(client), origin, t)
			return
		}
	}
	_ = client.SetLinger(0)
}
