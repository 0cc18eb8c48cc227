package flow

import (
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
)

// The first item of a list and the first word of a text name the program, and what
// is added after them does not.

func (s state) readsFirst() bool { return strings.HasPrefix(string(s.path), "0\x00") }

// starts returns the nodes that a list or a text may start with.
func (t *tracer) starts(n *ir.Node, s state, seen *[]*ir.Node) (firsts []*ir.Node, known bool) {
	origins := t.what(n, s)
	for _, o := range origins {
		switch {
		case o.kind != made || len(*seen) > maxLookBack:
			return nil, false
		case o.node.Is(ir.AtEnd), slices.Contains(*seen, o.node): // as args = append(args, …) leads back to itself
		case o.is(ir.List) && o.node.Is(ir.Appended): // inserted items leave a filled list filled
		case o.is(ir.String), o.is(ir.List) && len(o.node.Kids) > 0 && o.node.Kids[0].Op != ir.Spread:
			firsts = append(firsts, o.node)
		case (o.is(ir.Concat) || o.is(ir.List)) && len(o.node.Kids) > 0:
			*seen = append(*seen, o.node)
			inner, known := t.starts(o.node.Kids[0], o.state, seen)
			if firsts = append(firsts, inner...); !known {
				return nil, false
			}
		default:
			return nil, false
		}
	}
	return firsts, len(origins) > 0
}

// isFilled reports whether a list has an item from the moment that it is made.
func (t *tracer) isFilled(list *ir.Node, s state) bool {
	firsts, _ := t.starts(list, s, new([]*ir.Node))
	return all(firsts, func(first *ir.Node) bool { return first.Op == ir.List })
}

// firstWords returns the words that a text may start with, or nil unless all are constants.
func (t *tracer) firstWords(text *ir.Node, s state) (words []*ir.Node) {
	var joined []*ir.Node
	firsts, _ := t.starts(text, s, &joined)
	for _, first := range firsts {
		word, _, ended := strings.Cut(strings.TrimLeft(first.Text, " "), " ")
		continued := slices.ContainsFunc(joined, func(concat *ir.Node) bool { return len(concat.Kids) > 1 && !startsWithSpace(concat.Kids[1]) })
		if first.Op != ir.String || !ended && continued {
			return nil
		}
		words = append(words, literal(word, first))
	}
	return words
}

// upToSpace returns the parts of a text that are written before its first space.
func upToSpace(n *ir.Node) *ir.Node {
	text, started := unsplit(n), false
	if text.Op != ir.Concat {
		return n
	}
	for i, part := range text.Kids {
		if part.Op == ir.String && started && strings.Contains(part.Text, " ") {
			return node(ir.Concat, text, text.Kids[:i]...)
		}
		started = started || part.Op != ir.String
	}
	return n
}

func startsWithSpace(n *ir.Node) bool {
	switch n.Op {
	case ir.Concat:
		return startsWithSpace(n.Kids[0])
	case ir.Either:
		return all(n.Kids, startsWithSpace)
	}
	return n.Op == ir.String && strings.HasPrefix(n.Text, " ")
}

// unsplit returns the text that a call splits into words, or else n.
func unsplit(n *ir.Node) *ir.Node {
	receiver, name := n.Method()
	switch {
	case name != "split" && name != "Fields" && name != "Split":
		return n
	case (receiver.Text == "shlex" || receiver.Text == "strings") && len(n.Args()) > 0:
		return n.Args()[0]
	}
	return receiver
}

// firstOfSplit follows the first piece of a text that is split, if that is a constant.
func (t *tracer) firstOfSplit(call *ir.Node, s state) bool {
	text := unsplit(call)
	if text == call || !s.readsFirst() || t.goal == callee {
		return false
	}
	if args := call.Args(); len(args) > 0 && args[len(args)-1] != text && !lists(`/\s+/ /\s/`, args[len(args)-1].Text) && args[len(args)-1].Text != " " {
		return false
	}
	words := t.firstWords(text, s)
	t.followAll(words, s.at(""))
	return words != nil
}
