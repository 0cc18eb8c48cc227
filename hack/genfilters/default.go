//go:build seccomp

package main

import "golang.org/x/sys/unix"

// The constants in these tables have the same values on amd64 and arm64.

const namespaceFlags = unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP | unix.CLONE_NEWUTS |
	unix.CLONE_NEWIPC | unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET

const (
	ioUringCalls = "io_uring_setup io_uring_enter io_uring_register"
	ipcCalls     = `shmget shmat shmctl shmdt semget semop semtimedop semctl msgget msgsnd msgrcv msgctl
		mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr`
	metadataCalls = `chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat
		setxattr lsetxattr fsetxattr setxattrat removexattr lremovexattr fremovexattr removexattrat
		utime utimes futimesat utimensat file_setattr`
)

// networkSockets matches the sockets that a network client or server needs.
// getaddrinfo and getifaddrs list the interfaces over routing netlink.
func networkSockets() []match {
	return append(intArgIn(0, unix.AF_INET, unix.AF_INET6),
		match{intArg(0, unix.AF_NETLINK), intArg(2, unix.NETLINK_ROUTE)})
}

const mountCalls = `mount umount2 pivot_root chroot setns move_mount mount_setattr fsopen fsconfig fspick sethostname setdomainname`

func defaultTable() table {
	return mainTable("default", []rule{
		// A new user namespace would hand back every capability. In clone, the bit of
		// CLONE_NEWTIME belongs to the exit signal.
		{verdict: refuse, calls: "clone", unless: []match{{{0, namespaceFlags, 0}}}},
		{verdict: refuse, calls: "unshare", unless: []match{{{0, namespaceFlags | unix.CLONE_NEWTIME, 0}}}},
		// Ways to change the view or to step round it.
		{verdict: refuse, calls: mountCalls + " open_tree open_tree_attr fsmount"},
	})
}

// nestedTable names the flags that may pass. Since Linux 7.0 others make a mount
// namespace that is no copy, and so lacks the mounts that guard protected paths.
func nestedTable() table {
	const (
		unshareFlags = namespaceFlags | unix.CLONE_NEWTIME | unix.CLONE_FS | unix.CLONE_FILES | unix.CLONE_SYSVSEM |
			unix.CLONE_VM | unix.CLONE_THREAD | unix.CLONE_SIGHAND
		openTreeFlags = unix.OPEN_TREE_CLONE | unix.OPEN_TREE_CLOEXEC | unix.AT_EMPTY_PATH | unix.AT_RECURSIVE | unix.AT_NO_AUTOMOUNT | unix.AT_SYMLINK_NOFOLLOW
	)
	only := func(index uint, flags uint64) []match { return []match{{{index, 0xffffffff &^ flags, 0}}} }
	return mainTable("nested", []rule{
		{verdict: allow, calls: "clone " + mountCalls},
		{verdict: refuse, calls: "unshare", unless: only(0, unshareFlags)},
		{verdict: refuse, calls: "open_tree open_tree_attr", unless: only(2, openTreeFlags)},
		{verdict: refuse, calls: "fsmount", unless: only(1, unix.FSMOUNT_CLOEXEC)},
	})
}

func mainTable(name string, namespaces []rule) table {
	const (
		perLinux32      = 0x8
		uname26         = 0x20000
		addrNoRandomize = 0x40000
		queryPersona    = 0xffffffff
	)
	return table{name: name, otherwise: absent, rules: append(namespaces, []rule{
		// Files. The mounts and Landlock decide which. mknod makes FIFOs.
		{verdict: allow, calls: `open openat openat2 creat close close_range dup dup2 dup3 fcntl flock
			read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek
			sendfile splice tee vmsplice copy_file_range truncate ftruncate fallocate
			fsync fdatasync sync syncfs sync_file_range fadvise64 readahead cachestat
			stat fstat lstat newfstatat statx statfs fstatfs statmount listmount name_to_handle_at
			access faccessat faccessat2 getdents getdents64 getcwd chdir fchdir umask
			mkdir mkdirat rmdir rename renameat renameat2 link linkat unlink unlinkat
			symlink symlinkat readlink readlinkat mknod mknodat pipe pipe2
			getxattr lgetxattr fgetxattr getxattrat listxattr llistxattr flistxattr listxattrat file_getattr`},
		{verdict: allow, calls: metadataCalls},
		// Waiting for events.
		{verdict: allow, calls: `poll ppoll select pselect6 eventfd eventfd2
			epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2
			inotify_init inotify_init1 inotify_add_watch inotify_rm_watch
			io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents`},
		// Memory. The JVM and numerical libraries set a NUMA policy.
		{verdict: allow, calls: `brk mmap munmap mremap mprotect msync mincore madvise remap_file_pages
			mlock mlock2 munlock mlockall munlockall mseal membarrier map_shadow_stack
			memfd_create memfd_secret pkey_alloc pkey_free pkey_mprotect
			mbind get_mempolicy set_mempolicy set_mempolicy_home_node`},
		// Processes and threads. The kernel itself makes a traced process call uprobe.
		{verdict: allow, calls: `fork vfork execve execveat exit exit_group wait4 waitid
			getpid getppid gettid getpgid getpgrp setpgid getsid setsid pidfd_open process_mrelease
			prctl arch_prctl set_tid_address set_thread_area get_thread_area rseq rseq_slice_yield
			futex futex_waitv futex_wake futex_wait futex_requeue set_robust_list get_robust_list
			getrlimit setrlimit prlimit64 getrusage times uretprobe uprobe
			getpriority setpriority ioprio_get ioprio_set getcpu sched_yield
			sched_getaffinity sched_setaffinity sched_getparam sched_setparam sched_getattr sched_setattr
			sched_getscheduler sched_setscheduler sched_get_priority_max sched_get_priority_min
			sched_rr_get_interval`},
		// Identity. Without capabilities these can only give something up.
		{verdict: allow, calls: `getuid geteuid getresuid getgid getegid getresgid getgroups capget
			setuid setreuid setresuid setfsuid setgid setregid setresgid setfsgid setgroups capset`},
		// Signals.
		{verdict: allow, calls: `kill tkill tgkill pidfd_send_signal rt_sigqueueinfo rt_tgsigqueueinfo
			rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigtimedwait rt_sigsuspend
			sigaltstack signalfd signalfd4 pause restart_syscall`},
		// Time and facts about the machine. Without capabilities adjtimex only reads.
		{verdict: allow, calls: `time gettimeofday clock_gettime clock_getres adjtimex clock_adjtime
			nanosleep clock_nanosleep alarm getitimer setitimer
			timer_create timer_settime timer_gettime timer_getoverrun timer_delete
			timerfd_create timerfd_settime timerfd_gettime uname sysinfo getrandom`},
		// Sockets once made, and other communication between processes.
		{verdict: allow, calls: `bind listen accept accept4 connect shutdown getsockname getpeername
			getsockopt setsockopt sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg`},
		{verdict: allow, calls: ipcCalls},
		// Debuggers and sanitizers. The pid namespace and Landlock keep them inside.
		{verdict: allow, calls: "ptrace process_vm_readv process_vm_writev process_madvise pidfd_getfd kcmp"},
		// A program may confine itself further.
		{verdict: allow, calls: `seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self
			lsm_get_self_attr lsm_list_modules`},

		// Its flags lie in memory, where a filter cannot look. glibc falls back to
		// clone on ENOSYS only.
		{verdict: absent, calls: "clone3"},
		// These type into a terminal, for whoever reads it next.
		{verdict: allow, calls: "ioctl", unless: intArgIn(1, unix.TIOCSTI, unix.TIOCLINUX)},
		// vsock ignores network namespaces, and the rare families load rarely
		// audited modules.
		{verdict: refuse, calls: "socket", unless: append(intArgIn(0, unix.AF_UNIX), networkSockets()...)},
		{verdict: refuse, calls: "socketpair", unless: intArgIn(0, unix.AF_UNIX)},
		// gdb and ThreadSanitizer turn address randomisation off. READ_IMPLIES_EXEC
		// and MMAP_PAGE_ZERO stay out.
		{verdict: refuse, calls: "personality", unless: []match{
			{{0, 0xffffffff &^ (perLinux32 | uname26 | addrNoRandomize), 0}},
			{intArg(0, queryPersona)},
		}},

		// It steps round the view.
		{verdict: refuse, calls: "open_by_handle_at"},
		// What io_uring does passes no filter.
		{verdict: refuse, calls: ioUringCalls},
		// Large parts of the kernel that exploits favour and ordinary programs do not need.
		{verdict: refuse, calls: `bpf perf_event_open userfaultfd modify_ldt
			fanotify_init fanotify_mark migrate_pages move_pages`},
		// Keyrings belong to no namespace of ours and hold the user's secrets.
		{verdict: refuse, calls: "add_key request_key keyctl"},
		// Administration of the machine.
		{verdict: refuse, calls: `init_module finit_module delete_module kexec_load kexec_file_load reboot
			swapon swapoff acct quotactl quotactl_fd syslog vhangup iopl ioperm
			settimeofday clock_settime lsm_set_self_attr`},
	}...)}
}
