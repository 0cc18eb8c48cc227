package guard

import (
	"container/list"
	"sync"
	"time"
)

// A ReplayWindow remembers the hashes of recent calls. When it is full, the one
// seen longest ago is forgotten. It is safe for concurrent use.
type ReplayWindow struct {
	capacity int
	lifetime time.Duration

	mu      sync.Mutex
	byAge   list.List // of *remembered, the oldest first
	entries map[string]*list.Element
}

type remembered struct {
	hash string
	seen time.Time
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
	return &ReplayWindow{capacity: capacity, lifetime: lifetime, entries: map[string]*list.Element{}}
}

// Peek looks a hash up without recording it.
func (w *ReplayWindow) Peek(hash string) Sighting {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.look(hash, time.Now())
}

// Record looks a hash up and records it, in one step: of several concurrent
// calls with the same hash, all but one are replays.
func (w *ReplayWindow) Record(hash string) Sighting {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	sighting := w.look(hash, now)
	if sighting.IsReplay {
		w.forget(w.entries[hash])
	}
	w.entries[hash] = w.byAge.PushBack(&remembered{hash, now})
	if len(w.entries) > w.capacity {
		w.forget(w.byAge.Front())
	}
	sighting.WindowSize = len(w.entries)
	return sighting
}

func (w *ReplayWindow) look(hash string, now time.Time) Sighting {
	for oldest := w.byAge.Front(); oldest != nil; oldest = w.byAge.Front() {
		if now.Sub(oldest.Value.(*remembered).seen) < w.lifetime {
			break
		}
		w.forget(oldest)
	}
	sighting := Sighting{WindowSize: len(w.entries)}
	if entry, held := w.entries[hash]; held {
		sighting.IsReplay, sighting.LastSeen = true, entry.Value.(*remembered).seen
	}
	return sighting
}

func (w *ReplayWindow) forget(entry *list.Element) {
	delete(w.entries, w.byAge.Remove(entry).(*remembered).hash)
}
