// Package state is what a server remembers between requests: tables of small
// values that expire, and messages between its replicas. [Memory] serves one
// process, and package redis several.
package state

import (
	"crypto/rand"
	"errors"
	"sync"
	"time"
)

// A Store is safe for concurrent use, and each of its methods is one atomic step.
type Store interface {
	// Get looks an entry up. Renew also starts its lifetime again, and Take removes it.
	Get(t Table, name string) (Found, error)
	Renew(t Table, name string) (Found, error)
	Take(t Table, name string) (Found, error)
	// Put writes an entry, and returns the one that it replaces.
	Put(t Table, name, value string) (Found, error)
	// List returns the entries, the next to expire first.
	List(t Table) ([]Entry, error)
	Drop(t Table) error

	// Send reaches the replica of that name, or with [Everyone] all, if they listen
	// at this moment. It reports whether any does.
	Send(replica string, message []byte) (heard bool, err error)
}

// Everyone is the name by which all replicas listen.
const Everyone = "everyone"

// A Table names a set of entries, and gives its bounds. It need not be made first.
type Table struct {
	Key string
	// Lifetime, unless zero, is how long an entry lasts after it was put or renewed.
	Lifetime time.Duration
	// Capacity, unless zero, bounds the entries. Beyond it Put fails with [ErrFull],
	// or with Evicts removes the oldest.
	Capacity int
	Evicts   bool
}

// An Entry is a row of a [Table].
type Entry struct{ Name, Value string }

// Found is what a table held under a name.
type Found struct {
	Value   string
	Present bool
	// Size is the number of the table's entries afterwards.
	Size int
}

// The errors of a [Store].
var (
	ErrFull = errors.New("the table is full")
	ErrDown = errors.New("the server's shared state cannot be reached; try again shortly")
)

// leaseTime is how long a replica that has died goes on holding its places.
const leaseTime = 15 * time.Second

// Hold takes one of a number of places until release is called, or fails with [ErrFull].
func Hold(store Store, key string, places int) (release func(), err error) {
	table, name := Table{Key: key, Lifetime: leaseTime, Capacity: places}, rand.Text()
	if _, err := store.Put(table, name, ""); err != nil {
		return nil, err
	}
	table.Capacity = 0 // a place that is in use counts, even if the store lost it
	var mu sync.Mutex
	var renewal *time.Timer
	mu.Lock()
	defer mu.Unlock()
	renewal = time.AfterFunc(leaseTime/3, func() {
		mu.Lock()
		defer mu.Unlock()
		if renewal != nil {
			_, _ = store.Put(table, name, "") // the next renewal tries again
			renewal.Reset(leaseTime / 3)
		}
	})
	return sync.OnceFunc(func() {
		mu.Lock()
		defer mu.Unlock()
		renewal.Stop()
		renewal = nil
		_, _ = store.Take(table, name) // or else it expires
	}), nil
}
