package golang

import (
	"go/ast"
	"go/token"
	"strconv"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
)

func (l *lowerer) statements(list []ast.Stmt) {
	for _, statement := range list {
		l.statement(statement)
	}
}

func (l *lowerer) branch(n ast.Node, body func()) {
	l.Branch(l.at(n.End()), func() { l.Scope(body) })
}

func (l *lowerer) statement(statement ast.Stmt) {
	switch s := statement.(type) {
	case *ast.ExprStmt:
		l.Discard(l.expr(s.X), l.at(s.End()))
	case *ast.GoStmt:
		l.expr(s.Call)
	case *ast.DeferStmt:
		l.expr(s.Call)
	case *ast.SendStmt:
		l.Add(l.expr(s.Chan), l.expr(s.Value), 0)
	case *ast.DeclStmt:
		l.declaration(s.Decl, l.Declare)
	case *ast.AssignStmt:
		l.assignment(s)
	case *ast.ReturnStmt:
		l.returnStatement(s)
	case *ast.LabeledStmt:
		l.statement(s.Stmt)
	case *ast.BlockStmt:
		l.Scope(func() { l.statements(s.List) })
	case *ast.IfStmt:
		l.Scope(func() { l.ifStatement(s) })
	case *ast.SwitchStmt:
		l.Scope(func() {
			l.statement(s.Init)
			l.expr(s.Tag)
			l.statement(s.Body)
		})
	case *ast.TypeSwitchStmt:
		l.Scope(func() { l.statements([]ast.Stmt{s.Init, s.Assign, s.Body}) })
	case *ast.SelectStmt:
		l.statement(s.Body)
	case *ast.CaseClause:
		l.branch(s, func() {
			l.exprs(nil, s.List)
			l.statements(s.Body)
		})
	case *ast.CommClause:
		l.branch(s, func() {
			l.statement(s.Comm)
			l.statements(s.Body)
		})
	case *ast.ForStmt:
		l.Scope(func() {
			l.statement(s.Init)
			l.Loop(l.at(s.Pos()), l.at(s.End()), func() {
				l.expr(s.Cond)
				l.statement(s.Body)
				l.statement(s.Post)
			})
		})
	case *ast.RangeStmt:
		collection, start := l.expr(s.X), l.at(s.Body.Pos())
		l.Loop(start, l.at(s.End()), func() {
			l.Assign(l.target(s.Key, s.Tok), l.Node(ir.Keys, collection.Pos, collection), start)
			l.Assign(l.target(s.Value, s.Tok), l.Field(collection, ir.AnyKey), start)
			l.statement(s.Body)
		})
	}
}

func (l *lowerer) target(expr ast.Expr, operator token.Token) *ir.Node {
	if name, ok := expr.(*ast.Ident); ok && (operator == token.DEFINE || name.Name == "_") {
		return l.Declare(l.at(name.Pos()), name.Name)
	}
	return l.expr(expr)
}

// values lowers the right side of an assignment to count values.
func (l *lowerer) values(exprs []ast.Expr, count int, pos uint32) []*ir.Node {
	values := l.exprs(nil, exprs)
	for i := len(values); i < count; i++ {
		if len(exprs) == 1 && isCall(exprs[0]) {
			values = append(values, l.Field(values[0], ir.ResultKey+strconv.Itoa(i)))
		} else if len(exprs) == 1 && values[0].Op == ir.Field && len(values[0].Kids) == 2 { // _, ok := set[key]
			values = append(values, l.Compare(values[0].Kids[1], "in", values[0].Kids[0]))
		} else { // a zero value, or the ok of a type assertion
			values = append(values, l.Text(ir.Scalar, pos, "null"))
		}
	}
	return values[:count]
}

func isCall(expr ast.Expr) bool {
	_, ok := expr.(*ast.CallExpr)
	return ok
}

func (l *lowerer) assignment(s *ast.AssignStmt) {
	end := l.at(s.End())
	for i, value := range l.values(s.Rhs, len(s.Lhs), end) {
		switch target := l.target(s.Lhs[i], s.Tok); s.Tok {
		case token.ASSIGN, token.DEFINE:
			l.Assign(target, value, end)
		case token.ADD_ASSIGN:
			l.Extend(target, value, end)
		}
	}
}

func (l *lowerer) returnStatement(s *ast.ReturnStmt) {
	pos := l.at(s.Pos())
	results := l.exprs(nil, s.Results)
	if len(results) == 0 {
		for _, named := range l.results {
			results = append(results, l.Use(pos, named.Text, named.Var))
		}
	}
	switch len(results) {
	case 0:
		l.Leave(pos)
	case 1:
		l.Return(results[0])
	default:
		l.Return(l.Node(ir.Results, pos, results...))
	}
}

func (l *lowerer) ifStatement(s *ast.IfStmt) {
	l.statement(s.Init)
	test := l.expr(s.Cond)
	l.Given(test, ir.True, l.at(s.Body.Pos()), l.at(s.Body.End()), func() { l.statement(s.Body) })
	if s.Else != nil {
		l.Given(test, ir.False, l.at(s.Else.Pos()), l.at(s.Else.End()), func() { l.statement(s.Else) })
	}
	l.After(test, exitOf(s.Body), exitOf(s.Else), l.at(s.End()))
}

func exitOf(statement ast.Stmt) ir.Exit {
	switch s := statement.(type) {
	case *ast.BlockStmt:
		if len(s.List) > 0 {
			return exitOf(s.List[len(s.List)-1])
		}
	case *ast.BranchStmt:
		if s.Tok == token.CONTINUE {
			return ir.Continues
		}
	case *ast.ReturnStmt:
		return ir.Returns
	case *ast.ExprStmt:
		if call, ok := s.X.(*ast.CallExpr); ok {
			if name, ok := call.Fun.(*ast.Ident); ok && name.Name == "panic" {
				return ir.Throws
			}
		}
	}
	return ir.GoesOn
}
