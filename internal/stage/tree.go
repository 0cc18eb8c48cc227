package stage

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A tree reaches the files below a directory without following any symlink, in
// any component. It keeps the directories of the last path open, which makes a
// walk cost one system call a file.
type tree struct {
	root  string
	names []string
	fds   []int // fds[0] is the root, and fds[i+1] is names[i]
}

const pathFlags = unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC

func openTree(root string) (*tree, error) {
	fd, err := unix.Open("/", pathFlags, 0)
	if err != nil {
		return nil, err
	}
	top := &tree{root: "/", fds: []int{fd}}
	defer top.close()
	fd, err = top.openFD(path.Join(".", root), unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	return &tree{root: root, fds: []int{fd}}, nil
}

func (t *tree) close() {
	for _, fd := range t.fds {
		_ = unix.Close(fd)
	}
}

// at calls act with the directory that holds name and name's last component.
func (t *tree) at(operation, name string, act func(dir int, base string) error) error {
	parents := strings.Split(name, "/")
	base := parents[len(parents)-1]
	err := t.enter(parents[:len(parents)-1])
	if err == nil {
		err = act(t.fds[len(t.names)], base)
	}
	if err != nil {
		return &fs.PathError{Op: operation, Path: path.Join(t.root, name), Err: err}
	}
	return nil
}

func (t *tree) enter(names []string) error {
	shared := 0
	for shared < min(len(names), len(t.names)) && names[shared] == t.names[shared] {
		shared++
	}
	for _, fd := range t.fds[shared+1:] {
		_ = unix.Close(fd)
	}
	t.names, t.fds = t.names[:shared], t.fds[:shared+1]
	for _, name := range names[shared:] {
		fd, err := unix.Openat(t.fds[len(t.names)], name, pathFlags|unix.O_DIRECTORY, 0)
		if err != nil {
			return err
		}
		t.names, t.fds = append(t.names, name), append(t.fds, fd)
	}
	return nil
}

func isAbsent(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) }

func (t *tree) stat(name string) (state, error) {
	var stat unix.Stat_t
	err := t.at("stat", name, func(dir int, base string) error {
		return unix.Fstatat(dir, base, &stat, unix.AT_SYMLINK_NOFOLLOW)
	})
	if isAbsent(err) {
		return state{}, nil
	}
	return newState(&stat), err
}

func (t *tree) openFD(name string, flags int) (fd int, err error) {
	err = t.at("open", name, func(dir int, base string) (err error) {
		fd, err = unix.Openat(dir, base, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC|unix.O_NONBLOCK, 0o600)
		return err
	})
	return fd, err
}

func (t *tree) open(name string, flags int) (*os.File, error) {
	fd, err := t.openFD(name, flags)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path.Join(t.root, name)), nil
}

// list returns a directory's names in order, and whether overlayfs has marked it
// as hiding the real directory's.
func (t *tree) list(name string) (names []string, opaque bool, err error) {
	dir, err := t.open(name, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, false, err
	}
	defer func() { _ = dir.Close() }()
	var mark [1]byte
	_, _ = unix.Fgetxattr(int(dir.Fd()), "user.overlay.opaque", mark[:])
	names, err = dir.Readdirnames(-1)
	slices.Sort(names)
	return names, mark[0] == 'y', err
}

const originAttribute = "user.overlay.origin"

// isCopy reports a staged file that overlayfs copied from a real one, perhaps of
// another name.
func (t *tree) isCopy(name string) bool {
	return t.at("read attribute", name, func(dir int, base string) error {
		_, err := unix.Lgetxattr("/proc/self/fd/"+strconv.Itoa(dir)+"/"+base, originAttribute, nil)
		return err
	}) == nil
}

// content opens a file's bytes, a symlink's target, or nothing.
func (t *tree) content(name string, s state) (io.ReadCloser, error) {
	if s.isRegular() {
		return t.open(name, unix.O_RDONLY)
	}
	var target string
	var err error
	if s.isSymlink() {
		target, err = t.readlink(name)
	}
	return io.NopCloser(strings.NewReader(target)), err
}

func (t *tree) readlink(name string) (target string, err error) {
	err = t.at("readlink", name, func(dir int, base string) error {
		buffer := make([]byte, unix.PathMax)
		size, err := unix.Readlinkat(dir, base, buffer)
		target = string(buffer[:max(size, 0)])
		return err
	})
	return target, err
}

func (t *tree) remove(name string, isDir bool) error {
	flags := 0
	if isDir {
		flags = unix.AT_REMOVEDIR
	}
	return t.at("remove", name, func(dir int, base string) error { return unix.Unlinkat(dir, base, flags) })
}

func (t *tree) rename(name, sibling string) error {
	return t.at("rename", name, func(dir int, base string) error { return unix.Renameat(dir, base, dir, path.Base(sibling)) })
}

// chmod goes through /proc because fchmodat follows symlinks before Linux 6.6.
func (t *tree) chmod(name string, mode uint32) error {
	return t.at("chmod", name, func(dir int, base string) error {
		fd, err := unix.Openat(dir, base, pathFlags, 0)
		if err != nil {
			return err
		}
		defer func() { _ = unix.Close(fd) }()
		var stat unix.Stat_t
		if err := unix.Fstat(fd, &stat); err != nil || stat.Mode&unix.S_IFMT != mode&unix.S_IFMT {
			return unix.ENOENT
		}
		return unix.Chmod("/proc/self/fd/"+strconv.Itoa(fd), mode&0o7777)
	})
}

func (t *tree) chown(name string, like state) {
	_ = t.at("chown", name, func(dir int, base string) error {
		like.giveOwners(func(uid, gid int) error { return unix.Fchownat(dir, base, uid, gid, unix.AT_SYMLINK_NOFOLLOW) })
		return nil
	})
}

// copyEntry creates a copy of a file or symlink with the metadata of like.
func copyEntry(dst *tree, dstName string, src *tree, srcName string, like state) error {
	if like.isSymlink() {
		target, err := src.readlink(srcName)
		if err == nil {
			err = dst.at("symlink", dstName, func(dir int, base string) error { return unix.Symlinkat(target, dir, base) })
			dst.chown(dstName, like)
		}
		return err
	}
	from, err := src.open(srcName, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer func() { _ = from.Close() }()
	to, err := dst.open(dstName, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	like.giveOwners(to.Chown)
	if err := errors.Join(err, to.Chmod(fs.FileMode(like.permissions())), to.Close()); err != nil {
		return err
	}
	// Build tools compare the times of what they made.
	return dst.at("set times of", dstName, func(dir int, base string) error {
		times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(like.mtime)}
		return unix.UtimesNanoAt(dir, base, times, unix.AT_SYMLINK_NOFOLLOW)
	})
}
