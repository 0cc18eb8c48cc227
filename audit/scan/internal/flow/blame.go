package flow

import (
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
)

// A blame says which call to report if a route turns out to be unsafe. It starts
// at the call that runs the command. A function that only hands on what it is
// given is a wrapper, and the blame moves to its caller. Once the command has
// been put together, it moves at most once more: to a caller that adds to the
// text, or that stands out from other callers, which pass constants.
type blame struct {
	site, arg         *ir.Node // the call to report, and its argument
	caller, callerArg *ir.Node // the call that takes the blame if it builds text
	built, settled    bool
}

func (b blame) building() blame {
	if b.caller != nil {
		return blame{site: b.caller, arg: b.callerArg, settled: true}
	}
	b.built = true
	return b
}

// leaving returns the blame after going from a parameter to one of its callers.
func (b blame) leaving(param, call *ir.Node, p path, callers []*ir.Node) blame {
	arg := argumentFor(call, param)
	if b.site == nil || b.settled || arg == nil || call.Is(ir.Implied) || encloses(param.In, call.In) {
		return b
	}
	// A function that takes its command out of a larger value is no mere wrapper.
	picksOut := p != "" && p != presenceKey+"\x00" && arg.Op != ir.Record && arg.Op != ir.List
	if picksOut || b.caller != nil || !encloses(param.In, b.site.In) {
		return blame{site: b.site, arg: b.arg, settled: true}
	}
	passesConstant := func(other *ir.Node) bool {
		given := argumentFor(other, param)
		isText := func(n *ir.Node) bool { return n.Op == ir.String && strings.TrimSpace(n.Text) != "" }
		return given != nil && (isText(given) || given.Op == ir.List && all(given.Kids, isText))
	}
	if !b.built || slices.ContainsFunc(callers[:min(len(callers), 64)], passesConstant) {
		return blame{site: call, arg: arg, settled: b.built}
	}
	b.caller, b.callerArg = call, arg
	return b
}

func encloses(outer, inner *ir.Func) bool {
	for inner != nil && inner != outer {
		inner = inner.Outer
	}
	return inner != nil
}

// A step is a place on a route. The route is listed from its origin onwards.
type step struct {
	kind stepKind
	at   *ir.Node
	name string
	next *step
}

type stepKind uint8

const (
	entered  stepKind = iota // name is the tool's argument
	assigned                 // at is the variable, and name its member, if any
	passed                   // at is a call of the function name
	returned                 // likewise
)

// A Step is a place that a tool's argument passes.
type Step struct {
	At      *ir.Node
	Message string
}

func (s *step) describe() Step {
	name := s.name
	if name == "" && s.kind != assigned {
		name = "a function"
	}
	switch s.kind {
	case entered:
		return Step{s.at, name + " comes from the tool call"}
	case assigned:
		if name == "" || name == ir.AnyKey {
			return Step{s.at, "stored in " + s.at.Text}
		}
		return Step{s.at, "stored in " + s.at.Text + "." + name}
	case passed:
		return Step{s.at, "passed to " + name}
	default:
		return Step{s.at, "returned by " + name}
	}
}
