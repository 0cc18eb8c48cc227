package scan

import (
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/spawnguard/spawnguard/audit/scan/report"
)

const (
	maxSnippet = 200 // characters
	// markSpacing bounds the text that is read to find a column, since a minified
	// file is one long line.
	markSpacing = 1024
)

// A lineIndex holds the position of each line's start, and of places along the long ones.
type lineIndex []mark

type mark struct{ offset, lineStart, line, column int }

func newLineIndex(text string) *lineIndex {
	here := mark{line: 1}
	index := lineIndex{here}
	for offset, r := range text {
		if offset-here.offset >= markSpacing {
			here.offset = offset
			index = append(index, here)
		}
		here.column += utf16.RuneLen(r)
		if r == '\n' || r == '\r' && !strings.HasPrefix(text[offset:], "\r\n") {
			here = mark{offset + 1, offset + 1, here.line + 1, 0}
			index = append(index, here)
		}
	}
	return &index
}

func (s *source) markAt(pos uint32) mark {
	if s.lines == nil {
		s.lines = newLineIndex(s.text)
	}
	offset := min(int(pos), len(s.text))
	after, _ := slices.BinarySearchFunc(*s.lines, offset+1, func(m mark, target int) int { return m.offset - target })
	m := (*s.lines)[after-1]
	for _, r := range s.text[m.offset:offset] {
		m.column += utf16.RuneLen(r)
	}
	m.offset = offset
	return m
}

func (s *source) locate(pos uint32) report.Location {
	m := s.markAt(pos)
	return report.Location{File: s.name, Line: m.line, Column: m.column}
}

// quote returns the line that holds pos and, if that is cut before it shows much
// of what is there, the part from pos on.
func (s *source) quote(pos uint32) (snippet, excerpt string) {
	m := s.markAt(pos)
	line := func(start int) string {
		text := s.text[start:min(start+4*maxSnippet+4, len(s.text))]
		if end := strings.IndexAny(text, "\r\n"); end >= 0 {
			return text[:end]
		}
		return text
	}
	whole := line(m.lineStart)
	if snippet = shorten(whole); snippet != whole && m.column > maxSnippet/2 {
		excerpt = shorten(line(m.offset))
	}
	return snippet, excerpt
}

func shorten(text string) string {
	if runes := []rune(text); len(runes) > maxSnippet {
		return string(runes[:maxSnippet-3]) + "..."
	}
	return text
}
