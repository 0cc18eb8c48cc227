package stage

import (
	"os"

	"golang.org/x/sys/unix"
)

// A state is what lstat says of a path. The zero state means absent.
type state struct {
	mode         uint32
	inode        uint64
	size         int64
	mtime, ctime int64 // in nanoseconds; ctime is 0 for a file with several links
	uid, gid     int
}

func newState(stat *unix.Stat_t) state {
	s := state{stat.Mode, stat.Ino, stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano(), int(stat.Uid), int(stat.Gid)}
	if stat.Nlink > 1 && !s.isDir() {
		s.ctime = 0 // it moves when another of the links is replaced
	}
	return s
}

func (s state) kind() uint32    { return s.mode & unix.S_IFMT }
func (s state) exists() bool    { return s.mode != 0 }
func (s state) isDir() bool     { return s.kind() == unix.S_IFDIR }
func (s state) isRegular() bool { return s.kind() == unix.S_IFREG }
func (s state) isSymlink() bool { return s.kind() == unix.S_IFLNK }

// hasContent reports whether s is something that a patch can describe.
func (s state) hasContent() bool { return s.isRegular() || s.isSymlink() }

// permissions returns the bits that apply carries over, which exclude setuid
// and setgid.
func (s state) permissions() uint32 {
	if s.isDir() {
		return s.mode & 0o1777
	}
	return s.mode & 0o777
}

// stillIs reports whether a path that was s has not been touched to become now.
// Of a directory only the kind counts; its entries are judged by themselves.
func (s state) stillIs(now state) bool {
	if s.isDir() || !s.exists() {
		return s.kind() == now.kind()
	}
	return s.mode == now.mode && s.inode == now.inode && s.size == now.size && s.mtime == now.mtime &&
		(s.ctime == now.ctime || s.ctime == 0 || now.ctime == 0)
}

// giveOwners does what it can: only root gives files away, but any member may
// set the group.
func (s state) giveOwners(chown func(uid, gid int) error) {
	if chown(s.uid, s.gid) != nil {
		_ = chown(-1, s.gid)
	}
}

// imposeOn gives a directory of the stage this mode and, where allowed, owner.
func (s state) imposeOn(dir string) error {
	s.giveOwners(func(uid, gid int) error { return os.Chown(dir, uid, gid) })
	return unix.Chmod(dir, s.mode&0o7777)
}
