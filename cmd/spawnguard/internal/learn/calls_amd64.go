package learn

import "golang.org/x/sys/unix"

func legacyPathArguments() []pathArgument {
	return []pathArgument{
		{unix.SYS_OPEN, 0, false, opens},
		{unix.SYS_STAT, 0, false, reads},
		{unix.SYS_LSTAT, 0, false, reads},
		{unix.SYS_ACCESS, 0, false, reads},
		{unix.SYS_READLINK, 0, false, reads},
		{unix.SYS_CREAT, 0, false, modifies},
		{unix.SYS_CHMOD, 0, false, modifies},
		{unix.SYS_MKDIR, 0, false, ensures},
		{unix.SYS_SYMLINK, 1, false, ensures},
		{unix.SYS_LINK, 1, false, ensures},
		{unix.SYS_UNLINK, 0, false, relinks},
		{unix.SYS_RMDIR, 0, false, relinks},
		{unix.SYS_RENAME, 0, false, relinks},
		{unix.SYS_RENAME, 1, false, relinks},
	}
}
