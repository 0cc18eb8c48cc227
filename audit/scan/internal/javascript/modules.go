package javascript

import (
	"strings"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
	"github.com/spawnguard/spawnguard/audit/scan/internal/syntax"
)

func (l *lowerer) module(source syntax.Node) *ir.Node {
	return l.Import(source.Start(), l.key(source))
}

func (l *lowerer) importStatement(n syntax.Node) {
	bind := func(name syntax.Node, value *ir.Node) {
		l.Assign(l.Declare(name.Start(), name.Text()), value, 0)
	}
	clause := n.First()
	if clause.Kind() == "import_require_clause" {
		bind(clause.First(), l.module(clause.Get("source")))
		return
	}
	module := l.module(n.Get("source"))
	for part := range clause.Children {
		switch part.Kind() {
		case "identifier":
			// The default export of a CommonJS module is the module.
			bind(part, l.Node(ir.Either, part.Start(), l.Field(module, "default"), module))
		case "namespace_import":
			bind(part.First(), module)
		case "named_imports":
			for specifier := range part.Children {
				bind(specifier.Last(), l.Field(module, l.key(specifier.First())))
			}
		}
	}
}

func (l *lowerer) exportStatement(n syntax.Node) {
	var module *ir.Node
	if source := n.Get("source"); source.Exists() {
		module = l.module(source)
	}
	for part := range n.Children {
		switch {
		case part.Role() == "declaration":
			l.statement(part)
			l.exportDeclared(part, strings.Contains(n.Text()[:part.Start()-n.Start()], "default"))
		case part.Role() == "value":
			l.Export("default", l.expr(part))
		case part.Role() == "source":
			if part == n.First() { // export * from
				l.Add(l.Use(0, "", l.File.Exports), module, 0)
			}
		case part.Kind() == "namespace_export" && module != nil:
			l.Export(l.key(part.First()), module)
		case part.Kind() == "export_clause":
			for specifier := range part.Children {
				if name := l.key(specifier.First()); module != nil {
					l.Export(l.key(specifier.Last()), l.Field(module, name))
				} else {
					l.Export(l.key(specifier.Last()), l.Name(ir.EndOfFile, name))
				}
			}
		case part.Kind() == "decorator" || part.Kind() == "ERROR":
			l.statement(part)
		default: // TypeScript's export =
			l.Add(l.Use(0, "", l.File.Exports), l.expr(part), 0)
		}
	}
}

// exportDeclared exports the names that a declaration or a pattern declares.
func (l *lowerer) exportDeclared(n syntax.Node, asDefault bool) {
	switch n.Kind() {
	case "identifier", "type_identifier", "shorthand_property_identifier_pattern":
		exported := n.Text()
		if asDefault {
			exported = "default"
		}
		l.Export(exported, l.Name(ir.EndOfFile, n.Text()))
	case "lexical_declaration", "variable_declaration", "object_pattern", "array_pattern":
		for child := range n.Children {
			l.exportDeclared(child, false)
		}
	case "pair_pattern":
		l.exportDeclared(n.Get("value"), false)
	case "", "interface_declaration", "type_alias_declaration", "function_signature":
	default:
		l.exportDeclared(n.Get("name"), asDefault)
	}
}

// loaded returns the module that a call loads, or nil.
func (l *lowerer) loaded(pos uint32, callee *ir.Node, args []*ir.Node) *ir.Node {
	if len(args) == 0 {
		return nil
	}
	first := args[0]
	if first.Op == ir.Import && callee.Op == ir.Name && (len(args) == 1 || args[1].Op == ir.Scalar) && isInteropHelper(callee.Text) {
		return l.Node(ir.Either, pos, first, l.Node(ir.Record, pos, l.Entry(pos, "default", first)))
	}
	switch callee.Text {
	case "import", "require", "__require", "getBuiltinModule":
		return l.ImportNamed(pos, first, "/")
	}
	// A minifier renames require, but not what it is given.
	if len(args) == 1 && first.Op == ir.String && callee.Op != ir.Field && (strings.HasPrefix(first.Text, "node:") || first.Text == "child_process") {
		return l.Import(pos, first.Text)
	}
	return nil
}

// isInteropHelper reports whether a function that is handed a module looks like
// a compiler's: __importStar, _interopRequireDefault, or one minified.
func isInteropHelper(name string) bool {
	return strings.HasPrefix(name, "_") || len(name) <= 3
}

// A bundle tracks webpack's numbered modules: the load n(317) means the module
// that the entry 317: m => { m.exports = require("child_process") } names.
type bundle struct {
	externals map[string]string
	loads     []*ir.Node
}

func (l *lowerer) noteBundled(id string, fn syntax.Node) {
	if id == "" || id[0] < '0' || id[0] > '9' {
		return
	}
	for fn.Kind() == "parenthesized_expression" {
		fn = fn.First()
	}
	assignment := fn.Get("body").Last().First()
	source := assignment.Get("right").Get("arguments").First()
	if assignment.Get("left").Get("property").Text() == "exports" && source.Kind() == "string" {
		if l.externals == nil {
			l.externals = map[string]string{}
		}
		l.externals[id] = l.key(source)
	}
}

func (l *lowerer) noteLoad(call *ir.Node) {
	if len(call.Kids) == 2 && call.Kids[0].Op == ir.Name && call.Kids[1].Op == ir.Scalar {
		l.loads = append(l.loads, call)
	}
}

func (l *lowerer) linkBundle() {
	for _, call := range l.loads {
		if module, ok := l.externals[call.Kids[1].Text]; ok {
			call.Kids[0] = l.Function(call.Pos, "", func() { l.Return(l.Import(call.Pos, module)) })
		}
	}
}
