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
	"github.com/mark3labs/mcp-go/server"
)

const (
	// maxOpenRequests bounds the requests of a stdio client that await a reply.
	maxOpenRequests = 1024
	// maxIDBytes keeps a request's id from taking up the reply that repeats it.
	maxIDBytes = 1024
	// lastReplies is how long requests may still take once the input has ended,
	// so that a script which pipes in a few gets its answers.
	lastReplies = 500 * time.Millisecond
)

// ServeStdio serves one client, a message a line, until input ends, output
// fails or ctx is done. It then ends the client's commands and jobs.
//
// mcp-go's own stdio transport reads lines of any length and queues calls
// behind a fixed number of workers, so it is not used.
func (s *Server) ServeStdio(ctx context.Context, input io.Reader, output io.Writer) error {
	defer s.startProbe()()
	client := s.newClient("")
	defer client.close()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	link := &stdioLink{protocol: s.protocol, output: output, stop: stop, idle: make(chan func()), open: map[string]context.CancelFunc{}}
	link.session = newStdioSession(link.send)
	ctx = s.protocol.WithContext(withOrigin(ctx, origin{client: client}), link.session)

	ended := make(chan error, 1)
	go func() { ended <- link.readAll(ctx, bufio.NewReaderSize(input, 64<<10)) }()
	go link.serveWhenIdle(ctx)
	go link.session.forwardNotifications(ctx)
	select {
	case err := <-ended:
		defer time.AfterFunc(lastReplies, stop).Stop()
		link.awaitReplies(ctx)
		return err
	case <-ctx.Done():
		return nil
	}
}

// A stdioLink carries the messages of one client.
type stdioLink struct {
	protocol *server.MCPServer
	session  *stdioSession
	stop     context.CancelFunc
	idle     chan func()

	writing sync.Mutex
	output  io.Writer

	mu       sync.Mutex
	open     map[string]context.CancelFunc // by request id
	replying sync.WaitGroup
}

func (l *stdioLink) readAll(ctx context.Context, input *bufio.Reader) error {
	for ctx.Err() == nil {
		line, tooLong, err := readLine(input, maxRequestBytes)
		if line = bytes.TrimSpace(line); len(line) > 0 || tooLong {
			l.receive(ctx, line, tooLong)
		}
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return fmt.Errorf("reading a request: %w", err)
		}
	}
	return nil
}

func (l *stdioLink) receive(ctx context.Context, line []byte, tooLong bool) {
	var message envelope
	err := json.Unmarshal(line, &message)
	var syntax *json.SyntaxError
	switch {
	case len(message.ID) > maxIDBytes:
		l.sendError(nil, wire.INVALID_REQUEST, fmt.Sprintf("the request's id is longer than %d bytes", maxIDBytes))
	case tooLong:
		l.sendError(message.ID, wire.INVALID_REQUEST, fmt.Sprintf("the request is larger than %d MiB; pass large input as a file", maxRequestBytes>>20))
	case errors.As(err, &syntax):
		l.sendError(nil, wire.PARSE_ERROR, "the message is not JSON: "+err.Error())
	case err != nil || message.Method == "" && message.ID == nil:
		l.sendError(message.ID, wire.INVALID_REQUEST, "the message is not a JSON-RPC request")
	case message.Method == "":
		l.session.deliver(message.ID, line)
	case message.Method == string(wire.MethodNotificationCancelled):
		l.cancel(line)
	case message.ID == nil || message.Method == string(wire.MethodInitialize):
		// What follows depends on these, so they are handled in order.
		if reply := l.protocol.HandleMessage(ctx, line); reply != nil {
			l.send(reply)
		}
	default:
		l.start(ctx, message.ID, line)
	}
}

// start notes the request before the next line is read, so that a cancellation
// right behind it finds it.
func (l *stdioLink) start(ctx context.Context, id json.RawMessage, line []byte) {
	ctx, cancel := context.WithCancel(ctx)
	l.mu.Lock()
	_, taken := l.open[string(id)]
	full := len(l.open) >= maxOpenRequests
	if !taken && !full {
		l.open[string(id)] = cancel
	}
	l.mu.Unlock()
	switch {
	case taken:
		cancel()
		l.sendError(nil, wire.INVALID_REQUEST, fmt.Sprintf("the request id %s is in use", id))
	case full:
		cancel()
		l.sendError(id, wire.INTERNAL_ERROR, fmt.Sprintf("%d requests await their replies; try again later", maxOpenRequests))
	default:
		l.replying.Add(1)
		l.dispatch(func() {
			defer l.replying.Done()
			defer cancel()
			reply := l.protocol.HandleMessage(ctx, line)
			// The id is free just before the client can see the reply, and no
			// sooner: replies that it does not read stay counted.
			l.writing.Lock()
			defer l.writing.Unlock()
			l.mu.Lock()
			delete(l.open, string(id))
			l.mu.Unlock()
			if reply != nil && ctx.Err() == nil {
				l.write(reply)
			}
		})
	}
}

// dispatch prefers a goroutine that has served a request before: growing a new
// one's stack is a tenth of the server's work on a call.
func (l *stdioLink) dispatch(serve func()) {
	select {
	case l.idle <- serve:
	default:
		go serve()
	}
}

func (l *stdioLink) serveWhenIdle(ctx context.Context) {
	for {
		select {
		case serve := <-l.idle:
			serve()
		case <-ctx.Done():
			return
		}
	}
}

func (l *stdioLink) cancel(line []byte) {
	var notification struct {
		Params struct {
			RequestID json.RawMessage `json:"requestId"`
		} `json:"params"`
	}
	if json.Unmarshal(line, &notification) != nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if cancel, open := l.open[string(notification.Params.RequestID)]; open {
		cancel()
	}
}

func (l *stdioLink) awaitReplies(ctx context.Context) {
	done := make(chan struct{})
	go func() {
		l.replying.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

func (l *stdioLink) sendError(id json.RawMessage, code int, text string) {
	l.send(struct {
		JSONRPC string                   `json:"jsonrpc"`
		ID      json.RawMessage          `json:"id"`
		Error   wire.JSONRPCErrorDetails `json:"error"`
	}{wire.JSONRPC_VERSION, id, wire.JSONRPCErrorDetails{Code: code, Message: text}})
}

func (l *stdioLink) send(message wire.JSONRPCMessage) {
	l.writing.Lock()
	defer l.writing.Unlock()
	l.write(message)
}

func (l *stdioLink) write(message wire.JSONRPCMessage) {
	if json.NewEncoder(l.output).Encode(message) != nil {
		l.stop() // the client has gone away
	}
}
