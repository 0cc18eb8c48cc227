package flow

import (
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
)

// Whether a function has callers that are out of sight. The evidence never depends
// on the callers that are in sight, so adding one cannot hide a flaw.

// A handover is a value that may be a function, in the arguments of a call.
type handover struct{ value, call *ir.Node }

type handoverKey struct {
	name      string
	anonymous *ir.Func
}

// handedTo returns the calls that give a function to a library.
func (t *tracer) handedTo(fn *ir.Func) (calls []*ir.Node) {
	if known, ok := t.handed.Load(fn); ok {
		return known.([]*ir.Node)
	}
	key := handoverKey{name: fn.Name}
	if fn.Name == "" {
		key.anonymous = fn
	}
	var inner *tracer
	for _, h := range t.handovers()[key] {
		if inner == nil {
			inner = t.newTracer()
		}
		inner.restart(sideSteps)
		if slices.ContainsFunc(inner.trace(callee, h.value, state{}), func(o origin) bool { return o.is(ir.Function) && o.node.In == fn }) {
			receiver := link{call: h.call, open: true}
			if inner.link(&receiver); len(receiver.funcs) == 0 {
				calls = append(calls, h.call)
			}
		}
	}
	t.handed.Store(fn, calls)
	return calls
}

func (t *tracer) isExposed(fn *ir.Func) bool { return len(t.handedTo(fn)) > 0 }

// readsLocally reports whether a call passes its callback what a program printed or a file holds.
func (t *tracer) readsLocally(call *ir.Node) bool {
	return all(t.callees(call, nil), func(o origin) bool {
		module, _, _ := strings.Cut(o.api, ".")
		return module == "child_process" || module == "fs"
	})
}

// mayBeHandler reports whether a function could be one of the handlers that were not found.
func (t *tracer) mayBeHandler(fn *ir.Func) bool {
	u := t.units[fn.File]
	returnsResult := slices.ContainsFunc(fn.Returns, func(result *ir.Node) bool { return memberWritten(result, "content").Op == ir.List })
	return (u.hidesTools || !u.hasTools && (u.usesMCP || returnsResult)) && isExported(fn)
}

// isIdle reports whether nothing suggests that a function has callers out of sight:
// it has a name, is handed to no library, and the server's tools were all found.
func (t *tracer) isIdle(fn *ir.Func) bool {
	u := t.units[fn.File]
	return u.hasTools && !u.hidesTools && fn.Name != "" && !t.isExposed(fn)
}

func isExported(fn *ir.Func) (exported bool) {
	search := func(defs []*ir.Def) {
		for _, def := range defs {
			valuesIn(def.Value, maxNesting, func(value *ir.Node) { exported = exported || value.Op == ir.Function && value.In == fn })
		}
	}
	search(fn.File.Exports.Defs)
	for _, defs := range fn.File.Exports.Fields {
		search(defs)
	}
	return exported
}

// findHandovers lists, by name, what calls are given that may be a function.
func findHandovers(files []*ir.File) map[handoverKey][]handover {
	found := map[handoverKey][]handover{}
	for _, file := range files {
		for _, call := range file.Calls {
			if file.Role == ir.Unloaded || call.Is(ir.Explained) && !call.Is(ir.Implied) || keepsToItself(call.Kids[0]) {
				continue
			}
			for _, arg := range call.Args() {
				valuesIn(arg, maxNesting, func(value *ir.Node) {
					key := handoverKey{name: value.Text}
					if value.Op == ir.Function {
						if key.name = value.In.Name; key.name == "" {
							key.anonymous = value.In
						}
					}
					if key != (handoverKey{}) && key.name != ir.AnyKey {
						found[key] = append(found[key], handover{value, call})
					}
				})
			}
		}
	}
	return found
}

// keepsToItself reports whether a library function or decorator is known never to
// call what it is given with arguments of its own.
func keepsToItself(function *ir.Node) bool {
	if function.Op == ir.Call {
		function = function.Kids[0]
	}
	switch function.Text {
	case "promisify", "freeze", "assign", "defineProperty", "__export", "bind", "call", "apply", "partial",
		"staticmethod", "classmethod", "property", "cache", "lru_cache", "wraps", "contextmanager", "asynccontextmanager", "abstractmethod", "override":
		return true
	}
	return false
}

const maxNesting = 5

// valuesIn yields the functions that n holds as it is written, and the members that it reads.
func valuesIn(n *ir.Node, depth int, yield func(*ir.Node)) {
	switch {
	case n.Op == ir.Function, n.Op == ir.Field, n.Op == ir.Name && n.Var == nil:
		yield(n)
	case depth == 0:
	case n.Op == ir.Name && len(n.Var.Defs) > 0:
		valuesIn(n.Var.Defs[0].Value, depth-1, yield)
	case n.Op == ir.Entry:
		valuesIn(n.Kids[0], depth, yield)
	case n.Op == ir.Record, n.Op == ir.List, n.Op == ir.Either, n.Op == ir.Spread:
		for _, kid := range n.Kids[:min(len(n.Kids), maxGuesses)] {
			valuesIn(kid, depth-1, yield)
		}
	}
}
