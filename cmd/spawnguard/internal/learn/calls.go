package learn

import "golang.org/x/sys/unix"

// A use is what a system call does with a path.
type use int

const (
	reads use = iota // or only looks at
	executes
	modifies // the file itself
	relinks  // its directory: it creates, removes or renames the name
	ensures  // as relinks, unless it exists already
	opens    // as the flags in the next argument say
	opensHow // as the flags that the next argument points to say
)

// A pathArgument is one path among a system call's arguments.
type pathArgument struct {
	call  uint32
	index int
	// atDir says that the argument before it is the directory it is relative to.
	atDir bool
	use   use
}

func pathArguments() []pathArgument {
	return append(legacyPathArguments(), []pathArgument{
		{unix.SYS_OPENAT, 1, true, opens},
		{unix.SYS_OPENAT2, 1, true, opensHow},
		{unix.SYS_NEWFSTATAT, 1, true, reads},
		{unix.SYS_STATX, 1, true, reads},
		{unix.SYS_FACCESSAT, 1, true, reads},
		{unix.SYS_FACCESSAT2, 1, true, reads},
		{unix.SYS_READLINKAT, 1, true, reads},
		{unix.SYS_CHDIR, 0, false, reads},
		{unix.SYS_EXECVE, 0, false, executes},
		{unix.SYS_EXECVEAT, 1, true, executes},
		{unix.SYS_TRUNCATE, 0, false, modifies},
		{unix.SYS_FCHMODAT, 1, true, modifies},
		{unix.SYS_UTIMENSAT, 1, true, modifies},
		{unix.SYS_MKDIRAT, 1, true, ensures},
		{unix.SYS_SYMLINKAT, 2, true, ensures},
		{unix.SYS_LINKAT, 3, true, ensures},
		{unix.SYS_UNLINKAT, 1, true, relinks},
		{unix.SYS_RENAMEAT, 1, true, relinks},
		{unix.SYS_RENAMEAT, 3, true, relinks},
		{unix.SYS_RENAMEAT2, 1, true, relinks},
		{unix.SYS_RENAMEAT2, 3, true, relinks},
	}...)
}
