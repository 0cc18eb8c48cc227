package flow

import (
	"cmp"
	"slices"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
)

// Limits on a walk. Past them, a call counts as one of an unknown function.
const (
	maxCallDepth = 8
	bodySteps    = 4000 // inside a function that is called
	sideSteps    = 400  // for a question asked on the way
	calleeSteps  = 100  // to find what a call calls
	// A search that finds functions may go on, so that a large table of handlers is
	// read to its end and a fruitless search stays short.
	stepsPerCallee = 40
	maxCallees     = 1000
	maxGuesses     = 48 // methods of one name
)

// callees returns the functions, classes and library functions that a call is
// seen to call.
func (t *tracer) callees(call *ir.Node, in *frame) (found []origin) {
	if slices.Contains(t.resolving, call) || len(t.resolving) > 64 {
		return nil
	}
	t.resolving = append(t.resolving, call)
	steps := calleeSteps
	if _, name := call.Method(); name == "" || mayLaunch(name) {
		steps = sideSteps
	}
	t.within(steps, func() { found = t.trace(callee, call.Kids[0], state{frame: in}) })
	t.resolving = t.resolving[:len(t.resolving)-1]
	return found
}

// constructors returns the functions that run when a class is called.
func (t *tracer) constructors(class origin) []origin {
	name := "constructor"
	if class.node.In.File.Language == ir.Python {
		name = "__init__"
	}
	return slices.DeleteFunc(t.what(member(class.node, name), class.state), func(o origin) bool { return !o.is(ir.Function) })
}

func (t *tracer) call(n *ir.Node, s state) {
	if t.goal == schema {
		t.schemaCall(n, s)
		return
	}
	if !t.firstVisit(n, s) || t.validated(n, s) || t.firstOfSplit(n, s) {
		return
	}
	if t.wantsText() {
		t.unseenCallee = false
	}
	callees := t.callees(n, s.frame)
	var guesses []*ir.Func
	if len(callees) == 0 {
		guesses = t.methodsLike(n)
	}
	if len(callees)+len(guesses) == 0 || t.wantsText() && t.unseenCallee {
		t.method(n, "", s)
	}
	for _, method := range guesses {
		if t.spend(1, n, s) {
			t.enter(n, method, nil, s)
		}
	}
	for _, target := range callees {
		switch {
		case target.kind == library:
			t.libraryCall(n, target.api, s)
		case target.is(ir.Class):
			t.construct(n, target, s)
		default:
			t.enter(n, target.node.In, target.frame, s)
		}
	}
}

// into returns the frame for a call, or nil if the walk should stay out of it.
func into(call *ir.Node, fn *ir.Func, outer, caller *frame) *frame {
	f := &frame{fn: fn, call: call, caller: caller, outer: outer}
	if caller != nil {
		f.depth = caller.depth + 1
	}
	if f.depth >= maxCallDepth || caller.isIn(call) {
		return nil
	}
	return f
}

func (f *frame) isIn(call *ir.Node) bool {
	return f != nil && (f.call == call || f.caller.isIn(call))
}

// enter follows what a function returns to a call.
func (t *tracer) enter(call *ir.Node, fn *ir.Func, outer *frame, s state) {
	if s.frame.isIn(call) { // the body is being followed already
		t.derived(computed, call, s, call.Args()...)
		return
	}
	inner := s
	if inner.frame = into(call, fn, outer, s.frame); inner.frame == nil {
		t.derived(unknown, call, s, call.Args()...)
		return
	}
	if t.goal != callee && fn.Name != "" {
		inner.trail = &step{returned, call, fn.Name, s.trail}
	}
	if len(fn.Returns) == 0 || !t.within(bodySteps, func() { t.followAll(fn.Returns, inner) }) {
		t.derived(unknown, call, s, call.Args()...)
	}
}

func (t *tracer) construct(call *ir.Node, class origin, s state) {
	constructors := t.constructors(class)
	for _, constructor := range constructors {
		inner := s
		inner.frame = into(call, constructor.node.In, constructor.frame, s.frame)
		t.follow(class.node, inner)
	}
	if len(constructors) > 0 {
		return
	}
	// A data class: its arguments are its members.
	key, rest := s.path.head()
	if defs := class.node.Var.Fields[key]; defs != nil && defs[0].Value.Op == ir.Scalar && defs[0].Value.Text == "" {
		t.stop(made, defs[0].Value, s) // declared to be a number
		return
	}
	t.follow(class.node, s)
	if t.goal != callee || rest != "" {
		t.follow(keywords(call), s)
		t.followAll(positional(call.Args()), s.at(rest))
	}
}

// libraryCall follows the result of a function from outside the project.
func (t *tracer) libraryCall(call *ir.Node, api string, s state) {
	if t.goal.onlyTools() && t.reshaped(call, api, s) {
		return
	}
	args := call.Args()
	switch effect := effectOf(api); effect {
	case keeps:
		if len(args) == 0 {
			t.follow(node(ir.List, call), s)
		} else if isKeyword(args[0]) || api == "dict" {
			t.follow(node(ir.Record, call, args...), s)
		} else {
			t.follow(args[0], s)
		}
	case keepsLast:
		t.followAll(args[max(len(args)-1, 0):], s)
	case makesMap:
		t.follow(node(ir.List, call), s)
		if key, rest := s.path.head(); len(args) > 0 && (s.path == "" || isIndex(key)) {
			if s.path != "" {
				s = s.at(rest).reading("1").reading(ir.AnyKey)
			}
			t.follow(args[0], s)
		}
	case loads:
		for _, name := range t.what(node(ir.Either, call, args...), s) {
			if name.is(ir.String) {
				module := node(ir.Import, call)
				module.Text = name.node.Text
				t.follow(module, s)
			} else {
				t.stop(unknown, call, s)
			}
		}
	case cleans:
		t.stop(made, node(ir.Scalar, call), s)
	case quotes:
		if t.goal == shellText && s.quotes == 0 || t.goal == optionText && s.quotes == spoiled {
			t.stop(made, call, s)
		} else {
			t.rewritten(call, s, args)
		}
	case doubleQuotes:
		s.quotes = '"'
		t.rewritten(call, s, args)
	case rewrites:
		t.replaced(call, api, s, args)
	case fetches, prints:
		t.external(call, api+"()", s)
		if key, _ := s.path.head(); t.wantsText() && !t.goal.onlyTools() && !isLocalNumber(key) {
			// A caller who picks a file or a URL may have written it. Of a command's output that is not known.
			if s.indirect = cmp.Or(s.indirect, outside); effect == prints {
				s.indirect = unknown
			}
			t.derived(computed, call, s, args[:min(len(args), 2)]...)
		}
	case notKnown:
		t.method(call, api, s)
	}
}

// rewritten handles text that is made of its inputs and nothing else.
func (t *tracer) rewritten(call *ir.Node, s state, inputs []*ir.Node) {
	if !t.wantsText() {
		t.stop(unknown, call, s)
		return
	}
	t.ends++
	for _, input := range inputs {
		t.part(input, s.at(""))
	}
}

// method follows the result of a call that is known by its method's name, if at all.
func (t *tracer) method(call *ir.Node, api string, s state) {
	receiver, name := call.Method()
	if t.goal.onlyTools() && api == "" && t.reshaped(call, api, s) {
		return
	}
	inputs, effect := inputsOf(call), effectOfMethod(name)
	if name == "slice" && t.goal == shellText && !t.isList(receiver, s) {
		s.quotes = spoiled
	}
	switch {
	case effect == cleans:
		t.stop(made, node(ir.Scalar, call), s)
	case effect == measures && t.wantsText():
		t.stop(computed, call, s)
	case effect == keeps:
		t.follow(receiver, s)
	case effect == joins:
		spread := node(ir.List, call)
		for _, input := range inputs {
			spread.Kids = append(spread.Kids, node(ir.Spread, input, input))
		}
		t.follow(spread, s)
	case effect == picks:
		key := ir.AnyKey
		if len(inputs) > 1 && inputs[1].Op == ir.String && call.In.File.Language == ir.Python {
			key = inputs[1].Text
		}
		t.part(receiver, s.reading(key))
		t.followAll(inputs[min(2, len(inputs)):], s)
	case effect == pairs:
		pair := node(ir.List, call, node(ir.Keys, call, receiver), member(receiver, ir.AnyKey))
		t.follow(node(ir.List, call, pair).With(ir.Appended), s)
	case effect == rewrites:
		if name == "join" {
			s.blame = s.blame.building()
		}
		t.replaced(call, api, s, inputs)
	case api != "" && !t.wantsText():
		t.external(call, api+"()", s)
	case api != "":
		t.external(call, api+"()", s)
		t.derived(computed, call, s, inputs...)
	case receiver == nil:
		t.derived(unknown, call, s, inputs...)
	default:
		t.derived(computed, call, s, inputs...)
	}
}
