package flow

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
)

// The tracer walks backwards from an expression to where its value comes from.
// Every question that the analysis asks is such a walk.

// A goal says where a walk stops.
type goal uint8

const (
	// identity stops at whatever makes the value: a function, a list, a literal.
	identity goal = iota
	// callee is identity, helped by declared types, keeping no trail and only
	// what can be called.
	callee
	// schema is identity, but looks through the calls that build a zod object.
	schema
	// items is identity for an argument list, noting whether its items were checked.
	items
	// text goes on through all that the value is made of, and keeps only the
	// origins that are not known to be harmless.
	text
	// shellText is text for which shell quoting is a cure.
	shellText
	// optionText is text that is harmless unless it starts with a dash.
	optionText
	// pathText is text that is harmless unless it can leave a directory.
	pathText
	// urlText is text that is harmless unless it decides a URL's host.
	urlText
)

// onlyTools reports whether only a tool's argument is of interest to a goal.
func (g goal) onlyTools() bool { return g >= optionText }

// A kind is the sort of place where a walk stopped.
type kind uint8

const (
	made      kind = iota // node makes the value
	library               // the value is api, from outside the project
	unknown               // nothing is known of it
	computed              // it is made of inputs, which are followed too
	settled               // a parameter whose callers are all in sight, and followed too
	outside               // a parameter that a caller out of sight may fill, or what a tool had read
	toolInput             // a tool's argument
)

// An origin is where a walk stopped, and the state to go on from.
type origin struct {
	kind kind
	node *ir.Node
	api  string
	state
}

func (o origin) is(op ir.Op) bool { return o.kind == made && o.node.Op == op }

// state is what a walk carries along one route.
type state struct {
	path     path    // the members still to be read from the value
	frame    *frame  // the calls that the walk has gone into
	quotes   byte    // the shell quote that is open where the text lands, or 0
	present  bool    // the walk has passed presenceKey
	first    bool    // the walk is in map's callback for the first item
	vetted   bool    // the list's items are known not to start with a dash
	indirect kind    // if not made, the value only chooses what is read, and a tool's counts as this
	addedBy  *ir.Def // what appended the items to their list
	blame    blame
	trail    *step
}

// A path is a list of keys, each followed by NUL.
type path string

const maxPathKeys = 8

// presenceKey ends a path to tell a member with an unknown value from a member
// of an unknown object.
const presenceKey = "\x01"

func (p path) head() (string, path) {
	key, rest, _ := strings.Cut(string(p), "\x00")
	return key, path(rest)
}

func (s state) reading(key string) state {
	s.path = path(key+"\x00") + s.path
	return s
}

func (s state) at(p path) state {
	s.path = p
	return s
}

// A frame binds a function's parameters to the arguments of one call.
type frame struct {
	fn     *ir.Func
	call   *ir.Node
	caller *frame // what the arguments are evaluated in
	outer  *frame // what the function closed over
	depth  int
}

type walk struct {
	goal       goal
	asker      goal // that of the walk which this one is a question of
	firstEntry int  // where its visits start
	origins    []origin
	ends       int // routes that ended anywhere, harmless or not
}

// A tracer walks a program. It is not safe for concurrent use.
type tracer struct {
	*program
	walk
	unseenCallee bool // the function being called may be an argument from outside
	shallow      bool // deferred calls are left out
	steps        int  // how many more may be taken
	visited      visits
	answers      map[inquiryKey]bool
	resolving    []*ir.Node            // calls whose callee is being looked for
	pinned       map[*ir.Func]*ir.Node // functions taken to have just this caller, or if nil none
	crossed      *ir.Func              // the first function whose callers were asked for
}

func (p *program) newTracer() *tracer { return &tracer{program: p, answers: map[inquiryKey]bool{}} }

// restart allows a number of steps. Past them, values count as unknown.
func (t *tracer) restart(steps int) {
	t.steps, t.crossed = steps, nil
}

// within runs body with at most the given steps, and reports whether they were enough.
func (t *tracer) within(steps int, body func()) bool {
	spare := max(t.steps-steps, 0)
	t.steps -= spare
	allowed := t.steps
	body()
	enough := t.steps > 0
	t.steps = min(max(t.steps, 0), allowed) + spare
	return enough
}

// trace returns the origins of n.
func (t *tracer) trace(g goal, n *ir.Node, s state) []origin {
	outer := t.walk
	t.walk = walk{goal: g, asker: outer.goal, firstEntry: len(t.visited.entries)}
	t.part(n, s)
	t.visited.truncate(t.firstEntry)
	origins := t.origins
	t.walk = outer
	return origins
}

// what returns what n is, for a question asked on the way.
func (t *tracer) what(n *ir.Node, s state) (origins []origin) {
	t.within(sideSteps, func() { origins = t.trace(identity, n, state{frame: s.frame}) })
	return origins
}

func (t *tracer) wantsText() bool { return t.goal >= text }

func (t *tracer) stop(k kind, n *ir.Node, s state) {
	t.ends++
	if t.goal == callee {
		t.unseenCallee = t.unseenCallee || k == unknown && n.Op == ir.Param && s.path == "" && len(t.resolving) == 1
		if k != made && len(t.resolving) > 0 || k == made && n.Op != ir.Function && n.Op != ir.Class {
			return
		}
		if len(t.resolving) == 1 && len(t.origins) < maxCallees {
			t.steps += stepsPerCallee
		}
	}
	if k != made || !t.wantsText() {
		t.origins = append(t.origins, origin{kind: k, node: n, state: s})
	}
}

// part follows a value that must come from somewhere. If its text seems to come
// from nowhere, it was stored in a way that the analysis does not see.
func (t *tracer) part(n *ir.Node, s state) {
	ends := t.ends
	if t.follow(n, s); t.ends == ends && t.wantsText() {
		t.stop(unknown, n, s)
	}
}

// firstVisit reports whether the walk is new to n in this state.
func (t *tracer) firstVisit(n *ir.Node, s state) bool { return t.firstVisitOf(n, nil, s) }

func (t *tracer) firstVisitOf(n *ir.Node, def *ir.Def, s state) bool {
	if t.visited.add(visit{n, def, s.path, s.frame, s.blame.site, s.blame.caller, s.quotes, s.indirect, s.present, s.first}, n.Pos, t.firstEntry) {
		return true
	}
	t.ends++
	return false
}

func (t *tracer) follow(n *ir.Node, s state) {
	if s.path == presenceKey+"\x00" {
		s.path, s.present = "", true
	}
	if !t.spend(1, n, s) {
		return
	}
	switch n.Op {
	case ir.Name:
		t.name(n, s)
	case ir.Field:
		t.field(n, s)
	case ir.Call:
		t.call(n, s)
	case ir.Param:
		t.param(n, s)
	case ir.Import:
		t.module(n, s)
	case ir.Either, ir.Or:
		t.followAll(n.Kids, s)
	case ir.And: // the left operand is the result only when it is empty
		t.follow(n.Kids[1], s)
	case ir.Not, ir.Equal, ir.In, ir.TypeOf:
		t.follow(node(ir.Scalar, n), s)
	case ir.Entry, ir.Spread:
		t.follow(n.Kids[0], s)
	case ir.Concat:
		t.concat(n, s)
	case ir.List:
		t.list(n, s)
	case ir.Record:
		t.record(n, s)
	case ir.Class:
		t.class(n, s)
	case ir.Results:
		t.results(n, s)
	case ir.Keys:
		t.keys(n, s)
	case ir.Function:
		if t.wantsText() {
			t.stop(unknown, n, s)
		} else if s.path == "" {
			t.stop(made, n, s)
		}
	case ir.String, ir.Scalar, ir.Regexp:
		if s.path == "" || t.wantsText() {
			t.stop(made, n, s)
		}
	case ir.Unknown:
		t.derived(unknown, n, s, n.Kids...)
	}
}

// spend takes steps. If too few are left, it ends the route as unknown.
func (t *tracer) spend(steps int, n *ir.Node, s state) bool {
	if t.steps -= steps; t.steps < 0 {
		t.stop(unknown, n, s)
	}
	return t.steps >= 0
}

func (t *tracer) followAll(nodes []*ir.Node, s state) {
	for _, n := range nodes {
		last := t.steps <= 0
		if t.follow(n, s); last {
			return
		}
	}
}

// derived handles a value that is made, in some unknown way, from inputs.
func (t *tracer) derived(k kind, n *ir.Node, s state, inputs ...*ir.Node) {
	if !t.wantsText() {
		t.stop(unknown, n, s)
		return
	}
	t.stop(k, n, s)
	s.blame.built = true
	isCallback := func(input *ir.Node) bool { return input.Op == ir.Function || namesFunction(input) }
	t.followAll(slices.DeleteFunc(slices.Clone(inputs), isCallback), s.at(""))
}

func (t *tracer) field(n *ir.Node, s state) {
	key := n.Text
	if key == "length" && n.In.File.Language == ir.JavaScript && t.wantsText() {
		t.stop(made, n, s)
		return
	}
	if n.Is(ir.Mapped) && s.first {
		key, s.first = "0", false
	}
	if len(n.Kids) == 2 && n.Kids[1].Op == ir.Name {
		if keys := t.what(n.Kids[1], s); len(keys) == 1 && keys[0].is(ir.String) {
			key = keys[0].node.Text
		}
	}
	if strings.Count(string(s.path), "\x00") >= maxPathKeys {
		t.derived(unknown, n, s, n.Kids[0])
		return
	}
	t.follow(n.Kids[0], s.reading(key))
}

func (t *tracer) concat(n *ir.Node, s state) {
	key, rest := s.path.head()
	switch {
	case s.readsFirst() && t.goal != callee && t.isFilled(n.Kids[0], s):
		t.follow(n.Kids[0], s)
	case t.wantsText():
		if s.path = ""; isIndex(key) {
			s = s.at(rest).reading(ir.AnyKey)
		}
		s.blame = s.blame.building()
		if (t.goal == optionText || t.goal == urlText) && s.quotes != spoiled && s.path == "" {
			t.lead(n.Kids, s)
			return
		}
		for i, part := range n.Kids {
			if part.Op == ir.String {
				t.ends++
				s.quotes = quotesAfter(s.quotes, part.Text)
				continue
			}
			if t.part(part, s); i == 0 && part.Op == ir.Name && t.goal == shellText {
				s.quotes = t.quotesAfterValue(part, s)
			}
		}
	case s.path == "":
		t.stop(made, n, s)
	case isIndex(key):
		t.followAll(n.Kids, s.at(rest).reading(ir.AnyKey))
	}
}

func isIndex(key string) bool { return key == ir.AnyKey || key != "" && key[0] >= '0' && key[0] <= '9' }

func (t *tracer) list(n *ir.Node, s state) {
	key, rest := s.path.head()
	if s.path == "" {
		if t.stop(made, n, s); t.wantsText() {
			t.followAll(n.Kids, s)
		}
		return
	}
	if !isIndex(key) {
		return
	}
	if n.Is(ir.Mapped) {
		s.first = key == "0"
	}
	if key == "0" && len(n.Kids) > 1 && n.Kids[0].Op == ir.Spread && t.goal != callee && t.isFilled(n.Kids[0], s) {
		t.follow(n.Kids[0], s)
		return
	}
	if index, err := strconv.Atoi(key); err == nil && !n.Is(ir.Appended) {
		if item := itemAt(n.Kids, index); item != nil {
			t.follow(item, s.at(rest))
		}
		return
	}
	for _, item := range n.Kids {
		if item.Op == ir.Spread {
			t.follow(item, s.at(rest).reading(ir.AnyKey))
		} else {
			t.follow(item, s.at(rest))
		}
	}
}

// itemAt returns what is at an index of a list or of a call's arguments, or nil.
func itemAt(items []*ir.Node, index int) *ir.Node {
	for i, item := range items {
		switch {
		case isKeyword(item):
			return nil
		case item.Op == ir.Spread:
			if rest := positional(items[i:]); len(rest) > 1 || item.Kids[0].Op == ir.List {
				return member(node(ir.List, item, rest...), ir.AnyKey)
			}
			return member(item.Kids[0], strconv.Itoa(index-i))
		case i == index:
			return item
		}
	}
	return nil
}

func isKeyword(arg *ir.Node) bool { return arg.Op == ir.Entry || arg.Is(ir.Keywords) }

func positional(args []*ir.Node) []*ir.Node {
	if first := slices.IndexFunc(args, isKeyword); first >= 0 {
		return args[:first]
	}
	return args
}

// keywords returns a call's keyword arguments as a Record.
func keywords(call *ir.Node) *ir.Node {
	return node(ir.Record, call, call.Args()[len(positional(call.Args())):]...)
}

// node makes a node that is in no file, at the place of one that is.
func node(op ir.Op, at *ir.Node, kids ...*ir.Node) *ir.Node {
	return &ir.Node{Op: op, Pos: at.Pos, In: at.In, Kids: kids}
}

func member(object *ir.Node, key string) *ir.Node {
	n := node(ir.Field, object, object)
	n.Text = key
	return n
}

// mayBe reports whether what was stored under one key can be read by another.
func mayBe(stored, read string) bool {
	return stored == read || read == ir.AnyKey || stored == ir.AnyKey && !isBuiltinMethod(read)
}

func (t *tracer) record(n *ir.Node, s state) {
	if s.path == "" {
		if t.stop(made, n, s); t.goal == urlText {
			for _, key := range hostMembers {
				t.record(n, s.reading(key))
			}
		} else if t.wantsText() && !t.goal.onlyTools() {
			t.followAll(n.Kids, s)
		}
		return
	}
	if !t.spend(len(n.Kids)/64, n, s) {
		return
	}
	key, rest := s.path.head()
	for _, entry := range slices.Backward(n.Kids) {
		if entry.Op != ir.Entry {
			t.follow(entry, s)
		} else if mayBe(entry.Text, key) {
			if t.follow(entry, s.at(rest)); entry.Text == key && key != ir.AnyKey {
				return
			}
		}
	}
}

func (t *tracer) class(n *ir.Node, s state) {
	if s.path == "" {
		t.stop(made, n, s)
	}
	t.members(n.Var, s)
	if key, _ := s.path.head(); s.path != "" && n.Var.Fields[key] == nil && t.firstVisit(n, s) {
		t.followAll(n.Kids, s)
	}
}

// members follows what was stored in a variable's members.
func (t *tracer) members(v *ir.Var, s state) {
	if len(v.Fields) == 0 || s.path == "" && (!t.wantsText() || t.goal.onlyTools()) {
		return
	}
	key, rest := s.path.head()
	keys := []string{key, ir.AnyKey}
	if s.path == "" || key == ir.AnyKey {
		if !t.spend(len(v.Fields)/8, &ir.Node{In: v.Owner}, s) {
			return
		}
		key, keys = ir.AnyKey, slices.Sorted(maps.Keys(v.Fields))
	}
	for _, stored := range keys {
		if mayBe(stored, key) {
			for _, def := range v.Fields[stored] {
				if !t.def(def, stored, s.at(rest)) {
					return
				}
			}
		}
	}
}

func (t *tracer) results(n *ir.Node, s state) {
	key, rest := s.path.head()
	later, isLater := strings.CutPrefix(key, ir.ResultKey)
	if !isLater {
		t.follow(n.Kids[0], s)
	} else if index, _ := strconv.Atoi(later); index < len(n.Kids) {
		t.follow(n.Kids[index], s.at(rest))
	}
}

func (t *tracer) keys(n *ir.Node, s state) {
	if t.wantsText() && t.hasFixedKeys(n.Kids[0], s) {
		t.stop(made, n, s)
	} else {
		t.derived(computed, n, s, n.Kids[0])
	}
}

// hasFixedKeys reports whether a collection's keys are all in the source.
func (t *tracer) hasFixedKeys(collection *ir.Node, s state) bool {
	if v := collection.Var; v != nil && v.Fields[ir.AnyKey] != nil {
		return false
	}
	return all(t.what(collection, s), func(o origin) bool {
		fixed := func(entry *ir.Node) bool { return entry.Op == ir.Entry && entry.Text != ir.AnyKey }
		return o.is(ir.Record) && all(o.node.Kids, fixed) || o.is(ir.List) && len(o.node.Kids) > 0 && !o.node.Is(ir.Appended)
	})
}

// all reports whether there are items and each passes the test.
func all[T any](items []T, test func(T) bool) bool {
	return len(items) > 0 && !slices.ContainsFunc(items, func(item T) bool { return !test(item) })
}
