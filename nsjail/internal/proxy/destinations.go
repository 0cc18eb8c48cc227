package proxy

import (
	"slices"
	"sync"

	"github.com/spawnguard/spawnguard/internal/denial"
)

// maxDestinations bounds the allowed and the refused destinations apart, so that
// a flood of refusals cannot hide where data really went.
const maxDestinations = 256

// Others is the Address under which destinations past the bound are counted.
const Others = "(others)"

// A Destination is a HOST:PORT that the command asked for.
type Destination struct {
	Address  string
	Allowed  bool
	Requests int
	// Reason says why it was refused, and Want what would allow it.
	Reason string
	Want   denial.Want
	// Failure is why a client that could not be told last failed to reach it.
	Failure error
}

type destinationLog struct {
	mutex   sync.Mutex
	entries []Destination
}

// record counts a request, which was allowed if reason is empty.
func (l *destinationLog) record(address, reason string, want denial.Want) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	allowed, alike := reason == "", 0
	for i := range l.entries {
		entry := &l.entries[i]
		if entry.Allowed != allowed {
			continue
		}
		if entry.Address == address || entry.Address == Others {
			entry.Requests++
			return
		}
		alike++
	}
	if alike == maxDestinations {
		address = Others
		if !allowed {
			reason, want = "more hosts were refused than can be listed", denial.Want{}
		}
	}
	l.entries = append(l.entries, Destination{Address: address, Allowed: allowed, Requests: 1, Reason: reason, Want: want})
}

func (l *destinationLog) noteFailure(address string, err error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if i := slices.IndexFunc(l.entries, func(d Destination) bool { return d.Allowed && d.Address == address }); i >= 0 {
		l.entries[i].Failure = err
	}
}

func (l *destinationLog) snapshot() []Destination {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	// Allowed ones go first, to survive wherever the list is cut short.
	allowed := slices.DeleteFunc(slices.Clone(l.entries), func(d Destination) bool { return !d.Allowed })
	return append(allowed, slices.DeleteFunc(slices.Clone(l.entries), func(d Destination) bool { return d.Allowed })...)
}
