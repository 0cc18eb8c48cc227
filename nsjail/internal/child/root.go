package child

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// buildRoot carries out the plan's mounts and pivots into them.
//
// Unless it is laid out, the new root is stacked on the old one. Paths still start
// from the old, since a lookup does not cross a mount on its starting point, so no
// directory of the host is needed to build in.
func (s *sandbox) buildRoot() error {
	err := s.mountAll()
	defer kernel.CloseAll(s.host.fd)
	if err != nil {
		return err
	}
	if err := pivot(s.root.fd); err != nil {
		return noNamespaces{failed(plan.StepPivot, err)}
	}
	if s.plan.Nested {
		if err := s.coverRoot(); err != nil {
			return failed("cover the root", err)
		}
	}
	s.host = s.root
	return nil
}

func (s *sandbox) mountAll() (err error) {
	defer unix.Umask(unix.Umask(0))
	if s.host.fd, err = unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
		return failed("open /", err)
	}
	s.root = s.host
	if s.plan.SwitchUser {
		s.root.owner = &[2]int{int(s.plan.UID), int(s.plan.GID)}
	}
	if s.isLaidOut() {
		if err := s.stepAside(); err != nil {
			return err
		}
	}

	for i := range s.plan.Mounts {
		m := &s.plan.Mounts[i]
		if err = s.apply(m); err == nil && s.isLaidOut() {
			err = s.reopenRoot()
		}
		if err != nil {
			err = mountError{failedOn("mount", m.Target, err), i}
			// A container's masked /proc forbids a fresh one; a filter may forbid
			// the mount calls altogether.
			if i == 0 || (m.Kind == plan.Filesystem && m.Source == "proc") {
				return noNamespaces{err}
			}
			return err
		}
	}
	for _, m := range s.plan.Mounts {
		if m.Seal {
			if err := s.change(&plan.Mount{Kind: plan.ReadOnly, Target: m.Target, Attr: unix.MOUNT_ATTR_RDONLY}); err != nil {
				return failed("make "+m.Target+" read-only", err)
			}
		}
	}
	return nil
}

// coverRoot moves to a copy of the root that is stacked on it.
//
// The kernel refuses to rename or remove a mount point only in the namespaces that
// have the mount. A command could make one that has none, and reach the files from
// there by a descriptor. But what lies beneath its root it cannot name, so that
// stays in every namespace that it makes.
func (s *sandbox) coverRoot() error {
	cover, err := cloneMount(s.root.fd, 0)
	if err != nil {
		return err
	}
	if err := errors.Join(moveMount(cover, s.root.fd), unix.Fchdir(cover), unix.Chroot(".")); err != nil {
		return err
	}
	kernel.CloseAll(s.root.fd)
	s.root.fd = cover
	return nil
}

func pivot(root int) error {
	if err := unix.Fchdir(root); err != nil {
		return err
	}
	// This leaves the old root stacked on the new one, to be detached.
	if err := unix.PivotRoot(".", "."); err != nil {
		return err
	}
	return unix.Unmount(".", unix.MNT_DETACH)
}

func (s *sandbox) apply(m *plan.Mount) error {
	switch m.Kind {
	case plan.Directory:
		target, err := s.root.openTarget(m, unix.S_IFDIR|modeOf(m, 0o755))
		kernel.CloseAll(target)
		return err
	case plan.Symlink, plan.File:
		return s.create(m)
	case plan.Chmod, plan.ReadOnly:
		return s.change(m)
	case plan.Data:
		m.Source = s.scratchName()
		// Not before it is mounted, which a deleted file cannot be.
		defer func() { _ = unix.Unlink(m.Source) }()
		if err := s.writeContent(m, unix.AT_FDCWD, m.Source); err != nil {
			return err
		}
	case plan.Bind:
		if m.Optional && m.Source == "" {
			return nil // see resolveSources
		}
	default:
	}
	return s.mountIn(s.root, m)
}

func (s *sandbox) mountIn(root tree, m *plan.Mount) (err error) {
	// Where the target must exist, it is opened first: dropping a detached mount
	// unused would wait for the kernel's RCU grace period.
	target := -1
	defer func() { kernel.CloseAll(target) }()
	if !m.Create {
		if target, err = root.openTarget(m, 0); m.Optional && errors.Is(err, unix.ENOENT) {
			return nil
		} else if err != nil {
			return err
		}
		if s.isLaidOut() && unix.Access(kernel.DescriptorPath(target), unix.W_OK) != nil {
			return nil
		}
	}
	mount, err := s.detachedMount(m, target)
	if err != nil {
		return err
	}
	if m.Target == "/" && !s.isLaidOut() {
		s.root.fd = mount
	} else {
		defer kernel.CloseAll(mount)
	}
	if m.Create {
		mode := uint32(unix.S_IFREG | 0o444)
		if fileType(mount) == unix.S_IFDIR {
			mode = unix.S_IFDIR | 0o755
		}
		if target, err = root.openTarget(m, mode); err != nil {
			return err
		}
	}
	if err := moveMount(mount, target); err != nil {
		return failedOn(plan.StepAttach, m.Source, err)
	}
	return s.pin(m, mount)
}

// pin makes m's pins mount points, which cannot be renamed or removed from any
// view of them in this namespace. It then covers them with a plain copy of the
// mount, because a visible mount point would also fail renames across it.
func (s *sandbox) pin(m *plan.Mount, mount int) error {
	if len(m.Pins) == 0 {
		return nil
	}
	cover, err := cloneMount(mount, 0)
	if err != nil {
		return err
	}
	defer kernel.CloseAll(cover)
	for _, name := range m.Pins {
		if err := s.mountOnItself(name); err != nil && !errors.Is(err, unix.ENOENT) {
			return failed("pin "+name, err)
		}
	}
	if m.Target == "/" {
		return nil // what the root covers is detached by the pivot
	}
	return moveMount(cover, mount)
}

func (s *sandbox) mountOnItself(name string) error {
	target, err := s.root.open(name, unix.O_NOFOLLOW)
	if err != nil {
		return err
	}
	defer kernel.CloseAll(target)
	mount, err := cloneMount(target, 0)
	if err != nil {
		return err
	}
	defer kernel.CloseAll(mount)
	return moveMount(mount, target)
}
