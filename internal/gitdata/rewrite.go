package gitdata

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
)

// RewriteIndex returns an index, as [ReadIndex] takes it, with each entry as edit
// leaves it. Written is the old file's time in seconds. The result is in one
// piece, and lacks those of git's caches that depend on the layout.
func RewriteIndex(data []byte, idSize int, shared func(name string) []byte, written int64, edit func(*Entry)) ([]byte, error) {
	var entries []Entry
	err := ReadIndex(data, idSize, shared, func(e *Entry) {
		edit(e)
		entries = append(entries, *e)
		entries[len(entries)-1].Name = bytes.Clone(e.Name)
	})
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Or(bytes.Compare(a.Name, b.Name), cmp.Compare(a.Stage, b.Stage)) })
	order := binary.BigEndian
	version := order.Uint32(data[4:])
	if version != 4 {
		if version = 2; slices.ContainsFunc(entries, func(e Entry) bool { return e.SkipWorktree || e.IntentToAdd }) {
			version = 3
		}
	}
	out := order.AppendUint32(order.AppendUint32(append(make([]byte, 0, len(data)+64), "DIRC"...), version), uint32(len(entries)))
	var previous []byte
	for _, e := range entries {
		start := len(out)
		if out = e.appendHead(out, written); version != 4 {
			out = append(out, e.Name...)
			out = append(out, make([]byte, 8-(len(out)-start)%8)...)
			continue
		}
		kept := 0
		for kept < min(len(previous), len(e.Name)) && previous[kept] == e.Name[kept] {
			kept++
		}
		out = append(append(appendOffset(out, len(previous)-kept, 0), e.Name[kept:]...), 0)
		previous = e.Name
	}
	extensions, _ := scanIndex(data, idSize, func(*Entry) {})
	for _, name := range []string{"TREE", "REUC", "sdir"} {
		if body := extension(extensions, name); body != nil {
			out = append(order.AppendUint32(append(out, name...), uint32(len(body))), body...)
		}
	}
	sum := newHash(idSize)
	_, _ = sum.Write(out)
	return sum.Sum(out), nil
}

func (e *Entry) appendHead(out []byte, written int64) []byte {
	const modifiedAt, sizeAt = 8, 36
	order := binary.BigEndian
	out = append(out, e.stat...)
	// Git rereads a file that is as new as the index, since it may have changed
	// again unseen. In a newer index, a size of zero asks for that.
	if int64(order.Uint32(e.stat[modifiedAt:])) >= written {
		order.PutUint32(out[len(out)-len(e.stat)+sizeAt:], 0)
	}
	bit := func(set bool, mask uint16) uint16 {
		if set {
			return mask
		}
		return 0
	}
	more := bit(e.SkipWorktree, 0x4000) | bit(e.IntentToAdd, 0x2000)
	out = order.AppendUint16(append(out, e.ID...), bit(e.AssumeUnchanged, 0x8000)|bit(more != 0, 0x4000)|uint16(e.Stage)<<12|uint16(min(len(e.Name), 0xfff)))
	if more != 0 {
		out = order.AppendUint16(out, more)
	}
	return out
}

// appendOffset is the reverse of readOffset. More marks a byte that is not the last.
func appendOffset(out []byte, value int, more byte) []byte {
	if value > 0x7f {
		out = appendOffset(out, value>>7-1, 0x80)
	}
	return append(out, byte(value&0x7f)|more)
}
