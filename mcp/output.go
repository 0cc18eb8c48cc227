package mcp

import (
	"cmp"
	"fmt"
	"slices"
	"unicode/utf8"
)

const (
	// maxReplyBytes bounds an encoded reply. The TypeScript SDK closes the
	// connection at 10 MiB.
	maxReplyBytes = 8 << 20
	// envelopeBytes is kept free for the request's id and the protocol's fields.
	envelopeBytes = 16 << 10
	// maxTextBytes is how much of a stream a model is shown as text.
	maxTextBytes = 64 << 10
)

// A capture keeps as much of a stream as a reply can carry, and its end.
type capture struct {
	head, tail []byte
	total      int64
}

func (c *capture) Write(p []byte) (int, error) {
	c.total += int64(len(p))
	kept := min(len(p), maxReplyBytes-len(c.head))
	c.head = append(c.head, p[:kept]...)
	if kept < len(p) {
		c.tail = append(c.tail, p[kept:]...)
		if len(c.tail) > 4*maxTextBytes {
			c.tail = append(c.tail[:0], c.tail[len(c.tail)-maxTextBytes:]...)
		}
	}
	return len(p), nil
}

func captured(s string) *capture {
	c := new(capture)
	_, _ = c.Write([]byte(s))
	return c
}

// dropPartialCharacter removes a character that the end of the command cut in
// two.
func (c *capture) dropPartialCharacter() {
	end := &c.head
	if len(c.tail) > 0 {
		end = &c.tail
	}
	dropped := len(*end) - len(wholeCharacters(*end))
	*end = (*end)[:len(*end)-dropped]
	c.total -= int64(dropped)
}

// text is the stream for a model to read: all of it, or its start and end.
func (c *capture) text() string {
	if c.total <= maxTextBytes {
		return string(c.head)
	}
	const half = maxTextBytes / 2
	start := wholeCharacters(c.head[:half])
	end := slices.Concat(c.head[len(c.head)-half:], c.tail)
	end = fromCharacterStart(end[len(end)-half:])
	return fmt.Sprintf("%s\n[… %d bytes left out …]\n%s", start, c.total-int64(len(start)+len(end)), end)
}

// wholeCharacters returns p without an unfinished character at its end.
func wholeCharacters(p []byte) []byte {
	for i := len(p) - 1; i >= 0 && i > len(p)-utf8.UTFMax; i-- {
		if utf8.RuneStart(p[i]) {
			if !utf8.FullRune(p[i:]) {
				return p[:i]
			}
			break
		}
	}
	return p
}

// fromCharacterStart returns p without the rest of a character begun before it.
func fromCharacterStart(p []byte) []byte {
	for i := 0; i < utf8.UTFMax-1 && len(p) > 0 && !utf8.RuneStart(p[0]); i++ {
		p = p[1:]
	}
	return p
}

// An encoding says how often a stream appears in a reply.
type encoding int

const (
	// structuredOnly is a JSON string in structuredContent.
	structuredOnly encoding = iota
	// alsoInJSONText is that, and a JSON string within the text's JSON string.
	alsoInJSONText
)

// worstCost is the most that one byte can take: \u0001 and \\u0001.
const worstCost = 13

// cost is the most that encoding/json can make of a character of size bytes.
func (e encoding) cost(r rune, size int) int {
	once, twice := size, size
	switch {
	case r == '"' || r == '\\':
		once, twice = 2, 4
	case r == '\n' || r == '\r' || r == '\t':
		once, twice = 2, 3
	case r < ' ' || r == '<' || r == '>' || r == '&' || r == '\u2028' || r == '\u2029' || r == utf8.RuneError && size == 1:
		once, twice = 6, 7
	}
	if e == alsoInJSONText {
		return once + twice
	}
	return once
}

// prefix returns the longest start of p that encodes within budget, and its cost.
func (e encoding) prefix(p []byte, budget int) ([]byte, int) {
	length, spent := 0, 0
	for length < len(p) {
		r, size := utf8.DecodeRune(p[length:])
		cost := e.cost(r, size)
		if spent+cost > budget {
			break
		}
		length, spent = length+size, spent+cost
	}
	return p[:length], spent
}

// fit returns the streams, cut so that together they encode within budget, and
// the number of bytes cut. A flood on one stream does not crowd out another.
func (e encoding) fit(budget int, streams ...*capture) (texts []string, omitted int64) {
	texts = make([]string, len(streams))
	shortestFirst := make([]int, len(streams))
	for i := range streams {
		shortestFirst[i] = i
	}
	slices.SortFunc(shortestFirst, func(a, b int) int { return cmp.Compare(streams[a].total, streams[b].total) })
	for done, i := range shortestFirst {
		kept, spent := e.prefix(streams[i].head, budget/(len(streams)-done))
		texts[i] = string(kept)
		budget -= spent
		omitted += streams[i].total - int64(len(kept))
	}
	return texts, omitted
}
