package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	wire "github.com/mark3labs/mcp-go/mcp"

	"github.com/spawnguard/spawnguard/guard"
	"github.com/spawnguard/spawnguard/internal/printable"
)

const (
	// maxOpenRequests bounds the requests of a client that await a reply.
	maxOpenRequests = 1024
	// maxIDBytes keeps a request's id from taking up the reply that repeats it.
	maxIDBytes = 1024
	maxBatch   = 64
)

// A link carries a client's messages: all of them on stdio, and one request's on HTTP.
type link struct {
	*client
	who *identity
	// open are the client's requests. With no session, ids mean nothing beyond the link.
	open *openRequests
	// lasts says that the server can speak unasked.
	lasts bool
	// send writes a notification or a question at once, so that it cannot trail a reply.
	send func(wire.JSONRPCMessage)
}

// A pending reply is to be sent unless the request has been cancelled.
type pending struct {
	// reply is ready, or else work makes it.
	reply wire.JSONRPCMessage
	work  func() wire.JSONRPCMessage
	// settle, beside work, frees the request's id and says whether to reply.
	settle func() bool
}

// complete returns the reply, or nil if none is due.
func (p pending) complete() wire.JSONRPCMessage {
	if p.work == nil {
		return p.reply
	}
	if reply := p.work(); p.settle() {
		return reply
	}
	return nil
}

// accept does what must be done before the next message is read.
func (l *link) accept(ctx context.Context, text []byte) pending {
	if len(text) > 0 && text[0] == '[' && json.Valid(text) {
		return l.acceptBatch(ctx, text)
	}
	var message envelope
	err := json.Unmarshal(text, &message)
	switch _, malformed := errors.AsType[*json.SyntaxError](err); {
	case malformed:
		return refusal(nil, wire.PARSE_ERROR, "the message is not JSON: "+err.Error())
	case len(message.ID) > maxIDBytes:
		return refusal(nil, wire.INVALID_REQUEST, fmt.Sprintf("the request's id is longer than %d bytes", maxIDBytes))
	case err != nil || message.Method == "" && message.Result == nil && message.Error == nil:
		return refusal(message.ID, wire.INVALID_REQUEST, "the message is not a JSON-RPC request")
	case message.Method == "":
		l.deliver(keyOf(message.ID), answerIn(message))
	case message.ID == nil && message.Method == string(wire.MethodNotificationCancelled):
		l.cancel(text)
	case message.ID == nil, message.Method == string(wire.MethodInitialize):
		// What follows depends on these, so they are handled in order.
		return pending{reply: l.serve(ctx, message, text)}
	default:
		return l.acceptRequest(ctx, message, text)
	}
	return pending{}
}

// acceptRequest notes a request, so that a cancellation right behind it finds it.
func (l *link) acceptRequest(ctx context.Context, message envelope, text []byte) pending {
	ctx, cancel := context.WithCancel(ctx)
	key := keyOf(message.ID)
	switch l.open.add(key, cancel) {
	case errIDInUse:
		cancel()
		return refusal(nil, wire.INVALID_REQUEST, fmt.Sprintf("the request id %s is in use", message.ID))
	case errTooManyOpen:
		cancel()
		return refusal(message.ID, wire.INTERNAL_ERROR, fmt.Sprintf("%d requests await their replies; try again later", maxOpenRequests))
	}
	return pending{
		work:   func() wire.JSONRPCMessage { defer cancel(); return l.serve(ctx, message, text) },
		settle: func() bool { return l.open.remove(key) },
	}
}

// acceptBatch is for the one version of the protocol that has batches.
func (l *link) acceptBatch(ctx context.Context, text []byte) pending {
	var messages []json.RawMessage
	_ = json.Unmarshal(text, &messages) // it is an array
	switch {
	case l.handshake.Load().Version != wire.ProtocolVersion20250326:
		return refusal(nil, wire.INVALID_REQUEST, "only protocol version 2025-03-26 has batches; send one message at a time")
	case len(messages) == 0 || len(messages) > maxBatch:
		return refusal(nil, wire.INVALID_REQUEST, fmt.Sprintf("a batch must have from 1 to %d messages", maxBatch))
	}
	parts := make([]pending, len(messages))
	for i, text := range messages {
		var message envelope
		if json.Unmarshal(text, &message) != nil || message.Method == string(wire.MethodInitialize) {
			parts[i] = refusal(message.ID, wire.INVALID_REQUEST, "a batch can hold only JSON-RPC messages, and not initialize")
		} else {
			parts[i] = l.accept(ctx, text)
		}
	}
	if !slices.ContainsFunc(parts, func(p pending) bool { return p.reply != nil || p.work != nil }) {
		return pending{}
	}
	return pending{settle: func() bool { return true }, work: func() wire.JSONRPCMessage {
		replies := make([]wire.JSONRPCMessage, len(parts))
		var working sync.WaitGroup
		for i, part := range parts {
			working.Go(func() { replies[i] = part.complete() })
		}
		working.Wait()
		if replies = slices.DeleteFunc(replies, func(reply wire.JSONRPCMessage) bool { return reply == nil }); len(replies) == 0 {
			return nil
		}
		return replies
	}}
}

// An exchange is one request while it is served.
type exchange struct {
	*link
	guard    *guard.Guard
	tools    *toolbox
	toolName string
	// task, unless nil, is the reply to a call, in place of the tool's result.
	task *taskReply
}

type exchangeKey struct{}

func exchangeIn(ctx context.Context) *exchange { return ctx.Value(exchangeKey{}).(*exchange) }

func (l *link) serve(ctx context.Context, message envelope, text []byte) wire.JSONRPCMessage {
	x := &exchange{link: l}
	ctx = context.WithValue(ctx, exchangeKey{}, x)
	switch {
	case message.ID == nil:
	case strings.HasPrefix(message.Method, "tools/"):
		var err error
		if x.guard, x.tools, err = l.server.viewOf(l.caller(l.who.groups)); err != nil {
			l.server.warn(fmt.Sprintf("user %s cannot be served: %v", printable.Clip(l.user), err))
			return errorReply(message.ID, wire.INTERNAL_ERROR, errorText(err))
		}
	case strings.HasPrefix(message.Method, "tasks/") && l.server.offers(AgentTools):
		return l.serveTasks(ctx, message, text)
	case message.Method == string(wire.MethodSubscriptionsListen):
		acknowledgement := make(mailbox, 1)
		ctx = l.server.protocol.WithContext(ctx, acknowledgement)
		defer acknowledgement.forward(l.send)
	}
	reply := l.server.protocol.HandleMessage(ctx, text)
	if x.task != nil {
		return resultReply(message.ID, x.task)
	}
	if response, ok := reply.(wire.JSONRPCResponse); ok {
		if result, ok := response.Result.(*wire.CallToolResult); ok && result.ResultType == "" {
			return resultReply(message.ID, flatten(result))
		}
	}
	return reply
}

func (c *client) caller(groups []string) guard.Caller {
	return guard.Caller{User: c.user, Groups: groups, Client: c.label, Key: c.key, State: c.store}
}

// A mailbox is the session through which mcp-go acknowledges a subscription. There
// is nothing to subscribe to, so that is all it sends.
type mailbox chan wire.JSONRPCNotification

func (mailbox) Initialize()                                            {}
func (mailbox) Initialized() bool                                      { return true }
func (mailbox) SessionID() string                                      { return "" }
func (m mailbox) NotificationChannel() chan<- wire.JSONRPCNotification { return m }

func (m mailbox) forward(send func(wire.JSONRPCMessage)) {
	if len(m) > 0 {
		send(<-m)
	}
}

func (l *link) cancel(text []byte) {
	var notification struct {
		Params struct {
			RequestID json.RawMessage `json:"requestId"`
		} `json:"params"`
	}
	if json.Unmarshal(text, &notification) != nil || len(notification.Params.RequestID) > maxIDBytes {
		return
	}
	if key := keyOf(notification.Params.RequestID); !l.open.cancel(key) && l.open == &l.requests {
		l.tellOthers(letter{Kind: cancelled, Client: l.key, ID: key})
	}
}

func (l *link) notify(method string, params map[string]any) {
	l.send(wire.JSONRPCNotification{
		JSONRPC:      wire.JSONRPC_VERSION,
		Notification: wire.Notification{Method: method, Params: wire.NotificationParams{AdditionalFields: params}},
	})
}

// keyOf is the same for two spellings of an id, such as 1 and 1.0.
func keyOf(id json.RawMessage) string {
	var text string
	if len(id) > 0 && id[0] == '"' && json.Unmarshal(id, &text) == nil {
		return `"` + text
	}
	if number, err := strconv.ParseFloat(string(id), 64); err == nil && strings.ContainsAny(string(id), ".eE") {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	return string(id)
}

var errIDInUse, errTooManyOpen = errors.New("the id is in use"), errors.New("too many requests")

// openRequests has the way to cancel each request that awaits its reply, or nil
// once that has been done.
type openRequests struct {
	mu      sync.Mutex
	cancels map[string]context.CancelFunc
}

func (o *openRequests) add(key string, cancel context.CancelFunc) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if _, taken := o.cancels[key]; taken {
		return errIDInUse
	} else if len(o.cancels) >= maxOpenRequests {
		return errTooManyOpen
	}
	if o.cancels == nil {
		o.cancels = map[string]context.CancelFunc{}
	}
	o.cancels[key] = cancel
	return nil
}

func (o *openRequests) cancel(key string) (found bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	cancel, found := o.cancels[key]
	if cancel != nil {
		o.cancels[key] = nil
		cancel()
	}
	return found
}

func (o *openRequests) remove(key string) (wanted bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	defer delete(o.cancels, key)
	return o.cancels[key] != nil
}

// A reply repeats its request's id as that was spelled.
type reply struct {
	JSONRPC string                    `json:"jsonrpc"`
	ID      json.RawMessage           `json:"id"`
	Result  any                       `json:"result,omitempty"`
	Error   *wire.JSONRPCErrorDetails `json:"error,omitempty"`
}

func resultReply[Result any](id json.RawMessage, result Result) reply {
	return reply{JSONRPC: wire.JSONRPC_VERSION, ID: id, Result: result}
}

func errorReply(id json.RawMessage, code int, text string) reply {
	if len(id) > maxIDBytes || len(id) > 0 && !strings.ContainsRune(`"-0123456789`, rune(id[0])) {
		id = nil
	}
	return reply{JSONRPC: wire.JSONRPC_VERSION, ID: id, Error: &wire.JSONRPCErrorDetails{Code: code, Message: text}}
}

func refusal(id json.RawMessage, code int, text string) pending {
	return pending{reply: errorReply(id, code, text)}
}

// errorCodeOf returns zero for a reply that is no error.
func errorCodeOf(message wire.JSONRPCMessage) int {
	if failed, ok := message.(wire.JSONRPCError); ok {
		return failed.Error.Code
	} else if own, ok := message.(reply); ok && own.Error != nil {
		return own.Error.Code
	}
	return 0
}
