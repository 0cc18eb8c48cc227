package nsjail

import (
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/landlock-lsm/go-landlock/landlock"
	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/cgroup"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// The Landlock ABIs at which something that matters here arrived.
const (
	landlockRefer    = 2
	landlockTruncate = 3
	landlockScopes   = 6
	landlockSockets  = 9
)

var landlockABI = sync.OnceValues(func() (int, error) {
	abi, _, errno := unix.RawSyscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	switch errno {
	case 0:
		return int(abi), nil
	case unix.EOPNOTSUPP:
		return 0, fmt.Errorf("the kernel has Landlock turned off (%w); add landlock to its lsm= boot parameter", errno)
	default:
		return 0, fmt.Errorf("the kernel has no Landlock, or a seccomp filter refuses it (%w); it needs Linux 5.13 or later", errno)
	}
})

// emptyRuleset denies all that a kernel's Landlock can deny of files, signals
// and abstract sockets.
func emptyRuleset(abi int) plan.Ruleset {
	// A later ABI is listed only once the rules grant what it adds.
	known := [...]landlock.Config{
		1: landlock.V1, landlock.V2, landlock.V3, landlock.V4, landlock.V5, landlock.V6,
		landlock.V7, landlock.V8, landlock.V9, landlock.V10, landlock.V11,
	}
	config := known[min(abi, len(known)-1)]
	return plan.Ruleset{Handled: uint64(config.HandledAccessFS), Scoped: uint64(config.Scoped)}
}

func checkSeccomp() error {
	if _, err := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("the kernel was built without seccomp (%w)", err)
	}
	return nil
}

// whyNoNamespaces adds the likely cause, and its fix, to a failure.
func whyNoNamespaces(err error) error {
	setting := func(name string) string {
		value, _ := os.ReadFile("/proc/sys/" + name)
		return strings.TrimSpace(string(value))
	}
	mode, _ := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0)
	var hint string
	switch text := err.Error(); {
	case strings.Contains(text, unix.ENOSPC.Error()):
		hint = "the namespace limit is reached or zero: raise the sysctl user.max_user_namespaces, or its like for the other kinds"
	case strings.Contains(text, "mount /proc"):
		hint = "parts of /proc are masked, as in a container: start it with --security-opt systempaths=unconfined"
	case strings.Contains(text, "uid_map") && os.Geteuid() == 0:
		hint = "mapping uid 0 needs CAP_SETFCAP: add it, or run as another user"
	case strings.Contains(text, "pivot_root"):
		hint = "the root cannot be changed from an initramfs or a chroot"
	case setting("kernel/apparmor_restrict_unprivileged_userns") == "1":
		hint = "AppArmor restricts user namespaces (sysctl kernel.apparmor_restrict_unprivileged_userns): install spawnguard's AppArmor profile"
	case setting("kernel/unprivileged_userns_clone") == "0":
		hint = "set the sysctl kernel.unprivileged_userns_clone to 1"
	case mode == unix.SECCOMP_MODE_FILTER:
		hint = "a seccomp filter refuses them, as Docker's default one does: use a profile that allows user namespaces"
	default:
		return err
	}
	return fmt.Errorf("%w; %s", err, hint)
}

// CheckCgroup returns nil if the memory, CPU and process limits among limits can
// be enforced here, and otherwise the cause and how to get a cgroup.
func CheckCgroup(limits Limits) error {
	leaf, err := cgroup.New(cgroupLimits(limits), true)
	if err != nil {
		return err
	}
	if err := leaf.Remove(); err != nil {
		return err
	}
	return leaf.Unenforced()
}
