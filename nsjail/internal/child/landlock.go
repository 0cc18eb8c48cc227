package child

import (
	"errors"
	"unsafe"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"golang.org/x/sys/unix"
)

// fileRights are the rights that a rule on anything but a directory may hold.
const fileRights = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE |
	unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE |
	unix.LANDLOCK_ACCESS_FS_IOCTL_DEV | unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX

func (s *sandbox) createRuleset() error {
	if s.ruleset = -1; s.plan.Landlock.Handled|s.plan.Landlock.Scoped == 0 {
		return nil
	}
	attr := unix.LandlockRulesetAttr{Handled_access_fs: s.plan.Landlock.Handled, Scoped: s.plan.Landlock.Scoped}
	fd, _, errno := unix.RawSyscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return failed("create the Landlock ruleset", errno)
	}
	s.ruleset = int(fd)
	return nil
}

// fillRuleset adds the plan's rules, whose paths must be in place.
func (s *sandbox) fillRuleset() error {
	if s.ruleset < 0 {
		return nil
	}
	for _, rule := range s.plan.Landlock.Rules {
		var err error
		if rule.File != 0 {
			// A file that no path leads to, such as a memfd, needs no rule.
			if err = s.allow(s.attachment(rule.File), rule.Access); errors.Is(err, unix.EBADFD) {
				continue
			}
		} else {
			err = s.allowPath(rule.Path, rule.Access)
		}
		if err != nil {
			return failed("Landlock rule for "+rule.Path, err)
		}
	}
	if s.plan.Terminal {
		return failed("Landlock rule for the terminal", s.allow(s.terminal, fileRights))
	}
	return nil
}

func (s *sandbox) allowPath(name string, access uint64) error {
	fd, err := s.root.open(name, 0)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EACCES) {
		return nil
	}
	if err != nil {
		return err
	}
	defer kernel.CloseAll(fd)
	return s.allow(fd, access)
}

func (s *sandbox) allow(fd int, access uint64) error {
	access &= s.plan.Landlock.Handled
	if fileType(fd) != unix.S_IFDIR {
		access &= fileRights
	}
	if access == 0 {
		return nil
	}
	attr := unix.LandlockPathBeneathAttr{Allowed_access: access, Parent_fd: int32(fd)}
	_, _, errno := unix.RawSyscall6(unix.SYS_LANDLOCK_ADD_RULE, uintptr(s.ruleset), unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&attr)), 0, 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}
