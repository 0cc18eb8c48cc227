package profiles

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// workspace returns the real paths that some command of the policy may write,
// or that hold a project's own files.
func (p *Policy) workspace() []string {
	paths := append([]string{}, p.Roots...)
	add := func(writable []string) {
		for _, path := range writable {
			paths = append(paths, realPath(path))
		}
	}
	add(p.Writable)
	for _, command := range p.Commands {
		add(command.Writable)
	}
	return paths
}

// checkNotSteered refuses a granted path that a symlink in the workspace leads
// elsewhere: whoever can write there would choose what is granted.
func checkNotSteered(path string, workspace []string) error {
	if _, link, _ := follow(path, workspace); link != "" {
		return fmt.Errorf("%s goes through the symlink %s, which a command could have planted; name the real path", path, link)
	}
	return nil
}

// maxSymlinks is the kernel's own limit for one path.
const maxSymlinks = 40

// follow resolves the absolute path, but stops at a symlink that lies in the
// workspace and returns that instead.
func follow(path string, workspace []string) (resolved, link string, err error) {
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
		if withinAny(next, workspace) {
			return "", next, nil
		}
		if links++; links > maxSymlinks {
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
