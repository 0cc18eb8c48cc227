// Package python lowers Python.
package python

import (
	"strings"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
	"github.com/spawnguard/spawnguard/audit/scan/internal/syntax"
)

type lowerer struct {
	*ir.Builder
	frame
	class *ir.Node // the class that super() refers to
}

// A frame says where assignments to plain names go.
type frame struct {
	members *ir.Var           // in a class's body
	outer   map[string]string // "global_statement" or "nonlocal_statement", by name
}

// Lower lowers a parsed file.
func Lower(path string, tree *syntax.Tree) *ir.File {
	l := &lowerer{Builder: ir.NewBuilder(path, ir.Python)}
	l.statements(tree.Root())
	return l.Finish()
}

func (l *lowerer) statements(n syntax.Node) {
	for child := range n.Children {
		l.statement(child)
	}
}

func (l *lowerer) statement(n syntax.Node) {
	switch n.Kind() {
	case "":
	case "expression_statement":
		for child := range n.Children {
			l.Discard(l.expr(child), n.End())
		}
	case "block", "finally_clause", "with_statement", "with_clause", "ERROR":
		l.statements(n)
	case "else_clause", "except_clause":
		l.Branch(n.End(), func() { l.statements(n) })
	case "function_definition", "class_definition":
		l.definition(n, nil)
	case "decorated_definition":
		var decorators []*ir.Node
		for child := range n.Children {
			if child.Kind() == "decorator" {
				decorators = append(decorators, l.expr(child.First()))
			}
		}
		l.definition(n.Get("definition"), decorators)
	case "return_statement":
		if value := n.First(); value.Exists() {
			l.Return(l.expr(value))
		} else {
			l.Leave(n.Start())
		}
	case "if_statement":
		l.ifStatement(n)
	case "elif_clause":
		l.Branch(n.End(), func() { l.ifStatement(n) })
	case "assert_statement":
		l.Assume(l.expr(n.First()), ir.True, n.End(), ir.Throws)
	case "for_statement":
		item := l.itemOf(n.Get("right"))
		l.Loop(n.Get("right").End(), n.End(), func() {
			l.bind(n.Get("left"), item, n.Get("body").Start(), l.target)
			l.statement(n.Get("body"))
			l.statement(n.Get("alternative"))
		})
	case "while_statement":
		l.Loop(n.Start(), n.End(), func() { l.statements(n) })
	case "try_statement":
		l.try(n)
	case "match_statement":
		l.match(n)
	case "global_statement", "nonlocal_statement":
		if l.outer == nil {
			l.outer = map[string]string{}
		}
		for name := range n.Children {
			l.outer[name.Text()] = n.Kind()
		}
	case "import_statement", "import_from_statement":
		l.imports(n)
	default:
		l.expr(n)
	}
}

// target returns what an assignment to a plain name assigns to.
func (l *lowerer) target(pos uint32, name string) *ir.Node {
	switch {
	case l.members != nil:
		return l.Field(l.Use(pos, "self", l.members), name)
	case l.outer[name] == "global_statement":
		return l.Global(pos, name)
	case l.outer[name] == "nonlocal_statement":
		return l.Name(pos, name)
	}
	return l.Hoist(pos, name)
}

func (l *lowerer) bind(pattern syntax.Node, value *ir.Node, from uint32, name func(uint32, string) *ir.Node) {
	switch pattern.Kind() {
	case "identifier":
		l.Assign(name(pattern.Start(), pattern.Text()), value, from)
	case "as_pattern_target", "list_splat_pattern":
		l.bind(pattern.First(), value, from, name)
	case "pattern_list", "tuple_pattern", "list_pattern", "tuple", "list":
		index, counted := 0, true
		for part := range pattern.Children {
			if counted = counted && part.Kind() != "list_splat_pattern"; counted {
				l.bind(part, l.Item(value, index), from, name)
			} else {
				l.bind(part, value, from, name)
			}
			index++
		}
	default:
		l.Assign(l.expr(pattern), value, from)
	}
}

func (l *lowerer) ifStatement(n syntax.Node) {
	test, then := l.expr(n.Get("condition")), n.Get("consequence")
	l.Given(test, ir.True, then.Start(), then.End(), func() { l.statement(then) })
	otherwise := ir.GoesOn
	for child := range n.Children {
		if child.Role() == "alternative" || child.Kind() == "ERROR" {
			l.Given(test, ir.False, child.Start(), child.End(), func() { l.statement(child) })
		}
	}
	if first := n.Get("alternative"); first.Kind() == "else_clause" {
		otherwise = exitOf(first.Get("body"))
	}
	l.After(test, exitOf(then), otherwise, n.End())
}

func exitOf(block syntax.Node) ir.Exit {
	switch block.Last().Kind() {
	case "continue_statement":
		return ir.Continues
	case "return_statement":
		return ir.Returns
	case "raise_statement":
		return ir.Throws
	}
	return ir.GoesOn
}

func (l *lowerer) try(n syntax.Node) {
	body := n.Get("body")
	handlersEnd, handlersLeave := body.End(), true
	for clause := range n.Children {
		switch clause.Kind() {
		case "except_clause":
			handlersEnd, handlersLeave = clause.End(), handlersLeave && exitOf(clause.Last()) != ir.GoesOn
		case "finally_clause":
			handlersLeave = false
		}
	}
	if handlersLeave {
		l.Attempt(body.End(), handlersEnd, func() { l.statement(body) })
	} else {
		l.Branch(body.End(), func() { l.statement(body) })
	}
	for clause := range n.Children {
		if clause != body {
			l.statement(clause)
		}
	}
}

func (l *lowerer) match(n syntax.Node) {
	subject := l.expr(n.Get("subject"))
	for clause := range n.Get("body").Children {
		l.Branch(clause.End(), func() {
			for part := range clause.Children {
				if part.Kind() == "case_pattern" {
					l.capture(part, subject)
				} else {
					l.statement(part)
				}
			}
		})
	}
}

// capture binds the names that a case's pattern captures to part of subject.
func (l *lowerer) capture(pattern syntax.Node, subject *ir.Node) {
	switch pattern.Kind() {
	case "dotted_name", "splat_pattern":
		if name := pattern.First(); name.Exists() && name == pattern.Last() {
			l.Assign(l.target(name.Start(), name.Text()), l.Node(ir.Unknown, name.Start(), subject), name.End())
		}
	default:
		for part := range pattern.Children {
			if pattern.Kind() != "class_pattern" || part != pattern.First() {
				l.capture(part, subject)
			}
		}
	}
}

func (l *lowerer) imports(n syntax.Node) {
	from := n.Get("module_name")
	for part := range n.Children {
		if part.Kind() == "wildcard_import" {
			module := l.Import(part.Start(), from.Text())
			l.File.Wildcard = append(l.File.Wildcard, module)
			l.Add(l.Use(0, "", l.File.Exports), module, 0)
		}
		if part.Role() != "name" {
			continue
		}
		name, local := part.Text(), part.Text()
		if part.Kind() == "aliased_import" {
			name, local = part.Get("name").Text(), part.Get("alias").Text()
		} else if !from.Exists() { // import a.b binds a
			name, _, _ = strings.Cut(name, ".")
			local = name
		}
		var value *ir.Node
		if from.Exists() {
			value = l.Field(l.Import(part.Start(), from.Text()), name)
		} else {
			value = l.Import(part.Start(), name)
		}
		l.Assign(l.target(part.Start(), local), value, n.End())
	}
}
