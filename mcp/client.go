package mcp

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A client is what one replica knows of a program that calls it. Its registrations
// and questions are in the store under its key, where no other client sees them.
type client struct {
	*replica
	key string
	// user is empty on stdio. The journal has it, and the label.
	user, label string
	// owner has the client's jobs: a user with a name, or else the client itself.
	owner     string
	handshake atomic.Pointer[handshake]
	requests  openRequests
	// asked has the channel that awaits the answer to each question, by its id.
	asked sync.Map
	// lastUsed is guarded by the replica's lock.
	lastUsed time.Time

	// ctx ends with the client, and with it all that the client has running.
	ctx context.Context
	end context.CancelFunc

	mu      sync.Mutex
	active  int
	running sync.WaitGroup
}

// A handshake is what initialize has settled.
type handshake struct {
	Version string `json:"version"`
	CanAsk  bool   `json:"canAsk"`
}

func (r *replica) newClient(key, label string, who *identity) *client {
	c := &client{replica: r, key: key, user: who.user, label: label, owner: key}
	if who.label == "" && who.user != "" {
		c.owner = userKey(who.user)
	}
	c.handshake.Store(&handshake{})
	c.ctx, c.end = context.WithCancel(context.Background())
	return c
}

// enter counts a call or a job, unless the client has ended.
func (c *client) enter() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return false
	}
	c.active++
	c.running.Add(1)
	return true
}

func (c *client) leave() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.active--
	c.running.Done()
}

func (c *client) busy() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.active > 0
}

// close ends the client's calls and jobs, and waits until they are recorded.
func (c *client) close() {
	c.mu.Lock()
	c.end()
	c.mu.Unlock()
	c.running.Wait()
}
