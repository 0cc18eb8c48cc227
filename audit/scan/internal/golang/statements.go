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
		l.expr(s.X)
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
		} else { // a zero value, or the ok of v, ok :=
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
	case 1:
		l.Return(results[0])
	default:
		l.Return(l.Node(ir.Results, pos, results...))
	}
}

func (l *lowerer) ifStatement(s *ast.IfStmt) {
	l.statement(s.Init)
	ifTrue, ifFalse := l.condition(s.Cond)
	l.branch(s.Body, func() {
		for _, test := range ifTrue {
			l.Assume(test, l.at(s.Body.Pos()))
		}
		l.statements(s.Body.List)
	})
	if len(s.Body.List) > 0 {
		if _, leaves := s.Body.List[len(s.Body.List)-1].(*ast.ReturnStmt); leaves {
			for _, test := range ifFalse {
				l.Assume(test, l.at(s.Body.End()))
			}
		}
	}
	if s.Else != nil {
		l.branch(s.Else, func() { l.statement(s.Else) })
	}
}

// condition lowers a test, and returns the parts of it that are known to hold
// when it is true and when it is false.
func (l *lowerer) condition(expr ast.Expr) (ifTrue, ifFalse []*ir.Node) {
	switch e := ast.Unparen(expr).(type) {
	case *ast.UnaryExpr:
		ifFalse, ifTrue = l.condition(e.X)
		return ifTrue, ifFalse
	case *ast.BinaryExpr:
		leftTrue, leftFalse := l.condition(e.X)
		ifTrue, ifFalse = l.condition(e.Y)
		switch e.Op {
		case token.LAND:
			return append(leftTrue, ifTrue...), nil
		case token.LOR:
			return nil, append(leftFalse, ifFalse...)
		}
		return nil, nil
	}
	return []*ir.Node{l.expr(expr)}, nil
}
