package flow

import (
	"slices"
	"strconv"
	"strings"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
)

// An inquiry asks whether the tests that a program has made leave one value
// harmless for a goal.
type inquiry struct {
	tracer  *tracer
	goal    goal
	subject place
	steps   int
}

const inquirySteps = 2000

type inquiryKey struct {
	goal  goal
	name  *ir.Node
	path  path
	frame *frame
}

// checked reports whether a variable, or the member that is being read of it, has
// passed a check by the time that it is used.
func (t *tracer) checked(g goal, name *ir.Node, s state) bool {
	key := inquiryKey{g, name, s.path, s.frame}
	answer, known := t.answers[key]
	if known {
		return answer
	}
	t.answers[key] = false // for a check that leads back here
	q := &inquiry{t, g, placeOf(name, s.path, nil), inquirySteps}
	switch q.subject.root.Op {
	case ir.String, ir.Scalar, ir.Function, ir.Class:
		return false
	}
	// The questions on the way must leave no mark on the walk that asked.
	steps, crossed := t.steps, t.crossed
	t.steps = bodySteps
	for fn, pos := name.In, name.Pos; fn != nil && !answer; fn, pos = fn.Outer, fn.Pos {
		answer = q.provenAt(fn, pos, nil)
		if name.Var != nil && fn == name.Var.Owner {
			break
		}
	}
	t.steps, t.crossed, t.answers[key] = steps, crossed, answer
	return answer
}

// provenAt reports whether the checks that hold at a position are enough.
func (q *inquiry) provenAt(fn *ir.Func, pos uint32, f *frame) bool {
	for _, check := range slices.Backward(fn.Checks) {
		switch {
		case q.steps < 0:
			return false
		case check.Holds(pos):
			if q.proves(check.Test, check.Outcome, f) {
				return true
			}
		case check.Until <= pos && pos < check.Beyond: // if (ref) validate(ref)
			if q.proves(check.Test, check.Outcome.Opposite(), f) && q.provenAt(fn, check.Until-1, f) {
				return true
			}
		}
	}
	return false
}

// proves reports whether one outcome of a test leaves the subject harmless.
func (q *inquiry) proves(test *ir.Node, outcome ir.Outcome, f *frame) bool {
	if q.steps--; q.steps < 0 {
		return false
	}
	if outcome == ir.False && q.isSubject(q.viewOf(test, f)) {
		return true // it is empty
	}
	p := placeOf(test, "", f)
	test, f = p.root, p.frame
	if test.Op == ir.Call {
		return p.path == "" && q.provenByLibrary(test, outcome, f) || q.provenByCallee(p, outcome)
	} else if p.path != "" || outcome == ir.Returned && test.Op != ir.Name {
		return false
	}
	switch test.Op {
	case ir.Name: // Go assigns to one err again and again
		if v := test.Var; v != nil && test.In.File.Language == ir.Go {
			latest := lastOverwrite(v, test.In, test.Pos)
			return latest != nil && !slices.ContainsFunc(v.Defs, func(def *ir.Def) bool { return def.From > latest.From && def.From <= test.Pos }) &&
				q.proves(latest.Value, outcome, f)
		}
	case ir.Not:
		return q.proves(test.Kids[0], outcome.Opposite(), f)
	case ir.And, ir.Or:
		left := q.proves(test.Kids[0], outcome, f)
		if bothKnown := (test.Op == ir.And) == (outcome == ir.True); bothKnown == left {
			return left
		}
		return q.proves(test.Kids[1], outcome, f)
	case ir.Equal:
		return q.provenByEquality(test.Kids[0], test.Kids[1], outcome, f) || q.provenByEquality(test.Kids[1], test.Kids[0], outcome, f)
	case ir.In:
		return q.provenByMembership(test.Kids[0], test.Kids[1], outcome, f)
	}
	return false
}

// provenByCallee looks into a validating function: each way out of it that gives
// the outcome must have checked the subject.
func (q *inquiry) provenByCallee(result place, outcome ir.Outcome) bool {
	call := result.root
	if !slices.ContainsFunc(call.Args(), func(arg *ir.Node) bool { return q.viewOf(arg, result.frame) != unrelated }) {
		return false
	}
	callees := q.tracer.callees(call, result.frame)
	if len(callees) == 0 {
		for _, method := range q.tracer.methodsLike(call) {
			callees = append(callees, origin{node: &ir.Node{Op: ir.Function, In: method}})
		}
	}
	key, _ := result.path.head()
	return all(callees, func(o origin) bool {
		return o.is(ir.Function) && q.provenOnReturn(into(call, o.node.In, o.frame, result.frame), key, outcome)
	})
}

func (q *inquiry) provenOnReturn(f *frame, key string, outcome ir.Outcome) bool {
	if f == nil {
		return false
	}
	proven := false
	for _, returned := range f.fn.Returns {
		value := memberWritten(returned, key)
		switch {
		case !mayGive(value, outcome):
		case q.provenAt(f.fn, returned.Pos, f) || q.proves(value, outcome, f):
			proven = true
		case outcome != ir.Returned || f.fn.File.Language != ir.Go || value.Op == ir.Scalar: // else it is an error
			return false
		}
	}
	if outcome == ir.True || len(f.fn.Leaves) == 0 {
		return proven
	}
	return all(f.fn.Leaves, func(pos uint32) bool { return q.provenAt(f.fn, pos, f) })
}

// memberWritten returns a member of a result, if it is spelled out.
func memberWritten(result *ir.Node, key string) *ir.Node {
	index, _ := strconv.Atoi(strings.TrimPrefix(key, ir.ResultKey))
	for i, kid := range result.Kids {
		if result.Op == ir.Record && kid.Op == ir.Entry && kid.Text == key {
			return kid.Kids[0]
		} else if (result.Op == ir.Results || result.Op == ir.List && key != "") && i == index {
			return kid
		}
	}
	if key != "" {
		return member(result, key)
	}
	return result
}

func mayGive(value *ir.Node, outcome ir.Outcome) bool {
	if outcome == ir.Returned || !isLiteral(value) && value.Op != ir.Concat && value.Op != ir.Record {
		return true
	}
	return isOn(origin{node: value}) == (outcome == ir.True)
}
