package denials

import (
	"fmt"
	"strings"

	"github.com/spawnguard/spawnguard/internal/denial"
)

func (f *Facts) limit(m message) *Denial {
	if f.Descriptors == 0 || !m.says("too many open files", "emfile") || m.says("in system") {
		return nil
	}
	return &Denial{Limit, "descriptors", fmt.Sprintf("each process may open %d files", f.Descriptors), want(denial.Descriptors, "")}
}

func (f *Facts) syscall(m message) *Denial {
	refused := m.says("operation not permitted", "eperm", "function not implemented", "enosys") ||
		(strings.HasPrefix(m.lower, "mount: ") && m.says("permission denied"))
	call := m.hasWord("unshare", "setns", "mount", "umount", "pivot_root", "bpf", "io_uring", "io_uring_setup", "io_uring_queue_init",
		"perf_event_open", "sys_perf_event_open", "userfaultfd", "keyctl", "add_key", "request_key", "init_module", "finit_module", "tiocsti")
	if m.says("new namespace", "user namespace") {
		call, refused = "unshare", refused || m.says("no permission")
	}
	if call == "" || !refused {
		return nil
	}
	call = strings.Replace(strings.TrimPrefix(call, "sys_"), "queue_init", "setup", 1)
	if !f.DefaultFilter {
		return &Denial{Syscall, call, "your own system call filter may refuse it, and the command has no capabilities", denial.Want{}}
	}
	return &Denial{Syscall, call, "refused by the built-in system call filter", want(denial.Filter, "")}
}
