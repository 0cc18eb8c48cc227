package mcp

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/spawnguard/spawnguard/internal/state"
)

// A replica is one process's share of a server: the calls and jobs that run in it.
// All else is in the store, which others may share.
type replica struct {
	server *Server
	name   string
	store  state.Store
	// shared says that there may be others.
	shared bool
	jobs   jobTable
	// awaited has the channel for the outcome of each order sent to another replica.
	awaited sync.Map

	mu sync.Mutex
	// clients are those on HTTP that it has served lately, by key.
	clients map[string]*client
	opened  int
	closed  bool
	closing sync.WaitGroup
}

func (s *Server) newReplica() *replica {
	return &replica{server: s, name: shortID(), store: new(state.Memory), clients: map[string]*client{}}
}

func shortID() string { return strings.ToLower(rand.Text()[:10]) }

// A letter goes from one replica to another, or to all.
type letter struct {
	Kind letterKind `json:"kind"`
	From string     `json:"from"`
	// Client is a key. ID is that of a request, a question or an order.
	Client  string   `json:"client,omitempty"`
	ID      string   `json:"id,omitempty"`
	Answer  *answer  `json:"answer,omitempty"`
	Order   *order   `json:"order,omitempty"`
	Outcome *outcome `json:"outcome,omitempty"`
}

type letterKind string

const (
	cancelled  letterKind = "cancelled"
	answered   letterKind = "answered"
	ended      letterKind = "ended"
	ordered    letterKind = "ordered"
	carriedOut letterKind = "carried-out"
)

func (r *replica) post(to string, l letter) (heard bool, err error) {
	l.From = r.name
	text, err := json.Marshal(l)
	if err != nil {
		return false, err
	}
	return r.store.Send(to, text)
}

// tellOthers is for what a client's next request would set right, should it be lost.
func (r *replica) tellOthers(l letter) { _, _ = r.post(state.Everyone, l) }

func (r *replica) receive(text []byte) {
	var l letter
	if json.Unmarshal(text, &l) != nil || l.From == r.name {
		return
	}
	switch c := r.client(l.Client); {
	case l.Kind == ordered && l.Order != nil:
		go func() {
			result := r.carryOut(context.Background(), *l.Order)
			_, _ = r.post(l.From, letter{Kind: carriedOut, ID: l.ID, Outcome: &result}) // the other gives up in time
		}()
	case l.Kind == carriedOut && l.Outcome != nil:
		if awaiting, found := r.awaited.LoadAndDelete(l.ID); found {
			awaiting.(chan outcome) <- *l.Outcome
		}
	case c == nil:
	case l.Kind == cancelled:
		c.requests.cancel(l.ID)
	case l.Kind == answered && l.Answer != nil:
		c.hear(l.ID, *l.Answer)
	case l.Kind == ended:
		r.dismiss(c)
	}
}

var errReplicaGone = errors.New("the replica has gone")

const (
	// rejoinTime is how long a replica may take to find the store again after the others.
	rejoinTime = time.Second
	// orderTime is how long a replica may take over an order, besides its wait.
	orderTime = 15 * time.Second
)

// askReplica has another replica carry out an order on one of its jobs.
func (r *replica) askReplica(ctx context.Context, name string, o order) (outcome, error) {
	id, awaiting := rand.Text(), make(chan outcome, 1)
	r.awaited.Store(id, awaiting)
	defer r.awaited.Delete(id)
	sent, lastHeard := false, time.Now()
	for deadline := time.Now().Add(o.Wait + orderTime); time.Since(lastHeard) < rejoinTime && time.Now().Before(deadline); {
		// Once the order has arrived, empty letters show whether the replica still lives.
		l := letter{}
		if !sent {
			l = letter{Kind: ordered, ID: id, Order: &o}
		}
		heard, err := r.post(name, l)
		if err != nil {
			return outcome{}, err
		} else if heard {
			sent, lastHeard = true, time.Now().Add(rejoinTime)
		}
		select {
		case result := <-awaiting:
			return result, nil
		case <-ctx.Done():
			return outcome{}, ctx.Err()
		case <-time.After(rejoinTime / 4):
		}
	}
	return outcome{}, errReplicaGone
}

// markers has an entry for each replica, whose absence shows that the store has lost its data.
var markers = state.Table{Key: "replicas", Lifetime: 24 * time.Hour}

// restore gives a store that has come back empty the sessions and jobs that are known
// here, so that their clients need not start again.
func (r *replica) restore(store state.Store) {
	if marker, err := store.Put(markers, r.name, ""); err != nil || marker.Present {
		return
	}
	for _, c := range r.clientsWhere((*client).isSession) {
		_ = c.saveSession(store) // it then ends, as it would have anyway
	}
	for _, j := range r.jobs.where(func(*job) bool { return true }) {
		_ = j.announce(store)
	}
}

// tidy runs until ctx is done.
func (r *replica) tidy(ctx context.Context) {
	for ticks := time.Tick(time.Minute); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		_, _ = r.store.Renew(markers, r.name)
		for _, j := range r.jobs.where((*job).running) {
			_ = j.announce(r.store)
		}
		r.dismissIdle()
	}
}
