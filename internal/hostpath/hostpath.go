// Package hostpath answers questions about the host's paths: is this inside
// that, is it the system's, and where does it lead.
package hostpath

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// Within reports whether the clean path is dir or lies beneath it. Nothing lies
// in "".
func Within(path, dir string) bool {
	rest, found := strings.CutPrefix(path, dir)
	return found && dir != "" && (rest == "" || rest[0] == '/' || dir == "/")
}

// WithinAny is [Within] for one of several directories.
func WithinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return Within(path, dir) })
}

// Parent is path.Dir for a clean absolute path, without the cost of cleaning it.
func Parent(path string) string { return path[:max(strings.LastIndexByte(path, '/'), 1)] }

// Child is path.Join for a clean directory and a name, likewise.
func Child(dir, name string) string { return strings.TrimSuffix(dir, "/") + "/" + name }

// SystemDirectories are those that every sandbox sees, read-only.
var SystemDirectories = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/nix/store"}

// IsSystem reports whether path lies in one of the [SystemDirectories].
func IsSystem(path string) bool { return WithinAny(path, SystemDirectories) }

// IsInstalled is [IsSystem] without /etc, which holds secrets beside software.
func IsInstalled(path string) bool { return IsSystem(path) && !Within(path, "/etc") }

// IsKernel reports whether path is a device or one of the kernel's own files.
func IsKernel(path string) bool { return WithinAny(path, []string{"/proc", "/sys", "/dev"}) }

// IsCommonGround reports a directory that holds other people's or programs'
// files and sockets, and so is nobody's project or toolchain.
func IsCommonGround(dir string) bool {
	switch dir {
	case "/", "/root", "/home", "/tmp", "/var", "/var/tmp", "/run":
		return true
	}
	parent := filepath.Dir(dir)
	return parent == "/home" || parent == "/run/user"
}

// Home returns the user's home directory, or "" if there is none.
func Home() string {
	home := os.Getenv("HOME")
	if !filepath.IsAbs(home) {
		home, _ = AccountHome()
	}
	if !filepath.IsAbs(home) {
		return ""
	}
	return filepath.Clean(home)
}

// AccountHome returns the user's home in /etc/passwd, and whether that lists them.
// It reads the file itself, since os/user would bring in cgo.
var AccountHome = sync.OnceValues(func() (home string, listed bool) {
	accounts, _ := os.ReadFile("/etc/passwd")
	for line := range strings.Lines(string(accounts)) {
		if fields := strings.Split(line, ":"); len(fields) > 5 && fields[2] == strconv.Itoa(os.Geteuid()) {
			return fields[5], true
		}
	}
	return "", false
})

// HoldsHome reports whether the real path dir is /, the home directory or one
// of its ancestors.
func HoldsHome(dir string) bool {
	home := Home()
	return dir == "/" || home != "" && Within(Real(home), dir)
}

// modeOf returns a file's type and permissions, or zero if there is none.
func modeOf(path string) uint32 {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return 0
	}
	return stat.Mode
}

// Exists reports whether path leads to anything.
func Exists(path string) bool { return modeOf(path) != 0 }

// Present is [Exists] that also counts a symlink that leads nowhere.
func Present(path string) bool { return unix.Lstat(path, new(unix.Stat_t)) == nil }

// IsDir reports whether path leads to a directory.
func IsDir(path string) bool { return modeOf(path)&unix.S_IFMT == unix.S_IFDIR }

// IsProgram reports whether path leads to a file that someone may execute.
func IsProgram(path string) bool {
	mode := modeOf(path)
	return mode&unix.S_IFMT == unix.S_IFREG && mode&0o111 != 0
}

// ExistingPart returns the absolute path itself, or else the nearest directory
// above it that is present.
func ExistingPart(path string) string {
	for path != filepath.Dir(path) && !Present(path) {
		path = filepath.Dir(path)
	}
	return path
}

// Identity tells a directory from another that later takes its place. It has the
// time of birth too, since inode numbers are used again.
func Identity(dir string) string {
	var stat unix.Statx_t
	_ = unix.Statx(unix.AT_FDCWD, dir, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_INO|unix.STATX_BTIME, &stat)
	return fmt.Sprintf("%d:%d.%d", stat.Ino, stat.Btime.Sec, stat.Btime.Nsec)
}
