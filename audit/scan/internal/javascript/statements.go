// Package javascript lowers JavaScript and TypeScript.
package javascript

import (
	"strings"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
	"github.com/spawnguard/spawnguard/audit/scan/internal/syntax"
)

type lowerer struct {
	*ir.Builder
	this  *ir.Var  // nil where this is not known
	class *ir.Node // the class being lowered
	bundle
}

// Lower lowers a parsed file.
func Lower(path string, tree *syntax.Tree) *ir.File {
	l := &lowerer{Builder: ir.NewBuilder(path, ir.JavaScript)}
	l.Assign(l.Global(0, "exports"), l.Node(ir.Record, 0), 0)
	l.File.Exports = l.Global(0, "exports").Var
	l.statements(tree.Root())
	l.linkBundle()
	return l.Finish()
}

func (l *lowerer) statements(n syntax.Node) {
	for child := range n.Children {
		l.statement(child)
	}
}

func (l *lowerer) branch(n syntax.Node) {
	l.Branch(n.End(), func() { l.statement(n) })
}

func (l *lowerer) statement(n syntax.Node) {
	switch n.Kind() {
	case "":
	case "expression_statement":
		for child := range n.Children {
			l.Discard(l.expr(child), n.End())
		}
	case "else_clause", "finally_clause", "throw_statement":
		l.statements(n)
	case "statement_block", "switch_body":
		l.Scope(func() { l.statements(n) })
	case "lexical_declaration", "variable_declaration":
		for declarator := range n.Children {
			l.declarator(declarator, n.Kind() == "variable_declaration")
		}
	case "variable_declarator": // stranded by a syntax error
		l.declarator(n, false)
	case "function_declaration", "generator_function_declaration":
		name := n.Get("name")
		l.Assign(l.Declare(name.Start(), name.Text()), l.function(n, nil), l.Func.Pos)
	case "class_declaration", "abstract_class_declaration":
		name := n.Get("name")
		l.Assign(l.Declare(name.Start(), name.Text()), l.classOf(n), l.Func.Pos)
	case "enum_declaration":
		l.enum(n)
	case "return_statement":
		if value := n.First(); value.Exists() {
			l.Return(l.expr(value))
		} else {
			l.Leave(n.Start())
		}
	case "if_statement":
		l.ifStatement(n)
	case "switch_statement":
		l.statements(n)
	case "switch_case", "switch_default", "labeled_statement":
		l.Branch(n.End(), func() { l.statements(n) })
	case "for_statement":
		l.Scope(func() {
			l.statement(n.Get("initializer"))
			l.Loop(n.Get("initializer").End(), n.End(), func() {
				for child := range n.Children {
					if child.Role() != "initializer" {
						l.branch(child)
					}
				}
			})
		})
	case "while_statement", "do_statement":
		l.Loop(n.Start(), n.End(), func() { l.statements(n) })
	case "for_in_statement":
		l.forIn(n)
	case "try_statement":
		l.try(n)
	case "import_statement":
		l.importStatement(n)
	case "export_statement":
		l.exportStatement(n)
	case "ambient_declaration", "interface_declaration", "type_alias_declaration", "function_signature":
	case "ERROR":
		l.statements(n)
	default:
		l.expr(n)
	}
}

// A binder makes the target that a pattern's name stands for.
type binder func(pos uint32, name string) *ir.Node

func (l *lowerer) declarator(n syntax.Node, hoisted bool) {
	if n.Kind() != "variable_declarator" {
		if n.Kind() == "ERROR" {
			l.statements(n)
		}
		return
	}
	declare := l.Declare
	if hoisted {
		declare = l.Hoist
	}
	name := n.Get("name")
	if value := n.Get("value"); value.Exists() {
		l.bind(name, l.expr(value), n.End(), declare)
	} else {
		l.Add(declare(name.Start(), name.Text()), l.Text(ir.Scalar, n.Start(), "undefined"), n.End())
	}
	for child := range n.Children {
		if child.Kind() == "ERROR" {
			l.statements(child)
		}
	}
}

// bind assigns value to a name, a member or a destructuring pattern.
func (l *lowerer) bind(pattern syntax.Node, value *ir.Node, from uint32, name binder) {
	switch pattern.Kind() {
	case "identifier", "shorthand_property_identifier_pattern":
		l.Assign(name(pattern.Start(), pattern.Text()), value, from)
	case "assignment_pattern", "object_assignment_pattern":
		l.bind(pattern.Get("left"), l.Node(ir.Either, value.Pos, value, l.expr(pattern.Get("right"))), from, name)
	case "rest_pattern":
		l.bind(pattern.First(), value, from, name)
	case "object_pattern":
		for part := range pattern.Children {
			switch part.Kind() {
			case "pair_pattern":
				l.bind(part.Get("value"), l.Field(value, l.key(part.Get("key"))), from, name)
			case "object_assignment_pattern":
				l.bind(part, l.Field(value, part.Get("left").Text()), from, name)
			case "rest_pattern":
				l.bind(part, value, from, name)
			default:
				l.bind(part, l.Field(value, part.Text()), from, name)
			}
		}
	case "array_pattern":
		l.bindArray(pattern, value, from, name)
	default:
		target := l.expr(pattern)
		if target.Op == ir.Name && target.Text == "exports" {
			l.Add(target, value, 0) // module.exports = …
		} else {
			l.Assign(target, value, from)
		}
	}
}

func (l *lowerer) bindArray(pattern syntax.Node, value *ir.Node, from uint32, name binder) {
	index, previous := 0, pattern.Start()
	for part := range pattern.Children {
		// Holes, as in [, second], have no node.
		index += strings.Count(pattern.Text()[previous-pattern.Start():part.Start()-pattern.Start()], ",")
		previous = part.End()
		if part.Kind() == "rest_pattern" {
			l.bind(part, l.Node(ir.List, part.Start(), l.Node(ir.Spread, part.Start(), value)), from, name)
		} else {
			l.bind(part, l.Item(value, index), from, name)
		}
	}
}

func (l *lowerer) ifStatement(n syntax.Node) {
	test, then := l.expr(n.Get("condition")), n.Get("consequence")
	l.Given(test, ir.True, then.Start(), then.End(), func() { l.statement(then) })
	otherwise := ir.GoesOn
	for child := range n.Children {
		if child.Role() == "alternative" {
			l.Given(test, ir.False, child.Start(), child.End(), func() { l.statement(child) })
			otherwise = exitOf(child.Last())
		} else if child.Kind() == "ERROR" {
			l.branch(child)
		}
	}
	l.After(test, exitOf(then), otherwise, n.End())
}

func exitOf(n syntax.Node) ir.Exit {
	if n.Kind() == "statement_block" {
		n = n.Last()
	}
	switch n.Kind() {
	case "continue_statement":
		return ir.Continues
	case "return_statement":
		return ir.Returns
	case "throw_statement":
		return ir.Throws
	}
	return ir.GoesOn
}

func (l *lowerer) forIn(n syntax.Node) {
	collection := l.expr(n.Get("right"))
	item := l.Field(collection, ir.AnyKey)
	if n.Get("operator").Kind() == "in" {
		item = l.Node(ir.Keys, collection.Pos, collection)
	}
	name := l.Declare
	switch n.Get("kind").Kind() {
	case "":
		name = l.Name
	case "var":
		name = l.Hoist
	}
	l.Loop(n.Get("right").End(), n.End(), func() {
		l.bind(n.Get("left"), item, n.Get("body").Start(), name)
		l.statement(n.Get("body"))
	})
}

func (l *lowerer) try(n syntax.Node) {
	handler, finalizer := n.Get("handler"), n.Get("finalizer")
	if exitOf(handler.Get("body")) != ir.GoesOn && !finalizer.Exists() {
		l.Attempt(handler.Start(), handler.End(), func() { l.statement(n.Get("body")) })
	} else {
		l.branch(n.Get("body"))
	}
	l.Branch(handler.End(), func() {
		l.Scope(func() {
			if caught := handler.Get("parameter"); caught.Exists() {
				l.bind(caught, l.Node(ir.Unknown, caught.Start()), caught.End(), l.Declare)
			}
			l.statement(handler.Get("body"))
		})
	})
	l.statement(finalizer)
}

func (l *lowerer) enum(n syntax.Node) {
	members := l.Node(ir.Record, n.Start())
	for member := range n.Get("body").Children {
		name, value := member, l.Node(ir.Scalar, member.Start())
		if member.Kind() == "enum_assignment" {
			name, value = member.Get("name"), l.expr(member.Get("value"))
		}
		members.Kids = append(members.Kids, l.Entry(member.Start(), l.key(name), value))
	}
	l.Assign(l.Declare(n.Start(), n.Get("name").Text()), members, l.Func.Pos)
}
