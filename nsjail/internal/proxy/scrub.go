package proxy

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// A scrubber overwrites secrets, and so keeps every length.
type scrubber []overwrite

type overwrite struct{ found, with []byte }

// add covers a value as servers repeat it: as it is, or in a URL, JSON or base64.
func (s *scrubber) add(value, placeholder string) {
	if isPlainWord(value) {
		return
	}
	cover := func(found, with string) {
		if !slices.ContainsFunc(*s, func(o overwrite) bool { return string(o.found) == found }) {
			*s = append(*s, overwrite{[]byte(found), []byte((with + strings.Repeat("x", len(found)))[:len(found)])})
		}
	}
	quoted, _ := json.Marshal(value) // a string always can be
	inJSON := string(quoted[1 : len(quoted)-1])
	for _, form := range []string{value, strings.ToLower(value), strings.ToUpper(value), url.QueryEscape(value), url.PathEscape(value), inJSON, strings.ReplaceAll(inJSON, "/", `\/`)} {
		cover(form, placeholder)
	}
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		for before := range 3 {
			// The characters at either end also depend on their neighbours.
			within := func(text string) string {
				return encoding.EncodeToString(append(make([]byte, before), text...))[(8*before+5)/6 : 8*(before+len(text))/6]
			}
			cover(within(value), within(placeholder))
		}
	}
	// One secret may lie within another.
	slices.SortStableFunc(*s, func(a, b overwrite) int { return len(b.found) - len(a.found) })
}

func (s scrubber) scrub(data []byte) {
	for _, o := range s {
		for rest := data; ; {
			at := bytes.Index(rest, o.found)
			if at < 0 {
				break
			}
			rest = rest[at+copy(rest[at:], o.with):]
		}
	}
}

func (s scrubber) text(text string) string {
	data := []byte(text)
	s.scrub(data)
	return string(data)
}

func (s scrubber) header(header http.Header) {
	for name, values := range header {
		for i := range values {
			values[i] = s.text(values[i])
		}
		// A name has lost its case, but would still give most of a secret away.
		lower := []byte(strings.ToLower(name))
		if slices.ContainsFunc(s, func(o overwrite) bool {
			return len(o.found) >= minDistinctive && bytes.Contains(lower, bytes.ToLower(o.found))
		}) {
			delete(header, name)
		}
	}
}

// undecided returns the length of the longest end of data that begins a secret.
func (s scrubber) undecided(data []byte) (longest int) {
	for _, o := range s {
		for n := min(len(o.found)-1, len(data)); n > longest; n-- {
			if data[len(data)-n] == o.found[0] && bytes.HasSuffix(data, o.found[:n]) {
				longest = n
			}
		}
	}
	return longest
}

// lastWord returns the length of an end of data that takes in all that is undecided,
// and that as a rule is the same whatever the secrets are.
func (s scrubber) lastWord(data []byte) (length int) {
	for len(s) > 0 && length < min(len(data), len(s[0].found)-1) {
		if b := data[len(data)-1-length]; !isAlphanumeric(rune(b)) && !strings.ContainsRune(`-_.~+/=%\`, rune(b)) {
			break
		}
		length++
	}
	return max(length, s.undecided(data))
}

// pause is how long a reply must stand still for its last word to be passed on.
const pause = 50 * time.Millisecond

// A scrubbedBody holds back the last word of what has come, which may turn out to be
// a secret. If it held only what begins one, then a command whose own text the server
// repeats could test guesses by where the reply is cut.
type scrubbedBody struct {
	io.Closer
	from     io.Reader
	scrubber scrubber
	pending  []byte
	// Of pending, so much has been passed on, and so much may be.
	sent, ready int
	err         error

	buffer []byte
	// reading is set while a read goes on in the background.
	reading chan piece
}

type piece struct {
	data []byte
	err  error
}

func (b *scrubbedBody) Read(p []byte) (int, error) {
	for b.ready <= b.sent && b.err == nil && len(p) > 0 {
		undecided := b.scrubber.undecided(b.pending)
		done := min(b.sent, len(b.pending)-undecided)
		b.pending, b.sent = append(b.pending[:0], b.pending[done:]...), b.sent-done
		// Many a message ends as a secret begins, and so little gives nothing away.
		if b.ready = len(b.pending); undecided >= minDistinctive/2 {
			b.ready -= undecided
		}
		if next, paused := b.next(b.ready > b.sent); !paused {
			b.pending, b.err = append(b.pending, next.data...), next.err
			b.scrubber.scrub(b.pending)
			if b.ready = len(b.pending); b.err != io.EOF { // a reply that was cut may have been cut in a secret
				b.ready -= b.scrubber.lastWord(b.pending)
			}
		}
	}
	if b.ready <= b.sent {
		return 0, b.err
	}
	n := copy(p, b.pending[b.sent:b.ready])
	b.sent += n
	return n, nil
}

func (b *scrubbedBody) next(impatient bool) (next piece, paused bool) {
	if b.buffer == nil {
		b.buffer = make([]byte, 16<<10)
	}
	read := func() piece {
		n, err := b.from.Read(b.buffer)
		return piece{b.buffer[:n], err}
	}
	if b.reading == nil && !impatient {
		return read(), false
	}
	if b.reading == nil {
		b.reading = make(chan piece, 1)
		go func(done chan<- piece) { done <- read() }(b.reading)
	}
	var patience <-chan time.Time
	if impatient {
		patience = time.After(pause)
	}
	select {
	case next = <-b.reading:
		b.reading = nil
		return next, false
	case <-patience:
		return next, true
	}
}

const maxMessageBytes = 32 << 20

// A scrubbedSocket passes on a WebSocket server's messages whole, as their frames
// could split a secret.
type scrubbedSocket struct {
	io.WriteCloser
	from     *bufio.Reader
	scrubber scrubber
	opcode   byte
	message  []byte
	ready    bytes.Buffer
}

func (s *scrubbedSocket) Read(p []byte) (int, error) {
	for s.ready.Len() == 0 {
		if err := s.readFrame(); err != nil {
			return 0, err
		}
	}
	return s.ready.Read(p)
}

// The bits and lengths in a frame's header (RFC 6455).
const (
	frameFinal, frameExtensions, frameControl, frameOpcode = 0x80, 0x70, 0x08, 0x0f
	frameMasked                                            = 0x80
	length16, length64                                     = 126, 127
)

func (s *scrubbedSocket) readFrame() error {
	head, err := readBytes(s.from, 2)
	if err != nil {
		return err
	}
	length := uint64(head[1])
	if length == length16 || length == length64 {
		wide, err := readBytes(s.from, map[uint64]int{length16: 2, length64: 8}[length])
		if err != nil {
			return err
		}
		length = binary.BigEndian.Uint64(append(make([]byte, 8-len(wide)), wide...))
	}
	if head[0]&frameExtensions != 0 || head[1]&frameMasked != 0 || length > uint64(maxMessageBytes-len(s.message)) {
		return errors.New("a WebSocket message that cannot be scrubbed")
	}
	payload, err := readBytes(s.from, int(length))
	if err != nil {
		return err
	}
	if head[0]&frameControl != 0 {
		s.writeFrame(head[0]&frameOpcode, payload)
		return nil
	}
	s.opcode, s.message = s.opcode|head[0]&frameOpcode, append(s.message, payload...)
	if head[0]&frameFinal != 0 {
		s.writeFrame(s.opcode, s.message)
		s.opcode, s.message = 0, nil
	}
	return nil
}

func (s *scrubbedSocket) writeFrame(opcode byte, payload []byte) {
	s.scrubber.scrub(payload)
	head := []byte{frameFinal | opcode}
	switch length := len(payload); {
	case length < length16:
		head = append(head, byte(length))
	case length < 1<<16:
		head = binary.BigEndian.AppendUint16(append(head, length16), uint16(length))
	default:
		head = binary.BigEndian.AppendUint64(append(head, length64), uint64(length))
	}
	s.ready.Write(head)
	s.ready.Write(payload)
}
