package flow

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
)

// A link is what one call was found to call.
type link struct {
	call  *ir.Node
	funcs []*ir.Func
	sinks []origin
	open  bool // the answer depends on some function's callers
}

// graphPasses is how often callees are looked for. Each pass sees through one
// more level of functions passed as arguments.
const graphPasses = 3

// Most calls are of methods that no question ever leads to. They are deferred,
// by name, until the callers of a method of that name are wanted.
type deferred struct {
	calls   []*ir.Node
	once    sync.Once
	callers map[*ir.Func][]*ir.Node
}

// buildGraph finds who calls whom, and returns the calls that it did not defer.
func (p *program) buildGraph(files []*ir.File) (links []link) {
	// Calls are not deferred under a key that may hold a function of another name, or
	// one that changes its arguments.
	holders := map[string]bool{ir.AnyKey: true}
	calls := 0
	for _, file := range files {
		calls += len(file.Calls)
		for _, m := range file.Members {
			if !isBuiltinMethod(m.Key) && (!namesFunction(m.Value) || m.Value.Var.Defs[0].Value.In.Name != m.Key) {
				holders[m.Key] = true
			}
		}
		for _, method := range file.Methods {
			if !isBuiltinMethod(method.Name) && slices.ContainsFunc(method.Params, isAddedTo) {
				holders[method.Name] = true
			}
		}
	}
	links = make([]link, 0, calls)
	for _, file := range files {
		for _, call := range file.Calls {
			receiver, name := call.Method()
			switch {
			case receiver == nil || holders[name] || mayLaunch(name) || !call.Is(ir.Explained) && slices.ContainsFunc(call.Args(), namesFunction):
				links = append(links, link{call: call, open: true})
			case p.deferred[name] == nil:
				p.deferred[name] = &deferred{calls: []*ir.Node{call}}
			default:
				p.deferred[name].calls = append(p.deferred[name].calls, call)
			}
		}
	}
	for pass := range graphPasses {
		var changed atomic.Bool
		p.inParallel(len(links), func(t *tracer, i int) {
			t.shallow = pass == 0
			l := &links[i]
			before := l.funcs
			if t.link(l); !slices.Equal(before, l.funcs) && !changed.Load() {
				changed.Store(true)
			}
			// Asking callers what an object is costs most, so for methods it is done once.
			if receiver, name := l.call.Method(); receiver != nil && name != ir.AnyKey && !mayLaunch(name) {
				l.open = l.open && pass == 0
			}
		})
		if !changed.Load() {
			break
		}
		p.callers = callersIn(links)
	}
	for _, l := range links {
		noteSideEffects(l)
	}
	return links
}

// deferredSinks links the deferred calls that may be sinks of the modules which the
// project imports.
func (p *program) deferredSinks(files []*ir.File) (links []link) {
	type method struct {
		language ir.Language
		name     string
	}
	wanted := map[method]bool{}
	for _, file := range files {
		for _, module := range file.Imports {
			for _, sink := range sinksIn(module, file.Language) {
				for _, name := range sink.members {
					wanted[method{file.Language, name}] = true
				}
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.deferred)) {
		for _, call := range p.deferred[name].calls {
			if file := call.In.File; wanted[method{file.Language, name}] || wanted[method{file.Language, "*"}] || name == "fetch" {
				links = append(links, link{call: call, open: true})
			}
		}
	}
	p.inParallel(len(links), func(t *tracer, i int) { t.link(&links[i]) })
	return links
}

func isAddedTo(param ir.Parameter) bool {
	return param.Local != nil && slices.ContainsFunc(param.Local.Var.Defs, func(def *ir.Def) bool { return def.Adds })
}

func namesFunction(n *ir.Node) bool {
	return n.Op == ir.Name && n.Var != nil && len(n.Var.Defs) > 0 && n.Var.Defs[0].Value.Op == ir.Function
}

// callersOf returns the calls of a function.
func (t *tracer) callersOf(fn *ir.Func) []*ir.Node {
	if fn == nil {
		return nil
	}
	d := t.deferred[fn.Name]
	if d == nil || t.shallow {
		return t.callers[fn]
	}
	d.once.Do(func() {
		inner, links := t.newTracer(), make([]link, len(d.calls))
		inner.shallow = true
		for i, call := range d.calls {
			links[i] = link{call: call, open: true}
			inner.link(&links[i])
		}
		d.callers = callersIn(links)
	})
	if len(t.callers[fn]) == 0 {
		return d.callers[fn]
	}
	return slices.Concat(t.callers[fn], d.callers[fn])
}

// methodsLike returns the methods that a call of an unknown object may mean.
func (p *program) methodsLike(call *ir.Node) []*ir.Func {
	receiver, name := call.Method()
	if receiver == nil || isBuiltinMethod(name) {
		return nil
	}
	methods := p.units[call.In.File].methods[name]
	if call.In.File.Language == ir.Go && len(methods) > 1 {
		methods = ofDeclaredType(methods, receiver)
	}
	if len(methods) > maxGuesses {
		return nil
	}
	return methods
}

// ofDeclaredType narrows Go methods to those of the receiver's type, where the
// receiver is a parameter of a type that has one.
func ofDeclaredType(methods []*ir.Func, receiver *ir.Node) []*ir.Func {
	if receiver.Var == nil || len(receiver.Var.Defs) == 0 || receiver.Var.Defs[0].Value.Op != ir.Param || len(methods) > 16*maxGuesses {
		return methods
	}
	declared := typeOf(receiver.Var.Defs[0].Value)
	for _, method := range methods {
		if declared.Var != nil && method.Receiver != nil && method.Receiver.Var == declared.Var {
			return []*ir.Func{method}
		}
	}
	return methods
}

func (t *tracer) link(l *link) {
	if !l.open {
		return
	}
	// Most calls name a function that is declared once, and need no walk.
	if name := l.call.Kids[0]; namesFunction(name) && len(name.Var.Defs) == 1 {
		l.funcs, l.open = []*ir.Func{name.Var.Defs[0].Value.In}, false
		return
	}
	t.restart(sideSteps)
	callees := t.callees(l.call, nil)
	*l = link{call: l.call, open: t.crossed != nil}
	if len(callees) == 0 {
		l.funcs = t.methodsLike(l.call)
	}
	language := l.call.In.File.Language
	if _, name := l.call.Method(); language == ir.Python && len(callees)+len(l.funcs) == 0 && isPathMethod(name) {
		callees = []origin{{kind: library, node: l.call, api: "pathlib.Path." + name}}
	}
	for _, target := range callees {
		switch {
		case target.kind == library:
			if formOf(target.api, language) != noSink && !slices.ContainsFunc(l.sinks, func(o origin) bool { return o.api == target.api }) {
				l.sinks = append(l.sinks, target)
			}
		case target.is(ir.Class):
			for _, constructor := range t.constructors(target) {
				l.funcs = append(l.funcs, constructor.node.In)
			}
		case !slices.Contains(l.funcs, target.node.In):
			l.funcs = append(l.funcs, target.node.In)
		}
	}
}

func callersIn(links []link) map[*ir.Func][]*ir.Node {
	callers := map[*ir.Func][]*ir.Node{}
	for _, l := range links {
		for _, fn := range l.funcs {
			// What a test passes says nothing of what the server will.
			if l.call.In.File.Role != ir.Unloaded || fn.File.Role == ir.Unloaded {
				callers[fn] = append(callers[fn], l.call)
			}
		}
	}
	return callers
}

// noteSideEffects records what a call does to the variables that it is given: a
// function of the project may add to them.
func noteSideEffects(l link) {
	for index, arg := range l.call.Args() {
		if arg.Op != ir.Name || arg.Var == nil {
			continue
		}
		if len(l.funcs) == 1 && index < len(l.funcs[0].Params) {
			if local := l.funcs[0].Params[index].Local; local != nil && local.Var != arg.Var {
				inherit(arg, local.Var)
			}
		}
	}
}

// maxInherited bounds what one variable takes on from the functions it is passed to.
const maxInherited = 16

// inherit gives a variable what a function adds to the parameter that it is passed as.
func inherit(arg *ir.Node, param *ir.Var) {
	v := arg.Var
	if len(param.Defs)+len(param.Fields) > maxInherited {
		return
	}
	for _, def := range param.Defs {
		if def.Adds && len(v.Defs) < maxInherited {
			v.Defs = append(v.Defs, def)
		}
	}
	for key, defs := range param.Fields {
		if len(v.Fields[key])+len(defs) <= maxInherited {
			if v.Fields == nil {
				v.Fields = map[string][]*ir.Def{}
			}
			v.Fields[key] = append(v.Fields[key], defs...)
		}
	}
}
