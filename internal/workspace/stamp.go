package workspace

import (
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// clockTick is the most by which a file's time lags the clock.
const clockTick = int64(20 * time.Millisecond)

// A stamp changes whenever its file does. The zero stamp is an absent file.
type stamp struct {
	mode, uid, links uint32
	inode            uint64
	size             int64
	changed, born    int64
}

func (s stamp) exists() bool    { return s.mode != 0 }
func (s stamp) isDir() bool     { return s.mode&unix.S_IFMT == unix.S_IFDIR }
func (s stamp) isRegular() bool { return s.mode&unix.S_IFMT == unix.S_IFREG }
func (s stamp) isLink() bool    { return s.mode&unix.S_IFMT == unix.S_IFLNK }

// kind is the letter for a file in a listing.
func (s stamp) kind() byte {
	switch {
	case s.isDir():
		return 'd'
	case s.isLink():
		return 'l'
	}
	return '-'
}

// sameFile tells a file from one that replaced it, which may have its number.
func (s stamp) sameFile(other stamp) bool {
	return s.inode == other.inode && s.born == other.born && (s.born != 0 || s.isDir() || s.changed == other.changed)
}

func stampAt(dir int, name string) (stamp, error) {
	var x unix.Statx_t
	if strings.IndexByte(name, 0) >= 0 {
		return stamp{}, unix.EINVAL
	}
	// unix.Statx would put each of thousands of names on the heap.
	terminated := append(append(make([]byte, 0, 256), name...), 0)
	if _, _, errno := syscall.Syscall6(unix.SYS_STATX, uintptr(dir), uintptr(unsafe.Pointer(&terminated[0])),
		unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT|unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS|unix.STATX_BTIME, uintptr(unsafe.Pointer(&x)), 0); errno != 0 {
		return stamp{}, errno
	}
	nanoseconds := func(t unix.StatxTimestamp) int64 { return t.Sec*1e9 + int64(t.Nsec) }
	return stamp{uint32(x.Mode), x.Uid, x.Nlink, x.Ino, int64(x.Size), nanoseconds(x.Ctime), nanoseconds(x.Btime)}, nil
}
