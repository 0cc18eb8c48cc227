package bwrap

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
	"github.com/spawnguard/spawnguard/nsjail/internal/script"
)

// A complaint is in bubblewrap's exact words, since its callers match them.
type complaint string

func (c complaint) Error() string { return string(c) }

func complain(format string, values ...any) error { return complaint(fmt.Sprintf(format, values...)) }

// because adds the C library's text for an error, which Go has in lower case.
func because(err error, format string, values ...any) error {
	text := err.Error()
	return complain(format+": %s", append(values, strings.ToUpper(text[:1])+text[1:])...)
}

const errFilterRefused = complaint("Unable to set up system call filtering as requested: prctl(PR_SET_SECCOMP) reported EINVAL. " +
	"(Hint: this requires a kernel configured with CONFIG_SECCOMP and CONFIG_SECCOMP_FILTER.)")

// word returns what bubblewrap says of a failure.
func (r *request) word(err error) string {
	var failure *plan.Failure
	if call := new(script.Failure); errors.As(err, &call) {
		failure = &plan.Failure{Text: call.Error(), Step: call.Name, Errno: call.Errno}
	} else if !errors.As(err, &failure) {
		return err.Error()
	}
	if failure.Mount != 0 {
		return wordMount(&r.plan.Mounts[failure.Mount-1], failure).Error()
	}
	return r.wordStep(failure).Error()
}

func (r *request) wordStep(f *plan.Failure) error {
	errno, h := f.Errno, &r.handover
	for i, name := range h.LockFiles {
		switch f.Step {
		case plan.StepOpenLock + strconv.Itoa(i):
			return because(errno, "Unable to open lock file %s", name)
		case plan.StepLock + strconv.Itoa(i):
			return because(errno, "Unable to lock file %s", name)
		}
	}
	switch {
	case f.Step == plan.StepUserNamespace, f.Step == plan.StepNamespaces:
		return r.wordNamespaces(errno)
	case f.Step == plan.StepJoinUser && errno == unix.EINVAL:
		return complaint("Joining the specified user namespace failed, it might not be a descendant of the current user namespace.")
	case f.Step == plan.StepNoUserNamespaces:
		return complaint("creation of new user namespaces was not disabled as requested")
	case f.Step == plan.StepFilter && errno == unix.EINVAL:
		return errFilterRefused
	}
	words, known := map[string]string{
		plan.StepJoinUser:             "Joining specified user namespace failed",
		plan.StepJoinInner:            "Setting userns2 failed",
		plan.StepJoinPIDs:             "Setting pidns failed",
		plan.StepUser:                 fmt.Sprint("unable to switch to uid ", r.uid),
		plan.StepGroup:                fmt.Sprint("unable to switch to gid ", r.gid),
		plan.StepIDMap + " uid_map":   "setting up uid map",
		plan.StepIDMap + " gid_map":   "setting up gid map",
		plan.StepIDMap + " setgroups": "error writing to setgroups",
		plan.StepLoopback:             "loopback: Failed RTM_NEWADDR",
		plan.StepHostname:             "Can't set hostname to " + h.Hostname,
		plan.StepFirstMount:           "Failed to make / slave",
		plan.StepPivot:                "pivot_root",
		plan.StepFindSource:           "Can't find source path " + f.Subject,
		plan.StepLimitNamespaces:      "cannot open /proc/sys/user/max_user_namespaces",
		plan.StepInnerNamespace:       "unshare user ns",
		plan.StepChdir:                "Can't chdir to " + h.Dirs[0],
		plan.StepSession:              "setsid",
		plan.StepFilter:               "prctl(PR_SET_SECCOMP)",
		plan.StepExecute:              "execvp " + h.Program,
	}[f.Step]
	if !known {
		return f
	}
	return because(errno, "%s", words)
}

func (r *request) wordNamespaces(errno unix.Errno) error {
	switch user := r.unshares(unix.CLONE_NEWUSER); {
	case user && errno == unix.EINVAL:
		return complaint("Creating new namespace failed, likely because the kernel does not support user namespaces.")
	case user && errno == unix.EPERM:
		return complaint("No permissions to create a new namespace, likely because the kernel does not allow non-privileged user namespaces. " +
			"On e.g. debian this can be enabled with 'sysctl kernel.unprivileged_userns_clone=1'.")
	case errno == unix.ENOSPC:
		return complaint("Creating new namespace failed: nesting depth or /proc/sys/user/max_*_namespaces exceeded (ENOSPC)")
	}
	return because(errno, "Creating new namespace failed")
}

func wordMount(m *plan.Mount, f *plan.Failure) error {
	switch f.Step {
	case plan.StepOpenSource:
		return because(f.Errno, "Can't open source %s", f.Subject)
	case plan.StepSameSource:
		return complaint("Race condition binding dirfd")
	case plan.StepParents, plan.StepTarget:
		if m.Kind == plan.Chmod {
			return because(f.Errno, "Can't open %s", m.Target)
		} else if f.Step == plan.StepParents {
			return because(f.Errno, "Can't mkdir parents for %s", m.Target)
		}
		return because(f.Errno, "Can't create file %s", m.Target)
	case plan.StepIsLink:
		return complain("Can't mount on symlink destination %s", m.Target)
	case plan.StepNotDirectory:
		return complain("Destination is not a directory %s", m.Target)
	case plan.StepIsDirectory:
		return complain("Destination is not a file %s", m.Target)
	case plan.StepNotLink:
		return complain("Can't make symlink at %s: destination exists and is not a symlink", m.Target)
	case plan.StepOtherLink:
		return complain("Can't make symlink at %s: existing destination is %s", m.Target, f.Subject)
	case plan.StepContent:
		return because(f.Errno, "Can't write data to file %s", m.Target)
	case plan.StepNoMount:
		return complain(`Can't remount readonly on %s: Unable to find "%s" in mount table`, m.Target, f.Subject)
	}
	return wordKind(m, f)
}

// wordKind is for the failure of the very thing that a mount does.
func wordKind(m *plan.Mount, f *plan.Failure) error {
	var cause error = f.Errno
	switch {
	case m.Kind == plan.Symlink:
		return because(cause, "Can't make symlink at %s", m.Target)
	case m.Kind == plan.Chmod:
		return because(cause, "Can't chmod %#o %s", m.Mode, m.Target)
	case f.Errno == unix.ENOSPC:
		cause = complaint("Limit exceeded (ENOSPC). (Hint: Check that /proc/sys/fs/mount-max is sufficient, typically 100000)")
	case f.Errno == unix.ELOOP && m.Kind == plan.Overlay:
		cause = complaint("Overlay directories may not overlap")
	}
	source := m.Source
	switch m.Kind {
	case plan.Filesystem, plan.Proc:
		return because(cause, "Can't mount %s on %s", source, m.Target)
	case plan.Overlay:
		return because(cause, "Can't make overlay mount on %s with options %s", m.Target, f.Subject)
	case plan.ReadOnly:
		return because(cause, `Can't remount readonly on %s: Unable to remount destination "/newroot%s" with correct flags`, m.Target, m.Target)
	case plan.Data:
		source = "tmpfile"
	default:
		if f.Step == plan.StepAttach {
			source = f.Subject
		}
	}
	return because(cause, "Can't bind mount %s on %s: Unable to mount source on destination", source, m.Target)
}
