package terminal

import (
	"bytes"
	"io"
	"slices"
	"strconv"
	"strings"
)

const (
	escape = '\x1b'
	csi    = "\x1b["
	// cancel ends an unfinished sequence.
	cancel = '\x18'
	// maxSequence is longer than any that sets a mode.
	maxSequence = 64
)

// A Screen passes output to a terminal, and notes the modes that it sets. A
// command that is killed cannot take those back itself.
type Screen struct {
	To io.Writer

	sequence []byte // begun and not ended
	undo     []change
	// keyboards counts what was pushed on the stack of the kitty protocol.
	keyboards int
}

// A change is a setting that is not as a shell expects it, and what resets it.
type change struct{ setting, reset string }

// Write implements io.Writer.
func (s *Screen) Write(data []byte) (int, error) {
	n, err := s.To.Write(data)
	for rest := data[:n]; len(rest) > 0; rest = rest[1:] {
		if len(s.sequence) == 0 {
			start := bytes.IndexByte(rest, escape)
			if start < 0 {
				break
			}
			rest = rest[start:]
		}
		s.read(rest[0])
	}
	return n, err
}

// Reset takes back what is still set, the latest first, and writes nothing if
// nothing is.
func (s *Screen) Reset() {
	var text []byte
	if len(s.sequence) > 0 {
		text = append(text, cancel)
	}
	for _, c := range slices.Backward(s.undo) {
		text = append(text, c.reset...)
	}
	if *s = (Screen{To: s.To}); len(text) > 0 {
		_, _ = s.To.Write(text) // a terminal that has gone needs none
	}
}

func (s *Screen) read(b byte) {
	if b == escape || b == cancel {
		s.sequence = s.sequence[:0]
	}
	if b == cancel {
		return
	}
	if len(s.sequence) < maxSequence {
		s.sequence = append(s.sequence, b)
	}
	if len(s.sequence) == 1 {
		return
	}
	switch kind := s.sequence[1]; {
	case strings.IndexByte("]P_^X", kind) >= 0: // a string, such as a title, up to a bell or an escape
		if b != '\a' {
			return
		}
	case kind == '[':
		if len(s.sequence) == 2 || b < '@' {
			return
		}
		s.control(string(s.sequence[2:len(s.sequence)-1]), b)
	case b < '0':
		return
	case kind == '=' || kind == '>':
		s.note("keypad", kind == '=', "\x1b>")
	case kind == '(':
		s.note("characters", b != 'B', "\x1b(B")
	case kind == ')':
		s.note("shifted characters", b != 'B', "\x0f")
	}
	s.sequence = s.sequence[:0]
}

func (s *Screen) control(parameters string, final byte) {
	switch private, isPrivate := strings.CutPrefix(parameters, "?"); {
	case isPrivate && (final == 'h' || final == 'l'):
		for mode := range strings.SplitSeq(private, ";") {
			if usual := usualState(mode); usual != 0 {
				s.note(mode, final != usual, csi+"?"+mode+string(usual))
			}
		}
	case isPrivate:
	case parameters == "4" && (final == 'h' || final == 'l'):
		s.note("insertion", final == 'h', csi+"4l")
	case final == 'm' && strings.HasPrefix(parameters, ">4"):
		s.note("modified keys", strings.Trim(parameters[2:], ";0") != "", csi+">4m")
	case final == 'm':
		s.note("colours", strings.Trim(parameters, "0") != "", csi+"m")
	case final == 'r':
		s.note("margins", parameters != "", "\x1b7"+csi+"r\x1b8") // which would move the cursor
	case final == 'q' && strings.HasSuffix(parameters, " "):
		s.note("cursor", strings.Trim(parameters, "0 ") != "", csi+"0 q")
	case final == 'u' && parameters != "":
		if parameters[0] == '>' {
			s.keyboards++
		} else if popped, _ := strconv.Atoi(parameters[1:]); parameters[0] == '<' {
			s.keyboards = max(0, s.keyboards-max(1, popped))
		}
		s.note("keyboard", s.keyboards > 0, csi+"<"+strconv.Itoa(s.keyboards)+"u")
	}
}

// usualState returns how a shell finds a private mode: 'h' for set, 'l' for
// reset, and 0 for a mode that is left alone.
func usualState(mode string) byte {
	switch mode {
	case "7", "25": // wrapping, the cursor
		return 'h'
	case "1", "5", "6", // cursor keys, reverse video, origin
		"47", "1047", "1049", // the alternate screen
		"9", "1000", "1001", "1002", "1003", "1005", "1006", "1015", "1016", // the mouse
		"1004", "2004", "2026", "2031", "2048": // reports of focus, pastes, colours and size; held output
		return 'l'
	}
	return 0
}

func (s *Screen) note(setting string, changed bool, reset string) {
	s.undo = slices.DeleteFunc(s.undo, func(c change) bool { return c.setting == setting })
	if changed {
		s.undo = append(s.undo, change{setting, reset})
	}
}
