package seccomp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// A rule gives a call its action if all the conditions hold.
type rule struct {
	call       string
	action     action
	conditions []specs.LinuxSeccompArg
}

func compile(profileJSON []byte, goarch string) (Filter, error) {
	p, err := parseProfile(profileJSON)
	if err != nil {
		return nil, err
	}
	otherwise, err := parseAction(p.DefaultAction, p.DefaultErrno, p.DefaultErrnoRet)
	if err != nil {
		return nil, fmt.Errorf("defaultAction: %w", err)
	}
	native, compatible := abisOf(goarch)
	rules, err := p.rules(goarch, otherwise, native)
	if err != nil {
		return nil, err
	}
	names, err := p.architectures(native)
	if err != nil {
		return nil, err
	}
	program := code{give(unix.SECCOMP_RET_KILL_PROCESS)}
	if slices.Contains(names, compatible.name) {
		program = branch(unix.BPF_JEQ, compatible.audit, compatible.compile(rules, otherwise), program)
	}
	program = slices.Concat(code{load(archOffset)}, branch(unix.BPF_JEQ, native.audit, native.compile(rules, otherwise), program))
	if len(program) > unix.BPF_MAXINSNS {
		return nil, fmt.Errorf("the profile compiles to %d instructions, and the kernel takes %d", len(program), unix.BPF_MAXINSNS)
	}
	return binary.Append(nil, binary.NativeEndian, []unix.SockFilter(program))
}

// rules returns those that apply here.
func (p *profile) rules(goarch string, otherwise action, native *abi) (rules []rule, err error) {
	for _, written := range p.Syscalls {
		fail := func(name string, err error) error { return fmt.Errorf("the rule for %q: %w", name, err) }
		if applies, err := written.applies(goarch); err != nil {
			return nil, fail(written.Names[0], err)
		} else if !applies {
			continue
		}
		action, err := parseAction(written.Action, written.Errno, written.ErrnoRet)
		if err != nil {
			return nil, fail(written.Names[0], err)
		}
		alternatives, err := parseArgs(written.Args)
		if err != nil {
			return nil, fail(written.Names[0], err)
		}
		for _, name := range written.Names {
			// Profiles name calls newer than this release. Skipping such a rule is
			// safe unless it would have refused the call.
			if _, known := native.numbers[name]; !known && otherwise.permits() && !action.permits() {
				return nil, fail(name, errors.New("spawnguard knows no such call and cannot refuse it: correct the name, or refuse by default"))
			}
			for _, conditions := range alternatives {
				rules = append(rules, rule{name, action, conditions})
			}
		}
	}
	return rules, nil
}

func (p *profile) architectures(native *abi) ([]specs.Arch, error) {
	names := p.Architectures
	for _, entry := range p.ArchMap {
		if entry.Architecture == native.name {
			names = append(names, entry.SubArchitectures...)
		}
	}
	for _, name := range names {
		if !isArchitecture(name) {
			return nil, fmt.Errorf("unknown architecture %q", name)
		}
	}
	return names, nil
}

// A span is the calls from first up to the next span, and the code that judges them.
type span struct {
	first uint32
	code  code
}

// compile returns the code that judges this ABI's calls.
func (a *abi) compile(rules []rule, otherwise action) code {
	const absent = unix.SECCOMP_RET_ERRNO | action(unix.ENOSYS)
	// A short profile must not turn the refusal of old calls into ENOSYS.
	newest := a.numbers["rseq"]
	byCall := map[int64][]rule{}
	for _, r := range slices.Concat(rules, a.multiplexed(rules)) {
		if number, known := a.numbers[r.call]; known && number != noNumber {
			if newest = max(newest, number); r.action != otherwise {
				byCall[number] = append(byCall[number], r)
			}
		}
	}
	var spans []span
	add := func(first int64, judge code) {
		if len(spans) == 0 || !slices.Equal(spans[len(spans)-1].code, judge) {
			spans = append(spans, span{uint32(first), judge})
		}
	}
	starts := []int64{0, newest + 1}
	for number := range byCall {
		starts = append(starts, number, number+1)
	}
	slices.Sort(starts)
	for _, number := range slices.Compact(starts) {
		// glibc tries the newest form of a call first, and falls back only on ENOSYS.
		if number > newest && a.wide && !otherwise.permits() {
			add(number, code{give(absent)})
		} else {
			add(number, a.judge(byCall[number], otherwise))
		}
	}
	if a.audit == unix.AUDIT_ARCH_X86_64 {
		const x32Bit = 1 << 30
		add(x32Bit, code{give(absent)})
	}
	return slices.Concat(code{load(callOffset)}, search(spans))
}

// judge returns the code for one call. As in libseccomp, the first rule that has
// no conditions overrides all others. Of those that have, the strictest wins.
func (a *abi) judge(rules []rule, otherwise action) (judge code) {
	if i := slices.IndexFunc(rules, func(r rule) bool { return len(r.conditions) == 0 }); i >= 0 {
		return code{give(rules[i].action)}
	}
	// The kernel ranks actions as signed numbers, the strictest lowest.
	slices.SortStableFunc(rules, func(x, y rule) int { return int(int32(x.action)>>16 - int32(y.action)>>16) })
	for _, r := range rules {
		tests := code{give(r.action)}
		for _, condition := range slices.Backward(r.conditions) {
			tests = provided(condition, a.wide, tests)
		}
		judge = append(judge, tests...)
	}
	return append(judge, give(otherwise))
}
