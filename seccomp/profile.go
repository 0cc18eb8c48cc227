package seccomp

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/jsonc"
)

// maxRules is far above what real profiles have: Docker's has about 450.
const maxRules = 2048

// A profile is OCI's, with what Docker and Podman add to it.
type profile struct {
	specs.LinuxSeccomp
	DefaultErrno string `json:"defaultErrno"`
	ArchMap      []struct {
		Architecture     specs.Arch   `json:"architecture"`
		SubArchitectures []specs.Arch `json:"subArchitectures"`
	} `json:"archMap"`
	Syscalls []profileRule `json:"syscalls"`
}

type profileRule struct {
	specs.LinuxSyscall
	Name     string       `json:"name"`
	Errno    string       `json:"errno"`
	Comment  string       `json:"comment"`
	Includes circumstance `json:"includes"`
	Excludes circumstance `json:"excludes"`
}

type circumstance struct {
	Caps      []string `json:"caps"`
	Arches    []string `json:"arches"`
	MinKernel string   `json:"minKernel"`
}

func parseProfile(text []byte) (*profile, error) {
	if len(text) > MaxProfileBytes {
		return nil, fmt.Errorf("the profile is larger than %d bytes", MaxProfileBytes)
	}
	document, err := jsonc.Parse("profile", text)
	if err != nil {
		return nil, err
	}
	document.Root.Standardize()
	var p profile
	decoder := json.NewDecoder(bytes.NewReader(document.Root.Pack()))
	// A misspelt key, such as that of a rule's conditions, would widen the rule.
	decoder.DisallowUnknownFields()
	switch err := decoder.Decode(&p); {
	case err != nil:
		return nil, fmt.Errorf("not a Docker or OCI seccomp profile, nor Podman's: %w", err)
	case p.DefaultAction == "":
		return nil, errors.New("the profile has no defaultAction")
	case len(p.Architectures) > 0 && len(p.ArchMap) > 0:
		return nil, errors.New(`the profile has both "architectures" and "archMap"`)
	}
	count := 0
	for i := range p.Syscalls {
		rule := &p.Syscalls[i]
		switch {
		case rule.Name == "" && len(rule.Names) == 0:
			return nil, fmt.Errorf("syscalls[%d] names no call", i)
		case rule.Name != "" && len(rule.Names) > 0:
			return nil, fmt.Errorf(`syscalls[%d] has both "name" and "names"`, i)
		case rule.Name != "":
			rule.Names = []string{rule.Name}
		}
		count += len(rule.Names) * max(len(rule.Args), 1)
	}
	if count > maxRules {
		return nil, fmt.Errorf("the profile has %d rules, and the limit is %d", count, maxRules)
	}
	return &p, nil
}

// applies says whether the rule holds on this kernel for a process with no
// capabilities.
func (r *profileRule) applies(goarch string) (bool, error) {
	included, err := kernelIsAtLeast(cmp.Or(r.Includes.MinKernel, "0.0"))
	excluded := false
	if err == nil && r.Excludes.MinKernel != "" {
		excluded, err = kernelIsAtLeast(r.Excludes.MinKernel)
	}
	return included && len(r.Includes.Caps) == 0 && (len(r.Includes.Arches) == 0 || slices.Contains(r.Includes.Arches, goarch)) &&
		!excluded && !slices.Contains(r.Excludes.Arches, goarch), err
}

func kernelIsAtLeast(version string) (bool, error) {
	var want, have [2]uint
	if _, err := fmt.Sscanf(version+"\n", "%d.%d\n", &want[0], &want[1]); err != nil {
		return false, fmt.Errorf("minKernel %q is not a version such as 5.12", version)
	}
	var system unix.Utsname
	if err := unix.Uname(&system); err != nil {
		return false, err
	}
	_, err := fmt.Sscanf(unix.ByteSliceToString(system.Release[:]), "%d.%d", &have[0], &have[1])
	return slices.Compare(have[:], want[:]) >= 0, err
}

// An action is what a filter returns.
type action uint32

func (a action) permits() bool { return a == unix.SECCOMP_RET_ALLOW || a == unix.SECCOMP_RET_LOG }

// parseAction takes an error by name, as Podman writes it, before one by number.
func parseAction(name specs.LinuxSeccompAction, errnoName string, errnoNumber *uint) (action, error) {
	code, err := parseErrno(errnoName, errnoNumber)
	if err != nil {
		return 0, err
	}
	switch name {
	case specs.ActAllow:
		return unix.SECCOMP_RET_ALLOW, nil
	case specs.ActLog:
		return unix.SECCOMP_RET_LOG, nil
	case specs.ActErrno:
		return unix.SECCOMP_RET_ERRNO | action(code), nil
	case specs.ActTrace:
		return unix.SECCOMP_RET_TRACE | action(code), nil
	case specs.ActTrap:
		return unix.SECCOMP_RET_TRAP, nil
	case specs.ActKill, specs.ActKillThread:
		return unix.SECCOMP_RET_KILL_THREAD, nil
	case specs.ActKillProcess:
		return unix.SECCOMP_RET_KILL_PROCESS, nil
	case specs.ActNotify:
		return 0, fmt.Errorf("%s needs a listener, which spawnguard does not run: use %s", name, specs.ActErrno)
	}
	return 0, fmt.Errorf("unknown action %q", name)
}

func parseErrno(name string, number *uint) (unix.Errno, error) {
	const maxErrno = 4095
	if parsed, err := strconv.ParseUint(name, 10, 32); err == nil {
		name, number = "", new(uint(parsed))
	}
	switch {
	case name == "" && number == nil:
		return unix.EPERM, nil
	case name == "" && *number > maxErrno:
		return 0, fmt.Errorf("%d is not an errno", *number)
	case name == "":
		return unix.Errno(*number), nil
	}
	secondNames := map[string]unix.Errno{"EWOULDBLOCK": unix.EWOULDBLOCK, "EDEADLOCK": unix.EDEADLOCK, "EOPNOTSUPP": unix.EOPNOTSUPP}
	for errno := unix.EPERM; errno <= unix.EHWPOISON; errno++ {
		if unix.ErrnoName(errno) == name || secondNames[name] == errno {
			return errno, nil
		}
	}
	return 0, fmt.Errorf("unknown errno %q", name)
}

// parseArgs returns sets of conditions, of which one must hold in full. As in
// runc, a rule that tests an argument twice holds if any of its tests does.
func parseArgs(args []specs.LinuxSeccompArg) (each [][]specs.LinuxSeccompArg, err error) {
	var tested [6]bool
	repeated := false
	for i, arg := range args {
		if _, _, known := comparison(arg.Op); !known {
			return nil, fmt.Errorf("unknown op %q", arg.Op)
		}
		if arg.Index >= uint(len(tested)) {
			return nil, fmt.Errorf("a call has no argument with the index %d", arg.Index)
		}
		repeated, tested[arg.Index], each = repeated || tested[arg.Index], true, append(each, args[i:i+1])
	}
	if repeated {
		return each, nil
	}
	return [][]specs.LinuxSeccompArg{args}, nil
}
