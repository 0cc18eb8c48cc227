package stage

import (
	"bufio"
	"cmp"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"fmt"
)

// binary writes git's form for binary files: both object names, then the new
// content deflated and in base 85.
func (w patchWriter) binary(from, to side) error {
	fromName, fromErr := from.objectName()
	toName, toErr := to.objectName()
	if err := cmp.Or(fromErr, toErr); err != nil {
		return err
	}
	w.printf("index %x..%x\nGIT binary patch\nliteral %d\n", fromName, toName, to.size)
	lines := &base85Lines{out: w.Writer}
	deflater, _ := zlib.NewWriterLevel(lines, zlib.BestSpeed)
	err := cmp.Or(to.copyTo(deflater), deflater.Close())
	lines.endLine()
	w.printf("\n")
	return err
}

func (s side) objectName() ([]byte, error) {
	if !s.exists() {
		return make([]byte, sha1.Size), nil
	}
	hash := sha1.New()
	_, _ = fmt.Fprintf(hash, "blob %d\x00", s.size)
	err := s.copyTo(hash)
	return hash.Sum(nil), err
}

// The first 52 letters after the digits also give a line's length.
const base85Digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"

type base85Lines struct {
	out     *bufio.Writer
	pending [52]byte
	count   int
}

func (b *base85Lines) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		taken := copy(b.pending[b.count:], rest)
		if b.count, rest = b.count+taken, rest[taken:]; b.count == len(b.pending) {
			b.endLine()
		}
	}
	return len(data), nil
}

func (b *base85Lines) endLine() {
	if b.count == 0 {
		return
	}
	clear(b.pending[b.count:])
	line := append(b.out.AvailableBuffer(), base85Digits[9+b.count])
	for start := 0; start < b.count; start += 4 {
		var digits [5]byte
		for i, word := 4, binary.BigEndian.Uint32(b.pending[start:]); i >= 0; i, word = i-1, word/85 {
			digits[i] = base85Digits[word%85]
		}
		line = append(line, digits[:]...)
	}
	_, _ = b.out.Write(append(line, '\n'))
	b.count = 0
}
