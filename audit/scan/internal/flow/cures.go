package flow

import (
	"cmp"
	"regexp/syntax"
	"strings"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
)

// What makes text safe for a shell, besides a library's quoting.

// operators are the characters with which text can start a command of its own.
const operators = ";&|$`()<>\n'\"\\"

// spoiled stands for an open quote where the text is yet to be cut or have its
// quotes changed, so that no quoting of it counts.
const spoiled = 1

// quotesAfterValue is quotesAfter for the variable that a command is being built in.
func (t *tracer) quotesAfterValue(n *ir.Node, s state) byte {
	for _, o := range t.what(n, s) {
		open := s.quotes
		for _, part := range append([]*ir.Node{o.node}, o.node.Kids...) {
			if part.Op == ir.String && (o.is(ir.String) || o.is(ir.Concat)) {
				open = quotesAfter(open, part.Text)
			}
		}
		if open != s.quotes {
			return cmp.Or(s.quotes, open)
		}
	}
	return s.quotes
}

// quotesAfter returns the quote that a shell has open after reading text.
func quotesAfter(open byte, text string) byte {
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && open != '\'':
			i++
		case c == open:
			open = 0
		case open == 0 && (c == '\'' || c == '"'):
			open = c
		}
	}
	return open
}

// only returns the one literal that n can be, or nil.
func (t *tracer) only(n *ir.Node, s state) *ir.Node {
	if origins := t.what(n, s); len(origins) == 1 && (origins[0].is(ir.String) || origins[0].is(ir.Regexp)) {
		return origins[0].node
	}
	return nil
}

// replaced follows text that a call rewrites. The route ends if the call replaces
// what is dangerous where its result lands.
func (t *tracer) replaced(call *ir.Node, api string, s state, inputs []*ir.Node) {
	if t.goal == shellText {
		replaced, with, ok := t.replacement(call, api, s)
		if ok && isCleansing(replaced, with, s.quotes) {
			t.stop(made, call, s)
			return
		}
		if _, name := call.Method(); ok && (replaced('\'') || replaced('\\')) || name == "substring" || name == "substr" {
			s.quotes = spoiled
		}
	}
	if t.goal == optionText || t.goal == pathText {
		replaced, with, ok := t.replacement(call, api, s)
		c := '/'
		if t.goal == optionText {
			c = '-'
		}
		if ok && replaced(c) && !strings.ContainsRune(with, c) || t.goal == optionText && t.stripsDashes(call, s) {
			t.stop(made, call, s)
			return
		}
	}
	t.rewritten(call, s, inputs)
}

// stripsDashes reports whether a call removes every dash that a text starts with.
func (t *tracer) stripsDashes(call *ir.Node, s state) bool {
	name, args := call.Kids[0].Text, call.Args()
	switch {
	case len(args) == 0:
	case lists("lstrip strip TrimLeft Trim", name):
		cut := t.only(args[len(args)-1], s)
		return cut != nil && strings.Contains(cut.Text, "-")
	case lists("replace sub", name) && len(args) > 1 && args[1].Op == ir.String && !strings.HasPrefix(args[1].Text, "-"):
		if literal := t.only(args[0], s); literal != nil && (literal.Op == ir.Regexp || name == "sub") {
			re, _ := pattern(literal)
			return re != nil && re.Op == syntax.OpConcat && len(re.Sub) == 2 && re.Sub[0].Op == syntax.OpBeginText &&
				(re.Sub[1].Op == syntax.OpPlus || re.Sub[1].Op == syntax.OpStar) && admits(re.Sub[1], '-')
		}
	}
	return false
}

func (t *tracer) isList(n *ir.Node, s state) bool {
	return all(t.what(n, s), func(o origin) bool { return o.is(ir.List) })
}

func isCleansing(replaced func(rune) bool, with string, quotes byte) bool {
	replacesAll := func(chars string) bool {
		return !strings.ContainsFunc(chars, func(c rune) bool { return !replaced(c) })
	}
	plain := !strings.ContainsAny(with, operators)
	cleansing := plain && replacesAll(operators)
	switch quotes {
	case '\'':
		cleansing = replaced('\'') && (plain || with == `'\''` || with == `'"'"'`)
	case '"':
		cleansing = replacesAll("\"$`\\") && (plain || with == `\$&` || with == `\$1` || with == `\\\1`)
	}
	return cleansing
}

// replacement recognises a call that replaces every occurrence of some
// characters with one constant.
func (t *tracer) replacement(call *ir.Node, api string, s state) (replaced func(rune) bool, with string, ok bool) {
	receiver, name := call.Method()
	args := call.Args()
	var old, fresh *ir.Node
	isPattern, everywhere := false, true
	switch {
	case api == "strings.ReplaceAll" && len(args) == 3, api == "strings.Replace" && len(args) == 4 && args[3].Op == ir.Scalar && args[3].Text == "":
		old, fresh = args[1], args[2]
	case api == "re.sub" && len(args) == 3:
		old, fresh, isPattern = args[0], args[1], true
	case name == "ReplaceAllString" && len(args) == 2:
		old, fresh, isPattern = receiver, args[1], true
	case name == "sub" && len(args) == 2:
		old, fresh, isPattern = receiver, args[0], true
	case (name == "replace" || name == "replaceAll") && len(args) == 2:
		old, fresh = args[0], args[1]
		everywhere = name == "replaceAll" || call.In.File.Language == ir.Python
	case name == "join" && len(args) == 1:
		if _, inner := receiver.Method(); inner != "split" || len(receiver.Args()) != 1 {
			return nil, "", false
		}
		old, fresh = receiver.Args()[0], args[0]
	default:
		return nil, "", false
	}
	if old, fresh = t.only(old, s), t.only(fresh, s); old == nil || fresh == nil {
		return nil, "", false
	}
	if old.Op == ir.String && !isPattern {
		return func(c rune) bool { return old.Text == string(c) }, fresh.Text, everywhere
	}
	re, flags := pattern(old)
	for re != nil && (re.Op == syntax.OpCapture || re.Op == syntax.OpPlus && !strings.Contains(fresh.Text, `\`)) {
		re = re.Sub[0]
	}
	if re == nil || re.Op != syntax.OpCharClass && (re.Op != syntax.OpLiteral || len(re.Rune) != 1) {
		return nil, "", false
	}
	return func(c rune) bool { return admits(re, c) }, fresh.Text, everywhere || strings.Contains(flags, "g")
}
