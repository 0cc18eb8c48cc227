package javascript

import (
	"strings"

	"github.com/spawnguard/spawnguard/audit/scan/internal/syntax"
)

// WithoutBrokenType returns a tree's source with a line blanked, if the first
// syntax error is in a type declaration that starts on that line, and otherwise
// "". An unclosed type makes the parser read the code after it as more of the type.
func WithoutBrokenType(tree *syntax.Tree) string {
	if tree.FirstError < 0 {
		return ""
	}
	for statement := range tree.Root().Children {
		if int(statement.End()) < tree.FirstError {
			continue
		}
		line, _, _ := strings.Cut(statement.Text(), "\n")
		if keyword, _, _ := strings.Cut(strings.TrimPrefix(line, "export "), " "); keyword != "interface" && keyword != "type" || strings.Contains(line, ";") {
			return ""
		}
		source, start := tree.Source(), int(statement.Start())
		return source[:start] + strings.Repeat(" ", len(line)) + source[start+len(line):]
	}
	return ""
}
