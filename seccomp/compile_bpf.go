package seccomp

import (
	"math"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// code is a piece of a filter. None of its jumps leads further than just past it.
type code []unix.SockFilter

// Offsets in struct seccomp_data.
const (
	callOffset = 0
	archOffset = 4
	argsOffset = 16
)

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func give(a action) unix.SockFilter { return unix.SockFilter{Code: unix.BPF_RET, K: uint32(a)} }

func jump(test uint16, value uint32, yes, no int) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | test, K: value, Jt: uint8(yes), Jf: uint8(no)}
}

// branch chooses between two pieces, each of which ends the filter.
func branch(test uint16, value uint32, yes, no code) code {
	if len(no) <= math.MaxUint8 {
		return slices.Concat(code{jump(test, value, len(no), 0)}, no, yes)
	}
	return slices.Concat(code{jump(test, value, 0, 1), jump(unix.BPF_JA, uint32(len(no)), 0, 0)}, no, yes)
}

// search finds the span of the call whose number is loaded, by halving.
func search(spans []span) code {
	if len(spans) == 1 {
		return spans[0].code
	}
	half := len(spans) / 2
	return branch(unix.BPF_JGE, spans[half].first, search(spans[half:]), search(spans[:half]))
}

// comparison returns BPF's test for an operator, which may be its opposite.
func comparison(op specs.LinuxSeccompOperator) (test uint16, opposite, known bool) {
	switch op {
	case specs.OpEqualTo, specs.OpMaskedEqual, specs.OpNotEqual:
		return unix.BPF_JEQ, op == specs.OpNotEqual, true
	case specs.OpGreaterThan, specs.OpLessEqual:
		return unix.BPF_JGT, op == specs.OpLessEqual, true
	case specs.OpGreaterEqual, specs.OpLessThan:
		return unix.BPF_JGE, op == specs.OpLessThan, true
	}
	return 0, false, false
}

// provided runs then if the condition holds, and otherwise skips it. A rule has at
// most six conditions, so a short jump always reaches.
func provided(condition specs.LinuxSeccompArg, wide bool, then code) code {
	test, opposite, _ := comparison(condition.Op)
	yes, no := 0, len(then)
	if opposite {
		yes, no = no, yes
	}
	value := condition.Value
	if condition.Op == specs.OpMaskedEqual {
		value &= condition.ValueTwo
	}
	half := func(high uint32) code {
		loaded := code{load(argsOffset + 8*uint32(condition.Index) + 4*high)}
		if condition.Op == specs.OpMaskedEqual {
			loaded = append(loaded, unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND, K: uint32(condition.Value >> (32 * high))})
		}
		return loaded
	}
	low := append(half(0), jump(test, uint32(value), yes, no))
	if !wide {
		return slices.Concat(low, then)
	}
	// The low halves decide only if the high ones are equal.
	high := half(1)
	if test != unix.BPF_JEQ {
		high = append(high, jump(unix.BPF_JGT, uint32(value>>32), 1+len(low)+yes, 0))
	}
	return slices.Concat(high, code{jump(unix.BPF_JEQ, uint32(value>>32), 0, len(low)+no)}, low, then)
}
