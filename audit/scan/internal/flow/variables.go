package flow

import (
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
)

func (t *tracer) name(n *ir.Node, s state) {
	if t.wantsText() && s.indirect == made && t.checked(t.goal, n, s) {
		t.stop(made, n, s)
		return
	}
	s.vetted = s.vetted || t.goal == items && t.hasTools && (t.checked(optionText, n, s.reading(ir.AnyKey)) || t.checked(optionText, n, s))
	v := n.Var
	if v == nil {
		t.global(n, s)
		return
	}
	if !t.spend(len(v.Defs)/32, n, s) {
		return
	}
	// A closure sees its variables as they are when it is made, or at any later time.
	fn, pos, captured := n.In, n.Pos, false
	for fn != v.Owner && fn.Outer != nil {
		fn, pos, captured = fn.Outer, fn.Pos, true
	}
	latest := lastOverwrite(v, fn, pos)
	skipsAppended := len(v.Defs) > 1 && s.readsFirst() && t.goal != callee && t.isFilled(n, s)
	for _, def := range v.Defs {
		if skipsAppended && def.Value.Is(ir.AtEnd) {
			continue
		}
		if reaches(def, latest, fn, pos, captured) && !t.def(def, "", s) {
			return
		}
	}
	t.members(v, s)
}

// lastOverwrite returns the last assignment that execution must pass on its way
// to pos in fn, or nil.
func lastOverwrite(v *ir.Var, fn *ir.Func, pos uint32) (latest *ir.Def) {
	if len(v.Defs) == 1 {
		return nil
	}
	for _, def := range v.Defs {
		if !def.Adds && def.Target.In == fn && def.Holds(pos) && (latest == nil || def.From >= latest.From) {
			latest = def
		}
	}
	return latest
}

// reaches reports whether def can be what a use at pos in fn sees.
func reaches(def, latest *ir.Def, fn *ir.Func, pos uint32, captured bool) bool {
	switch {
	case def == latest || def.Target.In != fn || def.Adds && def.From == 0:
		return true
	case def.From <= pos:
		return latest == nil || def.From >= latest.From
	case captured:
		return true
	}
	loop := def.Loop.Around(pos)
	return loop != nil && (latest == nil || latest.From <= loop.Start)
}

// def follows an assignment, and reports whether there were steps left to do so.
func (t *tracer) def(def *ir.Def, key string, s state) bool {
	if t.steps <= 0 || !t.firstVisitOf(def.Value, def, s) {
		return t.spend(1, def.Value, s)
	}
	if t.goal != callee && def.Value.Op != ir.Param && def.Target.Text != "" && def.Target.Pos != ir.EndOfFile {
		s.trail = &step{assigned, def.Target, key, s.trail}
	}
	if t.goal == items && def.Value.Is(ir.AtEnd) && s.addedBy == nil {
		s.addedBy = def
	}
	t.follow(def.Value, s)
	return true
}

// global handles a name that the file does not declare.
func (t *tracer) global(n *ir.Node, s state) {
	file := n.In.File
	if len(file.Wildcard) > 0 {
		ends := t.ends
		for _, module := range file.Wildcard {
			// A library's names are not known, except those that the rules are about.
			files := t.resolve(file, module.Text)
			declares := func(f *ir.File) bool { return f.Exports.Fields[n.Text] != nil }
			if slices.ContainsFunc(files, declares) || files == nil && isNamedSink(module.Text+"."+n.Text, file.Language) {
				t.follow(module, s.reading(n.Text))
			}
		}
		if t.ends > ends {
			return
		}
	}
	name := n.Text
	if file.Language == ir.JavaScript {
		switch name {
		case "exec", "execSync", "execFile", "execFileSync", "spawn", "spawnSync":
			name = "child_process." + name
		case "cp", "childProcess":
			name = "child_process"
		case "globalThis", "global", "window":
			if s.path != "" {
				name, s.path = s.path.head()
			}
		}
	}
	t.external(n, name, s)
}

// isNamedSink leaves out the modules of which any member is a sink.
func isNamedSink(api string, language ir.Language) bool {
	form := formOf(api, language)
	return form != noSink && form != programMethod
}

// external stops at something from outside the project.
func (t *tracer) external(n *ir.Node, name string, s state) {
	for rest := s.path; rest != ""; {
		var key string
		if key, rest = rest.head(); key != "default" {
			name += "." + key
		}
	}
	if t.ends++; !t.wantsText() || !isFixed(name) {
		t.origins = append(t.origins, origin{library, n, name, s})
	}
}

func (t *tracer) module(n *ir.Node, s state) {
	if !t.firstVisit(n, s) {
		return
	}
	key, rest := s.path.head()
	files, found := t.resolve(n.In.File, n.Text), false
	for _, file := range files {
		found = found || file.Exports.Fields[key] != nil
		for _, def := range file.Exports.Defs {
			t.def(def, "", s)
		}
		t.members(file.Exports, s)
	}
	if n.In.File.Language == ir.Python && s.path != "" && !found {
		inner := node(ir.Import, n)
		if inner.Text = n.Text + "." + key; strings.HasSuffix(n.Text, ".") {
			inner.Text = n.Text + key
		}
		if t.resolve(n.In.File, inner.Text) != nil {
			t.module(inner, s.at(rest))
			return
		}
	}
	if files == nil {
		t.external(n, strings.TrimPrefix(n.Text, "node:"), s)
	}
}

func (t *tracer) param(n *ir.Node, s state) {
	fn := n.In
	if t.goal == callee && s.path != "" {
		if declared := typeOf(n); declared != nil {
			t.follow(declared, s)
		}
	}
	for f := s.frame; f != nil; f = f.outer {
		if f.fn == fn {
			s.frame = f.caller
			t.argument(f.call, n, s)
			return
		}
	}
	if !t.firstVisit(n, s) {
		return
	}
	caller, isPinned := t.pinned[fn]
	every := t.callersOf(fn)
	callers := every
	switch {
	case caller != nil:
		callers = []*ir.Node{caller}
	case isPinned:
		callers = nil
	case t.crossed == nil:
		t.crossed = fn
	}
	if caller == nil {
		if input := t.inputs[n]; input != nil {
			t.toolInput(n, input, s)
		} else if len(callers) == 0 || t.wantsText() && !t.goal.onlyTools() && t.hasUnseenCallers(fn, s) {
			t.unseenArgument(n, s)
		}
	}
	if t.wantsText() && len(callers) > 0 {
		t.origins = append(t.origins, origin{kind: settled, node: n, state: s})
	}
	for _, call := range callers {
		next := s
		next.frame = nil
		if t.goal != callee {
			next.blame = s.blame.leaving(n, call, s.path, every)
			next.trail = &step{passed, call, fn.Name, s.trail}
		}
		switch {
		case !t.spend(1, call, next):
			return
		case t.goal == callee || len(callers) == 1:
			t.argument(call, n, next)
		default: // one caller must not use up the steps of the others
			t.within(t.steps/2, func() { t.argument(call, n, next) })
		}
	}
}

// hasUnseenCallers reports whether a function may be called from out of sight. One
// that only hands its argument on is taken for a wrapper and not for a handler.
func (t *tracer) hasUnseenCallers(fn *ir.Func, s state) bool {
	return t.isExposed(fn) || (s.blame.built || s.path != "") && t.mayBeHandler(fn)
}

func (t *tracer) unseenArgument(param *ir.Node, s state) {
	switch declared := typeOf(param); {
	case !t.wantsText():
		t.stop(unknown, param, s)
	case declared != nil && t.holdsNoText(declared, identity, s):
		t.stop(computed, param, s)
	case t.isIdle(param.In):
		t.stop(unknown, param, s)
	case all(t.handedTo(param.In), t.readsLocally):
		t.followAll(t.handedTo(param.In), s.at(""))
	default:
		t.stop(outside, param, s)
	}
}

func typeOf(param *ir.Node) *ir.Node {
	if param.Index == ir.Receiver {
		return param.In.Receiver
	}
	return param.In.Params[param.Index].Type
}

func (t *tracer) argument(call, param *ir.Node, s state) {
	if arg := argumentFor(call, param); arg != nil {
		t.follow(arg, s)
	} else {
		t.ends++
	}
}

// argumentFor returns what a call gives a parameter, or nil.
func argumentFor(call, param *ir.Node) *ir.Node {
	if param.Index == ir.Receiver {
		if receiver, _ := call.Method(); receiver != nil {
			return receiver
		}
		return node(ir.Unknown, call)
	}
	index, described := int(param.Index), param.In.Params[param.Index]
	switch {
	case described.Keywords:
		return keywords(call)
	case described.Rest:
		args := positional(call.Args())
		for ; index > 0 && len(args) > 0 && args[0].Op != ir.Spread; index-- {
			args = args[1:]
		}
		return node(ir.List, call, args...)
	}
	return argumentAt(call, index, described.Name)
}

// argumentAt returns the argument that a call gives by position or by name, or nil.
func argumentAt(call *ir.Node, index int, name string) *ir.Node {
	args := call.Args()
	for _, arg := range args {
		if arg.Op == ir.Entry && arg.Text == name {
			return arg.Kids[0]
		}
	}
	arg := itemAt(args, index)
	if len(args) == 0 || !args[len(args)-1].Is(ir.Keywords) || arg != nil && index < len(args) && args[index] == arg {
		return arg
	}
	named := member(keywords(call), name)
	if arg == nil {
		return named
	}
	return node(ir.Either, call, arg, named)
}
