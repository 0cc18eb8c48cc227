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

// A Project is the files to analyse and how they refer to one another.
type Project struct {
	Files []*ir.File
	// Resolve returns the files that an import in from names, or nil for a library.
	// It is called concurrently.
	Resolve func(from *ir.File, module string) []*ir.File
	// Unit names the package that a file is part of. Methods are matched by name
	// only within one.
	Unit func(*ir.File) string
}

// A program is what is known of a project as a whole. It is read concurrently,
// and changed only between passes.
type program struct {
	resolve   func(*ir.File, string) []*ir.File
	units     map[*ir.File]*unit
	callers   map[*ir.Func][]*ir.Node
	deferred  map[string]*deferred
	handovers func() map[handoverKey][]handover
	handed    sync.Map // *ir.Func to []*ir.Node
	hasTools  bool
	inputs    map[*ir.Node]*input
}

type unit struct {
	methods    map[string][]*ir.Func
	usesMCP    bool
	hasTools   bool
	hidesTools bool // it registers a handler that was not found
}

// Analyse returns a project's findings, in no particular order.
func Analyse(project Project) []Finding {
	p := newProgram(project)
	links := p.buildGraph(project.Files)
	t := p.newTracer()
	inputs := map[*ir.Node]*input{}
	for _, file := range project.Files {
		for _, call := range file.Calls {
			t.register(call, inputs)
		}
		for _, param := range file.Requests {
			if file.Role != ir.Unloaded {
				inputs[param], p.units[file].hasTools = &input{}, true
			}
		}
	}
	for _, file := range project.Files {
		if u := p.units[file]; file.Role <= ir.Bundle && (u.hasTools || u.usesMCP) {
			for _, record := range file.Named {
				t.define(record, inputs)
			}
			t.define(exportedRecord(file), inputs)
		}
	}
	if p.inputs, p.hasTools = inputs, len(inputs) > 0; p.hasTools {
		links = append(links, p.deferredSinks(project.Files)...)
	}

	// The many calls that open files must not use up the steps of those that run commands.
	type pool struct {
		file      *ir.File
		onlyTools bool
	}
	poolOf := func(l link) pool {
		return pool{l.call.In.File, formOf(l.sinks[0].api, l.call.In.File.Language).onlyTools()}
	}
	links = slices.DeleteFunc(links, func(l link) bool { return len(l.sinks) == 0 || !p.hasTools && poolOf(l).onlyTools })
	sharers := map[pool]int{}
	for _, l := range links {
		sharers[poolOf(l)]++
	}
	findings := make([][]Finding, len(links))
	p.inParallel(len(links), func(t *tracer, i int) {
		findings[i] = t.judge(links[i], max(fileSteps/sharers[poolOf(links[i])], sideSteps))
	})
	return slices.Concat(findings...)
}

func newProgram(project Project) *program {
	p := &program{resolve: project.Resolve, units: map[*ir.File]*unit{}, deferred: map[string]*deferred{}}
	p.handovers = sync.OnceValue(func() map[handoverKey][]handover { return findHandovers(project.Files) })
	type unitKey struct {
		name     string
		language ir.Language
	}
	named := map[unitKey]*unit{}
	for _, file := range project.Files {
		key := unitKey{project.Unit(file), file.Language}
		if named[key] == nil {
			named[key] = &unit{methods: map[string][]*ir.Func{}}
		}
		u := named[key]
		p.units[file], u.usesMCP = u, u.usesMCP || file.Role == ir.Own && slices.ContainsFunc(file.Imports, IsMCP)
		for _, method := range file.Methods {
			if file.Role != ir.Unloaded { // a mock must not stand in for the real thing
				u.methods[method.Name] = append(u.methods[method.Name], method)
			}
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
			t := p.newTracer()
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
