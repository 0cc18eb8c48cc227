package seccomp

import (
	_ "embed" // for go:embed
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// callTable has a line for each call of any architecture: its name, and then its
// number or "-" on amd64, 386, arm64 and arm.
//
//go:embed bpf/calls.txt
var callTable string

// An abi is one way in which a kernel takes calls.
type abi struct {
	name  specs.Arch
	audit uint32
	wide  bool // its arguments have 64 bits
	// numbers has noNumber for the calls that only other architectures have.
	numbers map[string]int64
}

const noNumber = -1

// abisOf returns a machine's own ABI, and the 32-bit one that it may also run.
func abisOf(goarch string) (native, compatible *abi) {
	native = &abi{specs.ArchX86_64, unix.AUDIT_ARCH_X86_64, true, map[string]int64{}}
	compatible = &abi{specs.ArchX86, unix.AUDIT_ARCH_I386, false, map[string]int64{}}
	column := 1
	if goarch == "arm64" {
		native.name, native.audit = specs.ArchAARCH64, unix.AUDIT_ARCH_AARCH64
		compatible.name, compatible.audit = specs.ArchARM, unix.AUDIT_ARCH_ARM
		column = 3
	}
	for line := range strings.Lines(callTable) {
		fields := strings.Fields(line)
		for i, a := range []*abi{native, compatible} {
			a.numbers[fields[0]] = noNumber
			if text := fields[column+i]; text != "-" {
				a.numbers[fields[0]], _ = strconv.ParseInt(text, 10, 32)
			}
		}
	}
	return native, compatible
}

func isArchitecture(name specs.Arch) bool {
	const all = "X86 X86_64 X32 ARM AARCH64 MIPS MIPS64 MIPS64N32 MIPSEL MIPSEL64 MIPSEL64N32 PPC PPC64 PPC64LE " +
		"S390 S390X PARISC PARISC64 RISCV64 LOONGARCH64 M68K SH SHEB"
	short, prefixed := strings.CutPrefix(string(name), "SCMP_ARCH_")
	return prefixed && slices.Contains(strings.Fields(all), short)
}

// multiplexed carries rules over to socketcall and ipc, through which i386 has a
// second way to some calls. Their own arguments are then out of a filter's reach,
// so a rule with conditions refuses the whole call, and allows none of it.
func (a *abi) multiplexed(rules []rule) (carried []rule) {
	if a.audit != unix.AUDIT_ARCH_I386 {
		return nil
	}
	// By their numbers in linux/net.h and linux/ipc.h.
	sockets := strings.Fields("- socket bind connect listen accept getsockname getpeername socketpair send recv sendto recvfrom " +
		"shutdown setsockopt getsockopt sendmsg recvmsg accept4 recvmmsg sendmmsg")
	ipc := strings.Fields("- semop semget semctl semtimedop - - - - - - msgsnd msgrcv msgget msgctl - - - - - - shmat shmdt shmget shmctl")
	for _, r := range rules {
		if len(r.conditions) > 0 && r.action.permits() {
			continue
		}
		if i := slices.Index(sockets, r.call); i > 0 {
			carried = append(carried, rule{"socketcall", r.action, []specs.LinuxSeccompArg{{Op: specs.OpEqualTo, Value: uint64(i)}}})
		} else if i := slices.Index(ipc, r.call); i > 0 {
			// The high half is a version.
			carried = append(carried, rule{"ipc", r.action, []specs.LinuxSeccompArg{{Op: specs.OpMaskedEqual, Value: 0xffff, ValueTwo: uint64(i)}}})
		}
	}
	return carried
}
