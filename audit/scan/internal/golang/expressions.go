package golang

import (
	"go/ast"
	"go/token"
	"strconv"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
)

var predeclared = map[string]string{"nil": "null", "true": "true", "false": "false", "iota": ""}

func (l *lowerer) expr(expr ast.Expr) *ir.Node {
	if expr == nil {
		return l.Node(ir.Unknown, 0)
	}
	switch e := expr.(type) {
	case *ast.Ident:
		name := l.Lookup(l.at(e.Pos()), e.Name)
		if module, ok := l.imports[e.Name]; ok && name.Var == nil {
			return l.Import(name.Pos, module)
		}
		if literal, ok := predeclared[e.Name]; ok && name.Var == nil {
			return l.Text(ir.Scalar, name.Pos, literal)
		}
		return name
	case *ast.BasicLit:
		if text, err := strconv.Unquote(e.Value); err == nil {
			return l.Text(ir.String, l.at(e.Pos()), text)
		}
		return l.Text(ir.Scalar, l.at(e.Pos()), e.Value)
	case *ast.SelectorExpr:
		return l.Field(l.expr(e.X), e.Sel.Name)
	case *ast.IndexExpr:
		return l.Index(l.expr(e.X), l.expr(e.Index))
	case *ast.IndexListExpr:
		return l.expr(e.X)
	case *ast.SliceExpr:
		whole := l.expr(e.X)
		return l.Node(ir.List, whole.Pos, l.Node(ir.Spread, whole.Pos, whole))
	case *ast.ParenExpr:
		return l.expr(e.X)
	case *ast.StarExpr:
		return l.expr(e.X)
	case *ast.UnaryExpr:
		value := l.expr(e.X)
		switch e.Op {
		case token.NOT:
			return l.Not(l.at(e.Pos()), value)
		case token.SUB:
			return l.Node(ir.Scalar, value.Pos)
		}
		return value
	case *ast.TypeAssertExpr:
		value := l.expr(e.X)
		if name, ok := e.Type.(*ast.Ident); ok && ir.IsGoNumber(name.Name) {
			return l.Node(ir.Scalar, value.Pos)
		}
		return value
	case *ast.BinaryExpr:
		left, right := l.expr(e.X), l.expr(e.Y)
		switch e.Op {
		case token.ADD:
			return l.Concat(left, right)
		case token.LAND:
			return l.Node(ir.And, left.Pos, left, right)
		case token.LOR:
			return l.Node(ir.Or, left.Pos, left, right)
		}
		return l.Compare(left, e.Op.String(), right)
	case *ast.CompositeLit:
		return l.composite(e)
	case *ast.FuncLit:
		return l.function("", nil, e.Type, e.Body)
	case *ast.CallExpr:
		return l.call(e)
	}
	return l.Node(ir.Unknown, l.at(expr.Pos()))
}

func (l *lowerer) exprs(list []*ir.Node, exprs []ast.Expr) []*ir.Node {
	for _, expr := range exprs {
		list = append(list, l.expr(expr))
	}
	return list
}

func (l *lowerer) composite(e *ast.CompositeLit) *ir.Node {
	pos := l.at(e.Pos())
	_, isMap := e.Type.(*ast.MapType)
	_, isList := e.Type.(*ast.ArrayType)
	record := l.Node(ir.Record, pos)
	for _, element := range e.Elts {
		pair, keyed := element.(*ast.KeyValueExpr)
		if !keyed {
			record.Kids = append(record.Kids, l.expr(element))
			continue
		}
		key := ir.AnyKey
		if name, ok := pair.Key.(*ast.Ident); ok && !isMap && !isList {
			key = name.Name
		} else if given := l.expr(pair.Key); given.Op == ir.String {
			key = given.Text
		}
		record.Kids = append(record.Kids, l.Entry(l.at(pair.Pos()), key, l.expr(pair.Value)))
	}
	if len(record.Kids) > 0 && record.Kids[0].Op == ir.Entry || len(record.Kids) == 0 && !isList {
		return record
	}
	if isList || e.Type == nil {
		return l.Node(ir.List, pos, record.Kids...)
	}
	// A struct whose fields are given in order: any field may hold any of them.
	return l.Node(ir.Record, pos, l.Text(ir.Entry, pos, ir.AnyKey, l.Node(ir.Either, pos, record.Kids...)))
}

func (l *lowerer) call(e *ast.CallExpr) *ir.Node {
	kids := l.exprs([]*ir.Node{l.expr(e.Fun)}, e.Args)
	callee, args, pos, end := kids[0], kids[1:], kids[0].Pos, l.at(e.End())
	if len(args) == 0 {
		return l.Call(pos, kids...)
	}
	if last := &args[len(args)-1]; e.Ellipsis.IsValid() {
		*last = l.Node(ir.Spread, (*last).Pos, *last)
	}
	if _, conversion := e.Fun.(*ast.ArrayType); conversion {
		return args[0]
	}
	name := callee.Text
	if callee.Op == ir.Field && callee.Kids[0].Op == ir.Import {
		name = callee.Kids[0].Text + "." + name
	} else if callee.Var != nil {
		name = ""
	}
	switch name {
	case "append":
		return l.Node(ir.List, pos, append([]*ir.Node{l.Node(ir.Spread, pos, args[0])}, args[1:]...)...)
	case "make", "new":
		return l.Node(ir.List, pos)
	case "copy":
		l.Insert(args[0], end, args[1:]...)
	case "fmt.Sprintf":
		return l.Printf(args[0], args[1:])
	case "fmt.Fprintf":
		if len(args) > 1 {
			l.Add(args[0], l.Printf(args[1], args[2:]), end)
		}
		return l.Node(ir.Scalar, pos)
	case "WriteString", "Write":
		if callee.Op == ir.Field {
			l.Add(callee.Kids[0], l.Node(ir.Concat, pos, args...), end)
		}
	}
	call := l.Call(pos, kids...)
	for i, arg := range e.Args {
		// What is passed by address is taken to be filled in from the rest of the call.
		if address, ok := arg.(*ast.UnaryExpr); ok && address.Op == token.AND {
			from := append([]*ir.Node{callee}, args[:i]...)
			l.Add(args[i], l.Node(ir.Unknown, pos, append(from, args[i+1:]...)...), end)
		}
	}
	return call
}
