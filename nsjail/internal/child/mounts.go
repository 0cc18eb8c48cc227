package child

import (
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// detachedMount makes the mount that m describes, not yet attached anywhere.
func (s *sandbox) detachedMount(m *plan.Mount, host tree, target int) (int, error) {
	if m.Stored {
		if mount, err := s.storedMount(m); err == nil {
			return mount, nil
		}
		return cloneMount(target, m.Attr|unix.MOUNT_ATTR_RDONLY)
	}
	switch m.Kind {
	case plan.Bind:
		return cloneFrom(host, m.Source, m.Attr)
	case plan.Rebind:
		return cloneMount(target, m.Attr)
	case plan.Mask:
		// A device on a nodev mount cannot be opened, even by its owner.
		return cloneFrom(host, "/dev/null", unix.MOUNT_ATTR_RDONLY|unix.MOUNT_ATTR_NODEV)
	case plan.Attach:
		return unix.FcntlInt(uintptr(s.attachment(m.Tree)), unix.F_DUPFD_CLOEXEC, 0)
	case plan.Filesystem:
		return newFilesystem(m.Source, m.Options, m.Attr)
	case plan.Overlay:
		return newOverlay(m, host)
	default:
		return -1, unix.EINVAL
	}
}

func (s *sandbox) storedMount(m *plan.Mount) (int, error) {
	if m.Kind == plan.Overlay {
		return newOverlay(m, s.root)
	}
	source, err := s.root.open(m.Source, unix.O_NOFOLLOW) // a link is mounted as it is
	if err != nil {
		return -1, err
	}
	defer closeAll(source)
	return cloneMount(source, m.Attr)
}

func cloneFrom(host tree, source string, attr uint64) (int, error) {
	fd, err := host.open(source, 0)
	if err != nil {
		return -1, err
	}
	defer closeAll(fd)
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
		closeAll(mount)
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
	defer closeAll(context)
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
func newOverlay(m *plan.Mount, host tree) (int, error) {
	// Without volatile, unmounting would sync the host's whole filesystem.
	options := []plan.Option{{Key: "userxattr"}, {Key: "volatile"}}
	for _, layer := range append([]plan.Option{{Key: "lowerdir", Value: m.Source}}, m.Options...) {
		fd, err := host.open(layer.Value, unix.O_DIRECTORY)
		if err != nil {
			return -1, failed(layer.Value, err)
		}
		defer closeAll(fd)
		if last := &options[len(options)-1]; last.Key == layer.Key {
			last.Value = descriptorPath(fd) + ":" + last.Value // a second lower layer goes on top
		} else {
			options = append(options, plan.Option{Key: layer.Key, Value: descriptorPath(fd)})
		}
	}
	return newFilesystem("overlay", options, m.Attr)
}

func descriptorPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }
