package javascript

import (
	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
	"github.com/spawnguard/spawnguard/audit/scan/internal/syntax"
)

func (l *lowerer) expr(n syntax.Node) *ir.Node {
	pos := n.Start()
	switch n.Kind() {
	case "identifier":
		if n.Text() == "arguments" && l.Func.Outer != nil {
			return l.arguments(pos)
		}
		return l.Name(pos, n.Text())
	case "import", "meta_property":
		return l.Text(ir.Name, pos, n.Text())
	case "this":
		if l.this == nil {
			return l.Node(ir.Unknown, pos)
		}
		return l.Use(pos, "this", l.this)
	case "super":
		if l.class == nil {
			return l.Node(ir.Unknown, pos)
		}
		return l.Node(ir.Either, pos, l.class.Kids...)
	case "number", "true", "false", "null", "undefined":
		return l.Text(ir.Scalar, pos, n.Text())
	case "regex":
		return l.Text(ir.Regexp, pos, n.Text())
	case "string", "template_string":
		return l.text(n)
	case "member_expression":
		object, name := n.Get("object"), n.Get("property").Text()
		if name == "exports" && object.Text() == "module" {
			return l.Name(pos, "exports")
		}
		return l.Text(ir.Field, pos, name, l.expr(object))
	case "subscript_expression":
		return l.Index(l.expr(n.Get("object")), l.expr(n.Get("index")))
	case "call_expression":
		return l.call(n, n.Get("function"))
	case "new_expression":
		return l.call(n, n.Get("constructor"))
	case "parenthesized_expression", "sequence_expression", "await_expression", "template_substitution", "non_null_expression", "type_assertion":
		var last *ir.Node
		for child := range n.Children {
			if child.Kind() != "type_annotation" {
				last = l.expr(child)
			}
		}
		if last != nil {
			return last
		}
	case "as_expression", "satisfies_expression", "instantiation_expression":
		return l.expr(n.First())
	case "binary_expression":
		return l.binary(n)
	case "unary_expression":
		return l.unary(n)
	case "update_expression":
		l.expr(n.Get("argument"))
		return l.Node(ir.Scalar, pos)
	case "ternary_expression":
		test := l.expr(n.Get("condition"))
		return l.Node(ir.Either, pos, l.given(test, ir.True, n.Get("consequence")), l.given(test, ir.False, n.Get("alternative")))
	case "assignment_expression":
		value := l.expr(n.Get("right"))
		l.bind(n.Get("left"), value, n.End(), l.Name)
		return l.Node(ir.Either, pos, value)
	case "augmented_assignment_expression":
		return l.augmented(n)
	case "array":
		return l.Node(ir.List, pos, l.exprs(nil, n)...)
	case "spread_element":
		return l.Node(ir.Spread, pos, l.expr(n.First()))
	case "object":
		return l.object(n)
	case "arrow_function":
		return l.function(n, l.this)
	case "function_expression", "generator_function", "method_definition":
		return l.function(n, nil)
	case "class":
		return l.classOf(n)
	case "yield_expression":
		return l.Node(ir.Either, pos, l.exprs(nil, n)...)
	case "type_annotation", "type_arguments", "type_parameters":
	default:
		l.statements(n)
	}
	return l.Node(ir.Unknown, pos)
}

// exprs appends the children of n to list.
func (l *lowerer) exprs(list []*ir.Node, n syntax.Node) []*ir.Node {
	for child := range n.Children {
		list = append(list, l.expr(child))
	}
	return list
}

// given lowers an operand that is only evaluated on one outcome of a test.
func (l *lowerer) given(test *ir.Node, outcome ir.Outcome, n syntax.Node) (value *ir.Node) {
	l.Given(test, outcome, n.Start(), n.End(), func() { value = l.expr(n) })
	return value
}

func (l *lowerer) text(n syntax.Node) *ir.Node {
	source := n.Text()
	literal := func(from, to uint32) *ir.Node {
		from, to = from-n.Start(), to-n.Start()
		return l.Text(ir.String, n.Start(), ir.Unescape(source[min(from, to):to]))
	}
	if len(source) < 2 {
		return l.Node(ir.Unknown, n.Start())
	}
	var parts []*ir.Node
	next := n.Start() + 1
	for child := range n.Children {
		if child.Kind() == "template_substitution" {
			parts = append(parts, literal(next, child.Start()), l.expr(child))
			next = child.End()
		}
	}
	last := literal(next, n.End()-1)
	if parts == nil {
		return last
	}
	return l.Node(ir.Concat, n.Start(), append(parts, last)...).With(ir.Template)
}

func (l *lowerer) binary(n syntax.Node) *ir.Node {
	left := l.expr(n.Get("left"))
	operator, right := n.Get("operator").Kind(), n.Get("right")
	switch operator {
	case "+":
		return l.Concat(left, l.expr(right))
	case "||", "??":
		return l.Node(ir.Or, n.Start(), left, l.given(left, ir.False, right))
	case "&&":
		return l.Node(ir.And, n.Start(), left, l.given(left, ir.True, right))
	}
	return l.Compare(left, operator, l.expr(right))
}

func (l *lowerer) unary(n syntax.Node) *ir.Node {
	operand := l.expr(n.Get("argument"))
	switch n.Text() { // how minifiers write constants
	case "!0":
		return l.Text(ir.Scalar, n.Start(), "true")
	case "!1":
		return l.Text(ir.Scalar, n.Start(), "false")
	case "void 0":
		return l.Text(ir.Scalar, n.Start(), "undefined")
	}
	switch n.Get("operator").Kind() {
	case "!":
		return l.Not(n.Start(), operand)
	case "typeof":
		return l.Node(ir.TypeOf, n.Start(), operand)
	}
	return l.Node(ir.Scalar, n.Start())
}

func (l *lowerer) augmented(n syntax.Node) *ir.Node {
	target, value := l.expr(n.Get("left")), l.expr(n.Get("right"))
	switch n.Get("operator").Kind() {
	case "+=":
		return l.Node(ir.Either, n.Start(), l.Extend(target, value, n.End()))
	case "||=", "&&=", "??=":
		l.Add(target, value, n.End())
		return l.Node(ir.Either, n.Start(), target, value)
	}
	return l.Node(ir.Scalar, n.Start())
}
