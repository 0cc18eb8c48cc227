// Package kernel has the plain calls that both a launcher and a sandbox's init make.
// For init's sake it must not import os or fmt.
package kernel

import (
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// CloseAll closes descriptors that hold no unwritten data.
func CloseAll(fds ...int) {
	for _, fd := range fds {
		if fd >= 0 {
			_ = unix.Close(fd)
		}
	}
}

// DescriptorPath names an open file, even one that no path leads to.
func DescriptorPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// StartedWithPrivilege reports a set-uid or file-capability start, in which
// whoever set the environment must not get to give orders.
func StartedWithPrivilege() bool {
	const atSecure = 23
	vector, _ := unix.Auxv() // always there on Linux
	for _, entry := range vector {
		if entry[0] == atSecure {
			return entry[1] != 0
		}
	}
	return false
}

// ParentAndGroup returns those of a process, or zeros if it has gone.
func ParentAndGroup(pid int) (parent, group int) {
	fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/stat", unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, 0
	}
	defer CloseAll(fd)
	var buffer [256]byte
	n, _ := unix.Read(fd, buffer[:])
	stat := string(buffer[:max(n, 0)])
	// "pid (name) state parent group ...", where the name may hold anything.
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) < 3 {
		return 0, 0
	}
	parent, _ = strconv.Atoi(fields[1])
	group, _ = strconv.Atoi(fields[2])
	return parent, group
}
