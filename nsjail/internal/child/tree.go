package child

import (
	"errors"
	"strings"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"golang.org/x/sys/unix"
)

// A tree opens absolute paths below a root, and never lets the kernel follow a
// symbolic link.
type tree struct {
	fd int
	// followsLinks has a target's links followed by their text. Otherwise the
	// launcher resolved every path, and a link met now was planted since.
	followsLinks bool
	// owner, if set, is given the directories that the tree creates.
	owner *[2]int
}

// open returns an O_PATH descriptor. With O_NOFOLLOW, the path may end in a link.
func (t tree) open(name string, flags int) (int, error) {
	flags |= unix.O_PATH | unix.O_CLOEXEC
	how := unix.OpenHow{Flags: uint64(flags), Resolve: unix.RESOLVE_NO_SYMLINKS}
	fd, err := unix.Openat2(t.fd, "."+name, &how)
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) {
		return t.walk(name, flags) // some seccomp filters refuse openat2
	}
	return fd, err
}

func (t tree) walk(name string, flags int) (int, error) {
	const stepFlags = unix.O_PATH | unix.O_CLOEXEC | unix.O_NOFOLLOW
	fd, err := unix.Openat(t.fd, ".", stepFlags, 0)
	if err != nil {
		return -1, err
	}
	for part := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '/' }) {
		// A link opened in one round is "not a directory" in the next.
		next, err := unix.Openat(fd, part, stepFlags, 0)
		kernel.CloseAll(fd)
		if err != nil {
			return -1, err
		}
		fd = next
	}
	if flags&unix.O_NOFOLLOW == 0 && fileType(fd) == unix.S_IFLNK {
		kernel.CloseAll(fd)
		return -1, unix.ELOOP
	}
	return fd, nil
}

// fileType returns the S_IF* type of an open file, or 0 if it cannot be had.
func fileType(fd int) uint32 {
	var stat unix.Stat_t
	_ = unix.Fstat(fd, &stat)
	return stat.Mode & unix.S_IFMT
}

func (t tree) giveAway(dir int, base string) error {
	if t.owner == nil {
		return nil
	}
	return unix.Fchownat(dir, base, t.owner[0], t.owner[1], unix.AT_SYMLINK_NOFOLLOW)
}
