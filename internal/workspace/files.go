package workspace

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/kernel"
)

// Another run may be changing the tree at any time, so whatever writes to it
// goes by descriptor and follows no symbolic link.

func openDirectory(name string, flags int) (int, error) {
	return openBelow(unix.AT_FDCWD, name, flags|unix.O_DIRECTORY)
}

func openBelow(dir int, name string, flags int) (int, error) {
	flags |= unix.O_CLOEXEC | unix.O_NOFOLLOW
	if flags&unix.O_PATH == 0 {
		flags |= unix.O_NONBLOCK // it may be a pipe
	}
	fd, err := unix.Openat2(dir, name, &unix.OpenHow{Flags: uint64(flags), Resolve: unix.RESOLVE_NO_SYMLINKS})
	if !errors.Is(err, unix.ENOSYS) && !errors.Is(err, unix.EPERM) && !errors.Is(err, unix.ENAMETOOLONG) {
		return fd, err
	}
	// Some seccomp filters refuse openat2, and it takes no path beyond PATH_MAX.
	if strings.Contains(name, "/") && name != "/" {
		if dir, err = openBelow(dir, path.Dir(name), unix.O_PATH|unix.O_DIRECTORY); err != nil {
			return -1, err
		}
		defer kernel.CloseAll(dir)
	}
	return unix.Openat(dir, path.Base(name), flags, 0)
}

// inParent calls act with the directory that holds name, and name's last part.
func inParent(name string, act func(dir int, base string) error) error {
	dir, err := openDirectory(path.Dir(name), unix.O_PATH)
	if err != nil {
		return err
	}
	defer kernel.CloseAll(dir)
	return act(dir, path.Base(name))
}

// readAll reads a file that is expected to be of a size, and fails if it has grown.
func readAll(fd int, size int64) ([]byte, error) {
	data := make([]byte, size+1)
	for done := 0; done < len(data); {
		n, err := unix.Pread(fd, data[done:], int64(done))
		if err != nil {
			return nil, err
		}
		if done += n; n == 0 || int64(done) == size {
			return data[:done], nil
		}
	}
	return nil, errors.New("it is being written")
}

// readDirectory calls found with each entry, whose name holds only for that call.
func readDirectory(fd int, found func(name []byte, kind byte)) error {
	const lengthAt, typeAt, nameAt = 16, 18, 19
	buffer := direntBuffers.Get().(*[16 << 10]byte)
	defer direntBuffers.Put(buffer)
	for {
		n, err := unix.Getdents(fd, buffer[:])
		if n <= 0 {
			return err
		}
		for entry := buffer[:n]; len(entry) > 0; entry = entry[binary.NativeEndian.Uint16(entry[lengthAt:]):] {
			name := entry[nameAt : nameAt+bytes.IndexByte(entry[nameAt:], 0)]
			if string(name) == "." || string(name) == ".." {
				continue
			}
			s := stamp{mode: uint32(entry[typeAt]) << 12}
			if entry[typeAt] == unix.DT_UNKNOWN {
				s, _ = stampAt(fd, string(name))
			}
			found(name, s.kind())
		}
	}
}

var direntBuffers = sync.Pool{New: func() any { return new([16 << 10]byte) }}

// A content is a regular file or a symbolic link. The zero content is absent.
type content struct {
	mode uint32
	text string
}

func (c content) isRegular() bool { return c.mode&unix.S_IFMT == unix.S_IFREG }

// like compares as git does, for which a file's mode is only whether it runs.
func (c content) like(other content) bool {
	return c.text == other.text && (c.mode^other.mode)&(unix.S_IFMT|0o100) == 0
}

// put makes name hold a content, in one step. What it creates belongs to the
// owner of the directory, as root may be acting for a command of that user's.
func put(name string, c content) error {
	if c.mode == 0 {
		return ignoreAbsent(inParent(name, func(dir int, base string) error { return unix.Unlinkat(dir, base, 0) }))
	}
	dir, err := makeDirectory(hostpath.Parent(name))
	if err != nil {
		return err
	}
	defer kernel.CloseAll(dir)
	scratch := ".spawnguard-" + strconv.FormatUint(rand.Uint64(), 36)
	if err = create(dir, scratch, c); err == nil {
		err = unix.Renameat(dir, scratch, dir, path.Base(name))
	}
	if err != nil {
		_ = unix.Unlinkat(dir, scratch, 0)
	}
	return err
}

func create(dir int, base string, c content) error {
	defer inherit(dir, base)
	if c.mode&unix.S_IFMT == unix.S_IFLNK {
		return unix.Symlinkat(c.text, dir, base)
	}
	fd, err := unix.Openat(dir, base, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), base)
	_, err = file.WriteString(c.text)
	return errors.Join(err, unix.Fchmod(fd, c.mode&0o777), file.Close())
}

func inherit(dir int, base string) {
	var stat unix.Stat_t
	if unix.Fstat(dir, &stat) == nil {
		_ = unix.Fchownat(dir, base, int(stat.Uid), int(stat.Gid), unix.AT_SYMLINK_NOFOLLOW)
	}
}

func makeDirectory(name string) (int, error) {
	fd, err := openDirectory(name, unix.O_PATH)
	if !errors.Is(err, unix.ENOENT) {
		return fd, err
	}
	parent, err := makeDirectory(hostpath.Parent(name))
	if err != nil {
		return -1, err
	}
	defer kernel.CloseAll(parent)
	if err := unix.Mkdirat(parent, path.Base(name), 0o777); err != nil {
		return -1, err
	}
	inherit(parent, path.Base(name))
	return openDirectory(name, unix.O_PATH)
}

func removeIfEmpty(dir string) {
	_ = inParent(dir, func(parent int, base string) error { return unix.Unlinkat(parent, base, unix.AT_REMOVEDIR) })
}

func ignoreAbsent(err error) error {
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	return err
}

// sweep removes the entries of a directory that are older than life, or beyond
// the newest few.
func sweep(dir string, life time.Duration, keep int) {
	entries, _ := os.ReadDir(dir)
	var infos []os.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			infos = append(infos, info)
		}
	}
	slices.SortFunc(infos, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for i, info := range infos {
		if i >= keep || time.Since(info.ModTime()) > life {
			_ = hostpath.RemoveAll(hostpath.Child(dir, info.Name()))
		}
	}
}

func rename(name, sibling string) error {
	return inParent(name, func(dir int, base string) error { return unix.Renameat(dir, base, dir, path.Base(sibling)) })
}

// overwrite changes a file in place, which keeps any mount on it.
func overwrite(name, text string) error {
	fd, err := openBelow(unix.AT_FDCWD, name, unix.O_WRONLY)
	if err != nil {
		return err
	}
	defer kernel.CloseAll(fd)
	if file, _ := stampAt(fd, ""); !file.isRegular() || file.links > 1 {
		return errors.New("it is not a file of its own")
	}
	_, err = unix.Pwrite(fd, []byte(text), 0)
	return errors.Join(err, unix.Ftruncate(fd, int64(len(text))))
}
