package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// A Publisher forwards ports of the host's loopback to the sandbox's.
type Publisher struct {
	listeners []*net.TCPListener
	server    *server
}

// Publish binds the ports on the host's 127.0.0.1.
func Publish(ports []uint16) (*Publisher, error) {
	p := &Publisher{server: newServer()}
	for _, port := range slices.Compact(slices.Sorted(slices.Values(ports))) {
		if port == 0 || port == Port || port == divertedPort {
			p.Close()
			return nil, fmt.Errorf("cannot publish port %d: choose one from 1 to 65535 other than the proxy's %d and %d", port, Port, divertedPort)
		}
		listener, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(netip.AddrPortFrom(loopback4(), port)))
		if err != nil {
			p.Close()
			return nil, fmt.Errorf("cannot publish port %d: %w", port, err)
		}
		p.listeners = append(p.listeners, listener)
	}
	return p, nil
}

// Serve starts forwarding and returns at once.
func (p *Publisher) Serve(sandbox Inside) {
	for _, listener := range p.listeners {
		address := listener.Addr().(*net.TCPAddr).AddrPort()
		p.server.serve(listener, func(ctx context.Context, conn net.Conn) {
			if inside, err := dialInside(ctx, sandbox.stream, address); err == nil {
				splice(newStream(conn), inside)
			}
		})
	}
}

// Close frees the ports and ends every connection.
func (p *Publisher) Close() {
	for _, listener := range p.listeners {
		_ = listener.Close()
	}
	p.server.close()
}

// dialInside connects to the sandbox's loopback, for as long as ctx lasts. A
// server that was told "localhost" may listen on ::1 alone, so that is tried
// second, if the sockets are IPv6 ones, which reach both.
func dialInside(ctx context.Context, newSocket func() (*os.File, error), address netip.AddrPort) (stream, error) {
	conn, err := connectSocket(ctx, newSocket, address)
	if errors.Is(err, unix.ECONNREFUSED) && address.Addr() == loopback4() {
		conn, err = connectSocket(ctx, newSocket, netip.AddrPortFrom(netip.IPv6Loopback(), address.Port()))
	}
	if err != nil {
		return stream{}, err
	}
	closeWith(ctx, conn)
	return newStream(conn), nil
}

func connectSocket(ctx context.Context, newSocket func() (*os.File, error), address netip.AddrPort) (net.Conn, error) {
	socket, err := newSocket()
	if err != nil {
		return nil, err
	}
	defer func() { _ = socket.Close() }()
	conn, err := net.FileConn(socket)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := connectTCP(conn.(*net.TCPConn), address); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

func connectTCP(conn *net.TCPConn, address netip.AddrPort) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	_ = conn.SetWriteDeadline(time.Now().Add(handshakeTimeout))
	var connectErr error
	// Calling connect again collects the result of the first call.
	err = raw.Write(func(fd uintptr) bool {
		var peer unix.Sockaddr = &unix.SockaddrInet6{Addr: address.Addr().As16(), Port: int(address.Port())}
		if family, _ := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_DOMAIN); family == unix.AF_INET && address.Addr().Is4() {
			peer = &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}
		}
		for connectErr = unix.Connect(int(fd), peer); errors.Is(connectErr, unix.EINPROGRESS); {
			connectErr = unix.Connect(int(fd), peer)
		}
		return !errors.Is(connectErr, unix.EALREADY)
	})
	return errors.Join(err, connectErr, conn.SetWriteDeadline(time.Time{}))
}
