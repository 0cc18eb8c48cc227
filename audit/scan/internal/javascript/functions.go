package javascript

import (
	"strings"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
	"github.com/spawnguard/spawnguard/audit/scan/internal/syntax"
)

// function lowers any kind of function, in which this is the given variable.
func (l *lowerer) function(n syntax.Node, this *ir.Var) *ir.Node {
	outer := l.this
	l.this = this
	name := n.Get("name")
	var self *ir.Node
	fn := l.Function(n.Start(), name.Text(), func() {
		if name.Exists() && n.Kind() == "function_expression" {
			self = l.Declare(name.Start(), name.Text())
		}
		if only := n.Get("parameter"); only.Exists() {
			l.parameter(only)
		}
		for parameter := range n.Get("parameters").Children {
			l.parameter(parameter)
		}
		for child := range n.Children {
			switch {
			case child.Kind() == "statement_block" || child.Kind() == "ERROR":
				l.statements(child)
				l.End(exitOf(child))
			case child.Role() == "body":
				l.Return(l.expr(child))
			}
		}
	})
	if self != nil {
		l.Add(self, fn, 0)
	}
	l.this = outer
	return fn
}

func (l *lowerer) parameter(n syntax.Node) {
	pattern, fallback := n, syntax.Node{}
	switch n.Kind() {
	case "required_parameter", "optional_parameter":
		pattern, fallback = n.Get("pattern"), n.Get("value")
	case "assignment_pattern":
		pattern, fallback = n.Get("left"), n.Get("right")
	}
	if pattern.Kind() == "this" {
		return
	}
	parameter := ir.Parameter{Rest: pattern.Kind() == "rest_pattern"}
	if pattern.Kind() == "identifier" {
		parameter.Name, parameter.Local = pattern.Text(), l.Declare(pattern.Start(), pattern.Text())
	}
	if declared := strings.TrimLeft(n.Get("type").Text(), ": "); declared == "number" || declared == "boolean" {
		parameter.Type = l.Node(ir.Scalar, n.Start())
	}
	value := l.Param(n.Start(), parameter)
	if fallback.Exists() {
		value = l.Node(ir.Either, n.Start(), value, l.expr(fallback))
	}
	l.bind(pattern, value, l.Func.Pos, l.Declare)
	// TypeScript's constructor(private runner) also makes a member.
	if pattern != n && n.Kind() != "assignment_pattern" && pattern.Start() > n.Start() && l.this != nil {
		l.Assign(l.Field(l.Use(n.Start(), "this", l.this), parameter.Name), value, 0)
	}
}

// arguments returns the list of all that the function is called with.
func (l *lowerer) arguments(pos uint32) *ir.Node {
	if params := l.Func.Params; len(params) == 0 || !params[len(params)-1].Rest {
		l.Param(pos, ir.Parameter{Rest: true})
	}
	if len(l.Func.Params) > maxListedArguments {
		return l.Node(ir.Unknown, pos)
	}
	list := l.Node(ir.List, pos)
	for _, param := range l.Func.Params {
		if param.Rest {
			list.Kids = append(list.Kids, l.Node(ir.Spread, pos, param.Value))
		} else {
			list.Kids = append(list.Kids, param.Value)
		}
	}
	return list
}

const maxListedArguments = 32

func (l *lowerer) classOf(n syntax.Node) *ir.Node {
	class := l.Class(n.Start())
	for child := range n.Children {
		if child.Kind() == "class_heritage" {
			base := child.First()
			if base.Kind() == "extends_clause" {
				base = base.First()
			}
			if base.Kind() != "implements_clause" {
				class.Kids = append(class.Kids, l.expr(base))
			}
		}
	}
	outerThis, outerClass := l.this, l.class
	l.this, l.class = class.Var, class
	for member := range n.Get("body").Children {
		this := l.Use(member.Start(), "this", class.Var)
		switch member.Kind() {
		case "method_definition":
			l.Assign(l.Field(this, l.key(member.Get("name"))), l.function(member, class.Var), 0)
		case "field_definition", "public_field_definition":
			name := member.Get("name")
			if !name.Exists() {
				name = member.Get("property")
			}
			if value := member.Get("value"); value.Exists() {
				l.Assign(l.Field(this, l.key(name)), l.expr(value), 0)
			}
		default:
			l.statement(member)
		}
	}
	l.this, l.class = outerThis, outerClass
	return class
}

func (l *lowerer) object(n syntax.Node) *ir.Node {
	object := l.Node(ir.Record, n.Start())
	var self *ir.Var
	method := func(fn syntax.Node) *ir.Node {
		if self == nil {
			self = &ir.Var{Owner: l.Func}
			l.Add(l.Use(n.Start(), "this", self), object, 0)
		}
		return l.function(fn, self)
	}
	for member := range n.Children {
		var key string
		var value *ir.Node
		switch member.Kind() {
		case "pair":
			key = l.key(member.Get("key"))
			if given := member.Get("value"); given.Kind() == "function_expression" {
				value = method(given)
			} else {
				value = l.expr(given)
			}
			l.noteBundled(key, member.Get("value"))
		case "method_definition":
			key, value = l.key(member.Get("name")), method(member)
			l.noteBundled(key, member)
		case "shorthand_property_identifier":
			key, value = member.Text(), l.Name(member.Start(), member.Text())
		default:
			if other := l.expr(member); other.Op == ir.Spread {
				object.Kids = append(object.Kids, other)
			}
			continue
		}
		object.Kids = append(object.Kids, l.Entry(member.Start(), key, value))
		if key == "name" {
			l.File.Named = append(l.File.Named, object)
		}
	}
	return object
}

// key returns the name of a member, however it is written.
func (l *lowerer) key(n syntax.Node) string {
	switch n.Kind() {
	case "string":
		return l.expr(n).Text
	case "computed_property_name":
		if key := l.expr(n.First()); key.Op == ir.String {
			return key.Text
		} else if key.Op == ir.Field && key.Kids[0].Text == "Symbol" {
			return n.Text()
		}
		return ir.AnyKey
	}
	return n.Text()
}
