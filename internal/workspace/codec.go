package workspace

import (
	"bytes"

	"github.com/spawnguard/spawnguard/internal/wire"
)

const cacheHeader = "spawnguard survey 1\n"

func (c *cache) encode() []byte { return wire.Append([]byte(cacheHeader), c.code) }

// decodeCache takes over data. It gives an empty cache for a damaged one.
func decodeCache(data []byte) *cache {
	c := new(cache)
	if data, known := bytes.CutPrefix(data, []byte(cacheHeader)); !known || !wire.Decode(data, c.code) {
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
	o := &c.outcome
	for _, text := range []*string{&c.premises, &o.Unsearched, &o.Aliased, &o.Unmounted} {
		wire.Text(w, text)
	}
	for _, texts := range []*[]string{&o.Pins, &o.Redirects, &o.stores} {
		wire.List(w, texts, wire.Text)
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
		wire.List(w, &g.Slots, wire.Text)
	})
}

func (s *stamp) code(w *wire.Coder) {
	wire.Number(w, &s.mode, &s.uid, &s.links)
	wire.Number(w, &s.inode)
	wire.Number(w, &s.size, &s.changed, &s.born)
}
