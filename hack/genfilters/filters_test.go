//go:build seccomp

package main

import (
	"encoding/binary"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

type arguments [6]uint64

// interpret runs a program as the kernel would.
func interpret(t *testing.T, program []unix.SockFilter, arch, call uint32, args arguments) verdict {
	data := []uint32{call, arch, 0, 0}
	for _, arg := range args {
		data = append(data, uint32(arg), uint32(arg>>32))
	}
	var a uint32
	for pc := 0; ; pc++ {
		switch step := program[pc]; step.Code {
		case unix.BPF_RET:
			return verdict(step.K)
		case unix.BPF_LD | unix.BPF_ABS:
			a = data[step.K/4]
		case unix.BPF_ALU | unix.BPF_AND:
			a &= step.K
		case unix.BPF_JMP | unix.BPF_JA:
			pc += int(step.K)
		case unix.BPF_JMP | unix.BPF_JEQ, unix.BPF_JMP | unix.BPF_JGE:
			if a == step.K || a > step.K && step.Code == unix.BPF_JMP|unix.BPF_JGE {
				pc += int(step.Jt)
			} else {
				pc += int(step.Jf)
			}
		default:
			t.Fatalf("unexpected instruction %#x", step.Code)
		}
	}
}

func (r rule) decide(args arguments) verdict {
	for _, m := range r.unless {
		if !slices.ContainsFunc(m, func(test argTest) bool { return args[test.index]&test.mask != test.value }) {
			return r.exception()
		}
	}
	return r.verdict
}

// samples are arguments that meet each of a rule's cases, and those with any one
// bit changed.
func (r rule) samples() []arguments {
	all := []arguments{{}, {math.MaxUint64, math.MaxUint64, math.MaxUint64}}
	for _, m := range r.unless {
		var exact arguments
		for _, test := range m {
			exact[test.index] = test.value
		}
		all = append(all, exact)
		for bit := range 64 * len(exact) {
			near := exact
			near[bit/64] ^= 1 << (bit % 64)
			all = append(all, near)
		}
	}
	return all
}

func readProgram(t *testing.T, path string) []unix.SockFilter {
	encoded, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	program := make([]unix.SockFilter, len(encoded)/unix.SizeofSockFilter)
	if _, err := binary.Decode(encoded, binary.LittleEndian, program); err != nil {
		t.Fatal(err)
	}
	return program
}

func mustLoadArches(t *testing.T) []arch {
	arches, err := loadArches()
	if err != nil {
		t.Fatal(err)
	}
	return arches
}

func TestCallTableIsCurrent(t *testing.T) {
	want, err := callTable()
	if got, _ := os.ReadFile("../../seccomp/bpf/calls.txt"); err != nil || string(got) != want {
		t.Errorf("run go generate ./seccomp: %v", err)
	}
}

// The comparison is of verdicts, since the bytes vary with libseccomp's version.
func TestEmbeddedFiltersAreCurrent(t *testing.T) {
	for _, target := range mustLoadArches(t) {
		for _, tbl := range tables() {
			t.Run(target.name+"/"+tbl.name, func(t *testing.T) {
				embedded := readProgram(t, filterPath("../../seccomp/bpf", tbl, target))
				long, err := compileTable(tbl, target)
				if err != nil {
					t.Fatal(err)
				}
				rules := map[uint32]rule{}
				for _, r := range tbl.rules {
					for name := range strings.FieldsSeq(r.calls) {
						if call, ok := target.numbers[name]; ok {
							rules[call] = r
						}
					}
				}
				for call := range target.newest() + 1 {
					r, ok := rules[call]
					if !ok {
						r.verdict = tbl.otherwise
					}
					for _, args := range r.samples() {
						got := interpret(t, embedded, target.audit, call, args)
						fromLibrary := interpret(t, long.programFor(call), hostAuditArch(), call, args)
						if want := r.decide(args); got != want || fromLibrary != want {
							t.Fatalf("call %d %#x: the table says %#x, libseccomp %#x, the embedded filter %#x; run go generate ./seccomp",
								call, args, want, fromLibrary, got)
						}
					}
				}
				checkForeignCalls(t, embedded, target)
			})
		}
	}
}

func checkForeignCalls(t *testing.T, program []unix.SockFilter, target arch) {
	const x32Bit = 1 << 30
	for call := range uint32(1024) {
		for _, unknown := range []uint32{target.newest() + 1 + call, x32Bit | call, math.MaxUint32 - call} {
			if got := interpret(t, program, target.audit, unknown, arguments{}); got != absent {
				t.Fatalf("unknown call %#x gets %#x", unknown, got)
			}
		}
		for _, foreign := range []uint32{unix.AUDIT_ARCH_I386, unix.AUDIT_ARCH_ARM} {
			if got := interpret(t, program, foreign, call, arguments{}); got != kill {
				t.Fatalf("call %d of architecture %#x gets %#x", call, foreign, got)
			}
		}
	}
}

func TestTablesNameEachCallOnceAndCorrectly(t *testing.T) {
	amd64 := mustLoadArches(t)[0]
	for _, tbl := range tables() {
		seen := map[string]bool{}
		for _, r := range tbl.rules {
			for name := range strings.FieldsSeq(r.calls) {
				if _, exists := amd64.numbers[name]; !exists || seen[name] {
					t.Errorf("%s: %s is unknown or named twice", tbl.name, name)
				}
				seen[name] = true
			}
		}
	}
}
