package denials

import "bytes"

// Bounds on what a Transcript keeps, and on the output that it searches.
const (
	tailSize    = 8 << 10
	maxRefusals = 4 << 10
	maxSearched = 16 << 20
)

// A Transcript keeps the last of a command's messages, and those earlier lines
// that may tell of a refused write.
type Transcript struct {
	refusals, tail []byte
	searched       int
}

// Add appends output.
func (t *Transcript) Add(output []byte) {
	if t.searched >= maxSearched {
		output = output[max(0, len(output)-tailSize):]
	}
	if t.tail = append(t.tail, output...); len(t.tail) < 2*tailSize {
		return
	}
	cut := len(t.tail) - tailSize
	if start := bytes.LastIndexByte(t.tail[:cut], '\n') + 1; cut-start < tailSize/2 {
		cut = start
	}
	if t.searched < maxSearched {
		t.searched += cut
		t.keepRefusals(t.tail[:cut])
	}
	t.tail = append(t.tail[:0], t.tail[cut:]...)
}

func (t *Transcript) keepRefusals(text []byte) {
	for _, sign := range [...]string{"-only file system", "ermission denied"} {
		for rest := text; len(t.refusals) < maxRefusals; {
			at := bytes.Index(rest, []byte(sign))
			if at < 0 {
				break
			}
			var line []byte
			line, rest, _ = bytes.Cut(rest[bytes.LastIndexByte(rest[:at], '\n')+1:], []byte("\n"))
			t.refusals = append(append(t.refusals, line[:min(len(line), maxRefusals)]...), '\n')
		}
	}
}

func (t *Transcript) String() string { return string(t.refusals) + string(t.tail) }
