package child

import (
	"errors"
	"strconv"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"golang.org/x/sys/unix"
)

// prepareOnHost stands in for the namespaces: init adopts orphans as a
// subreaper, and a scratch directory is the private home and /tmp.
func (s *sandbox) prepareOnHost() (err error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return failed("become a subreaper", err)
	}
	if s.root.fd, err = unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
		return failed("open /", err)
	}
	scratch := s.plan.Scratch
	if scratch == "" {
		return nil
	}
	if err := unix.Mkdir(scratch, 0o711); err != nil {
		s.plan.Scratch = "" // not ours to remove
		return failed("create "+scratch, err)
	}
	for _, dir := range []string{scratch + "/home", scratch + "/tmp"} {
		if err = unix.Mkdir(dir, 0o700); err == nil && s.plan.SwitchUser {
			err = unix.Lchown(dir, int(s.plan.UID), int(s.plan.GID))
		}
		if err != nil {
			return failed("create "+dir, err)
		}
	}
	return nil
}

func (s *sandbox) removeScratch() {
	if s.plan.Scratch != "" {
		removeAll(unix.AT_FDCWD, s.plan.Scratch)
	}
}

// removeAll removes what it can of a tree that nothing is changing any more.
func removeAll(parent int, name string) {
	if err := unix.Unlinkat(parent, name, 0); !errors.Is(err, unix.EISDIR) {
		return
	}
	_ = unix.Fchmodat(parent, name, 0o700, 0) // the command may have locked it
	if dir, err := unix.Openat(parent, name, unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err == nil {
		for _, entry := range readNames(dir) {
			removeAll(dir, entry)
		}
		kernel.CloseAll(dir)
	}
	_ = unix.Unlinkat(parent, name, unix.AT_REMOVEDIR)
}

func readNames(dir int) (names []string) {
	buffer := make([]byte, 8192)
	for {
		n, err := unix.ReadDirent(dir, buffer)
		if err != nil || n == 0 {
			return names
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names)
	}
}

// killChildren kills init's children and their process groups, none of which
// can be in the launcher's session. What they leave becomes init's children,
// for the next round.
func killChildren() {
	proc, err := unix.Open("/proc", unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer kernel.CloseAll(proc)
	self := unix.Getpid()
	for _, name := range readNames(proc) {
		pid, err := strconv.Atoi(name)
		if err != nil {
			continue
		}
		if parent, group := kernel.ParentAndGroup(pid); parent == self {
			_ = unix.Kill(pid, unix.SIGKILL)
			if group > 1 && group != self {
				_ = unix.Kill(-group, unix.SIGKILL)
			}
		}
	}
}
