package child

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// detachedMount makes the mount that m describes, not yet attached anywhere.
func (s *sandbox) detachedMount(m *plan.Mount, target int) (int, error) {
	if m.Stored {
		if mount, err := s.storedMount(m); err == nil {
			return mount, nil
		}
		return cloneMount(target, m.Attr|unix.MOUNT_ATTR_RDONLY)
	}
	switch m.Kind {
	case plan.Bind:
		return s.cloneSource(m)
	case plan.Data:
		return cloneByName(unix.AT_FDCWD, m.Source, m.Attr)
	case plan.Proc:
		return s.first.newProc(m.Attr)
	case plan.Rebind:
		return cloneMount(target, m.Attr)
	case plan.Mask:
		// A device on a nodev mount cannot be opened, even by its owner.
		return cloneFrom(s.host, "/dev/null", unix.MOUNT_ATTR_RDONLY|unix.MOUNT_ATTR_NODEV)
	case plan.Attach:
		return unix.FcntlInt(uintptr(s.attachment(m.Tree)), unix.F_DUPFD_CLOEXEC, 0)
	case plan.Filesystem:
		return newFilesystem(m.Source, m.Options, m.Attr)
	case plan.Overlay:
		return s.newOverlay(m, s.host)
	default:
		return -1, unix.EINVAL
	}
}

func (s *sandbox) storedMount(m *plan.Mount) (int, error) {
	if m.Kind == plan.Overlay {
		return s.newOverlay(m, s.root)
	}
	source, err := s.root.open(m.Source, unix.O_NOFOLLOW) // a link is mounted as it is
	if err != nil {
		return -1, err
	}
	defer kernel.CloseAll(source)
	return cloneMount(source, m.Attr)
}

func (s *sandbox) cloneSource(m *plan.Mount) (int, error) {
	if s.isLaidOut() && isInProc(m.Source) {
		return cloneByName(s.host.fd, "."+m.Source, m.Attr)
	}
	// A descriptor belongs to the caller's mount namespace, so it is found by name.
	mount, err := cloneFrom(s.host, m.Source, m.Attr)
	if err == nil && m.Tree != 0 && !sameFile(mount, s.attachment(m.Tree)) {
		return -1, stepError{step: plan.StepSameSource}
	}
	return mount, err
}

func sameFile(a, b int) bool {
	var first, second unix.Stat_t
	return unix.Fstat(a, &first) == nil && unix.Fstat(b, &second) == nil && first.Dev == second.Dev && first.Ino == second.Ino
}

// cloneByName follows links, and so is for paths that no command can change.
func cloneByName(dir int, name string, attr uint64) (int, error) {
	fd, err := unix.Openat(dir, name, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, failedOn(plan.StepOpenSource, strings.TrimPrefix(name, "."), err)
	}
	defer kernel.CloseAll(fd)
	return cloneMount(fd, attr)
}

func cloneFrom(host tree, source string, attr uint64) (int, error) {
	fd, err := host.open(source, 0)
	if err != nil {
		return -1, failedOn(plan.StepOpenSource, source, err)
	}
	defer kernel.CloseAll(fd)
	return cloneMount(fd, attr)
}

// cloneMount copies the tree at fd. It only ever adds flags, since those that a
// user namespace inherits are locked.
func cloneMount(fd int, attr uint64) (int, error) {
	const wholeTree = unix.AT_EMPTY_PATH | unix.AT_RECURSIVE
	mount, err := unix.OpenTree(fd, "", wholeTree|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil || attr == 0 {
		return mount, err
	}
	if err := unix.MountSetattr(mount, "", wholeTree, &unix.MountAttr{Attr_set: attr}); err != nil {
		kernel.CloseAll(mount)
		return -1, err
	}
	return mount, nil
}

func moveMount(mount, target int) error {
	return unix.MoveMount(mount, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

func newFilesystem(kind string, options []plan.Option, attr uint64) (int, error) {
	context, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, failed(kind, err)
	}
	return mountContext(context, kind, options, attr)
}

// mountContext uses up what fsopen returned.
func mountContext(context int, kind string, options []plan.Option, attr uint64) (mount int, err error) {
	defer kernel.CloseAll(context)
	if err := unix.FsconfigSetString(context, "source", kind); err != nil {
		return -1, failed(kind, err)
	}
	for _, option := range options {
		if option.Value == "" {
			err = unix.FsconfigSetFlag(context, option.Key)
		} else {
			err = unix.FsconfigSetString(context, option.Key, option.Value)
		}
		if err != nil {
			return -1, failed(kind+" option "+option.Key, err)
		}
	}
	if err := unix.FsconfigCreate(context); err != nil {
		return -1, failed(kind, err)
	}
	return unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, int(attr))
}

// newOverlay names its layers by descriptor, which no swapped link can redirect
// and no comma or colon in a path can confuse.
func (s *sandbox) newOverlay(m *plan.Mount, from tree) (int, error) {
	var upper []plan.Option
	var lower []string
	for _, layer := range append([]plan.Option{{Key: "lowerdir", Value: m.Source}}, m.Options...) {
		if layer.Key == plan.TemporaryLayer {
			upper = []plan.Option{{Key: "upperdir", Value: s.scratchDirectory()}, {Key: "workdir", Value: s.scratchDirectory()}}
			continue
		}
		fd, err := from.open(layer.Value, 0)
		if err != nil {
			return -1, failedOn(plan.StepOpenSource, layer.Value, err)
		}
		defer kernel.CloseAll(fd)
		if layer.Key == "lowerdir" {
			lower = slices.Insert(lower, 0, kernel.DescriptorPath(fd)) // a later one goes on top
		} else {
			upper = append(upper, plan.Option{Key: layer.Key, Value: kernel.DescriptorPath(fd)})
		}
	}
	options := append(upper, plan.Option{Key: "lowerdir", Value: strings.Join(lower, ":")}, plan.Option{Key: "userxattr"})
	if s.isLaidOut() {
		return s.newDeepOverlay(options, m.Attr)
	}
	// Without volatile, unmounting would sync the host's whole filesystem.
	return newFilesystem("overlay", append(options, plan.Option{Key: "volatile"}), m.Attr)
}
