package mcp

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spawnguard/spawnguard/guard"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/state"
)

// Up to protocol version 2025-11-25 a client on HTTP is a session, which only the
// user who opened it can use. Later versions have no sessions, and a client is a user.
const (
	maxSessions = 1024
	// sessionIdleTime ends a session that sends nothing, and its jobs.
	sessionIdleTime = time.Hour
)

var (
	errNoSession    = errors.New("no such session on this server; initialize again")
	errSessionsBusy = fmt.Errorf("%d sessions are open and busy; end one", maxSessions)
)

func userKey(user string) string { return "user:" + user }

// sessionKey keeps the id, which is a secret of the client's, out of the store.
func sessionKey(id string) string { return "session:" + hostpath.Digest(id) }

func (c *client) isSession() bool { return strings.HasPrefix(c.key, "session:") }

func sessionsOf(user string) state.Table {
	return state.Table{Key: "sessions:" + user, Lifetime: sessionIdleTime, Capacity: maxSessions}
}

// A session is stored under its key.
type session struct {
	Label string `json:"label"`
	handshake
}

func (c *client) saveSession(store state.Store) error {
	stored, err := json.Marshal(session{c.label, *c.handshake.Load()})
	if err == nil {
		_, err = store.Put(sessionsOf(c.user), c.key, string(stored))
	}
	return err
}

// newSession returns a client that lasts only if it is then passed to openSession.
func (r *replica) newSession(who *identity) (id string, _ *client) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.opened++
	label := fmt.Sprint("session ", r.opened)
	if r.shared {
		label += " of replica " + r.name
	}
	if who.label != "" {
		label = who.label + ", " + label
	}
	id = rand.Text()
	return id, r.newClient(sessionKey(id), label, who)
}

// openSession makes room if it must. Many clients never end their sessions, so the
// one of the user's that has been idle longest gives way.
func (r *replica) openSession(c *client) error {
	for {
		err := c.saveSession(r.store)
		if err == nil {
			r.use(c.key, func() *client { return c })
		}
		if !errors.Is(err, state.ErrFull) {
			return err
		}
		held, err := r.store.List(sessionsOf(c.user))
		if err != nil {
			return err
		}
		idle := slices.IndexFunc(held, func(e state.Entry) bool { other := r.client(e.Name); return other == nil || !other.busy() })
		if idle < 0 {
			return errSessionsBusy
		}
		if err := r.endSession(c.user, held[idle].Name); err != nil {
			return err
		}
	}
}

func (r *replica) findSession(id string, who *identity) (*client, error) {
	key := sessionKey(id)
	found, err := r.store.Renew(sessionsOf(who.user), key)
	var stored session
	if err != nil {
		return nil, err
	} else if !found.Present || json.Unmarshal([]byte(found.Value), &stored) != nil {
		return nil, errNoSession
	}
	return r.use(key, func() *client {
		c := r.newClient(key, stored.Label, who)
		c.handshake.Store(&stored.handshake)
		return c
	}), nil
}

func (r *replica) endSession(user, key string) error {
	if _, err := r.store.Take(sessionsOf(user), key); err != nil {
		return err
	}
	if g, err := r.server.current.Load().guard.For(guard.Caller{Key: key, State: r.store}); err == nil {
		g.UnregisterAll()
	}
	r.tellOthers(letter{Kind: ended, Client: key})
	r.dismiss(r.client(key))
	return nil
}

func (r *replica) withoutSession(who *identity) *client {
	return r.use(userKey(who.user), func() *client { return r.newClient(userKey(who.user), who.label, who) })
}

// use returns the client of that key, which create makes if it is new here.
func (r *replica) use(key string, create func() *client) *client {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.clients[key] == nil {
		r.clients[key] = create()
	}
	if r.clients[key].lastUsed = time.Now(); r.closed {
		r.clients[key].end()
	}
	return r.clients[key]
}

func (r *replica) client(key string) *client {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.clients[key]
}

func (r *replica) clientsWhere(wanted func(*client) bool) []*client {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(r.clients)), func(c *client) bool { return !wanted(c) })
}

// dismiss ends what a client, which may be nil, has in this replica.
func (r *replica) dismiss(c *client) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c == nil || r.clients[c.key] != c || r.closed {
		return
	}
	delete(r.clients, c.key)
	r.closing.Go(func() {
		c.close()
		r.forgetJobs(r.jobs.remove(func(j *job) bool { return j.starter == c }))
	})
}

// dismissIdle spares a client that is only idle here, if it has anything here.
func (r *replica) dismissIdle() {
	for _, c := range r.clientsWhere(func(c *client) bool { return time.Since(c.lastUsed) > sessionIdleTime }) {
		found, err := r.store.Get(sessionsOf(c.user), c.key)
		switch {
		case err != nil:
		case c.isSession() && !found.Present:
			_ = r.endSession(c.user, c.key) // the next round tries again
		case !c.busy() && len(r.jobs.where(func(j *job) bool { return j.starter == c })) == 0:
			r.dismiss(c)
		}
	}
}

// close ends every call and job here, and waits for their commands. Sessions go on
// in other replicas.
func (r *replica) close() {
	r.mu.Lock()
	r.closed = true
	for _, c := range r.clients {
		r.closing.Go(c.close)
	}
	r.mu.Unlock()
	r.closing.Wait()
}
