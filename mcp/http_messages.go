package mcp

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"
	"sync"
	"time"

	wire "github.com/mark3labs/mcp-go/mcp"
	"github.com/spawnguard/spawnguard/internal/printable"
)

// serveMCP is the streamable HTTP transport. mcp-go's keeps a session's capabilities,
// questions and cancellations in its process, where no other replica finds them.
func (h *httpHandler) serveMCP(w http.ResponseWriter, r *http.Request, who *identity) {
	out := &response{w: w}
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	switch {
	case r.Method == http.MethodDelete && !wire.IsModernProtocol(r.Header.Get(wire.HeaderProtocolVersion)):
		if c := h.sessionOf(out, r, who, nil); c != nil {
			out.failed(nil, h.endSession(c.user, c.key))
		}
	case r.Method != http.MethodPost:
		// Progress and questions travel on their call's own response, so there is no stream to GET.
		w.Header().Set("Allow", "POST, DELETE")
		http.Error(w, "send messages with POST", http.StatusMethodNotAllowed)
	case r.ContentLength > maxRequestBytes:
		out.finish(http.StatusRequestEntityTooLarge, tooLarge(nil))
	case mediaType != "application/json":
		http.Error(w, "the Content-Type must be application/json", http.StatusUnsupportedMediaType)
	default:
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
		if _, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong {
			out.finish(http.StatusRequestEntityTooLarge, tooLarge(nil))
		} else if err != nil {
			http.Error(w, "the request is incomplete", http.StatusBadRequest)
		} else {
			h.servePost(out, r, who, bytes.TrimSpace(body))
		}
	}
}

// A heading is what a message says that headers must repeat.
type heading struct {
	envelope
	Params struct {
		Name   string     `json:"name"`
		URI    string     `json:"uri"`
		TaskID string     `json:"taskId"`
		Meta   *wire.Meta `json:"_meta"`
	} `json:"params"`
}

func (h *httpHandler) servePost(out *response, r *http.Request, who *identity, body []byte) {
	var message heading
	_, malformed := errors.AsType[*json.SyntaxError](json.Unmarshal(body, &message)) // accept judges the rest
	l := &link{who: who, send: out.send}
	stated := message.Params.Meta.ProtocolVersion()
	stateless := wire.IsModernProtocol(r.Header.Get(wire.HeaderProtocolVersion)) || wire.IsModernProtocol(stated) || stated != "" && !wire.IsValidProtocolVersion(stated)
	switch {
	case stateless || malformed:
		if fault := checkHeaders(r.Header, &message); fault != nil {
			out.finish(http.StatusBadRequest, fault)
			return
		}
		l.client, l.open = h.withoutSession(who), new(openRequests)
	case message.Method == string(wire.MethodInitialize):
		h.initialize(out, r, l, &message, body)
		return
	default:
		if l.client = h.sessionOf(out, r, who, message.ID); l.client == nil {
			return
		}
		l.open = &l.requests
	}
	due := l.accept(r.Context(), body)
	switch reply := due.complete(); {
	case reply == nil && due.work != nil:
		out.finishEmpty()
	case reply == nil:
		out.w.WriteHeader(http.StatusAccepted)
	default:
		out.finish(statusOf(errorCodeOf(reply), stateless), reply)
	}
}

func (h *httpHandler) initialize(out *response, r *http.Request, l *link, message *heading, body []byte) {
	if h.server.stopping.Load() {
		out.failed(message.ID, errStopping)
		return
	}
	var id string
	id, l.client = h.newSession(l.who)
	l.open = &l.requests
	reply := l.accept(r.Context(), body).complete()
	if reply == nil {
		reply = errorReply(nil, wire.INVALID_REQUEST, "initialize needs an id")
	} else if errorCodeOf(reply) == 0 {
		if out.failed(message.ID, h.openSession(l.client)) {
			return
		}
		out.w.Header().Set(wire.HeaderSessionID, id)
	}
	out.finish(statusOf(errorCodeOf(reply), false), reply)
}

// sessionOf returns nil if it has refused the request.
func (h *httpHandler) sessionOf(out *response, r *http.Request, who *identity, id json.RawMessage) *client {
	session, version := r.Header.Get(wire.HeaderSessionID), r.Header.Get(wire.HeaderProtocolVersion)
	switch {
	case version != "" && !wire.IsValidProtocolVersion(version):
		out.finish(http.StatusBadRequest, unsupportedVersion(id, version))
	case session == "":
		out.finish(http.StatusBadRequest, errorReply(id, wire.INVALID_REQUEST, "send the Mcp-Session-Id that initialize returned"))
	default:
		if c, err := h.findSession(session, who); !out.failed(id, err) {
			return c
		}
	}
	return nil
}

// checkHeaders returns the reply to a request without a session whose headers do not
// agree with it, or nil.
func checkHeaders(header http.Header, message *heading) wire.JSONRPCMessage {
	version, stated := header.Get(wire.HeaderProtocolVersion), message.Params.Meta.ProtocolVersion()
	name := cmp.Or(message.Params.Name, message.Params.URI, message.Params.TaskID)
	switch {
	case message.ID == nil || message.Method == "":
		return nil
	case stated == "":
		return errorReply(message.ID, wire.INVALID_PARAMS, "_meta lacks "+wire.MetaKeyProtocolVersion)
	case version != stated:
		return errorReply(message.ID, wire.HEADER_MISMATCH, fmt.Sprintf("the %s header must be %s, as in _meta", wire.HeaderProtocolVersion, printable.Clip(stated)))
	case !wire.IsValidProtocolVersion(stated):
		return unsupportedVersion(message.ID, stated)
	}
	if err := wire.ValidateStandardHeadersFunc(header.Get, version, wire.MCPMethod(message.Method), func() (string, bool) { return name, true }); err != nil {
		return errorReply(message.ID, wire.HEADER_MISMATCH, printable.Clip(err.Error()))
	}
	if named, _ := wire.DecodeHeaderValue(header.Get(wire.HeaderName)); strings.HasPrefix(message.Method, "tasks/") && named != "" && named != name {
		return errorReply(message.ID, wire.HEADER_MISMATCH, "the "+wire.HeaderName+" header must be the task's id")
	}
	return nil
}

func unsupportedVersion(id json.RawMessage, version string) reply {
	details := wire.UnsupportedProtocolVersionError{Version: printable.Clip(version), Supported: wire.ValidProtocolVersions}.JSONRPCError().Error
	refused := errorReply(id, details.Code, details.Message)
	refused.Error = &details
	return refused
}

// statusOf gives a JSON-RPC error code its HTTP status. With sessions, only a message
// that is no request at all has one of its own.
func statusOf(code int, stateless bool) int {
	switch {
	case code == wire.PARSE_ERROR, code == wire.INVALID_REQUEST:
		return http.StatusBadRequest
	case !stateless || code == 0 || code == wire.INTERNAL_ERROR:
		return http.StatusOK
	case code == wire.METHOD_NOT_FOUND:
		return http.StatusNotFound
	}
	return http.StatusBadRequest
}

// A response is one JSON message, or a stream of events if another comes before it.
type response struct {
	mu                  sync.Mutex
	w                   http.ResponseWriter
	streaming, finished bool
}

// failed reports whether there is an error, and then replies with it.
func (o *response) failed(id json.RawMessage, err error) bool {
	if errors.Is(err, errNoSession) {
		o.finish(http.StatusNotFound, errorReply(id, wire.INVALID_REQUEST, err.Error()))
	} else if err != nil {
		o.w.Header().Set("Retry-After", "1")
		o.finish(http.StatusServiceUnavailable, errorReply(id, wire.INTERNAL_ERROR, errorText(err)))
	}
	return err != nil
}

func (o *response) send(message wire.JSONRPCMessage) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.finished {
		o.startStream()
		o.write(message)
	}
}

func (o *response) finish(status int, message wire.JSONRPCMessage) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.finished = true; !o.streaming {
		o.w.Header().Set("Content-Type", "application/json")
		o.w.WriteHeader(status)
	}
	o.write(message)
}

// finishEmpty is for a cancelled request, which gets no reply. Only a stream can end without one.
func (o *response) finishEmpty() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.finished = true
	o.startStream()
}

func (o *response) startStream() {
	if !o.streaming {
		o.streaming = true
		o.w.Header().Set("Content-Type", "text/event-stream")
		o.w.Header().Set("Cache-Control", "no-cache")
		o.w.Header().Set("X-Accel-Buffering", "no") // or nginx would hold a question back
		o.w.WriteHeader(http.StatusOK)
	}
}

// write ignores errors: a client that has gone ends the request's context.
func (o *response) write(message wire.JSONRPCMessage) {
	connection := http.NewResponseController(o.w)
	_ = connection.SetWriteDeadline(time.Now().Add(time.Minute))
	defer func() { _ = connection.SetWriteDeadline(time.Time{}) }()
	if !o.streaming {
		_ = json.NewEncoder(o.w).Encode(message)
		return
	}
	_, _ = io.WriteString(o.w, "event: message\ndata: ")
	_ = json.NewEncoder(o.w).Encode(message)
	_, _ = io.WriteString(o.w, "\n")
	_ = connection.Flush()
}
