package denials

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/denial"
)

func (f *Facts) limit(m message) *Denial {
	if f.Descriptors == 0 || !m.says("too many open files", "emfile") || m.says("in system") {
		return nil
	}
	return &Denial{Limit, "descriptors", fmt.Sprintf("each process may open %d files", f.Descriptors), want(denial.Descriptors, "")}
}

func (f *Facts) rename(m message) *Denial {
	switch {
	case !m.says("invalid cross-device link", "exdev"):
	case f.PinsFiles:
		return &Denial{Syscall, "rename", "this kernel's Landlock forbids moving a file between directories; Linux 5.19 allows that, and so does a sandbox that has namespaces and need not have Landlock", denial.Want{}}
	case f.Staged && !m.says("/tmp/"):
		return &Denial{Syscall, "rename", "while writes are staged, a directory of the real tree cannot be renamed in one call, though mv can move it", want(denial.Unstaged, "")}
	}
	return nil
}

func (f *Facts) owner(m message) *Denial {
	switch {
	case !m.says("ownership", "changing group", "chown", "lchown", "fchown", "chgrp"):
	case f.AsRoot && m.says("operation not permitted", "eperm"):
		return &Denial{Syscall, "chown", "root has no capabilities in the sandbox, so it cannot give files away; tar does without if given --no-same-owner", denial.Want{}}
	case !f.AsRoot && f.Namespaces && m.says("invalid argument", "einval"):
		return &Denial{Syscall, "chown", "the kernel gives your sandbox only your own user and primary group; to use another of your groups, run newgrp first", denial.Want{}}
	}
	return nil
}

func (f *Facts) syscall(m message) *Denial {
	refused := m.says("operation not permitted", "eperm", "function not implemented", "enosys") ||
		(strings.HasPrefix(m.lower, "mount: ") && m.says("permission denied"))
	call := m.hasWord("unshare", "setns", "mount", "umount", "pivot_root", "bpf", "io_uring", "io_uring_setup", "io_uring_queue_init",
		"perf_event_open", "sys_perf_event_open", "userfaultfd", "keyctl", "add_key", "request_key", "init_module", "finit_module", "tiocsti")
	if m.says("new namespace", "user namespace", "no usable sandbox") {
		call, refused = "unshare", refused || m.says("no permission", "no usable sandbox")
	}
	if call == "" || !refused {
		return nil
	}
	call = strings.Replace(strings.TrimPrefix(call, "sys_"), "queue_init", "setup", 1)
	if !f.DefaultFilter {
		return &Denial{Syscall, call, "your own system call filter may refuse it, and the command has no capabilities", denial.Want{}}
	}
	if slices.Contains([]string{"unshare", "setns", "mount", "umount", "pivot_root"}, call) {
		if f.Nested || !f.Namespaces {
			return nil
		} else if call == "unshare" {
			return &Denial{Syscall, call, "the command may not make sandboxes of its own", want(denial.Nested, "")}
		}
	}
	return &Denial{Syscall, call, "refused by the built-in system call filter", want(denial.Filter, "")}
}
