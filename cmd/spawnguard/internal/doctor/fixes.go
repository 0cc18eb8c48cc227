package doctor

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail"
)

// hostFacts choose the advice for a layer. Only trying it says if it is missing.
type hostFacts struct {
	// sysctl returns a setting by its path under /proc/sys, or "".
	sysctl                      func(path string) string
	root, canMapRoot            bool
	filtered, maskedProc        bool
	landlockABI                 int
	landlockErrno, seccompErrno unix.Errno
}

func readHostFacts() hostFacts {
	read := func(path string) string {
		text, _ := os.ReadFile(path)
		return strings.TrimSpace(string(text))
	}
	h := hostFacts{
		sysctl:     func(path string) string { return read("/proc/sys/" + path) },
		root:       os.Geteuid() == 0,
		maskedProc: strings.Contains(strings.ReplaceAll(read("/proc/self/mounts"), " /proc/sys/fs/binfmt_misc", ""), " /proc/"),
	}
	var capabilities [2]unix.CapUserData
	_ = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &capabilities[0])
	h.canMapRoot = capabilities[0].Effective&(1<<unix.CAP_SETFCAP) != 0

	mode, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_GET_SECCOMP, 0, 0)
	h.filtered, h.seccompErrno = mode == unix.SECCOMP_MODE_FILTER, errno
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if h.landlockErrno = errno; errno == 0 {
		h.landlockABI = int(abi)
	}
	return h
}

// fix says how to get a layer, in a line for each thing that stands in the way.
func (h hostFacts) fix(layer nsjail.Layer, cause string) string {
	switch {
	case layer == nsjail.Namespaces:
		return strings.Join(h.namespaceFixes(cause), "\n")
	case layer == nsjail.Seccomp && h.seccompErrno != 0:
		return "use a kernel built with CONFIG_SECCOMP_FILTER"
	case layer == nsjail.Landlock && h.landlockABI == 1:
		return "use Linux 5.19 or later; until then the mounts confine files without it"
	case layer == nsjail.Seccomp || h.landlockErrno == 0:
		return ""
	case h.landlockErrno == unix.EOPNOTSUPP:
		return "boot with lsm=landlock,LIST, where LIST is what /sys/kernel/security/lsm holds"
	case h.filtered:
		return "use Linux 5.13 or later, and allow the landlock_* calls in the container's seccomp profile " +
			"or with SystemCallFilter=@sandbox in the unit"
	}
	return "use Linux 5.13 or later, built with CONFIG_SECURITY_LANDLOCK"
}

func (h hostFacts) namespaceFixes(cause string) (fixes []string) {
	if !h.root && h.sysctl("kernel/apparmor_restrict_unprivileged_userns") == "1" {
		fixes = append(fixes, "AppArmor restricts user namespaces: install the .deb, or from the checkout run "+
			`"sudo make install && sudo cp deploy/apparmor/spawnguard /etc/apparmor.d/ && sudo apparmor_parser -r /etc/apparmor.d/spawnguard"`)
	}
	if !h.root && h.sysctl("kernel/unprivileged_userns_clone") == "0" {
		fixes = append(fixes, `run "sudo sysctl kernel.unprivileged_userns_clone=1", and keep it in /etc/sysctl.d`)
	}
	for _, kind := range []string{"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"} {
		if setting := "max_" + kind + "_namespaces"; h.sysctl("user/"+setting) == "0" {
			fixes = append(fixes, `run "sudo sysctl user.`+setting+`=16384", and keep it in /etc/sysctl.d`)
		}
	}
	if fixes == nil && strings.Contains(cause, unix.ENOSPC.Error()) {
		fixes = append(fixes, "the limit on namespaces is used up: raise the user.max_*_namespaces sysctls, "+
			"or run outside the sandbox that lowered them")
	}
	if h.filtered {
		fixes = append(fixes, "a seccomp filter is in force: start the container with --security-opt seccomp=unconfined "+
			"--security-opt apparmor=unconfined, or drop RestrictNamespaces= and SystemCallFilter= from the unit")
	}
	if h.maskedProc {
		fixes = append(fixes, "parts of /proc are covered: start the container with --security-opt systempaths=unconfined "+
			"(procMount: Unmasked with hostUsers: false in Kubernetes), or drop ProtectKernelTunables= and ProtectKernelLogs= from the unit")
	}
	if h.root && !h.canMapRoot {
		fixes = append(fixes, "mapping uid 0 needs CAP_SETFCAP: run as another user, or add that capability")
	}
	if fixes == nil {
		fixes = append(fixes, "run outside any chroot or sandbox that forbids user namespaces")
	}
	if h.landlockABI > 0 {
		fixes = append(fixes, "or go without, and pass --require seccomp,landlock to silence the warning")
	}
	return fixes
}

// checkKernel goes by the number, since a failed mount_setattr does not say why.
func checkKernel(release string) hostCheck {
	var major, minor int
	if n, _ := fmt.Sscanf(release, "%d.%d", &major, &minor); n < 2 || major > 5 || major == 5 && minor >= 12 {
		return hostCheck{Name: "kernel", OK: true}
	}
	return hostCheck{Name: "kernel", Cause: "Linux " + release + " lacks mount_setattr and Landlock", Fix: "use Linux 5.12 or later"}
}
