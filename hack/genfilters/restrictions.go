//go:build seccomp

package main

import "golang.org/x/sys/unix"

func restrictionTables() []table {
	// io_uring can make sockets, open files and set attributes, all unfiltered.
	noIOUring := rule{verdict: refuse, calls: ioUringCalls}
	// One end of a datagram pair can still send to any socket by its path.
	const socketTypeMask = 0xf
	connectedPairsOnly := rule{verdict: refuse, calls: "socketpair", unless: []match{
		{intArg(0, unix.AF_UNIX), {1, socketTypeMask, unix.SOCK_STREAM}},
		{intArg(0, unix.AF_UNIX), {1, socketTypeMask, unix.SOCK_SEQPACKET}},
	}}
	noAttributeRequests := rule{verdict: allow, calls: "ioctl", unless: intArgIn(1, attributeRequests()...)}
	// Once the first listener had gone, a later one could let referred calls through.
	noListener := rule{verdict: allow, calls: "seccomp", unless: []match{
		{intArg(0, unix.SECCOMP_SET_MODE_FILTER), {1, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER}},
	}}

	return []table{
		{name: "no-sockets", otherwise: allow, rules: []rule{
			// Without capabilities it only lists what /proc/net does, and can send to no process.
			{verdict: refuse, calls: "socket", unless: []match{{intArg(0, unix.AF_NETLINK), intArg(2, unix.NETLINK_ROUTE)}}},
			connectedPairsOnly,
			noIOUring,
		}},
		{name: "no-unix-sockets", otherwise: allow, rules: []rule{
			{verdict: refuse, calls: "socket", unless: networkSockets()},
			connectedPairsOnly,
			noIOUring,
		}},
		{name: "no-metadata", otherwise: allow, rules: []rule{
			{verdict: refuse, calls: metadataCalls},
			noAttributeRequests,
			noIOUring,
		}},
		{name: "no-truncate", otherwise: allow, rules: []rule{
			{verdict: refuse, calls: "truncate"},
			{verdict: allow, calls: "open", unless: truncatesWithoutWriting(1)},
			{verdict: allow, calls: "openat", unless: truncatesWithoutWriting(2)},
			// Its flags lie in memory, where a filter cannot look.
			{verdict: absent, calls: "openat2"},
			noIOUring,
		}},
		{name: "no-memfd", otherwise: allow, rules: []rule{
			{verdict: absent, calls: "memfd_create memfd_secret"},
		}},
		{name: "no-setuid", otherwise: allow, rules: []rule{
			{verdict: allow, calls: "chmod fchmod creat mknod", unless: setsUID(1)},
			{verdict: allow, calls: "fchmodat fchmodat2 mknodat", unless: setsUID(2)},
			{verdict: allow, calls: "open", unless: createsSetUID(1)},
			{verdict: allow, calls: "openat", unless: createsSetUID(2)},
			{verdict: absent, calls: "openat2"},
			noIOUring,
		}},
		{name: "no-privileged-files", otherwise: allow, rules: []rule{
			{verdict: allow, calls: "chmod fchmod", unless: setsUID(1)},
			{verdict: allow, calls: "fchmodat fchmodat2", unless: setsUID(2)},
			{verdict: unsupported, calls: "setxattr lsetxattr fsetxattr setxattrat"},
			noIOUring,
		}},
		{name: "no-host-processes", otherwise: allow, rules: processRules(refuse)},
		{name: "refer-processes", otherwise: allow, rules: append(processRules(refer), noListener)},
		{name: "refer-processes-and-metadata", otherwise: allow, rules: append(processRules(refer), noListener,
			rule{verdict: refer, calls: "chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utimensat"},
			rule{verdict: unsupported, calls: "setxattr lsetxattr fsetxattr setxattrat removexattr lremovexattr fremovexattr removexattrat"},
			rule{verdict: refuse, calls: "utime utimes futimesat file_setattr"},
			noAttributeRequests, noIOUring,
		)},
	}
}

// processRules keep a command from the host's processes. A call that may change
// another's scheduling gets the verdict.
func processRules(scheduling verdict) []rule {
	const ioprioWhoProcess = 1
	return []rule{
		{verdict: refuse, calls: ipcCalls},
		// With no new limit it only reads.
		{verdict: refuse, calls: "prlimit64", unless: []match{{intArg(0, 0)}, {nullArg(2)}}},
		// For the other kinds of target, 0 means all of the user's processes.
		{verdict: scheduling, calls: "setpriority", unless: []match{{intArg(0, unix.PRIO_PROCESS), intArg(1, 0)}}},
		{verdict: scheduling, calls: "ioprio_set", unless: []match{{intArg(0, ioprioWhoProcess), intArg(1, 0)}}},
		{verdict: scheduling, calls: "sched_setaffinity sched_setparam sched_setscheduler sched_setattr", unless: intArgIn(0, 0)},
	}
}

// attributeRequests are the ioctls by which a file's owner changes it through a
// descriptor opened only for reading.
func attributeRequests() []uint64 {
	return []uint64{
		unix.FS_IOC_SETFLAGS,
		unix.FS_IOC_ENABLE_VERITY,
		unix.FS_IOC_SET_ENCRYPTION_POLICY,
		0x401c5820, // FS_IOC_FSSETXATTR
		0x40087602, // FS_IOC_SETVERSION
		0x40086604, // EXT4_IOC_SETVERSION
		0x4008941a, // BTRFS_IOC_SUBVOL_SETFLAGS
		0x40047211, // FAT_IOCTL_SET_ATTRIBUTES
	}
}

// truncatesWithoutWriting matches the open flags that empty a file although
// Landlock sees no write. Access mode 3 opens for neither reading nor writing.
func truncatesWithoutWriting(index uint) []match {
	const mask = unix.O_TRUNC | unix.O_ACCMODE
	return []match{
		{{index, mask, unix.O_TRUNC | unix.O_RDONLY}},
		{{index, mask, unix.O_TRUNC | unix.O_ACCMODE}},
	}
}

func setsUID(mode uint) []match { return []match{{{mode, unix.S_ISUID, unix.S_ISUID}}} }

// createsSetUID looks at the mode only where open does: elsewhere it is garbage.
func createsSetUID(flags uint) []match {
	const unnamed = unix.O_TMPFILE &^ unix.O_DIRECTORY
	mode := setsUID(flags + 1)[0][0]
	return []match{{{flags, unix.O_CREAT, unix.O_CREAT}, mode}, {{flags, unnamed, unnamed}, mode}}
}
