package confinement

import (
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A host is a way in which machines get in a sandbox's way. The launcher runs
// under the real obstacle, set up in namespaces or a filter of the test's own.
type host struct {
	name string
	// flags are namespaces to prepare in.
	flags   uintptr
	prepare func() error
	// cause is in the reason for the missing namespaces; empty if they work.
	cause string
}

var hosts = []host{
	{name: "plain", prepare: func() error { return nil }},
	{name: "no-clone3-or-openat2", prepare: func() error { return refuse(unix.ENOSYS, unix.SYS_CLONE3, unix.SYS_OPENAT2) }},
	{name: "namespace-limit", flags: unix.CLONE_NEWUSER, cause: "max_user_namespaces", prepare: func() error {
		// Each user namespace has its own copy of this limit.
		return os.WriteFile("/proc/sys/user/max_user_namespaces", []byte("0"), 0)
	}},
	{name: "unshare-refused", cause: "create namespaces", prepare: func() error { return refuse(unix.EPERM, unix.SYS_UNSHARE) }},
	{name: "first-mount-denied", cause: "first mount", prepare: func() error { return refuse(unix.EACCES, unix.SYS_MOUNT) }},
	{name: "masked-proc", flags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS, cause: "/proc", prepare: func() error {
		return unix.Mount("/dev/null", "/proc/version", "", unix.MS_BIND, "")
	}},
	{name: "uid-0-unmappable", flags: unix.CLONE_NEWUSER, cause: "CAP_SETFCAP", prepare: func() error {
		return unix.Prctl(unix.PR_CAPBSET_DROP, unix.CAP_SETFCAP, 0, 0, 0)
	}},
}

// otherHosts are entered by name.
var otherHosts = []host{
	{name: "few-mount-namespaces", flags: unix.CLONE_NEWUSER, prepare: func() error {
		// Detached mounts count too, so one run takes several.
		return os.WriteFile("/proc/sys/user/max_mnt_namespaces", []byte("6"), 0)
	}},
	{name: "no-landlock", prepare: func() error { return refuse(unix.ENOSYS, unix.SYS_LANDLOCK_CREATE_RULESET) }},
	{name: "bare", prepare: func() error { return refuse(unix.ENOSYS, unix.SYS_LANDLOCK_CREATE_RULESET, unix.SYS_UNSHARE) }},
}

// command returns a command that runs args on the host.
func (h host) command(args ...string) *exec.Cmd {
	cmd := exec.Command(self, append([]string{"host", h.name}, args...)...)
	if h.flags == 0 {
		return cmd
	}
	uid, gid := os.Getuid(), os.Getgid()
	inside := uid
	if h.name == "uid-0-unmappable" {
		inside = 0
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  h.flags,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: inside, HostID: uid, Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}},
		AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SYS_RESOURCE},
	}
	return cmd
}

// enterHost is this test binary as the wrapper that command starts.
func enterHost(name string, args []string) {
	runtime.LockOSThread()
	for _, h := range slices.Concat(hosts, otherHosts) {
		if h.name == name {
			if err := h.prepare(); err != nil {
				panic(err)
			}
		}
	}
	_ = unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0)
	panic(unix.Exec(args[0], args, os.Environ()))
}

func refuse(errno unix.Errno, calls ...uint32) error {
	program := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}}
	for _, call := range calls {
		program = append(program,
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: call, Jf: 1},
			unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(errno)})
	}
	program = append(program, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW})
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	header := unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&header))); errno != 0 {
		return errno
	}
	return nil
}
