package child

import (
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

const maxLinks = 40 // the kernel's limit for one lookup

// openParent opens the directory that holds name and returns name's last part,
// which is never "..". Symbolic links on the way are followed as if the tree
// were the root. With create, missing directories are made, but not those that
// a link names.
func (t tree) openParent(name string, create bool, mode uint32) (dir int, base string, err error) {
	parts := strings.FieldsFunc(name, func(r rune) bool { return r == '/' })
	base = "."
	if last := len(parts) - 1; last >= 0 && parts[last] != ".." {
		base, parts = parts[last], parts[:last]
	}
	walk := linkWalk{tree: t, at: "/"}
	for _, part := range parts {
		if err := walk.enter(part, create, mode); err != nil {
			return -1, "", err
		}
	}
	dir, err = t.open(walk.at, unix.O_DIRECTORY)
	return dir, base, err
}

// A linkWalk follows links by their text. Where it stands is a path free of
// links and "..", opened anew from the root each time, so that nothing renamed
// meanwhile can lead it out.
type linkWalk struct {
	tree
	at    string
	links int
}

func (w *linkWalk) enter(part string, create bool, mode uint32) error {
	next := path.Join(w.at, part)
	fd, err := w.open(next, unix.O_NOFOLLOW)
	if create && errors.Is(err, unix.ENOENT) {
		if err = w.create(next, func(dir int, base string) error { return unix.Mkdirat(dir, base, mode) }); err == nil {
			fd, err = w.open(next, unix.O_NOFOLLOW)
		}
	}
	if err != nil {
		return err
	}
	defer closeAll(fd)
	switch fileType(fd) {
	case unix.S_IFDIR:
		w.at = next
		return nil
	case unix.S_IFLNK:
		return w.follow(fd)
	default:
		return unix.ENOTDIR
	}
}

func (w *linkWalk) follow(link int) error {
	if w.links++; w.links > maxLinks {
		return unix.ELOOP
	}
	text, err := readLink(link, "")
	if err != nil {
		return err
	}
	if path.IsAbs(text) {
		w.at = "/"
	}
	for part := range strings.SplitSeq(text, "/") {
		if err := w.enter(part, false, 0); err != nil {
			return err
		}
	}
	return nil
}

func readLink(dir int, name string) (string, error) {
	var text [unix.PathMax]byte
	n, err := unix.Readlinkat(dir, name, text[:])
	return string(text[:max(n, 0)]), err
}

// openEntry opens what a directory holds, unless that is a symbolic link.
func openEntry(dir int, base string) (int, error) {
	fd, err := unix.Openat(dir, base, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err == nil && fileType(fd) == unix.S_IFLNK {
		closeAll(fd)
		return -1, errLinkTarget
	}
	return fd, err
}

// ensure opens a directory, or anything else, as mode's type says. A missing one
// is created with that mode.
func ensure(dir int, base string, mode uint32) (int, error) {
	wantsDirectory := mode&unix.S_IFMT == unix.S_IFDIR
	var err error
	if wantsDirectory {
		err = unix.Mkdirat(dir, base, mode&^unix.S_IFMT)
	} else {
		err = unix.Mknodat(dir, base, mode, 0)
	}
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return -1, err
	}
	fd, err := openEntry(dir, base)
	if err != nil || wantsDirectory == (fileType(fd) == unix.S_IFDIR) {
		return fd, err
	}
	closeAll(fd)
	if wantsDirectory {
		return -1, unix.ENOTDIR
	}
	return -1, unix.EISDIR
}

func sameFile(a, b int) bool {
	var first, second unix.Stat_t
	return unix.Fstat(a, &first) == nil && unix.Fstat(b, &second) == nil && first.Dev == second.Dev && first.Ino == second.Ino
}

func copyToFile(dir int, base string, mode uint32, from int) error {
	file, err := unix.Openat(dir, base, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC|unix.O_NOFOLLOW|unix.O_NOCTTY|unix.O_CLOEXEC, mode)
	if err != nil {
		return err
	}
	defer closeAll(file)
	var buffer [16 << 10]byte
	for {
		n, err := unix.Read(from, buffer[:])
		if err != nil || n == 0 {
			return failed("read its content", err)
		}
		for rest := buffer[:n]; len(rest) > 0; rest = rest[n:] {
			if n, err = unix.Write(file, rest); err != nil {
				return err
			}
		}
	}
}
