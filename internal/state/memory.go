package state

import (
	"container/list"
	"sync"
	"time"
)

// Memory is the [Store] of a single process. The zero value is empty, and its only
// error is [ErrFull].
type Memory struct {
	mu     sync.Mutex
	tables map[string]*rows
	swept  time.Time
}

type rows struct {
	byAge  list.List // of *row, the oldest first
	byName map[string]*list.Element
}

type row struct {
	Entry
	// expires is zero for a row that lasts.
	expires time.Time
}

func (r *rows) remove(element *list.Element) { delete(r.byName, r.byAge.Remove(element).(*row).Name) }

func (r *rows) expire(now time.Time) {
	for oldest := r.byAge.Front(); oldest != nil; oldest = r.byAge.Front() {
		if expires := oldest.Value.(*row).expires; expires.IsZero() || now.Before(expires) {
			return
		}
		r.remove(oldest)
	}
}

func (r *rows) write(t Table, entry Entry) {
	if element := r.byName[entry.Name]; element != nil {
		r.remove(element)
	}
	written := &row{Entry: entry}
	if t.Lifetime > 0 {
		written.expires = time.Now().Add(t.Lifetime)
	}
	r.byName[entry.Name] = r.byAge.PushBack(written)
}

// change finds name in a table, and has act do the rest.
func (m *Memory) change(t Table, name string, act func(*rows, Found) error) (found Found, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	m.sweep(now)
	r := m.tables[t.Key]
	if r == nil {
		r = &rows{byName: map[string]*list.Element{}}
		m.tables[t.Key] = r
	}
	r.expire(now)
	if element := r.byName[name]; element != nil {
		found = Found{Value: element.Value.(*row).Value, Present: true}
	}
	err = act(r, found)
	found.Size = len(r.byName)
	return found, err
}

// sweep frees the tables that nobody comes back to.
func (m *Memory) sweep(now time.Time) {
	if m.tables == nil {
		m.tables = map[string]*rows{}
	}
	if now.Sub(m.swept) < time.Minute {
		return
	}
	m.swept = now
	for key, r := range m.tables {
		if r.expire(now); len(r.byName) == 0 {
			delete(m.tables, key)
		}
	}
}

func (m *Memory) Get(t Table, name string) (Found, error) {
	return m.change(t, name, func(*rows, Found) error { return nil })
}

func (m *Memory) Renew(t Table, name string) (Found, error) {
	return m.change(t, name, func(r *rows, found Found) error {
		if found.Present {
			r.write(t, Entry{name, found.Value})
		}
		return nil
	})
}

func (m *Memory) Take(t Table, name string) (Found, error) {
	return m.change(t, name, func(r *rows, found Found) error {
		if found.Present {
			r.remove(r.byName[name])
		}
		return nil
	})
}

func (m *Memory) Put(t Table, name, value string) (Found, error) {
	return m.change(t, name, func(r *rows, found Found) error {
		if !found.Present && t.Capacity > 0 && len(r.byName) >= t.Capacity {
			if !t.Evicts {
				return ErrFull
			}
			r.remove(r.byAge.Front())
		}
		r.write(t, Entry{name, value})
		return nil
	})
}

func (m *Memory) List(t Table) (entries []Entry, err error) {
	_, err = m.change(t, "", func(r *rows, _ Found) error {
		for element := r.byAge.Front(); element != nil; element = element.Next() {
			entries = append(entries, element.Value.(*row).Entry)
		}
		return nil
	})
	return entries, err
}

func (m *Memory) Drop(t Table) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.tables, t.Key)
	return nil
}

// Send finds nobody: there is no other replica.
func (*Memory) Send(string, []byte) (bool, error) { return false, nil }
