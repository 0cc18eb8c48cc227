package ir

import (
	"slices"
	"strconv"
	"strings"
)

// Idioms that several languages share, written in terms of plainer nodes.

// Concat joins two values, keeping a chain of additions flat.
func (b *Builder) Concat(left, right *Node) *Node {
	if left.Op == Concat && !left.Is(Template) {
		left.Kids = append(left.Kids, right)
		return left
	}
	return b.Node(Concat, left.Pos, left, right)
}

// Extend lowers target += value.
func (b *Builder) Extend(target, value *Node, from uint32) *Node {
	sum := b.Node(Concat, target.Pos, target, value)
	b.Assign(target, sum, from)
	return sum
}

// Printf lowers a format with % verbs.
func (b *Builder) Printf(format *Node, args []*Node) *Node {
	if format.Op != String {
		return b.Node(Concat, format.Pos, append([]*Node{format}, args...)...).With(Template)
	}
	joined := b.Node(Concat, format.Pos).With(Template)
	// With these, verbs and arguments no longer pair up in order.
	inOrder := !slices.ContainsFunc(args, func(arg *Node) bool { return arg.Op == Spread })
	for rest := format.Text; ; {
		text, spec, found := strings.Cut(rest, "%")
		joined.Kids = append(joined.Kids, b.Text(String, format.Pos, text))
		spec = strings.TrimLeft(spec, "+-# .0123456789")
		if !found || spec == "" {
			break
		}
		verb := spec[0]
		rest = spec[1:]
		inOrder = inOrder && !strings.ContainsRune("([*", rune(verb))
		if verb == '%' || !inOrder || len(args) == 0 {
			continue
		}
		if !strings.ContainsRune("dioxXeEfFgGt", rune(verb)) {
			joined.Kids = append(joined.Kids, args[0])
		}
		args = args[1:]
	}
	joined.Kids = append(joined.Kids, args...)
	return joined
}

// Callback makes the call that a library makes of fn on behalf of outer.
func (b *Builder) Callback(outer, fn *Node, args ...*Node) *Node {
	outer.With(Explained)
	return b.Call(fn.Pos, append([]*Node{fn}, args...)...).With(Implied)
}

// Partial makes the function that calls fn with bound before its own arguments.
func (b *Builder) Partial(fn *Node, bound []*Node) *Node {
	if len(bound) == 0 {
		return fn
	}
	return b.Function(fn.Pos, "", func() {
		named := slices.IndexFunc(bound, func(arg *Node) bool { return arg.Op == Entry || arg.Is(Keywords) })
		if named < 0 {
			named = len(bound)
		}
		rest := b.Node(Spread, fn.Pos, b.Param(fn.Pos, Parameter{Rest: true}))
		kids := slices.Concat([]*Node{fn}, bound[:named], []*Node{rest}, bound[named:])
		if b.File.Language == Python {
			kids = append(kids, b.Node(Spread, fn.Pos, b.Param(fn.Pos, Parameter{Keywords: true})).With(Keywords))
		}
		b.Return(b.Call(fn.Pos, kids...))
	})
}

// ImportNamed lowers the loading of a module by a name that is constant, or that
// starts with a constant that ends in separator. Otherwise it returns nil.
func (b *Builder) ImportNamed(pos uint32, name *Node, separator string) *Node {
	switch {
	case name.Op == String:
		return b.Import(pos, name.Text)
	case name.Op == Concat && name.Kids[0].Op == String && strings.HasSuffix(name.Kids[0].Text, separator):
		return b.Import(pos, name.Kids[0].Text+AnyKey)
	}
	return nil
}

// Unescape returns the text of a string literal's body. An escape that it does
// not know keeps its backslash, as in Python.
func Unescape(body string) string {
	if !strings.Contains(body, `\`) {
		return body
	}
	var text strings.Builder
	for {
		plain, escaped, found := strings.Cut(body, `\`)
		text.WriteString(plain)
		if !found {
			return text.String()
		}
		if r, _, rest, err := strconv.UnquoteChar(body[len(plain):], 0); err == nil {
			text.WriteRune(r)
			body = rest
		} else if escaped != "" && strings.ContainsRune("'\"`", rune(escaped[0])) {
			text.WriteByte(escaped[0])
			body = escaped[1:]
		} else {
			text.WriteByte('\\')
			body = escaped
		}
	}
}

// Repeated makes a list of any length, each of whose items is item.
func (b *Builder) Repeated(pos uint32, item *Node) *Node {
	return b.Node(List, pos, b.Node(Spread, pos, b.Node(List, pos, item)))
}

// IsGoNumber reports whether name is one of Go's numeric types, or bool.
func IsGoNumber(name string) bool {
	switch strings.TrimRight(name, "123468") {
	case "int", "uint", "float", "bool":
		return true
	}
	return false
}
