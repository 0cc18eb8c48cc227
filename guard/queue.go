package guard

import (
	"context"
	"slices"
	"sync"
)

// maxWaiting bounds one user's calls that wait for their turn.
const maxWaiting = 256

// A queue is one user's way to the places.
type queue struct {
	*places
	user string
	// most, unless zero, bounds the user's running calls.
	most int
}

// places let a fixed number of calls run at once. A free one goes to the user who
// has the fewest, and among those to the call that has waited longest.
type places struct {
	mu          sync.Mutex
	size, taken int
	// running and waiting count by user.
	running, waiting map[string]int
	waiters          []*waiter
}

type waiter struct {
	queue
	admitted chan struct{}
}

func newQueue(size int) queue {
	return queue{places: &places{size: size, running: map[string]int{}, waiting: map[string]int{}}}
}

func (q queue) mayRun() bool { return q.taken < q.size && (q.most == 0 || q.running[q.user] < q.most) }

func (q queue) count(counts map[string]int, change int) {
	if counts[q.user] += change; counts[q.user] == 0 {
		delete(counts, q.user)
	}
}

func (q queue) take(places int) {
	q.taken += places
	q.count(q.running, places)
}

func (q queue) enter(ctx context.Context) (waited bool, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.mayRun() {
		q.take(1)
		return false, nil
	}
	if q.waiting[q.user] >= maxWaiting {
		return false, refuse(Busy, "", "the server is busy: %d calls are running and %d waiting; try again later, or raise maxConcurrent in the policy", q.running[q.user], maxWaiting)
	}
	w := &waiter{q, make(chan struct{})}
	q.waiters = append(q.waiters, w)
	q.count(q.waiting, 1)
	q.mu.Unlock()
	select {
	case <-w.admitted:
	case <-ctx.Done():
	}
	q.mu.Lock()
	q.count(q.waiting, -1)
	if i := slices.Index(q.waiters, w); i >= 0 {
		q.waiters = slices.Delete(q.waiters, i, i+1)
		return true, ctx.Err()
	}
	return true, nil
}

func (q queue) leave() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.take(-1)
	q.admitWaiters()
}

func (p *places) resize(size int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.size = size
	p.admitWaiters()
}

func (p *places) admitWaiters() {
	for p.taken < p.size {
		next := -1
		for i, w := range p.waiters {
			if w.mayRun() && (next < 0 || p.running[w.user] < p.running[p.waiters[next].user]) {
				next = i
			}
		}
		if next < 0 {
			return
		}
		p.waiters[next].take(1)
		close(p.waiters[next].admitted)
		p.waiters = slices.Delete(p.waiters, next, next+1)
	}
}
