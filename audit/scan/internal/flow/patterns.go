package flow

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
)

// pattern parses a regular expression of the scanned program, and returns it
// with its flags. It returns nil for syntax that Go does not share.
func pattern(literal *ir.Node) (*syntax.Regexp, string) {
	source, flags := literal.Text, ""
	if end := strings.LastIndexByte(source, '/'); literal.Op == ir.Regexp && end > 0 {
		source, flags = source[1:end], source[end+1:]
	}
	parsed, err := syntax.Parse(strings.Replace(source, `\Z`, `\z`, 1), syntax.Perl)
	if err != nil {
		return nil, ""
	}
	return parsed, flags
}

// admits reports whether any part of a pattern can match c.
func admits(re *syntax.Regexp, c rune) bool {
	switch re.Op {
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return true
	case syntax.OpLiteral:
		return slices.Contains(re.Rune, c)
	case syntax.OpCharClass:
		for bounds := range slices.Chunk(re.Rune, 2) {
			if bounds[0] <= c && c <= bounds[1] {
				return true
			}
		}
	}
	return slices.ContainsFunc(re.Sub, func(sub *syntax.Regexp) bool { return admits(sub, c) })
}

// opening reports whether a match can start with c, and whether it can be empty.
func opening(re *syntax.Regexp, c rune) (starts, empty bool) {
	switch re.Op {
	case syntax.OpLiteral:
		return re.Rune[0] == c, false
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL, syntax.OpCharClass:
		return admits(re, c), false
	case syntax.OpEndText:
		return false, false
	case syntax.OpConcat:
		for _, sub := range re.Sub {
			if starts, empty = opening(sub, c); starts || !empty {
				break
			}
		}
		return starts, empty
	}
	empty = len(re.Sub) == 0 || re.Op == syntax.OpStar || re.Op == syntax.OpQuest || re.Op == syntax.OpRepeat && re.Min == 0
	for _, sub := range re.Sub {
		subStarts, subEmpty := opening(sub, c)
		starts, empty = starts || subStarts, empty || subEmpty
	}
	return starts, empty
}

// matchIsEnough reports whether an outcome of matching a value against a pattern
// leaves it harmless. Python's match and fullmatch bring anchors of their own.
func matchIsEnough(g goal, literal *ir.Node, method string, outcome ir.Outcome) bool {
	if literal == nil || g == text {
		return false
	}
	if g == optionText && outcome == ir.True && strings.HasPrefix(strings.TrimPrefix(literal.Text, "/"), "^(?!-)") {
		return true
	}
	re, flags := pattern(literal)
	if re == nil || strings.Contains(flags, "m") {
		return false
	}
	if outcome == ir.False {
		return method != "fullmatch" && findsEveryAttack(g, re, method == "match")
	}
	isSequence := re.Op == syntax.OpConcat
	fromStart := method == "match" || method == "fullmatch" || isSequence && re.Sub[0].Op == syntax.OpBeginText
	whole := method == "fullmatch" || fromStart && isSequence && re.Sub[len(re.Sub)-1].Op == syntax.OpEndText
	switch g {
	case optionText:
		starts, empty := opening(re, '-')
		return fromStart && !starts && (whole || !empty)
	case pathText:
		return whole && (!admits(re, '/') || !admits(re, '.'))
	case urlText:
		return fromStart && strings.Contains(literal.Text, `\.`) || whole && !admits(re, '.') && !admits(re, ':')
	}
	return whole && !strings.ContainsFunc(operators, func(c rune) bool { return admits(re, c) })
}

// findsEveryAttack tries a pattern that refuses values on those that it has to refuse.
func findsEveryAttack(g goal, re *syntax.Regexp, atStart bool) bool {
	var attacks []string
	switch g {
	case optionText:
		attacks = []string{"-q", "--q=q"}
	case pathText:
		attacks = []string{"../q", "q/../../q"}
	case shellText:
		for _, c := range operators {
			attacks = append(attacks, "q"+string(c)+"q")
		}
	}
	compiled, err := regexp.Compile(re.String())
	return err == nil && all(attacks, func(attack string) bool {
		found := compiled.FindStringIndex(attack)
		return found != nil && (!atStart || found[0] == 0)
	})
}
