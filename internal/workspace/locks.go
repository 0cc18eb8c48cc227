package workspace

import (
	"errors"
	"fmt"
	"time"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"golang.org/x/sys/unix"
)

// withLock calls act while it holds git's lock on a file.
func withLock(name string, act func() error) error {
	const patience, pause = time.Second, 2 * time.Millisecond
	return inParent(name, func(dir int, base string) error {
		for deadline := time.Now().Add(patience); ; time.Sleep(pause) {
			err := unix.Mknodat(dir, base+".lock", unix.S_IFREG|0o644, 0)
			if err == nil {
				break
			} else if !errors.Is(err, unix.EEXIST) || time.Now().After(deadline) {
				return fmt.Errorf("%s.lock: %w", name, err)
			}
		}
		defer func() { _ = unix.Unlinkat(dir, base+".lock", 0) }()
		return act()
	})
}

// A presence tells runs that share a directory of each other. It is a read lock,
// which nobody can block, as a directory cannot be opened for writing.
type presence struct {
	dir   int
	topic int64
}

// The topics of a presence.
const (
	writingRefs = iota
	hidingPaths
)

func attend(dir string, topic int64) presence {
	fd, _ := openDirectory(dir, unix.O_RDONLY)
	_ = unix.FcntlFlock(uintptr(fd), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: topic, Len: 1})
	return presence{fd, topic}
}

func (p presence) alone() bool {
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: p.topic, Len: 1}
	return unix.FcntlFlock(uintptr(p.dir), unix.F_OFD_GETLK, &lock) != nil || lock.Type == unix.F_UNLCK
}

// withdraw unlocks, since a child between fork and exec would keep a lock past a close.
func (p presence) withdraw() {
	_ = unix.FcntlFlock(uintptr(p.dir), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK, Start: p.topic, Len: 1})
}

func (p presence) leave() {
	p.withdraw()
	kernel.CloseAll(p.dir)
}
