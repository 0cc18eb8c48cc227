//go:build seccomp

package seccomp

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	docker "github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"
)

// These tests hold the compiler to libseccomp, which Docker and Podman use.

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func libraryArch(a *abi) libseccomp.ScmpArch {
	return must(libseccomp.GetArchFromString(strings.TrimPrefix(string(a.name), "SCMP_ARCH_")))
}

func libraryAction(name specs.LinuxSeccompAction, errno *uint) libseccomp.ScmpAction {
	if name == specs.ActErrno && errno == nil {
		return libseccomp.ActErrno.SetReturnCode(int16(unix.EPERM))
	} else if name == specs.ActErrno {
		return libseccomp.ActErrno.SetReturnCode(int16(*errno))
	}
	return map[specs.LinuxSeccompAction]libseccomp.ScmpAction{specs.ActAllow: libseccomp.ActAllow, specs.ActTrap: libseccomp.ActTrap}[name]
}

var libraryOps = map[specs.LinuxSeccompOperator]libseccomp.ScmpCompareOp{
	specs.OpEqualTo: libseccomp.CompareEqual, specs.OpNotEqual: libseccomp.CompareNotEqual, specs.OpMaskedEqual: libseccomp.CompareMaskedEqual,
	specs.OpLessThan: libseccomp.CompareLess, specs.OpLessEqual: libseccomp.CompareLessOrEqual,
	specs.OpGreaterThan: libseccomp.CompareGreater, specs.OpGreaterEqual: libseccomp.CompareGreaterEqual,
}

// reference compiles a profile as Docker reads it, for one ABI.
func reference(t *testing.T, text []byte, a *abi) code {
	p := must(docker.LoadProfile(string(text), &specs.Spec{Process: &specs.Process{Capabilities: &specs.LinuxCapabilities{}}}))
	otherwise := libraryAction(p.DefaultAction, p.DefaultErrnoRet)
	filter := must(libseccomp.NewFilter(otherwise))
	defer filter.Release()
	must(0, filter.AddArch(libraryArch(a)))
	for _, r := range p.Syscalls {
		var conditions []libseccomp.ScmpCondition
		for _, arg := range r.Args {
			conditions = append(conditions, must(libseccomp.MakeCondition(arg.Index, libraryOps[arg.Op], arg.Value, arg.ValueTwo)))
		}
		for _, name := range r.Names {
			if call, err := libseccomp.GetSyscallFromName(name); err == nil && libraryAction(r.Action, r.ErrnoRet) != otherwise {
				must(0, filter.AddRuleConditional(call, libraryAction(r.Action, r.ErrnoRet), conditions))
			}
		}
	}
	file := must(os.Create(filepath.Join(t.TempDir(), "bpf")))
	defer file.Close()
	must(0, filter.ExportBPF(file))
	return decode(must(os.ReadFile(file.Name())))
}

func decode(filter Filter) code {
	program := make(code, len(filter)/unix.SizeofSockFilter)
	must(binary.Decode(filter, binary.NativeEndian, []unix.SockFilter(program)))
	return program
}

func (c code) run(audit uint32, call int64, args [6]uint64) action {
	data := must(binary.Append(nil, binary.LittleEndian, append([]uint64{uint64(audit)<<32 | uint64(call), 0}, args[:]...)))
	var a uint32
	for next := 0; ; next++ {
		switch i := c[next]; i.Code {
		case unix.BPF_RET:
			return action(i.K)
		case load(0).Code:
			a = binary.LittleEndian.Uint32(data[i.K:])
		case unix.BPF_ALU | unix.BPF_AND:
			a &= i.K
		case unix.BPF_JMP | unix.BPF_JA:
			next += int(i.K)
		default:
			if test := i.Code &^ unix.BPF_JMP; test == unix.BPF_JEQ && a == i.K || test == unix.BPF_JGT && a > i.K || test == unix.BPF_JGE && a >= i.K {
				next += int(i.Jt)
			} else {
				next += int(i.Jf)
			}
		}
	}
}

func TestCallNumbersAreLibseccomps(t *testing.T) {
	for _, goarch := range []string{"amd64", "arm64"} {
		native, compatible := abisOf(goarch)
		for _, a := range []*abi{native, compatible} {
			for _, first := range []int64{0, 0xf0000} {
				for number := first; number < first+500; number++ {
					if name, err := libseccomp.ScmpSyscall(number).GetNameByArch(libraryArch(a)); err == nil && a.numbers[name] != number {
						t.Errorf("%s on %s is %d, not %d", name, a.name, number, a.numbers[name])
					}
				}
			}
		}
	}
}

func TestRealProfilesGiveLibseccompsVerdicts(t *testing.T) {
	podman, err := os.ReadFile("../.cache/podman/usr/share/containers/seccomp.json")
	if err != nil && os.Getenv("CI") == "" {
		t.Skipf("%v; make test unpacks it", err)
	}
	values := []uint64{0, 1, 8, 9, 16, 38, 40, 41, 0x20008, unix.CLONE_NEWUSER, 1<<32 - 1, 1<<32 + 16}
	native, compatible := abisOf(runtime.GOARCH)
	for _, text := range [][]byte{must(json.Marshal(docker.DefaultProfile())), must(podman, err)} {
		got := decode(must(Compile(text)))
		for _, a := range []*abi{native, compatible} {
			want := reference(t, text, a)
			for name, number := range a.numbers {
				if _, err := libseccomp.GetSyscallFromName(name); err != nil || number == noNumber || number > a.numbers["landlock_restrict_self"] && a.wide {
					continue // libseccomp is older, or ENOSYS is for runc to add
				}
				for i := range len(values) * len(values) {
					args := [6]uint64{values[i%len(values)], 0, values[i/len(values)]}
					if got, want := got.run(a.audit, number, args), want.run(a.audit, number, args); got != want {
						t.Errorf("%.60s: %s%v on %s gets %#x, not %#x", text, name, args, a.name, got, want)
						break
					}
				}
			}
		}
	}
}

func TestConditionsGiveLibseccompsVerdicts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	value := func() uint64 {
		halves := []uint64{0, 1, 2, 3, 1 << 31, 1<<32 - 1}
		return halves[random.IntN(len(halves))]<<32 | halves[random.IntN(len(halves))]
	}
	ops := slices.Sorted(maps.Keys(libraryOps))
	native, compatible := abisOf(runtime.GOARCH)
	calls := []string{"read", "write", "close", "ioctl", "fcntl", "kill", "dup", "chdir", "openat", "prctl", "futex", "ptrace", "mount", "umask", "fsync", "flock"}
	for range 50 {
		p := specs.LinuxSeccomp{DefaultAction: specs.ActAllow, Architectures: []specs.Arch{compatible.name}}
		for _, call := range calls {
			r := specs.LinuxSyscall{Names: []string{call}, Action: specs.ActTrap}
			for _, index := range random.Perm(6)[:[]int{1, 1, 2, 6}[random.IntN(4)]] {
				r.Args = append(r.Args, specs.LinuxSeccompArg{Index: uint(index), Value: value(), ValueTwo: value(), Op: ops[random.IntN(len(ops))]})
			}
			p.Syscalls = append(p.Syscalls, r)
		}
		text := must(json.Marshal(p))
		got := decode(must(Compile(text)))
		for _, a := range []*abi{native, compatible} {
			want := reference(t, text, a)
			for range 2000 {
				call, args := random.IntN(len(calls)), [6]uint64{value(), value(), value(), value(), value(), value()}
				if number := a.numbers[calls[call]]; got.run(a.audit, number, args) != want.run(a.audit, number, args) {
					t.Fatalf("%+v on %s with %v: got %#x", p.Syscalls[call], a.name, args, got.run(a.audit, number, args))
				}
			}
		}
	}
}

func TestNoOtherABIGetsRoundARefusal(t *testing.T) {
	const (
		allowed, killed = unix.SECCOMP_RET_ALLOW, unix.SECCOMP_RET_KILL_PROCESS
		refused, absent = unix.SECCOMP_RET_ERRNO | action(unix.EPERM), unix.SECCOMP_RET_ERRNO | action(unix.ENOSYS)
		profile         = `{"defaultAction": "SCMP_ACT_ALLOW", "architectures": [%s], "syscalls": [
			{"names": ["connect", "shmget", "send", "s390_runtime_instr"], "action": "SCMP_ACT_ERRNO"},
			{"names": ["socket"], "action": "SCMP_ACT_LOG", "args": [{"index": 0, "value": 0, "op": "SCMP_CMP_GT"}]},
			{"names": ["socket"], "action": "SCMP_ACT_ERRNO", "args": [{"index": 0, "value": 2, "op": "SCMP_CMP_EQ"}]}]}`
		all = `"SCMP_ARCH_X86", "SCMP_ARCH_X32", "SCMP_ARCH_ARM"`
	)
	for _, c := range []struct {
		goarch, arches string
		audit          uint32
		call           int64
		arg            uint64
		want           action
	}{
		{"amd64", "", unix.AUDIT_ARCH_I386, 3, 0, killed},
		{"amd64", all, unix.AUDIT_ARCH_ARM, 3, 0, killed},
		{"amd64", all, unix.AUDIT_ARCH_X86_64, 41, 2, refused},
		{"amd64", all, unix.AUDIT_ARCH_X86_64, 1<<30 | 42, 0, absent},
		{"amd64", all, unix.AUDIT_ARCH_I386, 362, 0, refused},
		{"amd64", all, unix.AUDIT_ARCH_I386, 102, 1, refused},
		{"amd64", all, unix.AUDIT_ARCH_I386, 102, 2, allowed},
		{"amd64", all, unix.AUDIT_ARCH_I386, 102, 3, refused},
		{"amd64", all, unix.AUDIT_ARCH_I386, 102, 9, refused},
		{"amd64", all, unix.AUDIT_ARCH_I386, 117, 1<<16 | 23, refused},
		{"amd64", all, unix.AUDIT_ARCH_I386, 117, 24, allowed},
		{"arm64", all, unix.AUDIT_ARCH_AARCH64, 203, 0, refused},
		{"arm64", all, unix.AUDIT_ARCH_AARCH64, 42, 0, allowed},
		{"arm64", all, unix.AUDIT_ARCH_ARM, 283, 0, refused},
		{"arm64", all, unix.AUDIT_ARCH_X86_64, 0, 0, killed},
	} {
		if got := decode(must(compile(fmt.Appendf(nil, profile, c.arches), c.goarch))).run(c.audit, c.call, [6]uint64{c.arg}); got != c.want {
			t.Errorf("%+v: got %#x", c, got)
		}
	}
}
