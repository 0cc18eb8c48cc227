package python

import (
	"slices"
	"strconv"
	"strings"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
	"github.com/spawnguard/spawnguard/audit/scan/internal/syntax"
)

func (l *lowerer) expr(n syntax.Node) *ir.Node {
	pos := n.Start()
	switch n.Kind() {
	case "identifier":
		return l.Name(pos, n.Text())
	case "integer", "float":
		return l.Text(ir.Scalar, pos, n.Text())
	case "true", "false":
		return l.Text(ir.Scalar, pos, n.Kind())
	case "none":
		return l.Text(ir.Scalar, pos, "null")
	case "string", "concatenated_string":
		return l.text(n)
	case "attribute":
		return l.Text(ir.Field, pos, n.Get("attribute").Text(), l.expr(n.Get("object")))
	case "subscript":
		value, key := l.expr(n.Get("value")), l.expr(n.Get("subscript"))
		if n.Get("subscript").Kind() == "slice" {
			return l.Node(ir.List, pos, l.Node(ir.Spread, pos, value))
		}
		return l.Index(value, key)
	case "call":
		return l.call(n)
	case "parenthesized_expression", "await":
		return l.expr(n.First())
	case "binary_operator":
		return l.binary(n)
	case "boolean_operator":
		left := l.expr(n.Get("left"))
		if n.Get("operator").Kind() == "and" {
			return l.Node(ir.And, pos, left, l.given(left, ir.True, n.Get("right")))
		}
		return l.Node(ir.Or, pos, left, l.given(left, ir.False, n.Get("right")))
	case "conditional_expression":
		if parts := slices.Collect(n.Children); len(parts) == 3 {
			test := l.expr(parts[1])
			return l.Node(ir.Either, pos, l.given(test, ir.True, parts[0]), l.given(test, ir.False, parts[2]))
		}
		return l.Node(ir.Either, pos, l.exprs(nil, n)...)
	case "not_operator":
		return l.Not(pos, l.expr(n.Get("argument")))
	case "comparison_operator":
		if parts := slices.Collect(n.Children); len(parts) == 3 {
			return l.Compare(l.operand(parts[0]), parts[1].Kind(), l.expr(parts[2]))
		}
		fallthrough
	case "unary_operator":
		l.statements(n)
		return l.Node(ir.Scalar, pos)
	case "assignment", "named_expression", "as_pattern":
		return l.assignment(n)
	case "augmented_assignment":
		return l.augmented(n)
	case "list", "tuple", "set", "expression_list":
		return l.Node(ir.List, pos, l.exprs(nil, n)...)
	case "dictionary":
		return l.Node(ir.Record, pos, l.exprs(nil, n)...)
	case "pair":
		key := l.expr(n.Get("key"))
		if key.Op != ir.String && key.Op != ir.Scalar {
			return l.Entry(pos, ir.AnyKey, l.expr(n.Get("value")))
		}
		return l.Entry(pos, key.Text, l.expr(n.Get("value")))
	case "keyword_argument":
		return l.Entry(pos, n.Get("name").Text(), l.expr(n.Get("value")))
	case "list_splat":
		return l.Node(ir.Spread, pos, l.expr(n.First()))
	case "dictionary_splat":
		return l.Node(ir.Spread, pos, l.expr(n.First())).With(ir.Keywords)
	case "list_comprehension", "set_comprehension", "generator_expression", "dictionary_comprehension":
		return l.comprehension(n)
	case "lambda":
		return l.function(n, false)
	case "yield":
		l.Return(l.Node(ir.List, pos, l.expr(n.First())))
	default:
		l.statements(n)
	}
	return l.Node(ir.Unknown, pos)
}

// exprs appends the children of n to list.
func (l *lowerer) exprs(list []*ir.Node, n syntax.Node) []*ir.Node {
	for child := range n.Children {
		if child.Kind() != "line_continuation" {
			list = append(list, l.expr(child))
		}
	}
	return list
}

// given lowers an operand that is only evaluated on one outcome of a test.
func (l *lowerer) given(test *ir.Node, outcome ir.Outcome, n syntax.Node) (value *ir.Node) {
	l.Given(test, outcome, n.Start(), n.End(), func() { value = l.expr(n) })
	return value
}

// operand lowers one side of a comparison, where text[:1] stands for text[0].
func (l *lowerer) operand(n syntax.Node) *ir.Node {
	if n.Kind() == "subscript" && strings.TrimPrefix(n.Get("subscript").Text(), "0") == ":1" {
		return l.Item(l.expr(n.Get("value")), 0)
	}
	return l.expr(n)
}

func (l *lowerer) itemOf(collection syntax.Node) *ir.Node {
	return l.Field(l.expr(collection), ir.AnyKey)
}

func (l *lowerer) assignment(n syntax.Node) *ir.Node {
	left, right := n.First(), n.Last()
	if n.Kind() == "as_pattern" {
		left, right = right, left
	}
	var value *ir.Node
	if right.Role() != "type" {
		value = l.expr(right)
	} else if value = l.annotation(right); l.members == nil || value == nil || value.Op != ir.Scalar {
		return l.Node(ir.Unknown, n.Start())
	}
	l.bind(left, value, n.End(), l.target)
	return l.Node(ir.Either, n.Start(), value)
}

func (l *lowerer) augmented(n syntax.Node) *ir.Node {
	target, value := l.expr(n.Get("left")), l.expr(n.Get("right"))
	if n.Get("operator").Kind() == "+=" {
		l.Extend(target, value, n.End())
	} else {
		l.Add(target, value, n.End())
	}
	return l.Node(ir.Unknown, n.Start())
}

func (l *lowerer) binary(n syntax.Node) *ir.Node {
	left, right := l.expr(n.Get("left")), l.expr(n.Get("right"))
	switch n.Get("operator").Kind() {
	case "+", "/", "*": // strings, paths and repetition
		return l.Concat(left, right)
	case "%":
		if right.Op == ir.List {
			return l.Printf(left, right.Kids)
		}
		return l.Printf(left, []*ir.Node{right})
	case "|":
		return l.Node(ir.Either, n.Start(), left, right)
	}
	return l.Node(ir.Scalar, n.Start())
}

func (l *lowerer) comprehension(n syntax.Node) *ir.Node {
	var body *ir.Node
	l.Scope(func() {
		for clause := range n.Children {
			switch {
			case clause.Kind() == "for_in_clause":
				l.bind(clause.Get("left"), l.itemOf(clause.Get("right")), n.Start(), l.Declare)
			case clause.Role() != "body":
				l.statement(clause)
			}
		}
		body = l.expr(n.Get("body"))
	})
	if body.Op == ir.Entry {
		return l.Node(ir.Record, n.Start(), body)
	}
	return l.Repeated(n.Start(), body)
}

func (l *lowerer) text(n syntax.Node) *ir.Node {
	joined := l.Node(ir.Concat, n.Start()).With(ir.Template)
	var literal strings.Builder
	flush := func() *ir.Node {
		defer literal.Reset()
		return l.Text(ir.String, n.Start(), literal.String())
	}
	add := func(piece syntax.Node) {
		raw := strings.ContainsAny(piece.First().Text(), "rR")
		for part := range piece.Children {
			switch {
			case part.Kind() == "string_content" && raw:
				literal.WriteString(part.Text())
			case part.Kind() == "string_content":
				literal.WriteString(ir.Unescape(part.Text()))
			case part.Kind() == "interpolation":
				value := l.expr(part.Get("expression"))
				if isNumberFormat(part.Get("format_specifier").Text()) {
					value = l.Node(ir.Scalar, value.Pos)
				}
				joined.Kids = append(joined.Kids, flush(), value)
			}
		}
	}
	if n.Kind() == "string" {
		add(n)
	} else {
		for piece := range n.Children {
			add(piece)
		}
	}
	if joined.Kids == nil {
		return flush()
	}
	joined.Kids = append(joined.Kids, flush())
	return joined
}

// isNumberFormat reports whether a format specifier such as :d refuses strings.
func isNumberFormat(spec string) bool {
	return spec != "" && strings.ContainsRune("dfgeoxXb", rune(spec[len(spec)-1]))
}

// format lowers "…{}…".format(args), or returns nil if it cannot pair them up.
func (l *lowerer) format(template *ir.Node, args []*ir.Node) *ir.Node {
	joined := l.Node(ir.Concat, template.Pos).With(ir.Template)
	byName := map[string]*ir.Node{}
	for i, arg := range args {
		if arg.Op == ir.Entry {
			byName[arg.Text] = arg.Kids[0]
		} else if arg.Op != ir.Spread {
			byName[strconv.Itoa(i)] = arg
		}
	}
	rest := strings.NewReplacer("{{", "", "}}", "").Replace(template.Text)
	for next := 0; ; next++ {
		text, field, found := strings.Cut(rest, "{")
		joined.Kids = append(joined.Kids, l.Text(ir.String, template.Pos, text))
		if !found {
			return joined
		}
		field, rest, _ = strings.Cut(field, "}")
		name, spec, _ := strings.Cut(field, ":")
		if name == "" {
			name = strconv.Itoa(next)
		}
		if byName[name] == nil {
			return nil
		}
		if !isNumberFormat(spec) {
			joined.Kids = append(joined.Kids, byName[name])
		}
	}
}
