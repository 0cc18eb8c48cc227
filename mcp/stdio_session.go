package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"

	wire "github.com/mark3labs/mcp-go/mcp"
)

// A stdioSession is what mcp-go knows of the stdio client, and the way to ask
// that client a question.
type stdioSession struct {
	send          func(wire.JSONRPCMessage)
	notifications chan wire.JSONRPCNotification
	initialized   atomic.Bool
	lastID        atomic.Int64
	asked         sync.Map // request id → chan []byte

	mu           sync.Mutex
	info         wire.Implementation
	capabilities wire.ClientCapabilities
}

func newStdioSession(send func(wire.JSONRPCMessage)) *stdioSession {
	return &stdioSession{send: send, notifications: make(chan wire.JSONRPCNotification, 64)}
}

func (s *stdioSession) SessionID() string { return "stdio" }
func (s *stdioSession) Initialize()       { s.initialized.Store(true) }
func (s *stdioSession) Initialized() bool { return s.initialized.Load() }

func (s *stdioSession) NotificationChannel() chan<- wire.JSONRPCNotification { return s.notifications }

func (s *stdioSession) forwardNotifications(ctx context.Context) {
	for {
		select {
		case notification := <-s.notifications:
			s.send(notification)
		case <-ctx.Done():
			return
		}
	}
}

func (s *stdioSession) GetClientInfo() wire.Implementation {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.info
}

func (s *stdioSession) SetClientInfo(info wire.Implementation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.info = info
}

func (s *stdioSession) GetClientCapabilities() wire.ClientCapabilities {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.capabilities
}

func (s *stdioSession) SetClientCapabilities(capabilities wire.ClientCapabilities) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.capabilities = capabilities
}

func (s *stdioSession) RequestElicitation(ctx context.Context, request wire.ElicitationRequest) (*wire.ElicitationResult, error) {
	id := s.lastID.Add(1)
	key := strconv.FormatInt(id, 10)
	answer := make(chan []byte, 1)
	s.asked.Store(key, answer)
	defer s.asked.Delete(key)
	// A client that does not read must not keep the call from being cancelled.
	var sending sync.WaitGroup
	sending.Go(func() {
		s.send(wire.JSONRPCRequest{
			JSONRPC: wire.JSONRPC_VERSION,
			ID:      wire.NewRequestId(id),
			Request: wire.Request{Method: string(wire.MethodElicitationCreate)},
			Params:  request.Params,
		})
	})
	select {
	case line := <-answer:
		return parseElicitationReply(line)
	case <-ctx.Done():
		go func() { // take the question off the user's screen
			sending.Wait()
			s.notify(string(wire.MethodNotificationCancelled), map[string]any{"requestId": id})
		}()
		return nil, ctx.Err()
	}
}

// notify writes a notification at once, so that it cannot trail a reply that is
// sent after it.
func (s *stdioSession) notify(method string, params map[string]any) {
	s.send(wire.JSONRPCNotification{
		JSONRPC:      wire.JSONRPC_VERSION,
		Notification: wire.Notification{Method: method, Params: wire.NotificationParams{AdditionalFields: params}},
	})
}

// deliver hands a client's reply to the question that awaits it, if any does.
func (s *stdioSession) deliver(id json.RawMessage, line []byte) {
	if answer, awaited := s.asked.LoadAndDelete(string(id)); awaited {
		answer.(chan []byte) <- line
	}
}

func parseElicitationReply(line []byte) (*wire.ElicitationResult, error) {
	var reply struct {
		Result wire.ElicitationResult    `json:"result"`
		Error  *wire.JSONRPCErrorDetails `json:"error"`
	}
	if err := json.Unmarshal(line, &reply); err != nil {
		return nil, err
	}
	if reply.Error != nil {
		return nil, errors.New(reply.Error.Message)
	}
	return &reply.Result, nil
}
