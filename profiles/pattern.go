package profiles

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
)

// CompilePattern compiles an unanchored regular expression. The error for one
// that RE2 cannot express names the construct.
func CompilePattern(pattern string) (*regexp.Regexp, error) {
	compiled, err := regexp.Compile(respellCodePoints(pattern))
	var bad *syntax.Error
	if !errors.As(err, &bad) {
		return compiled, err
	}
	if construct := beyondRE2(bad.Expr); construct != "" {
		return nil, fmt.Errorf("pattern `%s` uses %s, which RE2 cannot express", pattern, construct)
	}
	return nil, fmt.Errorf("pattern `%s`: %s: `%s`", pattern, bad.Code, bad.Expr)
}

// respellCodePoints writes JavaScript's and Python's \u0041 as RE2's \x{0041}.
func respellCodePoints(pattern string) string {
	var out strings.Builder
	for {
		before, escaped, found := strings.Cut(pattern, `\`)
		if !found || escaped == "" {
			return out.String() + pattern
		}
		if len(escaped) >= 5 && escaped[0] == 'u' && strings.Trim(escaped[1:5], "0123456789abcdefABCDEF") == "" {
			out.WriteString(before + `\x{` + escaped[1:5] + "}")
			pattern = escaped[5:]
		} else {
			out.WriteString(before + `\` + escaped[:1])
			pattern = escaped[1:]
		}
	}
}

func beyondRE2(expr string) string {
	switch {
	case strings.HasPrefix(expr, "(?="), strings.HasPrefix(expr, "(?!"):
		return "a lookahead"
	case strings.HasPrefix(expr, "(?<="), strings.HasPrefix(expr, "(?<!"):
		return "a lookbehind"
	case len(expr) >= 2 && expr[0] == '\\' && strings.ContainsRune("123456789k", rune(expr[1])):
		return "a backreference"
	}
	return ""
}
