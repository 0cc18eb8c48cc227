//go:build seccomp

package seccomp

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"

	docker "github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/jsonc"
)

// maxRules bounds the time that libseccomp takes, which grows faster than the
// number of rules. Docker's profile has about 450.
const maxRules = 2048

// parseProfile returns the rules of a profile that apply on this kernel to a
// process with no capabilities.
func parseProfile(text []byte) (*specs.LinuxSeccomp, error) {
	if len(text) > MaxProfileBytes {
		return nil, fmt.Errorf("the profile is larger than %d bytes", MaxProfileBytes)
	}
	document, err := jsonc.Parse("profile", text)
	if err != nil {
		return nil, err
	}
	document.Root.Standardize()
	text = document.Root.Pack()
	// Docker's reader ignores a misspelt key, such as that of a rule's conditions,
	// and crashes on a null rule.
	var strict docker.Seccomp
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&strict); err != nil {
		return nil, fmt.Errorf("not a Docker or OCI seccomp profile: %w", err)
	}
	if strict.DefaultAction == "" {
		return nil, errors.New("the profile has no defaultAction")
	}
	rules := 0
	for i, rule := range strict.Syscalls {
		if rule == nil || rule.Name == "" && len(rule.Names) == 0 { //nolint:staticcheck // Old profiles have "name".
			return nil, fmt.Errorf("syscalls[%d] names no call", i)
		}
		rules += max(len(rule.Names), 1) * max(len(rule.Args), 1)
	}
	if rules > maxRules {
		return nil, fmt.Errorf("the profile has %d rules, and the limit is %d", rules, maxRules)
	}
	return docker.LoadProfile(string(text), &specs.Spec{Process: &specs.Process{Capabilities: &specs.LinuxCapabilities{}}})
}

func parseAction(action specs.LinuxSeccompAction, errno *uint) (libseccomp.ScmpAction, error) {
	const maxErrno = 4095
	code := int16(unix.EPERM)
	if errno != nil {
		if *errno > maxErrno {
			return 0, fmt.Errorf("%d is not an errno", *errno)
		}
		code = int16(*errno)
	}
	switch action {
	case specs.ActAllow:
		return libseccomp.ActAllow, nil
	case specs.ActLog:
		return libseccomp.ActLog, nil
	case specs.ActErrno:
		return libseccomp.ActErrno.SetReturnCode(code), nil
	case specs.ActTrace:
		return libseccomp.ActTrace.SetReturnCode(code), nil
	case specs.ActTrap:
		return libseccomp.ActTrap, nil
	case specs.ActKill, specs.ActKillThread:
		return libseccomp.ActKillThread, nil
	case specs.ActKillProcess:
		return libseccomp.ActKillProcess, nil
	case specs.ActNotify:
		return 0, fmt.Errorf("%s needs a listener, which spawnguard does not run: use %s", action, specs.ActErrno)
	}
	return 0, fmt.Errorf("unknown action %q", action)
}

func permits(action libseccomp.ScmpAction) bool {
	return action == libseccomp.ActAllow || action == libseccomp.ActLog
}

// parseArgs returns sets of conditions, of which one must hold in full. As in
// runc, a rule that tests an argument twice holds if any of its tests does.
func parseArgs(args []specs.LinuxSeccompArg) ([][]libseccomp.ScmpCondition, error) {
	operators := map[specs.LinuxSeccompOperator]libseccomp.ScmpCompareOp{
		specs.OpEqualTo:      libseccomp.CompareEqual,
		specs.OpNotEqual:     libseccomp.CompareNotEqual,
		specs.OpLessThan:     libseccomp.CompareLess,
		specs.OpLessEqual:    libseccomp.CompareLessOrEqual,
		specs.OpGreaterThan:  libseccomp.CompareGreater,
		specs.OpGreaterEqual: libseccomp.CompareGreaterEqual,
		specs.OpMaskedEqual:  libseccomp.CompareMaskedEqual,
	}
	var all []libseccomp.ScmpCondition
	var each [][]libseccomp.ScmpCondition
	tested := map[uint]bool{}
	for _, arg := range args {
		operator, ok := operators[arg.Op]
		if !ok {
			return nil, fmt.Errorf("unknown op %q", arg.Op)
		}
		condition, err := libseccomp.MakeCondition(arg.Index, operator, arg.Value, arg.ValueTwo)
		if err != nil {
			return nil, err
		}
		all, each = append(all, condition), append(each, []libseccomp.ScmpCondition{condition})
		tested[arg.Index] = true
	}
	if len(tested) < len(args) {
		return each, nil
	}
	return [][]libseccomp.ScmpCondition{all}, nil
}

// compatibleArches are the other ABIs that this machine's kernel may run.
func compatibleArches() []libseccomp.ScmpArch {
	if runtime.GOARCH == "arm64" {
		return []libseccomp.ScmpArch{libseccomp.ArchARM}
	}
	return []libseccomp.ScmpArch{libseccomp.ArchX86, libseccomp.ArchX32}
}

func nativeAuditArch() uint32 {
	if runtime.GOARCH == "arm64" {
		return unix.AUDIT_ARCH_AARCH64
	}
	return unix.AUDIT_ARCH_X86_64
}
