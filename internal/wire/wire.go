// Package wire packs values into bytes and back, by one description of their
// fields. encoding/json and gob would cost every launch the time to reflect on them.
//
// A sandbox's init uses it, so it must not import os or fmt.
package wire

import (
	"encoding/binary"
	"unsafe"
)

// A Coder either appends the fields that it is given to its data, or fills them from it.
type Coder struct {
	data             []byte
	decoding, broken bool
}

// Append adds to data the fields that code walks.
func Append(data []byte, code func(*Coder)) []byte {
	c := Coder{data: data}
	code(&c)
	return c.data
}

// Decode fills the fields that code walks, and reports whether data held just those.
// Their texts share its memory, as a copy would double the page faults.
func Decode(data []byte, code func(*Coder)) bool {
	c := Coder{data: data, decoding: true}
	code(&c)
	return !c.broken && len(c.data) == 0
}

// Number codes integers.
func Number[T ~int | ~int64 | ~uint32 | ~uint64 | ~uintptr](c *Coder, fields ...*T) {
	for _, field := range fields {
		if !c.decoding {
			c.data = binary.AppendUvarint(c.data, uint64(*field))
			continue
		}
		value, size := binary.Uvarint(c.data)
		if size <= 0 {
			c.broken = true
			return
		}
		*field, c.data = T(value), c.data[size:]
	}
}

// Flag codes booleans.
func Flag(c *Coder, fields ...*bool) {
	for _, field := range fields {
		var bit int
		if *field {
			bit = 1
		}
		if Number(c, &bit); c.decoding {
			*field = bit == 1
		}
	}
}

// length codes a count of things that each take at least a byte.
func length(c *Coder, n int) int {
	if Number(c, &n); c.decoding && (c.broken || n < 0 || n > len(c.data)) {
		c.broken = true
		return 0
	}
	return n
}

// Text codes a string.
func Text(c *Coder, field *string) {
	if n := length(c, len(*field)); c.decoding {
		*field, c.data = unsafe.String(unsafe.SliceData(c.data), n), c.data[n:]
	} else {
		c.data = append(c.data, *field...)
	}
}

// Texts codes a list of strings.
func Texts(c *Coder, field *[]string) { List(c, field, Text) }

// List codes a slice.
func List[T any](c *Coder, field *[]T, element func(*Coder, *T)) {
	if n := length(c, len(*field)); c.decoding && n > 0 {
		*field = make([]T, n)
	}
	for i := 0; i < len(*field) && !c.broken; i++ {
		element(c, &(*field)[i])
	}
}
