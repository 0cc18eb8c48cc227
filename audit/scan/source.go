package scan

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/spawnguard/spawnguard/audit/scan/internal/golang"
	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
	"github.com/spawnguard/spawnguard/audit/scan/internal/javascript"
	"github.com/spawnguard/spawnguard/audit/scan/internal/python"
	"github.com/spawnguard/spawnguard/audit/scan/internal/syntax"
)

const (
	ignoreFilePragma = "shellguard:ignore-file"
	ignoreLinePragma = "shellguard:ignore-next-line"
)

const respellBefore = 16 << 10

// A source is a file to scan.
type source struct {
	path  string // absolute
	name  string // as reported
	size  int64
	place place

	text         string
	lines        *lineIndex // made when first needed
	file         *ir.File   // nil if it could not be read
	goPackage    string
	errors       []string
	ignoreFile   bool
	ignoredLines map[int]bool
}

func isSource(name string) bool {
	switch filepath.Ext(name) {
	case ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", ".py", ".go":
		return true
	}
	return false
}

// isDeclarations reports whether a file has TypeScript's types and no code.
func isDeclarations(path string) bool {
	extension := filepath.Ext(path)
	return strings.HasSuffix(extension, "ts") && strings.HasSuffix(path, ".d"+extension)
}

func (s *source) load() {
	defer func() {
		if fault := recover(); fault != nil {
			s.file, s.errors = nil, append(s.errors, fmt.Sprint("the scanner failed on this file: ", fault))
		}
	}()
	var err error
	if s.text, err = readText(s.path, s.size); err == nil {
		err = s.parse()
	}
	if err != nil {
		s.errors = append(s.errors, reason(err))
	}
}

// readText reads up to limit bytes, without their byte order mark.
func readText(path string, limit int64) (string, error) {
	// The file may have become a FIFO since it was listed.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	raw := bytes.NewBuffer(make([]byte, 0, limit+bytes.MinRead))
	if _, err := raw.ReadFrom(io.LimitReader(file, limit)); err != nil {
		return "", err
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), raw.String())
	return text, err
}

// reason returns an error's message without the path, which is reported beside it.
func reason(err error) string {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	return err.Error()
}

func (s *source) parse() error {
	grammar, lower, respell := syntax.JavaScript, javascript.Lower, javascript.Respelled
	switch filepath.Ext(s.path) {
	case ".go":
		parsed := golang.Lower(s.path, s.text)
		s.file, s.goPackage = parsed.File, parsed.Package
		s.complain(parsed.FirstError, "syntax error")
		for _, comment := range parsed.Comments {
			s.notePragma(comment.Text, comment.End)
		}
		return nil
	case ".py":
		grammar, lower, respell = syntax.Python, python.Lower, python.Respelled
	case ".tsx":
		grammar = syntax.TSX
	case ".ts", ".mts", ".cts":
		if isDeclarations(s.path) {
			s.file = ir.NewBuilder(s.path, ir.JavaScript).Finish()
			return nil
		}
		grammar = syntax.TypeScript
	}
	tree, err := grammar().Parse(s.text)
	if err != nil {
		return err
	}
	defer func() { tree.Close() }()
	reparse := func(text string, isBetter func(*syntax.Tree) bool) {
		if text == "" || text == s.text {
			return
		}
		if other, err := tree.Reparse(text); err == nil {
			if isBetter(other) {
				tree, other = other, tree
			}
			other.Close()
		}
	}
	if tree.FirstError >= 0 {
		// What is well before the error parsed as it is, and a bundle is long.
		from := 0
		if tree.FirstError > respellBefore && filepath.Ext(s.path) != ".py" {
			from = tree.FirstError - respellBefore
		}
		reparse(s.text[:from]+respell(s.text[from:]), func(other *syntax.Tree) bool { return other.FirstError < 0 || other.FirstError > tree.FirstError })
	}
	s.complain(tree.FirstError, "syntax error")
	reparse(javascript.WithoutBrokenType(tree), func(*syntax.Tree) bool { return true })
	s.complain(tree.TooDeep, fmt.Sprintf("nesting deeper than %d levels", syntax.MaxDepth))
	for comment := range tree.Comments() {
		s.notePragma(comment.Text(), comment.End())
	}
	s.file = lower(s.path, tree)
	return nil
}

func (s *source) complain(offset int, what string) {
	if offset >= 0 {
		at := s.locate(uint32(offset))
		s.errors = append(s.errors, fmt.Sprintf("%s at line %d, column %d; the rest of the file was scanned", what, at.Line, at.Column+1))
	}
}

func (s *source) notePragma(comment string, end uint32) {
	comment = strings.TrimLeft(comment, "/*# \t")
	switch {
	case strings.HasPrefix(comment, ignoreFilePragma):
		s.ignoreFile = true
	case strings.HasPrefix(comment, ignoreLinePragma):
		if s.ignoredLines == nil {
			s.ignoredLines = map[int]bool{}
		}
		s.ignoredLines[s.locate(end-1).Line+1] = true
	}
}
