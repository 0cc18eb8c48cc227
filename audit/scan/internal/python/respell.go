package python

import (
	"regexp"
	"strings"
	"sync"
)

// lacking matches, in its groups, what the grammar lacks and the analysis does not need.
var lacking = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^[ \t]*(?:(?:async +)?def|class|type) +\w+(\[(?:[^\[\]]|\[(?:[^\[\]]|\[[^\[\]]*\])*\])*\])` + // type parameters, with defaults
		`|(?:[^=!<>]= *|\breturn +|\bin +)(\*)[\[("']`) // an unpacked literal
})

// Respelled returns source, each byte in its place, in the form that the grammar is
// most likely to accept. Lines between brackets are joined, since it takes one that is
// indented less than its block for the block's end.
func Respelled(source string) string {
	text, depth := []byte(source), 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; c {
		case '(', '[', '{':
			depth++
		case ')', ']', '}':
			depth = max(depth-1, 0)
		case '\n', '\r', '\\':
			if depth > 0 {
				text[i] = ' '
			}
		case '#':
			for ; i < len(text) && text[i] != '\n'; i++ {
				if depth > 0 {
					text[i] = ' '
				}
			}
			i--
		case '"', '\'':
			i = endOfString(source, i) - 1
		}
	}
	for _, match := range lacking().FindAllSubmatchIndex(text, -1) {
		for i := max(match[2], match[4]); i < max(match[3], match[5]); i++ {
			text[i] = ' '
		}
	}
	return string(text)
}

func endOfString(source string, start int) int {
	quote := source[start : start+1]
	if triple := strings.Repeat(quote, 3); strings.HasPrefix(source[start:], triple) {
		quote = triple
	}
	for i := start + len(quote); i < len(source); i++ {
		if source[i] == '\\' {
			i++
		} else if strings.HasPrefix(source[i:], quote) {
			return i + len(quote)
		}
	}
	return len(source)
}
