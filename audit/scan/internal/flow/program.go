// Package flow finds the calls that start programs and judges what reaches them.
// It knows the libraries of each language, and nothing of their syntax.
package flow

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
)

// A Project is the files to analyse and how they refer to one another. Its
// functions are called concurrently.
type Project struct {
	Files []*ir.File
	// Resolve returns the files that an import in from names, or nil for a library.
	Resolve func(from *ir.File, module string) []*ir.File
	// Unit names the package that a file is part of. Methods are matched by name
	// only within one.
	Unit func(*ir.File) string
}

// A program is what is known of a project as a whole. It is read concurrently,
// and changed only between passes.
type program struct {
	resolve func(*ir.File, string) []*ir.File
	units   map[*ir.File]*unit
	callers map[*ir.Func][]*ir.Node
	escaped map[*ir.Func]bool // functions handed to code that is out of sight
	inputs  map[*ir.Node]*input
}

type unit struct{ methods map[string][]*ir.Func }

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

// Analyse returns a project's findings, in no particular order.
func Analyse(project Project) []Finding {
	p := newProgram(project)
	links := make([][]link, len(project.Files))
	for i, file := range project.Files {
		links[i] = make([]link, len(file.Calls))
		for j, call := range file.Calls {
			links[i][j] = link{call: call, open: true}
		}
	}
	every := slices.Concat(links...)
	for range graphPasses {
		p.inParallel(len(every), func(t *tracer, i int) { t.link(&every[i]) })
		p.collectCallers(every)
	}
	t := &tracer{program: p}
	inputs := map[*ir.Node]*input{}
	for _, l := range every {
		t.register(l.call, inputs)
		p.noteSideEffects(l)
	}
	for _, file := range project.Files {
		for _, param := range file.Requests {
			inputs[param] = &input{}
		}
	}
	p.inputs = inputs

	sinks := slices.DeleteFunc(every, func(l link) bool { return len(l.sinks) == 0 })
	perFile := map[*ir.File]int{}
	for _, l := range sinks {
		perFile[l.call.In.File]++
	}
	findings := make([][]Finding, len(sinks))
	p.inParallel(len(sinks), func(t *tracer, i int) {
		findings[i] = t.judge(sinks[i], max(fileSteps/perFile[sinks[i].call.In.File], sideSteps))
	})
	return slices.Concat(findings...)
}

func newProgram(project Project) *program {
	p := &program{resolve: project.Resolve, units: map[*ir.File]*unit{}, escaped: map[*ir.Func]bool{}}
	type unitKey struct {
		name     string
		language ir.Language
	}
	named := map[unitKey]*unit{}
	for _, file := range project.Files {
		key := unitKey{project.Unit(file), file.Language}
		if named[key] == nil {
			named[key] = &unit{map[string][]*ir.Func{}}
		}
		u := named[key]
		p.units[file] = u
		for _, method := range file.Methods {
			u.methods[method.Name] = append(u.methods[method.Name], method)
		}
	}
	return p
}

func (p *program) inParallel(count int, work func(t *tracer, index int)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	batch := count/1024 + 1
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			t := &tracer{program: p}
			for {
				end := int(next.Add(int64(batch)))
				if end-batch >= count {
					return
				}
				for i := end - batch; i < min(end, count); i++ {
					work(t, i)
				}
			}
		})
	}
	workers.Wait()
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
	t.restart(sideSteps)
	callees := t.callees(l.call, nil)
	*l = link{call: l.call, open: t.crossed != nil}
	for _, target := range callees {
		switch {
		case target.kind == library:
			if launcherOf(target.api, l.call) != notLauncher && !slices.ContainsFunc(l.sinks, func(o origin) bool { return o.api == target.api }) {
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

func (p *program) collectCallers(links []link) {
	p.callers = make(map[*ir.Func][]*ir.Node, len(p.callers))
	for _, l := range links {
		for _, fn := range l.funcs {
			p.callers[fn] = append(p.callers[fn], l.call)
		}
	}
}

// noteSideEffects records what a call does to the variables that it is given: a
// function of the project may add to them, and any other may call them.
func (p *program) noteSideEffects(l link) {
	for index, arg := range l.call.Args() {
		if arg.Op != ir.Name || arg.Var == nil {
			continue
		}
		if len(l.funcs) == 1 && index < len(l.funcs[0].Params) {
			if local := l.funcs[0].Params[index].Local; local != nil && local.Var != arg.Var {
				inherit(arg, local.Var)
			}
		}
		if len(l.funcs) == 0 && !l.call.Is(ir.Explained) && l.call.Kids[0].Text != "promisify" && len(arg.Var.Defs) > 0 {
			if value := arg.Var.Defs[0].Value; value.Op == ir.Function {
				p.escaped[value.In] = true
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
