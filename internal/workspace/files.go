package workspace

import (
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"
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
		defer closeAll(dir)
	}
	return unix.Openat(dir, path.Base(name), flags, 0)
}

// inParent calls act with the directory that holds name, and name's last part.
func inParent(name string, act func(dir int, base string) error) error {
	dir, err := openDirectory(path.Dir(name), unix.O_PATH)
	if err != nil {
		return err
	}
	defer closeAll(dir)
	return act(dir, path.Base(name))
}

func closeAll(fds ...int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}
