// Package memo keeps values that are slow to make, up to a bound.
package memo

import "sync"

const most = 2048

// A Map is safe for concurrent use. The zero value is empty.
type Map[Key comparable, Value any] struct {
	mu     sync.Mutex
	values map[Key]Value
}

// Get returns the value for key, from build unless it is kept.
func (m *Map[Key, Value]) Get(key Key, build func() (Value, error)) (Value, error) {
	m.mu.Lock()
	value, known := m.values[key]
	m.mu.Unlock()
	if known {
		return value, nil
	}
	value, err := build()
	if err != nil {
		return value, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.values == nil || len(m.values) >= most {
		m.values = map[Key]Value{}
	}
	m.values[key] = value
	return value, nil
}
