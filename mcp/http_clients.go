package mcp

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/server"
)

const (
	maxSessions = 1024
	// sessionIdleTime ends a session that sends nothing, and its jobs.
	sessionIdleTime = time.Hour
)

// httpClients tells clients apart. Up to protocol version 2025-11-25 a client is
// a session, which only the token that opened it can use. Later versions have no
// sessions, and a client is a token.
type httpClients struct {
	server  *Server
	byToken []*client

	mu       sync.Mutex
	sessions map[string]*httpSession
	opened   int
	closing  sync.WaitGroup
}

type httpSession struct {
	client   *client
	token    int
	lastUsed time.Time
}

func newHTTPClients(s *Server, tokens int) *httpClients {
	clients := &httpClients{server: s, sessions: map[string]*httpSession{}}
	for token := range tokens {
		clients.byToken = append(clients.byToken, s.newClient(fmt.Sprintf("token %d", token+1)))
	}
	return clients
}

// find returns the client of a token's session, or nil.
func (h *httpClients) find(id string, token int) *client {
	h.mu.Lock()
	defer h.mu.Unlock()
	session := h.sessions[id]
	if session == nil || session.token != token {
		return nil
	}
	session.lastUsed = time.Now()
	return session.client
}

// makeRoom reports whether the token can open another session. Many clients never
// end theirs, so the one of its own that has been idle longest gives way.
func (h *httpClients) makeRoom(token int) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	held, oldest := 0, ""
	for id, session := range h.sessions {
		if session.token != token {
			continue
		}
		if held++; (oldest == "" || session.lastUsed.Before(h.sessions[oldest].lastUsed)) && !session.client.busy() {
			oldest = id
		}
	}
	if held >= maxSessions {
		h.end(oldest)
	}
	return held < maxSessions || oldest != ""
}

// end needs the lock.
func (h *httpClients) end(id string) {
	if session := h.sessions[id]; session != nil {
		delete(h.sessions, id)
		h.closing.Go(session.client.close)
	}
}

func (h *httpClients) count() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.sessions)
}

// close ends every client, and waits for their commands.
func (h *httpClients) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for id := range h.sessions {
		h.end(id)
	}
	for _, c := range h.byToken {
		h.closing.Go(c.close)
	}
	h.closing.Wait()
}

type tokenKey struct{}

// ResolveSessionIdManager is called with nil when mcp-go ends an idle session.
func (h *httpClients) ResolveSessionIdManager(r *http.Request) server.SessionIdManager { //nolint:revive // mcp-go names it
	sessions := tokenSessions{httpClients: h}
	if r != nil {
		sessions.token, _ = r.Context().Value(tokenKey{}).(int)
	}
	return sessions
}

// tokenSessions are the sessions as one token sees them.
type tokenSessions struct {
	*httpClients
	token int
}

func (t tokenSessions) Generate() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	id := rand.Text()
	t.opened++
	// The journal gets a number: the id is a secret of the client's.
	name := fmt.Sprintf("token %d, session %d", t.token+1, t.opened)
	t.sessions[id] = &httpSession{t.server.newClient(name), t.token, time.Now()}
	return id
}

func (t tokenSessions) Validate(id string) (terminated bool, err error) {
	if t.find(id, t.token) == nil {
		return false, errors.New("no such session")
	}
	return false, nil
}

// Terminate relies on the handler to have checked a request's token.
func (t tokenSessions) Terminate(id string) (notAllowed bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.end(id)
	return false, nil
}
