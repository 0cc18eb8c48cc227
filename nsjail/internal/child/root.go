package child

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// buildRoot carries out the plan's mounts and pivots into them.
//
// The new root is stacked on the old one. Paths still start from the old, since
// a lookup does not cross a mount on its starting point, so no directory of the
// host is needed to build in.
func (s *sandbox) buildRoot() error {
	defer unix.Umask(unix.Umask(0))
	hostRoot, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return failed("open /", err)
	}
	defer closeAll(hostRoot)
	host := tree{fd: hostRoot}
	s.root = host
	if s.plan.SwitchUser {
		s.root.owner = &[2]int{int(s.plan.UID), int(s.plan.GID)}
	}

	for i := range s.plan.Mounts {
		m := &s.plan.Mounts[i]
		if err := s.apply(m, host); err != nil {
			err = failed("mount "+m.Target, err)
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
			if err := s.seal(m.Target); err != nil {
				return failed("make "+m.Target+" read-only", err)
			}
		}
	}
	if err := pivot(s.root.fd); err != nil {
		return noNamespaces{failed("pivot_root", err)}
	}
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

func (s *sandbox) apply(m *plan.Mount, host tree) error {
	switch m.Kind {
	case plan.Directory:
		return s.root.create(m.Target, s.root.makeDirectory)
	case plan.Symlink:
		return s.root.create(m.Target, func(dir int, base string) error { return unix.Symlinkat(m.Source, dir, base) })
	case plan.File:
		return s.root.create(m.Target, func(dir int, base string) error {
			err := writeFile(dir, base, unix.O_CREAT|unix.O_EXCL, m.Source)
			if err == nil && m.Mode != 0 {
				err = errors.Join(unix.Fchmodat(dir, base, m.Mode, 0), s.root.giveAway(dir, base))
			}
			return err
		})
	default:
		return s.mount(m, host)
	}
}

func (s *sandbox) mount(m *plan.Mount, host tree) error {
	// Where the target must exist, it is opened first: dropping a detached mount
	// unused would wait for the kernel's RCU grace period.
	target := -1
	defer func() { closeAll(target) }()
	var err error
	if !m.Create {
		if target, err = s.root.open(m.Target, 0); m.Optional && errors.Is(err, unix.ENOENT) {
			return nil
		} else if err != nil {
			return err
		}
	}
	mount, err := s.detachedMount(m, host, target)
	if err != nil {
		return err
	}
	if m.Target == "/" {
		s.root.fd = mount
	} else {
		defer closeAll(mount)
	}
	if m.Create {
		err = s.mountOnNewTarget(mount, m.Target)
	} else {
		err = moveMount(mount, target)
	}
	if err != nil {
		return err
	}
	return s.pin(m, mount)
}

func (s *sandbox) mountOnNewTarget(mount int, name string) error {
	makeTarget := makeEmptyFile
	if fileType(mount) == unix.S_IFDIR {
		makeTarget = s.root.makeDirectory
	}
	return s.root.create(name, func(dir int, base string) error {
		if err := makeTarget(dir, base); err != nil && !errors.Is(err, unix.EEXIST) {
			return err
		}
		return unix.MoveMount(mount, "", dir, base, unix.MOVE_MOUNT_F_EMPTY_PATH) // follows no link
	})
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
	defer closeAll(cover)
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
	defer closeAll(target)
	mount, err := cloneMount(target, 0)
	if err != nil {
		return err
	}
	defer closeAll(mount)
	return moveMount(mount, target)
}

func (s *sandbox) seal(name string) error {
	mount, err := s.root.open(name, 0)
	if err != nil {
		return err
	}
	defer closeAll(mount)
	return unix.MountSetattr(mount, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}
