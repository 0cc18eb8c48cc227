package child

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

func modeOf(m *plan.Mount, usual uint32) uint32 {
	if m.Mode == 0 && m.ParentMode == 0 {
		return usual
	}
	return m.Mode
}

// create makes a link or a file. Only a caller who lays out the root minds, or
// wants to replace, what is there already.
func (s *sandbox) create(m *plan.Mount) error {
	dir, base, err := s.root.openParent(m, true)
	if err != nil {
		return err
	}
	defer kernel.CloseAll(dir)
	if m.Kind == plan.File {
		err = s.writeContent(m, dir, base)
	} else {
		err = unix.Symlinkat(m.Source, dir, base)
	}
	if !errors.Is(err, unix.EEXIST) {
		return err
	}
	switch existing, err := readLink(dir, base); {
	case !s.isLaidOut() && m.Kind == plan.Symlink && err == nil && existing != m.Source:
		// An earlier run left it in a lasting home. Another may be replacing it too.
		_, _ = unix.Unlinkat(dir, base, 0), unix.Symlinkat(m.Source, dir, base)
		return nil
	case !s.isLaidOut() || existing == m.Source:
		return nil
	case err != nil:
		return stepError{step: plan.StepNotLink}
	default:
		return stepError{step: plan.StepOtherLink, subject: existing}
	}
}

func (s *sandbox) writeContent(m *plan.Mount, dir int, base string) error {
	flags := unix.O_EXCL
	if s.isLaidOut() {
		flags = unix.O_TRUNC
	}
	file, err := unix.Openat(dir, base, flags|unix.O_WRONLY|unix.O_CREAT|unix.O_NOFOLLOW|unix.O_NOCTTY|unix.O_CLOEXEC, modeOf(m, 0o644))
	if err != nil {
		return failed(plan.StepTarget, err)
	}
	defer kernel.CloseAll(file)
	if m.Tree != 0 {
		return failed(plan.StepContent, copyAll(file, s.attachment(m.Tree)))
	}
	if err = plan.WriteAll(file, []byte(m.Source)); err == nil && m.Mode != 0 {
		err = s.root.giveAway(dir, base)
	}
	return err
}

func copyAll(to, from int) error {
	buffer := make([]byte, 16<<10)
	for {
		n, err := unix.Read(from, buffer)
		if err != nil || n == 0 {
			return err
		}
		if err := plan.WriteAll(to, buffer[:n]); err != nil {
			return err
		}
	}
}

// change alters a target that is there already.
func (s *sandbox) change(m *plan.Mount) error {
	target, err := s.root.openTarget(m, 0)
	if err != nil {
		return err
	}
	defer kernel.CloseAll(target)
	if m.Kind == plan.Chmod {
		if strings.HasSuffix(m.Target, "/") && fileType(target) != unix.S_IFDIR {
			return failed(plan.StepTarget, unix.ENOTDIR)
		}
		return unix.Chmod(kernel.DescriptorPath(target), m.Mode)
	}
	err = unix.MountSetattr(target, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: m.Attr})
	if errors.Is(err, unix.EINVAL) {
		name, _ := readLink(unix.AT_FDCWD, kernel.DescriptorPath(target)) // it is only for the message
		return failedOn(plan.StepNoMount, name, err)
	}
	return err
}
