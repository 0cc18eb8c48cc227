// Package guard runs commands under a policy, for programs that run them on
// behalf of a model. Every [Request] takes one path: it is decided, recorded in
// the journal, run in the kernel sandbox, and recorded again with its outcome.
//
// The decision gives early, readable refusals. What a command can read, write,
// execute and reach is up to its sandbox, which holds if the decision is fooled.
package guard

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spawnguard/spawnguard/audit/journal"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/profiles"
)

const (
	defaultConcurrency = 32
	replayCapacity     = 1000
	replayLifetime     = time.Hour
)

// A Guard decides and runs requests. It is safe for concurrent use.
type Guard struct {
	*engine
	client   string
	registry registry
	unheard  unheard
}

// An engine is what the guards of all clients share.
type engine struct {
	policy  *profiles.Policy
	habits  profiles.Habits
	options Options
	// listed has a rule for each of the policy's commands that is not denied.
	listed map[string]*rule
	// writable are the places that some command can write.
	writable   []string
	defaultDir string
	replay     *ReplayWindow
	queue      *queue
	journal    *journal.Journal
	pool       *nsjail.Pool
}

// Options adjust a [Guard]. The zero value suits most servers.
type Options struct {
	// Replay replaces the default window of 1000 calls and one hour.
	Replay *ReplayWindow
	// NoReplay turns the detection of repeated calls off.
	NoReplay bool
	// NoPool builds each sandbox when it is needed, and keeps none ready.
	NoPool bool
	// BackgroundTimeout, unless zero, replaces the policy's timeout for requests
	// marked Background.
	BackgroundTimeout time.Duration
}

// New returns a Guard for policy, which must not change afterwards. It keeps a
// journal in the policy's AuditLogDir, unless that is empty.
func New(policy *profiles.Policy, options Options) (*Guard, error) {
	e, err := newEngine(policy, options)
	if err != nil {
		return nil, err
	}
	if policy.AuditLogDir != "" {
		e.journal, err = journal.Open(policy.AuditLogDir, journal.Options{MaxFiles: policy.MaxAuditFiles, MaxBytes: policy.MaxAuditBytes})
		if err != nil {
			return nil, err
		}
	}
	if !options.NoPool {
		e.pool = nsjail.NewPool()
	}
	return &Guard{engine: e}, nil
}

func newEngine(policy *profiles.Policy, options Options) (*engine, error) {
	// Scope compares real paths, and a Policy built by hand may have others.
	own := *policy
	own.Roots = make([]string, len(policy.Roots))
	for i, root := range policy.Roots {
		real, err := filepath.Abs(root)
		if err == nil {
			real, err = filepath.EvalSymlinks(real)
		}
		if err != nil {
			return nil, fmt.Errorf("root %s: %w", root, pathCause(err))
		}
		own.Roots[i] = real
	}
	e := &engine{
		policy: &own, habits: own.Habits(), options: options, listed: map[string]*rule{}, defaultDir: defaultDir(&own),
		queue: newQueue(cmp.Or(policy.MaxConcurrent, defaultConcurrency)),
	}
	for _, name := range policy.CommandNames() {
		command, _ := policy.Command(name)
		r, err := newRule(command)
		if err != nil {
			return nil, err
		}
		e.listed[name] = r
	}
	e.writable = e.writablePlaces()
	if !options.NoReplay {
		e.replay = cmp.Or(options.Replay, NewReplayWindow(replayCapacity, replayLifetime))
	}
	return e, nil
}

// defaultDir is the first root, except under the sources whose own servers ran
// commands where they were started.
func defaultDir(policy *profiles.Policy) string {
	if policy.Habits().StartsInPlace {
		if dir, err := os.Getwd(); err == nil {
			if dir, err = filepath.EvalSymlinks(dir); err == nil && hostpath.WithinAny(dir, policy.Roots) {
				return dir
			}
		}
	}
	if len(policy.Roots) == 0 {
		return ""
	}
	return policy.Roots[0]
}

// ForClient returns a Guard with an empty registry of its own, which shares all
// else with g. Its records in the journal carry name. It needs no Close.
func (g *Guard) ForClient(name string) *Guard { return &Guard{engine: g.engine, client: name} }

// Policy returns the policy, which must not be changed.
func (g *Guard) Policy() *profiles.Policy { return g.policy }

// Replay returns the replay window, or nil if there is none.
func (g *Guard) Replay() *ReplayWindow { return g.replay }

// Close releases the sandboxes kept ready and the journal. Call it after the
// last request has returned.
func (g *Guard) Close() error {
	var poolErr, journalErr error
	if g.pool != nil {
		poolErr = g.pool.Close()
	}
	if g.journal != nil {
		journalErr = g.journal.Close()
	}
	return cmp.Or(journalErr, poolErr)
}
