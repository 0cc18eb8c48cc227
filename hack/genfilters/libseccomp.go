//go:build seccomp

package main

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"strings"

	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"
)

// compiled is a table as libseccomp compiles it. Each rule with exceptions has
// a program to itself, because within one libseccomp cannot say "allow, except".
//
// The programs hold the target's call numbers but expect this machine's
// architecture: libseccomp translates only the calls that it knows by name.
type compiled struct {
	plain       []unix.SockFilter
	conditional map[uint32][]unix.SockFilter
}

func (c compiled) programFor(call uint32) []unix.SockFilter {
	if program, ok := c.conditional[call]; ok {
		return program
	}
	return c.plain
}

// A clause is one libseccomp rule.
type clause struct {
	call    uint32
	verdict verdict
	when    match
}

func compileTable(t table, target arch) (compiled, error) {
	result := compiled{conditional: map[uint32][]unix.SockFilter{}}
	var plain []clause
	var err error
	for _, r := range t.rules {
		for name := range strings.FieldsSeq(r.calls) {
			call, exists := target.numbers[name]
			switch {
			case !exists:
			case r.unless != nil:
				var exceptions []clause
				for _, when := range r.unless {
					exceptions = append(exceptions, clause{call, r.exception(), when})
				}
				if result.conditional[call], err = compileClauses(r.verdict, exceptions); err != nil {
					return compiled{}, fmt.Errorf("%s: %w", name, err)
				}
			case r.verdict != t.otherwise:
				plain = append(plain, clause{call: call, verdict: r.verdict})
			}
		}
	}
	result.plain, err = compileClauses(t.otherwise, plain)
	return result, err
}

func compileClauses(otherwise verdict, clauses []clause) ([]unix.SockFilter, error) {
	filter, err := libseccomp.NewFilter(action(otherwise))
	if err != nil {
		return nil, err
	}
	defer filter.Release()
	for _, c := range clauses {
		var conditions []libseccomp.ScmpCondition
		for _, test := range c.when {
			conditions = append(conditions, libseccomp.ScmpCondition{
				Argument: test.index, Op: libseccomp.CompareMaskedEqual, Operand1: test.mask, Operand2: test.value,
			})
		}
		if err := filter.AddRuleConditionalExact(libseccomp.ScmpSyscall(c.call), action(c.verdict), conditions); err != nil {
			return nil, err
		}
	}
	return export(filter)
}

func action(v verdict) libseccomp.ScmpAction {
	switch v {
	case allow:
		return libseccomp.ActAllow
	case refer:
		return libseccomp.ActNotify
	}
	return libseccomp.ActErrno.SetReturnCode(int16(v & unix.SECCOMP_RET_DATA))
}

func export(filter *libseccomp.ScmpFilter) ([]unix.SockFilter, error) {
	fd, err := unix.MemfdCreate("bpf", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "bpf")
	defer func() { _ = file.Close() }()
	if err := filter.ExportBPF(file); err != nil {
		return nil, err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil, err
	}
	program := make([]unix.SockFilter, size/unix.SizeofSockFilter)
	return program, binary.Read(io.NewSectionReader(file, 0, size), binary.NativeEndian, program)
}
