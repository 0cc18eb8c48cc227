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
	"log"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spawnguard/spawnguard/audit/journal"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/memo"
	"github.com/spawnguard/spawnguard/internal/state"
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
	// engine is the caller's view of base.
	*engine
	base   *engine
	caller Caller
	replay *ReplayWindow
}

// An engine is a policy, made ready for deciding.
type engine struct {
	*common
	policy *profiles.Policy
	habits profiles.Habits
	// listed has a rule for each of the policy's commands that is not denied.
	listed map[string]*rule
	// writable are the places that some command can write.
	writable   []string
	defaultDir string
	// users are by name and groups, and registered rules by their stored form.
	users      memo.Map[string, *engine]
	registered memo.Map[string, *rule]
}

// common is what all callers share, and what outlasts a policy.
type common struct {
	options Options
	queue   queue
	memory  state.Memory
	unheard unheard
	journal *journal.Journal
	pool    *nsjail.Pool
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
	// These are KeyFile, Collector and Log in [journal.Options].
	JournalKey, JournalCollector string
	JournalLog                   *log.Logger
}

// New returns a Guard for policy, which must not change afterwards. It keeps a
// journal in the policy's AuditLogDir, unless that is empty.
func New(policy *profiles.Policy, options Options) (*Guard, error) {
	g, err := newGuard(policy, options)
	if err != nil {
		return nil, err
	}
	if policy.AuditLogDir != "" {
		g.journal, err = journal.Open(policy.AuditLogDir, journal.Options{
			MaxFiles: policy.MaxAuditFiles, MaxBytes: policy.MaxAuditBytes, KeyFile: options.JournalKey, Collector: options.JournalCollector, Log: options.JournalLog,
		})
		if err != nil {
			return nil, err
		}
	}
	if !options.NoPool {
		g.pool = nsjail.NewPool()
	}
	return g, nil
}

// newGuard returns one with neither journal nor pool.
func newGuard(policy *profiles.Policy, options Options) (*Guard, error) {
	shared := &common{options: options, queue: newQueue(0), unheard: unheard{notices: map[string][]nsjail.Denial{}}}
	g := &Guard{engine: &engine{common: shared}, caller: Caller{State: &shared.memory}}
	if !options.NoReplay {
		g.replay = cmp.Or(options.Replay, NewReplayWindow(replayCapacity, replayLifetime))
	}
	return g.WithPolicy(policy)
}

// WithPolicy returns a Guard for another policy, with g's journal, queue and all that
// it remembers. The queue takes its new size. Requests to g go on under the old
// policy, and one Close serves both.
func (g *Guard) WithPolicy(policy *profiles.Policy) (*Guard, error) {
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
	if g.journal != nil {
		own.AuditLogDir, own.MaxAuditFiles, own.MaxAuditBytes = g.policy.AuditLogDir, g.policy.MaxAuditFiles, g.policy.MaxAuditBytes
	}
	e, err := newEngine(&own, g.common)
	if err != nil {
		return nil, err
	}
	// A fault in a section must not wait for its user's first call.
	users, groups := own.People()
	for i, name := range slices.Concat(users, groups) {
		theirs := own.ForUser(name, nil)
		if i >= len(users) {
			theirs = own.ForUser("", []string{name})
		}
		if _, err := newEngine(theirs, g.common); err != nil {
			return nil, fmt.Errorf("the section %q: %w", name, err)
		}
	}
	g.queue.resize(cmp.Or(policy.MaxConcurrent, defaultConcurrency))
	return &Guard{engine: e, base: e, caller: g.caller, replay: g.replay}, nil
}

func newEngine(policy *profiles.Policy, shared *common) (*engine, error) {
	e := &engine{common: shared, policy: policy, habits: policy.Habits(), listed: map[string]*rule{}, defaultDir: defaultDir(policy)}
	for _, name := range policy.CommandNames() {
		command, _ := policy.Command(name)
		r, err := newRule(command)
		if err != nil {
			return nil, err
		}
		e.listed[name] = r
	}
	e.addFamilies()
	e.writable = e.writablePlaces()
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
