package python

import (
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
	"github.com/spawnguard/spawnguard/audit/scan/internal/syntax"
)

// definition lowers a def or a class. Its decorators are called with it, and
// are taken to return something that behaves like it.
func (l *lowerer) definition(n syntax.Node, decorators []*ir.Node) {
	var value *ir.Node
	if n.Kind() == "class_definition" {
		value = l.classOf(n)
	} else {
		static := slices.ContainsFunc(decorators, func(d *ir.Node) bool { return d.Text == "staticmethod" })
		value = l.function(n, l.members != nil && !static)
	}
	for _, decorator := range decorators {
		l.Call(decorator.Pos, decorator, value).With(ir.Explained | ir.Implied)
	}
	if slices.ContainsFunc(decorators, func(d *ir.Node) bool { return d.Text == "property" || d.Text == "cached_property" }) {
		value = l.Call(value.Pos, value).With(ir.Implied)
	}
	l.Assign(l.target(n.Start(), n.Get("name").Text()), value, n.Start())
}

func (l *lowerer) classOf(n syntax.Node) *ir.Node {
	class := l.Class(n.Start())
	for base := range n.Get("superclasses").Children {
		if base.Kind() != "keyword_argument" {
			class.Kids = append(class.Kids, l.expr(base))
		}
	}
	outerFrame, outerClass := l.frame, l.class
	l.frame, l.class = frame{members: class.Var}, class
	l.statement(n.Get("body"))
	l.frame, l.class = outerFrame, outerClass
	return class
}

func (l *lowerer) function(n syntax.Node, takesSelf bool) *ir.Node {
	outer := l.frame
	// Defaults are evaluated outside the function, as in lambda x=x: ….
	defaults := map[syntax.Node]*ir.Node{}
	for parameter := range n.Get("parameters").Children {
		if value := parameter.Get("value"); value.Exists() {
			defaults[parameter] = l.expr(value)
		}
	}
	l.frame = frame{}
	fn := l.Function(n.Start(), n.Get("name").Text(), func() {
		for parameter := range n.Get("parameters").Children {
			name, described := l.describe(parameter)
			switch {
			case !name.Exists():
			case takesSelf && !described.Rest:
				l.Alias(name.Text(), outer.members)
			default:
				described.Local = l.Declare(name.Start(), name.Text())
				value := l.Param(name.Start(), described)
				if fallback := defaults[parameter]; fallback != nil {
					value = l.Node(ir.Either, name.Start(), value, fallback)
				}
				l.Assign(described.Local, value, n.Start())
			}
			takesSelf = false
		}
		if n.Kind() == "lambda" {
			l.Return(l.expr(n.Get("body")))
			return
		}
		for child := range n.Children {
			if child.Role() == "body" || child.Kind() == "ERROR" {
				l.statement(child)
			}
		}
		l.End(exitOf(n.Get("body")))
	})
	l.frame = outer
	return fn
}

func (l *lowerer) describe(parameter syntax.Node) (name syntax.Node, described ir.Parameter) {
	for name = parameter; name.Exists() && name.Kind() != "identifier"; name = name.First() {
		described.Rest = described.Rest || name.Kind() == "list_splat_pattern"
		described.Keywords = described.Keywords || name.Kind() == "dictionary_splat_pattern"
	}
	described.Name, described.Type = name.Text(), l.annotation(parameter.Get("type"))
	return name, described
}

// annotation lowers a type to a Scalar if no caller of a tool can put text of
// their own in it, and otherwise to what it names, if that is plain.
func (l *lowerer) annotation(n syntax.Node) *ir.Node {
	if holdsNoText(n) {
		return l.Node(ir.Scalar, n.Start())
	}
	if kind := n.First().Kind(); kind == "identifier" || kind == "attribute" {
		return l.expr(n.First())
	}
	return nil
}

func holdsNoText(n syntax.Node) bool {
	all := func(parts func(func(syntax.Node) bool), skip syntax.Node) bool {
		for part := range parts {
			if part != skip && part.Role() != "operator" && !holdsNoText(part) {
				return false
			}
		}
		return true
	}
	switch n.Kind() {
	case "type", "union_type", "binary_operator", "type_parameter":
		return all(n.Children, syntax.Node{})
	case "identifier", "none", "attribute":
		return slices.Contains([]string{"int", "float", "bool", "None", "Context"}, lastName(n))
	case "generic_type", "subscript":
		switch lastName(n.First()) {
		case "Literal", "Context":
			return true
		case "Optional", "Union", "list", "List":
			return all(n.Children, n.First())
		case "Annotated":
			if n.Kind() == "subscript" {
				return holdsNoText(n.Get("subscript"))
			}
			return holdsNoText(n.Last().First())
		}
	}
	return false
}

func lastName(n syntax.Node) string { return n.Text()[strings.LastIndexByte(n.Text(), '.')+1:] }
