// Package golang lowers Go.
package golang

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/scanner"
	"go/token"
	"path"
	"strconv"
	"strings"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
)

// A Comment is a comment and the offset where it ends.
type Comment struct {
	Text string
	End  uint32
}

// A Parsed file is what Lower makes of Go source.
type Parsed struct {
	File       *ir.File
	Package    string
	Comments   []Comment
	FirstError int // the offset of the first syntax error, or -1
}

type lowerer struct {
	*ir.Builder
	imports map[string]string // path by local name
	shift   int               // what makes a token.Pos an offset
	results []*ir.Node        // the function's named results
}

const mode = parser.ParseComments | parser.SkipObjectResolution | parser.AllErrors

// Lower parses and lowers a file.
func Lower(path, source string) Parsed {
	l := &lowerer{Builder: ir.NewBuilder(path, ir.Go), imports: map[string]string{}, shift: -1}
	file, err := parser.ParseFile(token.NewFileSet(), "", source, mode)
	parsed := Parsed{Package: file.Name.Name, FirstError: -1}
	lower := func(file *ast.File) {
		for _, declaration := range file.Decls {
			l.declaration(declaration, l.Global)
		}
		for _, group := range file.Comments {
			for _, comment := range group.List {
				parsed.Comments = append(parsed.Comments, Comment{comment.Text, l.at(comment.End())})
			}
		}
	}
	var problems scanner.ErrorList
	if !errors.As(err, &problems) {
		lower(file)
	} else {
		parsed.FirstError = problems[0].Pos.Offset
		// The parser can lose everything after an unclosed bracket, so each
		// function is parsed on its own.
		for start := 0; start < len(source); {
			end := len(source)
			if next := strings.Index(source[start:], "\nfunc "); next >= 0 {
				end = start + next + 1
			}
			header := "package p;"
			if start == 0 {
				header = ""
			}
			piece, _ := parser.ParseFile(token.NewFileSet(), "", header+source[start:end], mode)
			l.shift = start - len(header) - 1
			lower(piece)
			start = end
		}
	}
	parsed.File = l.Finish()
	return parsed
}

func (l *lowerer) at(pos token.Pos) uint32 { return uint32(max(int(pos)+l.shift, 0)) }

func (l *lowerer) declaration(declaration ast.Decl, declare func(uint32, string) *ir.Node) {
	switch d := declaration.(type) {
	case *ast.FuncDecl:
		fn := l.function(d.Name.Name, d.Recv, d.Type, d.Body)
		if d.Recv != nil {
			l.File.Methods = append(l.File.Methods, fn.In)
		} else {
			l.Add(declare(fn.Pos, d.Name.Name), fn, 0)
		}
	case *ast.GenDecl:
		for _, spec := range d.Specs {
			switch s := spec.(type) {
			case *ast.ImportSpec:
				l.importSpec(s)
			case *ast.TypeSpec:
				l.Add(declare(l.at(s.Pos()), s.Name.Name), l.typeOf(s.Type), 0)
			case *ast.ValueSpec:
				for i, value := range l.values(s.Values, len(s.Names), l.at(s.Pos())) {
					l.Assign(declare(l.at(s.Names[i].Pos()), s.Names[i].Name), value, l.at(s.End()))
				}
			}
		}
	}
}

func (l *lowerer) importSpec(spec *ast.ImportSpec) {
	module, _ := strconv.Unquote(spec.Path.Value)
	name := path.Base(module)
	if _, err := strconv.Atoi(strings.TrimPrefix(name, "v")); err == nil {
		name = path.Base(path.Dir(module))
	}
	if spec.Name != nil {
		name = spec.Name.Name
	}
	l.imports[name], l.File.Imports = module, append(l.File.Imports, module)
	if name == "." {
		l.File.Wildcard = append(l.File.Wildcard, l.Import(l.at(spec.Pos()), module))
	}
}

// typeOf lowers a type: to a Scalar if it holds no text, to a Record of types
// if it is a struct, and otherwise to what it names.
func (l *lowerer) typeOf(expr ast.Expr) *ir.Node {
	pos := l.at(expr.Pos())
	switch t := expr.(type) {
	case *ast.StarExpr:
		return l.typeOf(t.X)
	case *ast.Ident:
		if ir.IsGoNumber(t.Name) {
			return l.Node(ir.Scalar, pos)
		}
		return l.expr(t)
	case *ast.SelectorExpr:
		return l.expr(t)
	case *ast.IndexExpr:
		return l.typeOf(t.X)
	case *ast.StructType:
		fields := l.Node(ir.Record, pos)
		for _, field := range t.Fields.List {
			fieldType := l.typeOf(field.Type)
			for _, name := range field.Names {
				fields.Kids = append(fields.Kids, l.Text(ir.Entry, pos, name.Name, fieldType))
			}
		}
		return fields
	}
	return l.Node(ir.Unknown, pos)
}

func (l *lowerer) function(name string, receiver *ast.FieldList, signature *ast.FuncType, body *ast.BlockStmt) *ir.Node {
	outer := l.results
	defer func() { l.results = outer }()
	l.results = nil
	start := l.at(signature.Pos())
	return l.Function(start, name, func() {
		if receiver != nil && len(receiver.List) == 1 && len(receiver.List[0].Names) == 1 {
			self := l.Node(ir.Param, l.at(receiver.Pos()))
			self.Index = ir.Receiver
			l.Func.Receiver = l.typeOf(receiver.List[0].Type)
			l.Assign(l.Declare(self.Pos, receiver.List[0].Names[0].Name), self, start)
		}
		l.parameters(signature.Params)
		if signature.Results != nil {
			for _, field := range signature.Results.List {
				for _, result := range field.Names {
					l.results = append(l.results, l.Declare(start, result.Name))
					l.Assign(l.results[len(l.results)-1], l.Node(ir.Scalar, start), start)
				}
			}
		}
		if body != nil {
			l.statements(body.List)
			l.End(exitOf(body))
		}
	})
}

func (l *lowerer) parameters(list *ast.FieldList) {
	if list == nil {
		return
	}
	types := make([]*ir.Node, len(list.List))
	for i, field := range list.List { // before any parameter hides a package
		types[i] = l.typeOf(field.Type)
	}
	fromClient := false
	for i, field := range list.List {
		// Both SDKs give a handler the request, and then perhaps its decoded arguments.
		if !fromClient && types[i].Op == ir.Field && strings.HasPrefix(types[i].Text, "CallTool") && !strings.HasPrefix(types[i].Text, "CallToolResult") {
			fromClient = true
		}
		_, variadic := field.Type.(*ast.Ellipsis)
		names := field.Names
		if len(names) == 0 {
			names = []*ast.Ident{{NamePos: field.Pos(), Name: "_"}}
		}
		for _, name := range names {
			local := l.Declare(l.at(name.Pos()), name.Name)
			value := l.Param(local.Pos, ir.Parameter{Name: name.Name, Local: local, Type: types[i], Rest: variadic})
			l.Assign(local, value, l.Func.Pos)
			if fromClient && len(l.Func.Params) > 1 {
				l.File.Requests = append(l.File.Requests, value)
			}
		}
	}
}
