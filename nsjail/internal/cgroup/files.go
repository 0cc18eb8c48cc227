package cgroup

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fscommon"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"
)

// A group is the directory of a cgroup.
type group string

func (g group) file(name string) string { return string(g) + "/" + name }

func (g group) child(name string) group { return group(g.file(name)) }

// words returns the words of a file, or none if it cannot be read: each file of
// a controller exists only where that controller does.
func (g group) words(name string) []string {
	text, _ := cgroups.ReadFile(string(g), name)
	return strings.Fields(text)
}

// count returns the number after key in a file, or else 0.
func (g group) count(name, key string) uint64 {
	n, _ := fscommon.GetValueByKey(string(g), name, key)
	return n
}

// removeChildren removes those that are empty, whatever modes they were given.
func (g group) removeChildren() {
	_ = os.Chmod(string(g), 0o755)
	entries, _ := os.ReadDir(string(g))
	for _, entry := range entries {
		if child := g.child(entry.Name()); entry.IsDir() {
			child.removeChildren()
			_ = unix.Rmdir(string(child))
		}
	}
}

func (g group) exists(name string) bool { return unix.Access(g.file(name), unix.F_OK) == nil }

func (g group) writable() bool {
	return unix.Access(string(g), unix.W_OK) == nil && unix.Access(g.file("cgroup.procs"), unix.W_OK) == nil
}

// limited reports whether any of the named files sets a limit, or may: package
// cgroups does not read across a mount point.
func (g group) limited(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		text, err := cgroups.ReadFile(string(g), name)
		return !strings.HasPrefix(text, "max") && !errors.Is(err, fs.ErrNotExist)
	})
}

// skipOpenat2Warning must come before package cgroups opens its first file, which
// is when it warns on stderr if a seccomp filter refuses openat2. The logger
// belongs to the whole program, so it is muted only there, and only for that call.
func skipOpenat2Warning() {
	if _, err := unix.Openat2(unix.AT_FDCWD, "", &unix.OpenHow{}); err != unix.ENOENT {
		defer logrus.SetLevel(logrus.GetLevel())
		logrus.SetLevel(logrus.ErrorLevel)
		group(mountPoint).words("cgroup.controllers")
	}
}
