package hostpath

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// MaxLinks is the kernel's own limit on the symlinks in one path.
const MaxLinks = 40

// Real makes a path absolute and, if it exists, resolves its symlinks.
func Real(path string) string {
	if !filepath.IsAbs(path) {
		path, _ = filepath.Abs(path)
	}
	resolved, _, _ := Follow(path, nil)
	return cmp.Or(resolved, path)
}

// Reals is [Real] for each of paths.
func Reals(paths []string) []string {
	resolved := make([]string, len(paths))
	for i, path := range paths {
		resolved[i] = Real(path)
	}
	return resolved
}

// Follow resolves the absolute path, but stops at a symlink that lies in one of
// the untrusted directories and returns that instead.
func Follow(path string, untrusted []string) (resolved, link string, err error) {
	return followUntil(path, func(link string) bool { return WithinAny(link, untrusted) })
}

// PlantedLink returns the first symlink on the way to path that some earlier
// command, which could write the directory that holds it, may have made.
func PlantedLink(path string) string {
	_, link, _ := followUntil(path, func(link string) bool {
		dir := filepath.Dir(link)
		return IsPublic(dir) || !HoldsHome(dir) && !IsCommonGround(dir) && !IsSystem(dir) && mayBeChanged(dir)
	})
	return link
}

// mayBeChanged counts a directory that its owner has locked, and can unlock.
func mayBeChanged(dir string) bool {
	var stat unix.Stat_t
	return unix.Access(dir, unix.W_OK) == nil || unix.Stat(dir, &stat) != nil || int(stat.Uid) == os.Geteuid()
}

func followUntil(path string, stops func(link string) bool) (resolved, link string, err error) {
	if !filepath.IsAbs(path) {
		return "", "", unix.ENOENT
	}
	// Most paths have no symlink, or do not exist, and one call can tell.
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	switch err {
	case nil:
		_ = unix.Close(fd)
		return filepath.Clean(path), "", nil
	case unix.ENOENT:
		return "", "", err
	}
	resolved = "/"
	for rest, links := path, 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(strings.TrimLeft(rest, "/"), "/")
		next := filepath.Join(resolved, name)
		var stat unix.Stat_t
		if err := unix.Lstat(next, &stat); err != nil {
			return "", "", err
		}
		if stat.Mode&unix.S_IFMT != unix.S_IFLNK {
			resolved = next
			continue
		}
		if stops(next) {
			return "", next, nil
		}
		if links++; links > MaxLinks {
			return "", "", unix.ELOOP
		}
		target, err := os.Readlink(next)
		if err != nil {
			return "", "", err
		}
		if rest = target + "/" + rest; filepath.IsAbs(target) {
			resolved = "/"
		}
	}
	return resolved, "", nil
}
