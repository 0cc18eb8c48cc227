package mcp

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spawnguard/spawnguard/guard"
	"github.com/spawnguard/spawnguard/internal/state"
)

// An owner's jobs, and all in a replica together, are bounded thrice: those that run
// in the background, those that are kept, and their output.
const (
	defaultOwnRunning, maxRunning = 8, 64
	maxOwnJobs, maxJobs           = 32, 128
	maxOwnBytes, maxBytes         = 64 << 20, 256 << 20
	// assuredRunning is what a user gets though others have filled the replica.
	assuredRunning = 2
)

// A jobTable has a replica's jobs, the oldest first.
type jobTable struct {
	mu   sync.Mutex
	jobs []*job
}

func (t *jobTable) add(j *job) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := filter(t.jobs, func(other *job) bool { return other.background && other.running() })
	own := filter(all, func(other *job) bool { return other.starter.user == j.starter.user })
	if j.background && len(all) >= maxRunning && (len(own) >= assuredRunning || len(all) >= 4*maxRunning) {
		return fmt.Errorf("the server is running %d jobs already; try again later", len(all))
	}
	t.jobs = append(t.jobs, j)
	return nil
}

func (t *jobTable) remove(gone func(*job) bool) []*job {
	t.mu.Lock()
	defer t.mu.Unlock()
	removed := filter(t.jobs, gone)
	t.jobs = slices.DeleteFunc(t.jobs, gone)
	return removed
}

func (t *jobTable) where(wanted func(*job) bool) []*job {
	t.mu.Lock()
	defer t.mu.Unlock()
	return filter(t.jobs, wanted)
}

func filter(jobs []*job, wanted func(*job) bool) []*job {
	return slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return !wanted(j) })
}

// A listing tells other replicas where a job is.
type listing struct {
	Replica string    `json:"replica"`
	Command string    `json:"command"`
	Began   time.Time `json:"began"`
}

func jobsOf(owner string) state.Table {
	return state.Table{Key: "jobs:" + owner, Lifetime: 24 * time.Hour, Capacity: 256, Evicts: true}
}

func (j *job) announce(store state.Store) error {
	stored, err := json.Marshal(listing{j.starter.name, j.commandLine(), j.began})
	if err == nil {
		_, err = store.Put(jobsOf(j.starter.owner), j.id, string(stored))
	}
	return err
}

// keepJob makes a job known by its id.
func (r *replica) keepJob(j *job) error {
	if err := r.jobs.add(j); err != nil {
		return err
	}
	if err := j.announce(r.store); err != nil {
		r.jobs.remove(func(other *job) bool { return other == j })
		return err
	}
	r.trimJobs(j.starter.owner)
	return nil
}

// A holding is what one owner has in a replica.
type holding struct {
	jobs int
	// ended are in the order of their ends, and bytes is their output.
	ended []*job
	bytes int
}

// trimJobs forgets ended jobs: the owner's beyond their bounds, and then those of
// whoever has most. An owner's latest goes only for lack of memory, or in a crowd nobody
// could read a result.
func (r *replica) trimJobs(owner string) {
	for {
		holdings, whole := r.holdings()
		over := holdings[owner]
		if over == nil || len(over.ended) < 2 || over.jobs <= maxOwnJobs && over.bytes <= maxOwnBytes {
			over = nil
			for _, h := range holdings {
				if whole.bytes > maxBytes && (over == nil || h.bytes > over.bytes) ||
					whole.bytes <= maxBytes && whole.jobs > maxJobs && len(h.ended) > 1 && (over == nil || h.jobs > over.jobs) {
					over = h
				}
			}
		}
		if over == nil {
			return
		}
		r.forgetJob(over.ended[0])
	}
}

func (r *replica) holdings() (byOwner map[string]*holding, whole holding) {
	byOwner = map[string]*holding{}
	for _, j := range r.jobs.where(func(*job) bool { return true }) {
		h := cmp.Or(byOwner[j.starter.owner], &holding{})
		if byOwner[j.starter.owner], h.jobs, whole.jobs = h, h.jobs+1, whole.jobs+1; !j.running() {
			size := j.keptBytes()
			h.ended, h.bytes, whole.bytes = append(h.ended, j), h.bytes+size, whole.bytes+size
		}
	}
	for _, h := range byOwner {
		slices.SortStableFunc(h.ended, func(a, b *job) int { return a.ended.Compare(b.ended) })
	}
	return byOwner, whole
}

func (r *replica) forgetJob(j *job) {
	r.forgetJobs(r.jobs.remove(func(other *job) bool { return other == j }))
}

func (r *replica) forgetJobs(jobs []*job) {
	for _, j := range jobs {
		_, _ = r.store.Take(jobsOf(j.starter.owner), j.id) // or else it expires
	}
}

func (b *toolbox) maxJobs() int { return cmp.Or(b.policy.Quota().Jobs, defaultOwnRunning) }

// admitJob counts a job that is to run after its call, until release and c.leave.
func (c *call) admitJob(j *job, request *guard.Request) (release func(), err error) {
	freePlace, closeInput := func() {}, func() {}
	if j.background {
		// A quota of the policy's is the user's, however many clients they have.
		holder := c.owner
		if c.tools.policy.Quota().Jobs > 0 {
			holder = userKey(c.user)
		}
		if freePlace, err = state.Hold(c.store, "background:"+holder, c.tools.maxJobs()); errors.Is(err, state.ErrFull) {
			return nil, fmt.Errorf("%d jobs are running already; stop one, or wait for one to end", c.tools.maxJobs())
		} else if err != nil {
			return nil, err
		}
		if closeInput, err = j.openInput(request); err != nil {
			freePlace()
			return nil, err
		}
	}
	release = func() { closeInput(); freePlace() }
	if !c.enter() {
		release()
		return nil, errSessionEnded
	}
	if err := c.keepJob(j); err != nil {
		release()
		c.leave()
		return nil, err
	}
	return release, nil
}
