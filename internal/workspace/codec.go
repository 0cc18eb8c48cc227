package workspace

import (
	"encoding/binary"
	"unsafe"
)

const cacheHeader = "spawnguard survey 1\n"

// A codec writes a cache or reads one, by the same calls. encoding/gob would take
// longer to prepare than a launch has.
type codec struct {
	data            []byte
	reading, broken bool
}

func (c *cache) encode() []byte {
	var out codec
	out.cache(c)
	return out.data
}

// decodeCache takes over data. It gives an empty cache for a damaged one.
func decodeCache(data []byte) *cache {
	in, c := codec{data: data, reading: true}, new(cache)
	if in.cache(c); in.broken || len(in.data) > 0 {
		return new(cache)
	}
	return c
}

func (c *codec) cache(v *cache) {
	header := cacheHeader
	if c.text(&header); header != cacheHeader {
		c.broken = true
		return
	}
	c.stamp(&v.program)
	list(c, &v.records, func(r *record) {
		c.stamp(&r.stamp)
		c.flag(&r.recent)
		c.flag(&r.implied)
		c.text(&r.name)
		c.text(&r.how)
		c.text(&r.value)
	})
	o := &v.outcome
	for _, text := range []*string{&v.premises, &o.Unsearched, &o.Aliased, &o.Unmounted} {
		c.text(text)
	}
	for _, texts := range []*[]string{&o.Pins, &o.Redirects, &o.stores} {
		list(c, texts, c.text)
	}
	list(c, &o.Stubs, func(s *Stub) {
		c.text(&s.Path)
		c.text(&s.Text)
	})
	list(c, &o.Guards, func(g *Guard) {
		c.text(&g.Path)
		number(c, &g.Kind)
		c.flag(&g.IsDir)
		c.text(&g.Text)
		number(c, &g.Mode)
		list(c, &g.Slots, c.text)
	})
}

func (c *codec) stamp(s *stamp) {
	number(c, &s.mode)
	number(c, &s.uid)
	number(c, &s.links)
	number(c, &s.inode)
	number(c, &s.size)
	number(c, &s.changed)
	number(c, &s.born)
}

func number[T ~int | uint32 | int64 | uint64](c *codec, v *T) {
	if !c.reading {
		c.data = binary.AppendUvarint(c.data, uint64(*v))
		return
	}
	n, size := binary.Uvarint(c.data)
	*v, c.broken, c.data = T(n), c.broken || size <= 0, c.data[max(size, 0):]
}

// count returns a length, which for what is read cannot be more than is left.
func (c *codec) count(length int) int {
	if number(c, &length); c.reading && (c.broken || length < 0 || length > len(c.data)) {
		c.broken = true
		return 0
	}
	return length
}

func (c *codec) flag(v *bool) {
	n := 0
	if *v {
		n = 1
	}
	if number(c, &n); c.reading {
		*v = n == 1
	}
}

func (c *codec) text(v *string) {
	if n := c.count(len(*v)); c.reading {
		*v, c.data = unsafe.String(unsafe.SliceData(c.data), n), c.data[n:] // a copy would double the page faults
	} else {
		c.data = append(c.data, *v...)
	}
}

func list[T any](c *codec, items *[]T, each func(*T)) {
	if n := c.count(len(*items)); c.reading && n > 0 {
		*items = make([]T, n)
	}
	for i := 0; i < len(*items) && !c.broken; i++ {
		each(&(*items)[i])
	}
}
