package scan

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/bmatcuk/doublestar/v4"
)

// Limits on globs.
const (
	maxGlobs          = 128
	maxGlobLength     = 1024 // UTF-16 code units
	maxGlobGroups     = 16
	maxIgnoreFileSize = 1 << 20
)

// An ignoreList says what to leave out. The last glob that matches decides.
type ignoreList []glob

type glob struct {
	pattern           string
	keeps, onlyForDir bool
}

func newIgnoreList(patterns []string, file string) (ignoreList, error) {
	var list ignoreList
	if file != "" {
		var err error
		if list, err = readIgnoreFile(file); err != nil {
			return nil, fmt.Errorf("ignore file %s: %w", file, err)
		}
	}
	if len(list)+len(patterns) > maxGlobs {
		return nil, fmt.Errorf("%d ignore globs are more than the limit of %d", len(list)+len(patterns), maxGlobs)
	}
	for _, pattern := range patterns {
		if err := checkGlob(pattern); err != nil {
			return nil, err
		}
		pattern, onlyForDir := strings.CutSuffix(strings.TrimPrefix(pattern, "./"), "/")
		list = append(list, glob{pattern: pattern, onlyForDir: onlyForDir})
	}
	return list, nil
}

// readIgnoreFile reads globs written as in .gitignore.
func readIgnoreFile(path string) (list ignoreList, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, errors.New(reason(err))
	}
	if !info.Mode().IsRegular() || info.Size() > maxIgnoreFileSize {
		return nil, fmt.Errorf("not a regular file of at most %d bytes", maxIgnoreFileSize)
	}
	text, err := readText(path, info.Size())
	if err != nil {
		return nil, err
	}
	for number, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		if err := checkGlob(line); err != nil {
			return nil, fmt.Errorf("line %d: %w", number+1, err)
		}
		var g glob
		line, g.keeps = strings.CutPrefix(line, "!")
		line, g.onlyForDir = strings.CutSuffix(line, "/")
		if g.pattern = strings.TrimPrefix(strings.TrimPrefix(line, "./"), "/"); !strings.Contains(line, "/") {
			g.pattern = "**/" + line
		}
		list = append(list, g)
	}
	return list, nil
}

func checkGlob(pattern string) error {
	if length := len(utf16.Encode([]rune(pattern))); length > maxGlobLength {
		return fmt.Errorf("an ignore glob of %d characters is longer than the limit of %d", length, maxGlobLength)
	}
	groups := 0
	for i := 0; i < len(pattern); i++ {
		switch pattern[i] {
		case '\\':
			i++
		case '(', '{', '[':
			groups++
		}
	}
	if groups > maxGlobGroups {
		return fmt.Errorf("ignore glob %q opens %d groups, more than the limit of %d", pattern, groups, maxGlobGroups)
	}
	if !doublestar.ValidatePattern(pattern) {
		return fmt.Errorf("ignore glob %q has a bracket or brace that is not closed", pattern)
	}
	return nil
}

// matches reports whether a file, known by any of these names, is left out.
func (list ignoreList) matches(isDir bool, names ...string) bool {
	for _, g := range slices.Backward(list) {
		matches := func(name string) bool { return doublestar.MatchUnvalidated(g.pattern, name) }
		if (isDir || !g.onlyForDir) && slices.ContainsFunc(names, matches) {
			return !g.keeps
		}
	}
	return false
}
