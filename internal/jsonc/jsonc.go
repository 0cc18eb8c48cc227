// Package jsonc reads JSON files as people save them, with a byte order mark,
// comments or trailing commas, and says where in them something is wrong.
package jsonc

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

const (
	byteOrderMark = "\ufeff"
	maxDepth      = 64
)

// A Document is a parsed file.
type Document struct {
	Root hujson.Value
	name string
	text []byte // without the mark
	mark bool
}

// ReadFile returns the bytes of a file, unless it has more than limitMiB.
func ReadFile(path string, limitMiB int64) ([]byte, error) {
	data, err := hostpath.ReadAtMost(path, limitMiB<<20+1)
	if int64(len(data)) > limitMiB<<20 {
		return nil, fmt.Errorf("%s: the file is over the limit of %d MiB", path, limitMiB)
	}
	return data, err
}

// Parse parses data. Errors start with name and the line.
func Parse(name string, data []byte) (*Document, error) {
	d := &Document{name: name}
	d.text, d.mark = bytes.CutPrefix(data, []byte(byteOrderMark))
	if len(bytes.TrimSpace(d.text)) == 0 {
		return nil, fmt.Errorf("%s: the file is empty", name)
	}
	if offset := firstNonText(d.text); offset >= 0 {
		return nil, d.errorAt(offset, "the file is not UTF-8 text; save it as UTF-8")
	}
	if offset := firstTooDeep(d.text); offset >= 0 {
		return nil, d.errorAt(offset, "nested deeper than the limit of %d", maxDepth)
	}
	// The parser wants a last line comment ended. Bytes takes the newline back.
	root, err := hujson.Parse(append(bytes.Clone(d.text), '\n'))
	if err != nil {
		var line, column int
		_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d", &line, &column)
		cause, _, _ := strings.Cut(errors.Unwrap(err).Error(), "\n")
		line = min(line, 1+bytes.Count(bytes.TrimRight(d.text, "\r\n"), []byte("\n")))
		return nil, fmt.Errorf("%s:%d: %.200s", name, line, strings.TrimSpace(cause))
	}
	d.Root = root
	return d, nil
}

// Bytes returns the file as it was, but for the changes made to Root.
func (d *Document) Bytes() []byte {
	text := bytes.TrimSuffix(d.Root.Pack(), []byte("\n"))
	if d.mark {
		return append([]byte(byteOrderMark), text...)
	}
	return text
}

// Errorf returns an error that starts with the file's name and value's line.
func (d *Document) Errorf(value *hujson.Value, format string, args ...any) error {
	return d.errorAt(value.StartOffset, format, args...)
}

func (d *Document) errorAt(offset int, format string, args ...any) error {
	line := 1 + bytes.Count(d.text[:min(offset, len(d.text))], []byte("\n"))
	return fmt.Errorf("%s:%d: %w", d.name, line, fmt.Errorf(format, args...))
}

// String returns the text of a value that is a string.
func String(value *hujson.Value) (text string, ok bool) {
	if literal, ok := value.Value.(hujson.Literal); ok && literal.Kind() == '"' {
		return literal.String(), true
	}
	return "", false
}

func firstNonText(text []byte) int {
	for offset := 0; offset < len(text); {
		r, size := utf8.DecodeRune(text[offset:])
		if r == 0 || (r == utf8.RuneError && size == 1) {
			return offset
		}
		offset += size
	}
	return -1
}

// firstTooDeep keeps from the parser, which recurses, what would take it too
// far.
func firstTooDeep(text []byte) int {
	depth := 0
	skipTo := func(from int, end string) int {
		if n := bytes.Index(text[from:], []byte(end)); n >= 0 {
			return from + n + len(end) - 1
		}
		return len(text)
	}
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case bytes.HasPrefix(text[i:], []byte("//")):
			i = skipTo(i+2, "\n")
		case bytes.HasPrefix(text[i:], []byte("/*")):
			i = skipTo(i+2, "*/")
		case c == '[' || c == '{':
			if depth++; depth > maxDepth {
				return i
			}
		case c == ']' || c == '}':
			depth--
		}
	}
	return -1
}

// Quote returns text as a JSON string.
func Quote(text string) string { return string(hujson.String(text)) }
