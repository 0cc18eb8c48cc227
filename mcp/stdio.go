package mcp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	wire "github.com/mark3labs/mcp-go/mcp"
)

// lastReplies is how long requests may still take once the input has ended,
// so that a script which pipes in a few gets its answers.
const lastReplies = 500 * time.Millisecond

// ServeStdio serves one client, a message a line, until input ends, output
// fails or ctx is done. It then ends the client's commands and jobs.
//
// mcp-go's own stdio transport reads lines of any length and queues calls
// behind a fixed number of workers, so it is not used.
func (s *Server) ServeStdio(ctx context.Context, input io.Reader, output io.Writer) error {
	defer s.startProbe()()
	who := &identity{valid: context.Background()}
	client := s.newReplica().newClient("stdio", "", who)
	defer client.close()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	p := &pipes{output: output, stop: stop, idle: make(chan func())}
	p.link = &link{client: client, who: who, open: &client.requests, lasts: true, send: p.send}

	ended := make(chan error, 1)
	go func() { ended <- p.readAll(ctx, bufio.NewReaderSize(input, 64<<10)) }()
	go p.serveWhenIdle(ctx)
	go p.announcePolicies(ctx, s.current.Load())
	select {
	case err := <-ended:
		defer time.AfterFunc(lastReplies, stop).Stop()
		p.awaitReplies(ctx)
		return err
	case <-ctx.Done():
		return nil
	}
}

// pipes are the transport of the client on stdio.
type pipes struct {
	link     *link
	stop     context.CancelFunc
	idle     chan func()
	replying sync.WaitGroup

	writing sync.Mutex
	output  io.Writer
}

func (p *pipes) readAll(ctx context.Context, input *bufio.Reader) error {
	for ctx.Err() == nil {
		line, tooLong, err := readLine(input, maxRequestBytes)
		if line = bytes.TrimSpace(line); tooLong {
			var message envelope
			_ = json.Unmarshal(line, &message) // it may have no id
			p.send(tooLarge(message.ID))
		} else if len(line) > 0 {
			p.answer(ctx, p.link.accept(ctx, line))
		}
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return fmt.Errorf("reading a request: %w", err)
		}
	}
	return nil
}

func (p *pipes) answer(ctx context.Context, due pending) {
	if due.work == nil {
		if due.reply != nil {
			p.send(due.reply)
		}
		return
	}
	p.replying.Add(1)
	p.dispatch(func() {
		defer p.replying.Done()
		reply := due.work()
		// The id is free just before the client can see the reply, and no
		// sooner: replies that it does not read stay counted.
		p.writing.Lock()
		defer p.writing.Unlock()
		if due.settle() && reply != nil && ctx.Err() == nil {
			p.write(reply)
		}
	})
}

// dispatch prefers a goroutine that has served a request before: growing a new
// one's stack is a tenth of the server's work on a call.
func (p *pipes) dispatch(serve func()) {
	select {
	case p.idle <- serve:
	default:
		go serve()
	}
}

func (p *pipes) serveWhenIdle(ctx context.Context) {
	for {
		select {
		case serve := <-p.idle:
			serve()
		case <-ctx.Done():
			return
		}
	}
}

// announcePolicies tells the client when its tools' descriptions are out of date.
func (p *pipes) announcePolicies(ctx context.Context, known *generation) {
	for {
		select {
		case <-known.replaced:
			if known = p.link.server.current.Load(); p.link.handshake.Load().Version != "" {
				p.link.notify(wire.MethodNotificationToolsListChanged, nil)
			}
		case <-ctx.Done():
			return
		}
	}
}

func (p *pipes) awaitReplies(ctx context.Context) {
	done := make(chan struct{})
	go func() {
		p.replying.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

func (p *pipes) send(message wire.JSONRPCMessage) {
	p.writing.Lock()
	defer p.writing.Unlock()
	p.write(message)
}

func (p *pipes) write(message wire.JSONRPCMessage) {
	if json.NewEncoder(p.output).Encode(message) != nil {
		p.stop() // the client has gone away
	}
}
