package guard

import (
	"strconv"
	"time"

	"github.com/spawnguard/spawnguard/internal/state"
)

// A ReplayWindow remembers the hashes of recent calls. When it is full, the one
// seen longest ago is forgotten. It is safe for concurrent use.
type ReplayWindow struct {
	store state.Store
	// table has the time of each hash's last sighting, in nanoseconds.
	table state.Table
}

// A Sighting is what a [ReplayWindow] knows about a hash.
type Sighting struct {
	IsReplay bool
	// LastSeen is the time of the previous sighting, if IsReplay.
	LastSeen time.Time
	// WindowSize is the number of hashes held.
	WindowSize int
}

// NewReplayWindow returns a window that holds up to capacity hashes, each for
// lifetime after it was last recorded.
func NewReplayWindow(capacity int, lifetime time.Duration) *ReplayWindow {
	return &ReplayWindow{new(state.Memory), state.Table{Capacity: capacity, Lifetime: lifetime, Evicts: true}}
}

// Peek looks a hash up without recording it.
func (w *ReplayWindow) Peek(hash string) Sighting {
	sighting, _ := w.Look(hash, false)
	return sighting
}

// Record looks a hash up and records it, in one step: of several concurrent
// calls with the same hash, all but one are replays.
func (w *ReplayWindow) Record(hash string) Sighting {
	sighting, _ := w.Look(hash, true)
	return sighting
}

// Look is Peek or Record, for a window that replicas share. Only such a one can fail.
func (w *ReplayWindow) Look(hash string, record bool) (sighting Sighting, err error) {
	var found state.Found
	if record && w.table.Capacity > 0 && w.table.Lifetime > 0 {
		found, err = w.store.Put(w.table, hash, strconv.FormatInt(time.Now().UnixNano(), 10))
	} else {
		found, err = w.store.Get(w.table, hash)
	}
	if sighting.WindowSize = found.Size; found.Present {
		seen, _ := strconv.ParseInt(found.Value, 10, 64)
		sighting.IsReplay, sighting.LastSeen = true, time.Unix(0, seen)
	}
	return sighting, err
}
