package child

import (
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
)

// changeMetadata makes a referred call itself, on a descriptor that it has checked.
// Letting the call go on would let the command swap the path meanwhile.
func (s *sandbox) changeMetadata(r *referral) error {
	a := r.Args
	here := uint64(1<<32 + unix.AT_FDCWD)
	chmod := func(mode uint64) func(int) error {
		return func(fd int) error {
			if fileType(fd) == unix.S_IFLNK {
				return unix.EOPNOTSUPP
			}
			return unix.Chmod(kernel.DescriptorPath(fd), uint32(mode))
		}
	}
	chown := func(uid, gid uint64) func(int) error {
		return func(fd int) error { return unix.Fchownat(fd, "", int(int32(uid)), int(int32(gid)), unix.AT_EMPTY_PATH) }
	}
	switch r.Call {
	case sysChmod:
		return s.onOwnFile(r, here, a[0], 0, chmod(a[1]))
	case unix.SYS_FCHMOD:
		return s.onOwnFile(r, a[0], 0, 0, chmod(a[1]))
	case unix.SYS_FCHMODAT:
		return s.onOwnFile(r, a[0], a[1], 0, chmod(a[2]))
	case unix.SYS_FCHMODAT2:
		return s.onOwnFile(r, a[0], a[1], a[3], chmod(a[2]))
	case sysChown:
		return s.onOwnFile(r, here, a[0], 0, chown(a[1], a[2]))
	case sysLchown:
		return s.onOwnFile(r, here, a[0], unix.AT_SYMLINK_NOFOLLOW, chown(a[1], a[2]))
	case unix.SYS_FCHOWN:
		return s.onOwnFile(r, a[0], 0, 0, chown(a[1], a[2]))
	case unix.SYS_FCHOWNAT:
		return s.onOwnFile(r, a[0], a[1], a[4], chown(a[2], a[3]))
	case unix.SYS_UTIMENSAT:
		times := [2]unix.Timespec{{Nsec: unix.UTIME_NOW}, {Nsec: unix.UTIME_NOW}}
		if raw := unsafe.Slice((*byte)(unsafe.Pointer(&times)), unsafe.Sizeof(times)); a[2] != 0 && r.read(a[2], raw) < len(raw) {
			return unix.EFAULT
		}
		return s.onOwnFile(r, a[0], a[1], a[3], func(fd int) error { return unix.UtimesNanoAt(fd, "", times[:], unix.AT_EMPTY_PATH) })
	}
	return unix.EPERM
}

// onOwnFile acts on the file that a call names, if it lies in one of the plan's
// places. Landlock lets nothing be moved or linked into those.
func (s *sandbox) onOwnFile(r *referral, dir, nameAddress, flags uint64, act func(fd int) error) error {
	fd, err := r.open(int32(dir), nameAddress, flags)
	if err != nil {
		return err
	}
	defer kernel.CloseAll(fd)
	name, _ := readLink(unix.AT_FDCWD, kernel.DescriptorPath(fd))
	if !slices.ContainsFunc(s.plan.Referral.Places, func(place string) bool { return strings.HasPrefix(name, place+"/") }) {
		return unix.EPERM
	}
	return act(fd)
}

func (r *referral) inProc(name string) string {
	return "/proc/" + strconv.Itoa(int(r.Thread)) + "/" + name
}

// open finds a file as the caller would. With no name, it is dir itself.
func (r *referral) open(dir int32, nameAddress, flags uint64) (int, error) {
	var name string
	if nameAddress != 0 {
		buffer := make([]byte, unix.PathMax)
		var ended bool
		if name, _, ended = strings.Cut(string(buffer[:r.read(nameAddress, buffer)]), "\x00"); !ended {
			return -1, unix.EPERM // the caller may have closed its memory
		}
		if name == "" && flags&unix.AT_EMPTY_PATH == 0 {
			return -1, unix.ENOENT
		}
	}
	// C libraries name a descriptor so, to change a file without following a link.
	if digits, found := strings.CutPrefix(name, "/proc/self/fd/"); found {
		if number, err := strconv.ParseInt(digits, 10, 32); err == nil {
			dir, name = int32(number), ""
		}
	}
	start := r.inProc("fd/" + strconv.Itoa(int(dir)))
	if dir == unix.AT_FDCWD || strings.HasPrefix(name, "/") {
		start = r.inProc("cwd")
	}
	from, err := unix.Open(start, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, unix.EBADF
	} else if name == "" {
		return from, nil
	}
	defer kernel.CloseAll(from)
	// The links in /proc would lead where init may look, and the command may not.
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_MAGICLINKS}
	if flags&unix.AT_SYMLINK_NOFOLLOW != 0 {
		how.Flags |= unix.O_NOFOLLOW
	}
	return unix.Openat2(from, name, &how)
}

// read copies from the caller's memory, and returns how much there was.
func (r *referral) read(address uint64, into []byte) int {
	memory, err := unix.Open(r.inProc("mem"), unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer kernel.CloseAll(memory)
	n, _ := unix.Pread(memory, into, int64(address))
	return max(n, 0)
}
