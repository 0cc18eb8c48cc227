package guard

import (
	"context"
	"sync/atomic"
)

// maxWaiting bounds the calls that wait for their turn.
const maxWaiting = 256

// A queue lets a fixed number of calls run at once, in order of arrival.
type queue struct {
	running chan struct{}
	waiting atomic.Int32
}

func newQueue(size int) *queue { return &queue{running: make(chan struct{}, size)} }

func (q *queue) enter(ctx context.Context) (waited bool, err error) {
	select {
	case q.running <- struct{}{}:
		return false, nil
	default:
	}
	defer q.waiting.Add(-1)
	if q.waiting.Add(1) > maxWaiting {
		return false, refuse(Busy, "", "the server is busy: %d calls are running and %d waiting; try again later, or raise maxConcurrent in the policy", cap(q.running), maxWaiting)
	}
	select {
	case q.running <- struct{}{}:
		return true, nil
	case <-ctx.Done():
		return true, ctx.Err()
	}
}

func (q *queue) leave() { <-q.running }
