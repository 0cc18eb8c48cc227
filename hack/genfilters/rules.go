//go:build seccomp

package main

import "golang.org/x/sys/unix"

// A verdict is what a filter returns to the kernel.
type verdict uint32

const (
	allow  verdict = unix.SECCOMP_RET_ALLOW
	refuse verdict = unix.SECCOMP_RET_ERRNO | verdict(unix.EPERM)
	// absent makes a call look unknown to the kernel, so that programs fall back
	// to an older one.
	absent verdict = unix.SECCOMP_RET_ERRNO | verdict(unix.ENOSYS)
	// unsupported is what a file system without extended attributes answers.
	unsupported verdict = unix.SECCOMP_RET_ERRNO | verdict(unix.EOPNOTSUPP)
	// refer asks the filter's listener. With none, the call is absent.
	refer verdict = unix.SECCOMP_RET_USER_NOTIF
	kill  verdict = unix.SECCOMP_RET_KILL_PROCESS
)

// A table describes one filter. Whatever it says, a call newer than any we know
// is absent, as are the x32 calls, and another architecture's call kills: the
// numbers and arguments of those mean something else.
type table struct {
	name      string
	otherwise verdict
	rules     []rule
}

// A rule decides the named calls, of which an architecture may lack some.
type rule struct {
	calls   string
	verdict verdict
	// unless lists the cases in which allow becomes refuse, and any other verdict allow.
	unless []match
}

// A match holds when all of its tests do. It may test an argument only once.
type match []argTest

// An argTest holds when argument&mask == value.
type argTest struct {
	index       uint
	mask, value uint64
}

// intArg tests an argument that the kernel truncates to 32 bits. Comparing all
// 64 would let a caller slip past by setting a high one.
func intArg(index uint, value uint64) argTest { return argTest{index, 0xffffffff, value} }

func nullArg(index uint) argTest { return argTest{index, ^uint64(0), 0} }

func intArgIn(index uint, values ...uint64) []match {
	var matches []match
	for _, value := range values {
		matches = append(matches, match{intArg(index, value)})
	}
	return matches
}

func (r rule) exception() verdict {
	if r.verdict == allow {
		return refuse
	}
	return allow
}

func tables() []table { return append([]table{defaultTable(), nestedTable()}, restrictionTables()...) }
