package javascript

import (
	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
	"github.com/spawnguard/spawnguard/audit/scan/internal/syntax"
)

func (l *lowerer) call(n, function syntax.Node) *ir.Node {
	callee, arguments := l.expr(function), n.Get("arguments")
	pos := n.Start()
	if function.Kind() == "await_expression" {
		// The TypeScript grammar reads await f<T>(x) as (await f)<T>(x).
		pos = callee.Pos
	}
	if arguments.Kind() == "template_string" {
		return l.Call(pos, callee, l.text(arguments)).With(ir.Tagged)
	}
	kids := l.exprs([]*ir.Node{callee}, arguments)
	if module := l.loaded(pos, callee, kids[1:]); module != nil {
		return module
	}
	call := l.Call(pos, kids...)
	l.noteLoad(call)
	if len(kids) == 1 {
		return call
	}
	if result := l.helper(call, n.End()); result != nil {
		return result
	}
	if result := l.builtinMethod(call, n.End()); result != nil {
		return result
	}
	return call
}

// helper spells out the effect of a compiler's helper or a function of Object.
// It returns the result, if that is not just the call's.
func (l *lowerer) helper(call *ir.Node, end uint32) *ir.Node {
	callee, args := call.Kids[0], call.Args()
	name := callee.Text
	if callee.Op == ir.Field && callee.Kids[0].Text == "Object" {
		name = "Object." + name
	}
	switch {
	case (name == "__awaiter" || name == "__async") && len(args) > 2:
		call.Kids = call.Kids[:1] // or the helper's own code would be a caller too
		return l.Callback(call, args[len(args)-1], l.spread(args[1])...)
	case name == "_asyncToGenerator":
		call.Kids = call.Kids[:1]
		return args[0]
	case name == "Promise":
		var resolved *ir.Node
		l.Callback(call, args[0], l.Function(call.Pos, "resolve", func() { resolved = l.Param(call.Pos, ir.Parameter{}) }))
		return resolved
	case name == "__export" && len(args) == 2:
		for _, getter := range args[1].Kids {
			if getter.Op == ir.Entry && getter.Kids[0].Op == ir.Function && len(getter.Kids[0].In.Returns) == 1 {
				l.Assign(l.Field(args[0], getter.Text), getter.Kids[0].In.Returns[0], end)
			}
		}
	case name == "__exportStar":
		l.Add(l.Use(0, "", l.File.Exports), args[0], 0)
	case name == "Object.assign" || name == "__assign" || name == "__spreadValues" || name == "__spreadProps":
		merged := l.Node(ir.Record, call.Pos)
		for i, arg := range args {
			merged.Kids = append(merged.Kids, l.Node(ir.Spread, arg.Pos, arg))
			if i > 0 {
				l.Add(args[0], arg, end)
			}
		}
		return merged
	case name == "Object.defineProperty" && len(args) == 3 && args[1].Op == ir.String && args[2].Op == ir.Record:
		for _, entry := range args[2].Kids {
			switch entry.Text {
			case "value":
				l.Assign(l.Field(args[0], args[1].Text), entry.Kids[0], end)
			case "get":
				l.Assign(l.Field(args[0], args[1].Text), l.Callback(call, entry.Kids[0]), end)
			}
		}
	case name == "Object.values":
		return l.Node(ir.List, call.Pos, l.Node(ir.Spread, call.Pos, args[0]))
	case name == "Object.entries":
		pair := l.Node(ir.List, call.Pos, l.Node(ir.Keys, call.Pos, args[0]), l.Field(args[0], ir.AnyKey))
		return l.Repeated(call.Pos, pair)
	case name == "Object.keys":
		return l.Repeated(call.Pos, l.Node(ir.Keys, call.Pos, args[0]))
	}
	return nil
}

// builtinMethod spells out what the methods of arrays, maps, promises and
// functions do. It returns the result, if that is not just the call's.
func (l *lowerer) builtinMethod(call *ir.Node, end uint32) *ir.Node {
	receiver, name := call.Method()
	args := call.Args()
	switch name {
	case "push", "add":
		l.Append(receiver, end, args...)
	case "unshift":
		l.Insert(receiver, end, args...)
	case "splice":
		l.Insert(receiver, end, args[min(2, len(args)):]...)
	case "set":
		l.Insert(receiver, end, args[1:]...)
	case "forEach", "filter", "find", "some", "every":
		l.Callback(call, args[0], l.Field(receiver, ir.AnyKey), l.Node(ir.Unknown, call.Pos))
	case "map", "flatMap":
		each := l.Field(receiver, ir.AnyKey)
		item := l.Callback(call, args[0], each, l.Node(ir.Scalar, call.Pos))
		if name == "flatMap" {
			return l.Repeated(call.Pos, l.Node(ir.Spread, call.Pos, item))
		}
		each.With(ir.Mapped)
		return l.Repeated(call.Pos, item).With(ir.Mapped)
	case "reduce":
		start := l.Node(ir.Either, call.Pos, args[1:]...)
		return l.Node(ir.Either, call.Pos, start, l.Callback(call, args[0], start, l.Field(receiver, ir.AnyKey)))
	case "then":
		return l.Callback(call, args[0], receiver)
	case "bind":
		return l.Partial(receiver, args[1:])
	case "call":
		return l.Node(ir.Either, call.Pos, call, l.Call(call.Pos, append([]*ir.Node{receiver}, args[1:]...)...))
	case "apply":
		if len(args) == 2 {
			return l.Node(ir.Either, call.Pos, call, l.Call(call.Pos, append([]*ir.Node{receiver}, l.spread(args[1])...)...))
		}
	}
	return nil
}

// spread returns the arguments that a list stands for.
func (l *lowerer) spread(list *ir.Node) []*ir.Node {
	if list.Op == ir.List {
		return list.Kids
	}
	return []*ir.Node{l.Node(ir.Spread, list.Pos, list)}
}
