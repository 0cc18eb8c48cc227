package flow

import (
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
)

// The single tests that make a value harmless. What is enough depends on the goal.

// isSubject reports whether what is true of a view is true of the value. What
// trimming takes away can be a newline, which matters to a shell.
func (q *inquiry) isSubject(v view) bool { return v == itself || v == tidied && q.goal.onlyTools() }

// decides reports whether a view that is one of the program's choosing is enough.
func (q *inquiry) decides(v view) bool {
	return q.isSubject(v) || q.goal == pathText && v == fullPath || q.goal == urlText && v == host
}

func (q *inquiry) constant(n *ir.Node, f *frame) string {
	if literal := q.tracer.only(n, state{frame: f}); literal != nil {
		return literal.Text
	}
	return ""
}

func (q *inquiry) provenByEquality(a, b *ir.Node, outcome ir.Outcome, f *frame) bool {
	if b.Op == ir.Scalar {
		switch b.Text {
		case "null", "undefined", "false":
			if b.Text == "null" && outcome == ir.True && a.In.File.Language == ir.Go {
				return q.proves(a, ir.Returned, f)
			}
			return q.proves(a, outcome.Opposite(), f)
		case "true":
			return q.proves(a, outcome, f)
		case "0":
			receiver, name := a.Method()
			return name == "indexOf" && len(a.Args()) == 1 && q.provenByPrefix(receiver, a.Args()[0], outcome, f)
		}
	}
	if a.Op == ir.TypeOf {
		// A list turns into text on its way to a shell, but is refused as an argument.
		harmless := outcome == ir.True && b.Text != "string" && b.Text != "object" || outcome == ir.False && b.Text == "string" && q.goal.onlyTools()
		return harmless && b.Op == ir.String && q.viewOf(a.Kids[0], f) == itself
	}
	switch v := q.viewOf(a, f); {
	case v == firstChar:
		return q.goal == optionText && outcome == ir.False && q.constant(b, f) == "-"
	case outcome == ir.False:
		return false
	case q.goal == pathText && v == baseName:
		return q.viewOf(b, f) == itself
	default:
		return q.decides(v) && (q.goal >= pathText && q.viewOf(b, f) == unrelated || b.Op == ir.String || q.constant(b, f) != "")
	}
}

func (q *inquiry) provenByMembership(item, collection *ir.Node, outcome ir.Outcome, f *frame) bool {
	if whole := q.viewOf(collection, f); whole > holder {
		if outcome == ir.True {
			return q.goal == pathText && whole == fullPath && collection.Text == "parents"
		}
		part := q.constant(item, f)
		return q.goal == optionText && part == "-" || q.goal == pathText && (part == ".." || part == "/" || strings.EqualFold(item.Text, "sep"))
	}
	if outcome != ir.True || !q.decides(q.viewOf(item, f)) {
		return false
	}
	t, s := q.tracer, state{frame: f}
	return q.goal.onlyTools() || t.hasFixedKeys(collection, s) && all(t.what(collection, s), func(o origin) bool {
		return o.is(ir.Record) || len(varying(t.trace(text, o.node, o.state))) == 0
	})
}

func (q *inquiry) provenByPrefix(tested, prefix *ir.Node, outcome ir.Outcome, f *frame) bool {
	v := q.viewOf(tested, f)
	if v <= holder {
		return false
	}
	constant := q.constant(prefix, f)
	switch {
	case q.goal == optionText && outcome == ir.False:
		return q.isSubject(v) && (constant == "-" || slices.ContainsFunc(prefix.Kids, func(one *ir.Node) bool { return prefix.Op == ir.List && one.Text == "-" }))
	case q.goal == optionText:
		return q.isSubject(v) && constant != "" && constant[0] != '-'
	case q.goal == pathText && outcome == ir.False:
		return v == relative && (strings.HasPrefix(constant, "..") || prefix.Op == ir.Concat && strings.HasPrefix(prefix.Kids[0].Text, "..") ||
			prefix.Op == ir.Concat && len(prefix.Kids) > 1 && prefix.Kids[1].Text == "..")
	case q.goal == pathText:
		// /srv/data is a prefix of /srv/database, and /srv/data/ of /srv/data/../etc.
		return q.tracer.endsInSeparator(prefix, state{frame: f}) && (v == fullPath || q.tracer.isNormalised(tested, state{frame: f}))
	}
	// https://example.com is a prefix of https://example.com.evil.test.
	leavesHostOpen := func(o origin) bool { return o.is(ir.String) && !closesHost(o.node.Text) }
	return q.goal == urlText && outcome == ir.True && q.isSubject(v) && !slices.ContainsFunc(q.tracer.alternatives(prefix, state{frame: f}), leavesHostOpen)
}

// provenByLibrary knows the predicates of the standard libraries.
func (q *inquiry) provenByLibrary(call *ir.Node, outcome ir.Outcome, f *frame) bool {
	name, inputs := call.Kids[0].Text, inputsOf(call)
	if receiver, _ := call.Method(); receiver != nil && slices.Contains([]string{"strings", "slices", "re", "regexp", "path/filepath"}, receiver.Text) {
		inputs = inputs[1:]
	}
	if len(inputs) == 0 {
		return false
	}
	first, second := inputs[0], inputs[min(1, len(inputs)-1)]
	if q.goal == urlText && slices.ContainsFunc(inputs, func(n *ir.Node) bool { return q.viewOf(n, f) == address }) {
		return true
	}
	if outcome == ir.Returned {
		return name == "relative_to" && q.isConfined(first, f) || (name == "assert" || name == "ok") && len(call.Args()) > 0 && q.proves(call.Args()[0], ir.True, f)
	}
	switch name {
	case "includes", "has", "Contains":
		return q.provenByMembership(second, first, outcome, f)
	case "startsWith", "startswith", "HasPrefix":
		return q.provenByPrefix(first, second, outcome, f)
	case "endsWith", "endswith", "HasSuffix":
		return q.goal == urlText && outcome == ir.True && q.viewOf(first, f) == host
	case "is_relative_to":
		return outcome == ir.True && q.isConfined(first, f)
	case "IsLocal":
		return q.goal == pathText && outcome == ir.True && q.decides(q.viewOf(first, f))
	case "isdigit", "isalnum", "isalpha", "isidentifier":
		return q.goal != text && outcome == ir.True && q.isSubject(q.viewOf(first, f))
	case "isinstance":
		return q.goal.onlyTools() && outcome == ir.False && second.Text == "str" && q.viewOf(first, f) == itself
	case "some", "every":
		return q.provenByCallback(call, outcome, f)
	case "any", "all":
		for first.Op == ir.List && len(first.Kids) == 1 || first.Op == ir.Spread {
			first = first.Kids[0]
		}
		return q.speaksOfAll(name == "all", outcome) && q.proves(first, outcome, f)
	case "test", "exec", "match", "fullmatch", "search", "MatchString":
		if name == "match" && call.In.File.Language == ir.JavaScript {
			first, second, name = second, first, "test"
		}
		v := q.viewOf(second, f)
		if q.goal == urlText && v == host {
			return outcome == ir.True
		}
		return q.isSubject(v) && matchIsEnough(q.goal, q.tracer.only(first, state{frame: f}), name, outcome)
	}
	return false
}

// isConfined reports whether pathlib's test of a path's parents is enough. It compares
// names alone, so .. must be gone by then.
func (q *inquiry) isConfined(tested *ir.Node, f *frame) bool {
	return q.goal == pathText && q.decides(q.viewOf(tested, f)) && q.tracer.isNormalised(tested, state{frame: f})
}

// speaksOfAll reports whether a quantified test may be relied on. That some item
// passed says nothing of the others, but directories and hosts are listed so.
func (q *inquiry) speaksOfAll(isEvery bool, outcome ir.Outcome) bool {
	return isEvery == (outcome == ir.True) || q.goal >= pathText
}

func (q *inquiry) provenByCallback(call *ir.Node, outcome ir.Outcome, f *frame) bool {
	receiver, name := call.Method()
	if receiver == nil || len(call.Args()) == 0 || !q.speaksOfAll(name == "every", outcome) {
		return false
	}
	each := node(ir.Call, call, call.Args()[0], member(receiver, ir.AnyKey))
	if callback := call.Args()[0]; callback.Op == ir.Function {
		return q.provenOnReturn(into(each, callback.In, f, f), "", outcome)
	}
	return q.provenByCallee(place{each, "", f}, outcome)
}

// alternatives returns what a prefix may be. Python tests several at once, in a tuple.
func (t *tracer) alternatives(prefix *ir.Node, s state) []origin {
	if t.isList(prefix, s) {
		prefix = member(prefix, ir.AnyKey)
	}
	return t.what(prefix, s)
}
