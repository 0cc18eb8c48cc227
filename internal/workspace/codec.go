package workspace

import (
	"bytes"
	"maps"
	"path"
	"slices"

	"github.com/spawnguard/spawnguard/internal/wire"
)

const cacheHeader = "spawnguard survey 1\n"

func (c *cache) encode() []byte {
	// Growing by steps would cost several times the rest in page faults.
	size := 16 << 10
	for i := range c.records {
		size += 64 + len(c.records[i].name) + len(c.records[i].value)
	}
	return wire.Append(append(make([]byte, 0, size), cacheHeader...), c.code)
}

// decodeCache takes over data. It gives an empty cache for a damaged one.
func decodeCache(data []byte) *cache {
	c := new(cache)
	if data, known := bytes.CutPrefix(data, []byte(cacheHeader)); !known || !wire.Decode(data, c.code) ||
		slices.ContainsFunc(c.records, func(r record) bool { return !path.IsAbs(r.name) }) {
		return new(cache)
	}
	return c
}

func (c *cache) code(w *wire.Coder) {
	c.program.code(w)
	wire.List(w, &c.records, func(w *wire.Coder, r *record) {
		r.code(w)
		wire.Flag(w, &r.recent, &r.implied)
		wire.Text(w, &r.name)
		wire.Text(w, &r.how)
		wire.Text(w, &r.value)
	})
	wire.Text(w, &c.premises)
	c.outcome.code(w)
}

func (o *Outcome) equals(other *Outcome) bool {
	return bytes.Equal(wire.Append(nil, o.code), wire.Append(nil, other.code))
}

func (o *Outcome) code(w *wire.Coder) {
	for _, text := range []*string{&o.Unsearched, &o.Aliased, &o.Unmounted} {
		wire.Text(w, text)
	}
	for _, texts := range []*[]string{&o.Pins, &o.Redirects, &o.stores} {
		wire.Texts(w, texts)
	}
	wire.List(w, &o.Stubs, func(w *wire.Coder, s *Stub) {
		wire.Text(w, &s.Path)
		wire.Text(w, &s.Text)
	})
	wire.List(w, &o.Guards, func(w *wire.Coder, g *Guard) {
		wire.Text(w, &g.Path)
		wire.Number(w, &g.Kind)
		wire.Flag(w, &g.IsDir)
		wire.Text(w, &g.Text)
		wire.Number(w, &g.Mode)
		wire.Texts(w, &g.Slots)
	})
}

func (s *Scope) code(w *wire.Coder) {
	names := slices.Sorted(maps.Keys(s.Access))
	for _, texts := range []*[]string{&names, &s.Roots, &s.GitDirs, &s.Files, &s.Named, &s.Hidden, &s.Kept} {
		wire.Texts(w, texts)
	}
	access := make(map[string]bool, len(names))
	for _, name := range names {
		writable := s.Access[name]
		wire.Flag(w, &writable)
		access[name] = writable
	}
	s.Access = access
	wire.Text(w, &s.Home)
	wire.Number(w, &s.UID)
}

func (s *stamp) code(w *wire.Coder) {
	wire.Number(w, &s.mode, &s.uid, &s.links)
	wire.Number(w, &s.inode)
	wire.Number(w, &s.size, &s.changed, &s.born)
}
