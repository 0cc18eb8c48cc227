package proxy

import (
	"slices"
	"sync"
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
	// Hint says why it was refused and what would allow it.
	Hint string
}

type destinationLog struct {
	mutex   sync.Mutex
	entries []Destination
}

// record counts a request, which was allowed if hint is empty.
func (l *destinationLog) record(address, hint string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	allowed, alike := hint == "", 0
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
			hint = "more hosts were refused than can be listed"
		}
	}
	l.entries = append(l.entries, Destination{address, allowed, 1, hint})
}

func (l *destinationLog) snapshot() []Destination {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	// Allowed ones go first, to survive wherever the list is cut short.
	allowed := slices.DeleteFunc(slices.Clone(l.entries), func(d Destination) bool { return !d.Allowed })
	return append(allowed, slices.DeleteFunc(slices.Clone(l.entries), func(d Destination) bool { return d.Allowed })...)
}
