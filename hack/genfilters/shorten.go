//go:build seccomp

package main

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

// The kernel verifies, compiles and simulates a filter at every launch, in time
// that grows with its length, and libseccomp spends an instruction on each call.
// So we work out what its programs do for each call number, and emit a binary
// search over the runs of numbers that are treated alike.

// Offsets in struct seccomp_data.
const (
	callOffset = 0
	archOffset = 4
)

// An operand is a masked word of struct seccomp_data.
type operand struct{ offset, mask uint32 }

// A decision is a verdict, if yes is nil, or else a comparison with k that leads
// to further decisions.
type decision struct {
	operand    operand
	comparison uint16
	k          uint32
	yes, no    *decision
}

// A graph holds one copy of each decision, so that equal ones are identical.
type graph map[decision]*decision

func (g graph) intern(d decision) *decision {
	if d.yes != nil && d.yes == d.no {
		return d.yes
	}
	if g[d] == nil {
		g[d] = &d
	}
	return g[d]
}

func (g graph) verdict(v verdict) *decision { return g.intern(decision{k: uint32(v)}) }

func (g graph) compare(offset uint32, comparison uint16, k uint32, yes, no *decision) *decision {
	return g.intern(decision{operand{offset, math.MaxUint32}, comparison, k, yes, no})
}

// A run is the call numbers from first up to the next run's.
type run struct {
	first    uint32
	decision *decision
}

func shorten(c compiled, target arch) ([]unix.SockFilter, error) {
	g := graph{}
	var runs []run
	newest := target.newest()
	for call := range newest + 2 {
		d := g.verdict(absent)
		if call <= newest {
			d = g.trace(c.programFor(call), call, operand{})
		}
		if len(runs) == 0 || runs[len(runs)-1].decision != d {
			runs = append(runs, run{call, d})
		}
	}
	return assemble(g.compare(archOffset, unix.BPF_JEQ, target.audit, g.search(runs), g.verdict(kill)))
}

func hostAuditArch() uint32 {
	if runtime.GOARCH == "arm64" {
		return unix.AUDIT_ARCH_AARCH64
	}
	return unix.AUDIT_ARCH_X86_64
}

// trace follows a program for one call number, and returns what is left to
// decide from the arguments.
func (g graph) trace(program []unix.SockFilter, call uint32, loaded operand) *decision {
	step, rest := program[0], program[1:]
	switch step.Code {
	case unix.BPF_RET | unix.BPF_K:
		return g.verdict(verdict(step.K))
	case unix.BPF_LD | unix.BPF_W | unix.BPF_ABS:
		return g.trace(rest, call, operand{step.K, math.MaxUint32})
	case unix.BPF_ALU | unix.BPF_AND | unix.BPF_K:
		return g.trace(rest, call, operand{loaded.offset, loaded.mask & step.K})
	case unix.BPF_JMP | unix.BPF_JA:
		return g.trace(rest[step.K:], call, loaded)
	case unix.BPF_JMP | unix.BPF_JEQ, unix.BPF_JMP | unix.BPF_JGE:
	default:
		panic(fmt.Sprintf("libseccomp emitted the unexpected instruction %#x", step.Code))
	}
	comparison := step.Code &^ unix.BPF_JMP
	var known uint32
	switch {
	case loaded.mask == 0:
	case loaded.offset == callOffset:
		known = call & loaded.mask
	case loaded.offset == archOffset:
		known = hostAuditArch() & loaded.mask
	default:
		return g.intern(decision{loaded, comparison, step.K,
			g.trace(rest[step.Jt:], call, loaded), g.trace(rest[step.Jf:], call, loaded)})
	}
	if known == step.K || comparison == unix.BPF_JGE && known > step.K {
		return g.trace(rest[step.Jt:], call, loaded)
	}
	return g.trace(rest[step.Jf:], call, loaded)
}

// search decides between runs by the call number.
func (g graph) search(runs []run) *decision {
	if len(runs) == 1 {
		return runs[0].decision
	}
	if len(runs) == 3 && runs[0].decision == runs[2].decision && runs[1].first+1 == runs[2].first {
		return g.compare(callOffset, unix.BPF_JEQ, runs[1].first, runs[1].decision, runs[0].decision)
	}
	middle := len(runs) / 2
	return g.compare(callOffset, unix.BPF_JGE, runs[middle].first, g.search(runs[middle:]), g.search(runs[:middle]))
}

// An assembler writes a program from its end, since BPF jumps only forwards.
type assembler struct {
	reversed []unix.SockFilter
	placed   map[entry]int
}

// An entry is a way into a decision: with its operand at hand, or through a load.
type entry struct {
	decision *decision
	load     bool
}

func assemble(root *decision) ([]unix.SockFilter, error) {
	a := assembler{placed: map[entry]int{}}
	a.place(root, operand{})
	if len(a.reversed) > math.MaxUint8 {
		return nil, errors.New("the program is too long for 8-bit jumps")
	}
	slices.Reverse(a.reversed)
	return a.reversed, nil
}

// place emits d unless that was done, and returns its distance from the end.
func (a *assembler) place(d *decision, loaded operand) int {
	e := entry{d, d.yes != nil && d.operand != loaded}
	if at, ok := a.placed[e]; ok {
		return at
	}
	if d.yes == nil {
		a.emit(unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: d.k})
	} else {
		yes, no := a.place(d.yes, d.operand), a.place(d.no, d.operand)
		next := len(a.reversed)
		a.emit(unix.SockFilter{Code: unix.BPF_JMP | d.comparison, K: d.k, Jt: uint8(next - yes), Jf: uint8(next - no)})
	}
	if e.load {
		if d.operand.mask != math.MaxUint32 {
			a.emit(unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: d.operand.mask})
		}
		a.emit(unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: d.operand.offset})
	}
	a.placed[e] = len(a.reversed)
	return len(a.reversed)
}

func (a *assembler) emit(step unix.SockFilter) { a.reversed = append(a.reversed, step) }
