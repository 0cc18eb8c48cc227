package proxy

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"
)

// maxConnections bounds the descriptors and memory that a command can make its
// parent hold. Further connections wait in the listener's backlog.
const maxConnections = 512

// A server owns listeners and the connections that come from them.
type server struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func newServer() *server {
	ctx, cancel := context.WithCancel(context.Background())
	return &server{ctx: ctx, cancel: cancel}
}

// serve calls handle for each connection, with a context that ends when handle
// returns or the server closes.
func (s *server) serve(listener net.Listener, handle func(context.Context, net.Conn)) {
	s.closeLater(func() { _ = listener.Close() })
	s.running.Go(func() {
		slots := make(chan struct{}, maxConnections)
		for {
			slots <- struct{}{}
			conn, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err != nil { // out of descriptors, which passes
				<-slots
				time.Sleep(50 * time.Millisecond)
				continue
			}
			s.running.Go(func() {
				defer func() { <-slots }()
				ctx, cancel := context.WithCancel(s.ctx)
				defer cancel()
				closeWith(ctx, conn)
				handle(ctx, conn)
			})
		}
	})
}

func (s *server) closeLater(end func()) {
	s.running.Go(func() {
		<-s.ctx.Done()
		end()
	})
}

func (s *server) close() {
	s.cancel()
	s.running.Wait()
}

func closeWith(ctx context.Context, conn net.Conn) {
	context.AfterFunc(ctx, func() { _ = conn.Close() })
}

// splice copies both ways until both have ended.
func splice(a, b stream) {
	var other sync.WaitGroup
	other.Go(func() { pour(a, b) })
	pour(b, a)
	other.Wait()
}

// pour copies src to dst and passes on how it ended.
func pour(dst, src stream) {
	if _, err := src.reader.WriteTo(dst.Conn); err != nil {
		_, _ = dst.Close(), src.Close()
		return
	}
	dst.closeWrite()
}

func (s stream) closeWrite() {
	if tcp, ok := s.Conn.(*net.TCPConn); ok {
		_ = tcp.CloseWrite()
	}
}
