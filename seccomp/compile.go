//go:build seccomp

package seccomp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"
)

func compile(profileJSON []byte) (Filter, error) {
	profile, err := parseProfile(profileJSON)
	if err != nil {
		return nil, err
	}
	otherwise, err := parseAction(profile.DefaultAction, profile.DefaultErrnoRet)
	if err != nil {
		return nil, fmt.Errorf("defaultAction: %w", err)
	}
	filter, err := newFilter(otherwise, profile.Architectures)
	if err != nil {
		return nil, err
	}
	defer filter.Release()
	var newest libseccomp.ScmpSyscall
	for _, rule := range profile.Syscalls {
		for _, name := range rule.Names {
			call, err := addRule(filter, otherwise, name, rule)
			if err != nil {
				return nil, fmt.Errorf("the rule for %q: %w", name, err)
			}
			if call < firstPrivateCall {
				newest = max(newest, call)
			}
		}
	}
	program, err := export(filter)
	if err != nil {
		return nil, err
	}
	if !permits(otherwise) {
		program = append(absentAbove(newest), program...)
	}
	if length := len(program) / unix.SizeofSockFilter; length > unix.BPF_MAXINSNS {
		return nil, fmt.Errorf("the profile compiles to %d instructions, and the kernel takes %d", length, unix.BPF_MAXINSNS)
	}
	return program, nil
}

func newFilter(otherwise libseccomp.ScmpAction, arches []specs.Arch) (*libseccomp.ScmpFilter, error) {
	filter, err := libseccomp.NewFilter(otherwise)
	if err != nil {
		return nil, err
	}
	err = filter.SetBadArchAction(libseccomp.ActKillProcess)
	for _, name := range arches {
		arch, unknown := libseccomp.GetArchFromString(strings.TrimPrefix(string(name), "SCMP_ARCH_"))
		if unknown != nil {
			err = errors.Join(err, fmt.Errorf("unknown architecture %q", name))
		} else if slices.Contains(compatibleArches(), arch) {
			err = errors.Join(err, filter.AddArch(arch))
		}
	}
	if err != nil {
		filter.Release()
		return nil, err
	}
	return filter, nil
}

// addRule adds rule for the named call, and returns that call's number.
func addRule(filter *libseccomp.ScmpFilter, otherwise libseccomp.ScmpAction, name string, rule specs.LinuxSyscall) (libseccomp.ScmpSyscall, error) {
	action, err := parseAction(rule.Action, rule.ErrnoRet)
	if err != nil {
		return 0, err
	}
	alternatives, err := parseArgs(rule.Args)
	if err != nil {
		return 0, err
	}
	call, err := libseccomp.GetSyscallFromName(name)
	if err != nil {
		// Profiles name calls newer than libseccomp. Skipping such a rule is safe
		// unless it would have refused the call.
		if permits(otherwise) && !permits(action) {
			major, minor, micro := libseccomp.GetLibraryVersion()
			return 0, fmt.Errorf("libseccomp %d.%d.%d knows no such call and cannot refuse it: correct the name, or refuse by default", major, minor, micro)
		}
		return 0, nil
	}
	if action == otherwise {
		return call, nil
	}
	for _, conditions := range alternatives {
		if err := filter.AddRuleConditional(call, action, conditions); err != nil {
			return 0, err
		}
	}
	return call, nil
}

// firstPrivateCall is where the numbers that only x32 uses begin.
const firstPrivateCall = 512

// absentAbove returns instructions to put before a filter, which answer ENOSYS
// to native calls newer than any that its profile names. glibc tries the newest
// form of a call first, and falls back only on ENOSYS.
func absentAbove(newest libseccomp.ScmpSyscall) Filter {
	const (
		load       = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
		callOffset = 0
		archOffset = 4
		x32Bit     = 1 << 30
		// A short profile must not turn the refusal of old calls into ENOSYS.
		lastOldCall = unix.SYS_RSEQ
	)
	encoded, _ := binary.Append(nil, binary.NativeEndian, []unix.SockFilter{
		{Code: load, K: archOffset},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: nativeAuditArch(), Jf: 4},
		{Code: load, K: callOffset},
		{Code: unix.BPF_JMP | unix.BPF_JGE, K: x32Bit, Jt: 2},
		{Code: unix.BPF_JMP | unix.BPF_JGT, K: uint32(max(newest, lastOldCall)), Jf: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
	})
	return encoded
}

// export goes through a file, as libseccomp before 2.6 has no other way.
func export(filter *libseccomp.ScmpFilter) (Filter, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = reader.Close() }()
	exported := make(chan error, 1)
	go func() { exported <- errors.Join(filter.ExportBPF(writer), writer.Close()) }()
	program, err := io.ReadAll(reader)
	return program, errors.Join(err, <-exported)
}
