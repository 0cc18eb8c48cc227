package gitdata

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"math/bits"
)

// Modes of entries in an index or a tree.
const (
	ModeFile    = 0o100644
	ModeProgram = 0o100755
	ModeLink    = 0o120000
	ModeGitlink = 0o160000
	ModeTree    = 0o040000
)

// An Entry is a path in an index. Its slices hold only until the next entry.
type Entry struct {
	Name, ID     []byte
	Mode         uint32
	Stage        uint8
	SkipWorktree bool
	IntentToAdd  bool
	// AssumeUnchanged is the mark of "git update-index --assume-unchanged".
	AssumeUnchanged bool

	stat []byte
}

var errIndex = errors.New("not an index that git 2 writes")

// ReadIndex calls found with each entry of an index, of version 2, 3 or 4, whose
// object names take idSize bytes. Shared is asked for the other half of a split
// index, by file name; the order of entries is then not git's.
func ReadIndex(data []byte, idSize int, shared func(name string) []byte, found func(*Entry)) error {
	// Only an extension, at the end, says that an index is split. But entries
	// that replace shared ones come first, and have no name.
	var replacements []Entry
	extensions, err := scanIndex(data, idSize, func(e *Entry) {
		if len(e.Name) == 0 {
			replacements = append(replacements, *e)
		} else {
			found(e)
		}
	})
	link := extension(extensions, "link")
	if err != nil || len(link) < idSize || bytes.Count(link[:idSize], []byte{0}) == idSize {
		return err
	}
	base := shared("sharedindex." + hex.EncodeToString(link[:idSize]))
	deleted, rest := readBitmap(link[idSize:], len(base))
	replaced, _ := readBitmap(rest, len(base))
	position := -1
	_, err = scanIndex(base, idSize, func(e *Entry) {
		if position++; replaced[position] && len(replacements) > 0 {
			replacements[0].Name = e.Name
			e, replacements = &replacements[0], replacements[1:]
		}
		if !deleted[position] {
			found(e)
		}
	})
	return err
}

// IsValidPath reports a name that git would put in an index. It does not check
// those that it finds there, and would check one out into .git or beyond the top.
func IsValidPath(name []byte) bool {
	for part := range bytes.SplitSeq(bytes.TrimSuffix(name, []byte("/")), []byte("/")) {
		if len(part) == 0 || part[0] == '.' && (len(part) == 1 || string(part) == ".." || bytes.EqualFold(part, []byte(".git"))) {
			return false
		}
	}
	return true
}

func scanIndex(data []byte, idSize int, found func(*Entry)) (extensions []byte, err error) {
	const header, modeAt, idAt, longName, extended = 12, 24, 40, 0xfff, 0x4000
	order := binary.BigEndian
	if len(data) < header+idSize || string(data[:4]) != "DIRC" || order.Uint32(data[4:])-2 > 2 {
		return nil, errIndex
	}
	compressed, count := order.Uint32(data[4:]) == 4, order.Uint32(data[8:])
	data = data[header : len(data)-idSize]
	var e Entry
	var previous []byte
	for range count {
		at := idAt + idSize + 2
		if len(data) < at+2 {
			return nil, errIndex
		}
		flags, more := order.Uint16(data[at-2:]), uint16(0)
		if flags&extended != 0 {
			more, at = order.Uint16(data[at:]), at+2
		}
		e.ID, e.Mode, e.Stage = data[idAt:idAt+idSize], order.Uint32(data[modeAt:]), uint8(flags>>12&3)
		e.SkipWorktree, e.IntentToAdd = more&0x4000 != 0, more&0x2000 != 0
		e.AssumeUnchanged, e.stat = flags&0x8000 != 0, data[:idAt]
		kept := 0
		if compressed {
			dropped, size := readOffset(data[at:])
			if size == 0 || dropped > len(previous) {
				return nil, errIndex
			}
			kept, at = len(previous)-dropped, at+size
		}
		// Git believes the stated length, wherever the terminator is.
		length := int(flags&longName) - kept
		if flags&longName == longName {
			length = bytes.IndexByte(data[at:], 0)
		}
		end := at + length + 1
		if !compressed {
			end = (end + 7) &^ 7
		}
		if length < 0 || end > len(data) || bytes.IndexByte(data[at:end], 0) != length {
			return nil, errIndex
		}
		if e.Name = data[at : at+length]; compressed {
			previous = append(previous[:kept], e.Name...)
			e.Name = previous
		}
		found(&e)
		data = data[end:]
	}
	return data, nil
}

// readOffset reads git's own variable-length number. A size of zero is a fault.
func readOffset(data []byte) (value, size int) {
	for i, b := range data[:min(len(data), 4)] {
		if value = value<<7 | int(b&0x7f); b < 0x80 {
			return value, i + 1
		}
		value++
	}
	return 0, 0
}

// extension returns the last one of a name, as that is the one that git keeps.
func extension(data []byte, name string) (body []byte) {
	for len(data) >= 8 {
		end := 8 + min(int(binary.BigEndian.Uint32(data[4:])), len(data)-8)
		if string(data[:4]) == name {
			body = data[8:end]
		}
		data = data[end:]
	}
	return body
}

// readBitmap returns the set bits, below limit, of an EWAH bitmap.
func readBitmap(data []byte, limit int) (set map[int]bool, rest []byte) {
	order := binary.BigEndian
	if len(data) < 12 || int(order.Uint32(data[4:])) > (len(data)-12)/8 {
		return nil, nil
	}
	end := 8 + 8*int(order.Uint32(data[4:]))
	set = map[int]bool{}
	for words, at, literals := data[8:end], 0, uint64(0); len(words) > 0 && at < limit; words = words[8:] {
		word := order.Uint64(words)
		if literals > 0 {
			for ; word != 0; word &= word - 1 {
				set[at+bits.TrailingZeros64(word)] = true
			}
			at, literals = at+64, literals-1
			continue
		}
		run := 64 * int(uint32(word>>1))
		for i := at; word&1 != 0 && i < min(at+run, limit); i++ {
			set[i] = true
		}
		at, literals = at+run, word>>33
	}
	return set, data[end+4:]
}
