package workspace

import (
	"errors"
	"fmt"
	"path"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/internal/standby"
	"github.com/spawnguard/spawnguard/internal/wire"
)

// A mount needs something to stand on, so a path that must stay absent is an
// empty directory for the length of a run. Runs share it under a lock, and the
// last one out removes it.

// PlaceholderMode tells a placeholder, and the directories made to hold it, from
// a directory of the user's.
const PlaceholderMode = unix.S_IFDIR | unix.S_ISVTX | 0o700

var vacateJob standby.Job[[]string]

func init() { vacateJob = standby.Define("vacate", wire.Texts, vacate) }

// Reserve puts placeholders at absent paths, which are free of symbolic links,
// for the sandbox whose first process is given. Release is for when that has no
// command left.
func Reserve(paths []string, sandbox int) (release func(), err error) {
	if len(paths) == 0 {
		return func() {}, nil
	}
	dismiss := vacateJob.Start(standby.Order[[]string]{Argument: paths, After: sandbox})
	var locks []int
	release = func() {
		for _, lock := range locks {
			_ = unix.Flock(lock, unix.LOCK_UN) // a child between fork and exec would keep it past a close
			_ = unix.Close(lock)
		}
		vacate(paths)
		dismiss()
	}
	for _, name := range paths {
		lock, err := occupy(name)
		if err != nil {
			release()
			return nil, fmt.Errorf("keep %s from being created: %w", name, err)
		}
		locks = append(locks, lock)
	}
	return release, nil
}

func occupy(name string) (lock int, err error) {
	for range 10 {
		if lock, err = makePlaceholder(name); errors.Is(err, unix.ENOENT) {
			continue
		} else if err != nil {
			return -1, err
		}
		// The last run may have removed it between the open and the lock.
		var stat unix.Stat_t
		if unix.Flock(lock, unix.LOCK_SH) == nil && unix.Fstat(lock, &stat) == nil && stat.Nlink > 0 {
			return lock, nil
		}
		_ = unix.Close(lock)
	}
	return -1, errors.New("it keeps being removed")
}

func makePlaceholder(name string) (int, error) {
	fd, err := openDirectory(name, unix.O_RDONLY)
	if !errors.Is(err, unix.ENOENT) {
		return fd, err
	}
	parent, err := makePlaceholder(path.Dir(name))
	if err != nil {
		return -1, err
	}
	defer kernel.CloseAll(parent)
	if err := unix.Mkdirat(parent, path.Base(name), PlaceholderMode&0o7777); err != nil && !errors.Is(err, unix.EEXIST) {
		return -1, err
	}
	inherit(parent, path.Base(name))
	return openDirectory(name, unix.O_RDONLY)
}

func vacate(paths []string) {
	for _, name := range paths {
		for removePlaceholder(name) {
			name = path.Dir(name)
		}
	}
}

func removePlaceholder(name string) bool {
	fd, err := openDirectory(name, unix.O_RDONLY)
	if err != nil {
		return false
	}
	defer kernel.CloseAll(fd)
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&^unix.S_ISGID != PlaceholderMode || unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) != nil {
		return false
	}
	defer func() { _ = unix.Flock(fd, unix.LOCK_UN) }()
	return inParent(name, func(dir int, base string) error { return unix.Unlinkat(dir, base, unix.AT_REMOVEDIR) }) == nil
}
