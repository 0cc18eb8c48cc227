package ir

// An Exit is the way in which a block ends. Later ones leave more behind.
type Exit uint8

// The exits.
const (
	GoesOn Exit = iota
	Continues
	Returns
	Throws
)

// A Check is a test whose outcome is known in a stretch of source.
type Check struct {
	Stretch
	Test    *Node
	Outcome Outcome
	// Otherwise is what happens on the other outcome, if the stretch comes after that.
	Otherwise Exit
	// Beyond is where the source ends that follows the stretch, if that is a branch.
	Beyond uint32
}

// An Outcome is how a test came out.
type Outcome uint8

// The outcomes.
const (
	False Outcome = iota
	True
	Returned // the test is a call that did not throw
)

// Opposite returns False for True, and True for False.
func (o Outcome) Opposite() Outcome { return True - o }

// Assume records a test's outcome, from the offset from to the end of the branch.
func (b *Builder) Assume(test *Node, outcome Outcome, from uint32, otherwise Exit) {
	b.Func.Checks = append(b.Func.Checks, Check{Stretch{from, b.until, b.handlers}, test, outcome, otherwise, 0})
}

// Given runs body for source that only runs on one outcome of a test.
func (b *Builder) Given(test *Node, outcome Outcome, start, end uint32, body func()) {
	b.Func.Checks = append(b.Func.Checks, Check{Stretch{start, end, b.handlers}, test, outcome, GoesOn, b.until})
	b.Branch(end, body)
}

// After records what is known after an if statement, from how its branches end.
func (b *Builder) After(test *Node, then, otherwise Exit, end uint32) {
	if then != GoesOn {
		b.Assume(test, False, end, then)
	}
	if otherwise != GoesOn {
		b.Assume(test, True, end, otherwise)
	}
}

// Discard records an expression that is a statement. A call may be made in order to throw.
func (b *Builder) Discard(value *Node, end uint32) {
	if value.Op == Call && len(value.Kids) > 1 {
		b.Assume(value, Returned, end, Throws)
	}
}

// Leave records a place where the function returns with no value.
func (b *Builder) Leave(pos uint32) { b.Func.Leaves = append(b.Func.Leaves, pos) }

// End records how the function's body ends.
func (b *Builder) End(exit Exit) {
	if exit == GoesOn {
		b.Leave(EndOfFile)
	}
}

// outliveLoop keeps the checks, from first on, that every round of a loop had to pass.
func (b *Builder) outliveLoop(first int, end uint32) {
	for _, check := range b.Func.Checks[first:] {
		if check.Until == end && check.Otherwise >= Returns {
			b.Assume(check.Test, check.Outcome, end, check.Otherwise)
		}
	}
}

// Not negates a test.
func (b *Builder) Not(pos uint32, test *Node) *Node { return b.Node(Not, pos, test) }

// Compare lowers a binary operator whose result is a boolean or a number.
func (b *Builder) Compare(left *Node, operator string, right *Node) *Node {
	switch operator {
	case "==", "===", "is":
		return b.Node(Equal, left.Pos, left, right)
	case "!=", "!==", "is not":
		return b.Not(left.Pos, b.Node(Equal, left.Pos, left, right))
	case "in":
		return b.Node(In, left.Pos, left, right)
	case "not in":
		return b.Not(left.Pos, b.Node(In, left.Pos, left, right))
	case ">":
		// A length above zero says what the value's own truth does.
		if right.Text == "0" && left.Op == Field && left.Text == "length" {
			return b.Not(left.Pos, b.Not(left.Pos, left.Kids[0]))
		} else if right.Text == "0" && left.Op == Call && left.Kids[0].Text == "len" && len(left.Kids) == 2 {
			return b.Not(left.Pos, b.Not(left.Pos, left.Kids[1]))
		}
	}
	return b.Node(Scalar, left.Pos)
}
