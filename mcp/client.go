package mcp

import (
	"context"
	"sync"

	"github.com/spawnguard/spawnguard/guard"
)

// A client owns registrations, jobs and open questions, which no other sees.
type client struct {
	server    *Server
	guard     *guard.Guard
	questions openQuestions
	// ctx ends with the client, and with it all that the client has running.
	ctx context.Context
	end context.CancelFunc

	mu      sync.Mutex
	active  int
	running sync.WaitGroup
}

func (s *Server) newClient(name string) *client {
	c := &client{server: s, guard: s.guard.ForClient(name)}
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
	c.server.jobs.forget(c)
}

// An origin is where a message came from.
type origin struct {
	client *client
	// connection, unless nil, is the only context that may cancel the call.
	connection context.Context
}

type originKey struct{}

func withOrigin(ctx context.Context, from origin) context.Context {
	return context.WithValue(ctx, originKey{}, from)
}
