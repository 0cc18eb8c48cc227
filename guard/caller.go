package guard

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/internal/state"
)

// A Caller is whom a server's request comes from.
type Caller struct {
	// User, unless empty, gets their part of the policy, their own replay window and
	// caches, and their name in the journal.
	User   string
	Groups []string
	// Client names the user's program in the journal. Key owns its registrations, which
	// are otherwise the user's.
	Client, Key string
	// State holds those, and the user's replay window and quotas. It is for package
	// mcp; nil means the Guard's own memory.
	State state.Store
}

// For returns g as one caller sees it. It is cheap, and needs no Close.
func (g *Guard) For(caller Caller) (*Guard, error) {
	if caller.State == nil {
		caller.State = &g.memory
	}
	own := &Guard{engine: g.engine, base: g.base, caller: caller, replay: g.replay}
	if caller.User == "" {
		return own, nil
	}
	own.caller.Key = cmp.Or(caller.Key, "user:"+caller.User)
	var err error
	own.engine, err = g.base.users.Get(fmt.Sprintf("%q%q", caller.User, caller.Groups), func() (*engine, error) {
		return newEngine(g.base.policy.ForUser(caller.User, caller.Groups), g.common)
	})
	if err != nil {
		return nil, err
	}
	if g.replay != nil {
		own.replay = &ReplayWindow{caller.State, g.replay.table}
		own.replay.table.Key = "replay:" + caller.User
	}
	return own, own.policy.MakeRoots()
}

// ForClient returns a Guard with an empty registry of its own, which shares all
// else with g. Its records in the journal carry name. It needs no Close.
func (g *Guard) ForClient(name string) *Guard {
	own := *g
	own.caller.Client, own.caller.Key, own.caller.State = name, rand.Text(), new(state.Memory)
	return &own
}

// takeTurn returns when a call may run, by the server's bound and the user's.
func (g *Guard) takeTurn(ctx context.Context) (leave func(), waited bool, err error) {
	own := queue{g.queue.places, g.caller.User, g.policy.Quota().Concurrent}
	for pause := shortestPause; ; pause = min(2*pause, longestPause) {
		queued, err := own.enter(ctx)
		if waited = waited || queued; err != nil || own.most == 0 {
			return own.leave, waited, err
		}
		release, err := state.Hold(g.caller.State, "running:"+g.caller.User, own.most)
		if err == nil {
			return func() { release(); own.leave() }, waited, nil
		}
		// The user's places are taken on other replicas. Others can use this one meanwhile.
		own.leave()
		if waited = true; !errors.Is(err, state.ErrFull) {
			return nil, true, err
		}
		if err := sleep(ctx, pause); err != nil {
			return nil, true, err
		}
	}
}

// The pauses between tries for a place that another replica may hold.
const shortestPause, longestPause = 10 * time.Millisecond, 250 * time.Millisecond

func sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(pause):
		return nil
	}
}

// countCall keeps a user to their rate.
func (g *Guard) countCall() error {
	most := g.policy.Quota().CallsPerMinute
	if most == 0 {
		return nil
	}
	_, err := g.caller.State.Put(state.Table{Key: "calls:" + g.caller.User, Lifetime: time.Minute, Capacity: most}, rand.Text(), "")
	if errors.Is(err, state.ErrFull) {
		return refuse(Busy, "", "%s has made %d calls within a minute; try again later, or raise maxCallsPerMinute in the policy", printable.Clip(g.caller.User), most)
	}
	return err
}
