package python

import (
	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
	"github.com/spawnguard/spawnguard/audit/scan/internal/syntax"
)

func (l *lowerer) call(n syntax.Node) *ir.Node {
	callee := l.expr(n.Get("function"))
	kids := []*ir.Node{callee}
	if arguments := n.Get("arguments"); arguments.Kind() == "generator_expression" {
		kids = append(kids, l.expr(arguments))
	} else {
		kids = l.exprs(kids, arguments)
	}
	if callee.Op == ir.Name && callee.Text == "super" && l.class != nil {
		return l.Node(ir.Either, n.Start(), l.class.Kids...)
	}
	call := l.Call(n.Start(), kids...)
	if len(kids) > 1 && callee.Op != ir.String {
		if result := l.builtin(call, n.End()); result != nil {
			return result
		}
	}
	return call
}

// builtin spells out what the standard library does with the lists and the
// functions that it is given. It returns the result, if that is not just the
// call's.
func (l *lowerer) builtin(call *ir.Node, end uint32) *ir.Node {
	args := call.Args()
	switch call.Kids[0].Text {
	case "to_thread", "run_sync", "submit":
		return l.deferred(call, args)
	case "run_in_executor":
		return l.deferred(call, args[1:])
	case "partial":
		return l.Partial(args[0], args[1:])
	case "__import__", "import_module":
		return l.ImportNamed(call.Pos, args[0], ".")
	case "getattr":
		if len(args) > 1 {
			return l.Node(ir.Either, call.Pos, append([]*ir.Node{l.Index(args[0], args[1])}, args[2:]...)...)
		}
	case "map":
		if len(args) == 2 {
			return l.Repeated(call.Pos, l.Callback(call, args[0], l.Field(args[1], ir.AnyKey)))
		}
	}
	receiver, method := call.Method()
	switch method {
	case "append", "add":
		l.Append(receiver, end, args[0])
	case "insert", "setdefault":
		l.Insert(receiver, end, args[1:]...)
	case "extend":
		l.Append(receiver, end, l.Node(ir.Spread, args[0].Pos, args[0]))
	case "update":
		l.Add(receiver, l.Node(ir.Record, call.Pos, args...), end)
	case "format":
		if receiver.Op == ir.String {
			return l.format(receiver, args)
		}
	}
	return nil
}

// deferred lowers a call that has the first of args called with the others.
func (l *lowerer) deferred(outer *ir.Node, args []*ir.Node) *ir.Node {
	if len(args) == 0 {
		return nil
	}
	outer.With(ir.Explained)
	return l.Call(outer.Pos, args...)
}
