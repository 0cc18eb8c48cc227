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
	resolve  func(*ir.File, string) []*ir.File
	units    map[*ir.File]*unit
	callers  map[*ir.Func][]*ir.Node
	deferred map[string]*deferred
	escaped  map[*ir.Func]bool // functions handed to code that is out of sight
	inputs   map[*ir.Node]*input
}

type unit struct{ methods map[string][]*ir.Func }

// Analyse returns a project's findings, in no particular order.
func Analyse(project Project) []Finding {
	p := newProgram(project)
	links := p.buildGraph(project.Files)
	t := &tracer{program: p}
	inputs := map[*ir.Node]*input{}
	for _, file := range project.Files {
		for _, call := range file.Calls {
			t.register(call, inputs)
		}
		for _, param := range file.Requests {
			inputs[param] = &input{}
		}
	}
	p.inputs = inputs

	sinks := slices.DeleteFunc(links, func(l link) bool { return len(l.sinks) == 0 })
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
	p := &program{resolve: project.Resolve, units: map[*ir.File]*unit{}, deferred: map[string]*deferred{}, escaped: map[*ir.Func]bool{}}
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
