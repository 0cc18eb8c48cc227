package child

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// While a bwrap sandbox is built, the root is a tmpfs that holds these two, and
// the files behind Data steps and temporary overlays.
const (
	oldRoot = "/oldroot"
	newRoot = "/newroot"
)

var (
	errLinkTarget = errors.New("it is a symbolic link")
	errMoved      = errors.New("the descriptor's file is no longer at its path")
	errNoMount    = errors.New("it is not a mount point")
)

// A layout carries out a bwrap sandbox's steps.
type layout struct {
	*bwrapSandbox
	host, root tree
	scratches  int
}

func (b *bwrapSandbox) buildRoot() error {
	unix.Umask(0)
	// The host's new mounts still arrive, and none of these leave.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return failed("the first mount (\"spawnguard doctor\" says what this host allows)", err)
	}
	steps, err := resolveSources(b.plan.Steps)
	if err != nil {
		return err
	}
	l := layout{bwrapSandbox: b, root: tree{fd: -1}}
	if err := l.stepAside(); err != nil {
		return failed("make an empty root", err)
	}
	for i := range steps {
		if err := l.reopenRoot(); err != nil {
			return err
		}
		if err := l.apply(&steps[i]); err != nil {
			return failed(describeStep(&steps[i]), err)
		}
	}
	if err := l.reopenRoot(); err != nil {
		return err
	}
	return failed("pivot_root", pivot(l.root.fd))
}

// resolveSources frees the host's paths of symbolic links while they still mean
// what they do to the caller, and drops the optional steps that have no source.
func resolveSources(steps []plan.Step) ([]plan.Step, error) {
	var resolved []plan.Step
	for _, step := range steps {
		var err error
		switch step.Kind {
		case plan.Bind:
			source := step.Source
			if step.FD != plan.NoFD {
				source = descriptorPath(step.FD)
			}
			if step.Source, err = realPath(source); step.Optional && errors.Is(err, unix.ENOENT) {
				continue
			}
		case plan.Overlay:
			for i := 0; i < len(step.Options) && err == nil; i++ {
				if layer := &step.Options[i]; layer.Key != plan.TemporaryLayer {
					layer.Value, err = realPath(layer.Value)
				}
			}
		default:
		}
		if err != nil {
			return nil, err
		}
		resolved = append(resolved, step)
	}
	return resolved, nil
}

func realPath(name string) (string, error) {
	fd, err := unix.Open(name, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", failed("find the source "+name, err)
	}
	defer closeAll(fd)
	resolved, err := readLink(unix.AT_FDCWD, descriptorPath(fd))
	if err == nil && !strings.HasPrefix(resolved, "/") {
		err = unix.ENOENT // a pipe or the like
	}
	return resolved, failed("find the source "+name, err)
}

// stepAside moves the host's tree to oldRoot. Were the new root mounted inside
// it, binding / would copy that too.
func (l *layout) stepAside() (err error) {
	if l.host.fd, err = unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
		return err
	}
	stage, err := newFilesystem("tmpfs", nil, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV)
	if err != nil {
		return err
	}
	defer closeAll(stage)
	for _, call := range []func() error{
		func() error { return moveMount(stage, l.host.fd) },
		func() error { return unix.Fchdir(stage) },
		func() error { return unix.Mkdir("."+oldRoot, 0o755) },
		func() error { return unix.Mkdir("."+newRoot, 0o755) },
		func() error { return unix.Symlink(oldRoot+"/proc", "proc") },
		func() error { return unix.PivotRoot(".", "."+oldRoot) },
		func() error { return unix.Mount(newRoot, newRoot, "", unix.MS_BIND, "") },
	} {
		if err := call(); err != nil {
			return err
		}
	}
	return nil
}

// reopenRoot finds the new root again, which any step may have mounted over.
func (l *layout) reopenRoot() (err error) {
	closeAll(l.root.fd)
	l.root.fd, err = unix.Open(newRoot, unix.O_PATH|unix.O_CLOEXEC, 0)
	return failed("open the new root", err)
}

func describeStep(step *plan.Step) string {
	switch step.Kind {
	case plan.Directory, plan.Symlink, plan.File:
		return "create " + step.Target
	case plan.Chmod:
		return "change the mode of " + step.Target
	case plan.ReadOnly, plan.Rebind:
		return "make " + step.Target + " read-only"
	case plan.Proc:
		// Callers look for these words, to try again without a /proc.
		return "Can't mount proc on " + newRoot + step.Target
	case plan.Bind, plan.Filesystem:
		return "mount " + step.Source + " on " + step.Target
	default:
		return "mount on " + step.Target
	}
}

func (l *layout) apply(step *plan.Step) error {
	if step.FD != plan.NoFD {
		defer closeAll(step.FD)
	}
	creates := step.Kind != plan.Chmod && step.Kind != plan.Rebind
	dir, base, err := l.root.openParent(step.Target, creates, step.ParentMode)
	if err != nil {
		return err
	}
	defer closeAll(dir)
	switch step.Kind {
	case plan.Directory:
		target, err := ensure(dir, base, unix.S_IFDIR|step.Mode)
		closeAll(target)
		return err
	case plan.Symlink:
		err := unix.Symlinkat(step.Source, dir, base)
		if errors.Is(err, unix.EEXIST) {
			if existing, _ := readLink(dir, base); existing == step.Source {
				return nil
			}
		}
		return err
	case plan.File:
		return copyToFile(dir, base, step.Mode, step.FD)
	case plan.Chmod, plan.ReadOnly, plan.Rebind:
		return changeExisting(step, dir, base)
	case plan.Overlay:
		return l.mountOverlay(step, dir, base)
	case plan.Data:
		name := l.scratchName()
		if err := copyToFile(unix.AT_FDCWD, name, step.Mode, step.FD); err != nil {
			return err
		}
		// Not before it is mounted, which a deleted file cannot be.
		defer func() { _ = unix.Unlink(name) }()
		step.Source = name
	default:
	}
	mount, err := l.newMount(step)
	if err != nil {
		return err
	}
	defer closeAll(mount)
	mode := uint32(unix.S_IFREG | 0o444)
	if fileType(mount) == unix.S_IFDIR {
		mode = unix.S_IFDIR | 0o755
	}
	target, err := ensure(dir, base, mode)
	if err != nil {
		return err
	}
	defer closeAll(target)
	return moveMount(mount, target)
}

func (l *layout) scratchName() string {
	l.scratches++
	return "/scratch" + strconv.Itoa(l.scratches)
}

func (l *layout) newMount(step *plan.Step) (int, error) {
	switch step.Kind {
	case plan.Bind:
		// A descriptor belongs to the caller's mount namespace, so it is found by name.
		mount, err := cloneFrom(l.host, step.Source, step.Attr)
		if err == nil && step.FD != plan.NoFD && !sameFile(mount, step.FD) {
			return -1, errMoved
		}
		return mount, err
	case plan.Data:
		file, err := unix.Open(step.Source, unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return -1, err
		}
		defer closeAll(file)
		return cloneMount(file, step.Attr)
	case plan.Proc:
		context, err := l.receiveNewProc()
		if err != nil {
			return -1, err
		}
		defer closeAll(context)
		if err := errors.Join(unix.FsconfigSetString(context, "source", "proc"), unix.FsconfigCreate(context)); err != nil {
			return -1, err
		}
		return unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, int(step.Attr))
	default:
		return newFilesystem(step.Source, step.Options, step.Attr)
	}
}

func changeExisting(step *plan.Step, dir int, base string) error {
	if step.Kind == plan.Rebind {
		err := unix.Faccessat(dir, base, unix.W_OK, 0)
		if errors.Is(err, unix.EACCES) || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EROFS) {
			return nil
		}
	}
	target, err := openEntry(dir, base)
	if err != nil {
		return err
	}
	defer closeAll(target)
	switch step.Kind {
	case plan.Chmod:
		if strings.HasSuffix(step.Target, "/") && fileType(target) != unix.S_IFDIR {
			return unix.ENOTDIR
		}
		return unix.Chmod(descriptorPath(target), step.Mode)
	case plan.ReadOnly:
		err := unix.MountSetattr(target, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: step.Attr})
		if errors.Is(err, unix.EINVAL) {
			return errNoMount
		}
		return err
	default:
		mount, err := cloneMount(target, step.Attr)
		if err != nil {
			return err
		}
		defer closeAll(mount)
		return moveMount(mount, target)
	}
}

// mountOverlay uses mount(2), because fsconfig takes only 255 bytes of layers.
func (l *layout) mountOverlay(step *plan.Step, dir int, base string) error {
	target, err := ensure(dir, base, unix.S_IFDIR|0o755)
	if err != nil {
		return err
	}
	defer closeAll(target)
	options, lower := "userxattr", []string(nil)
	for _, layer := range step.Options {
		if layer.Key == plan.TemporaryLayer {
			upper, work := l.scratchName(), l.scratchName()
			if err := errors.Join(unix.Mkdir(upper, 0o755), unix.Mkdir(work, 0o755)); err != nil {
				return err
			}
			options += ",upperdir=" + upper + ",workdir=" + work
			continue
		}
		fd, err := l.host.open(layer.Value, 0)
		if err != nil {
			return failed(layer.Value, err)
		}
		defer closeAll(fd)
		if layer.Key == "lowerdir" {
			lower = append(lower, descriptorPath(fd))
		} else {
			options += "," + layer.Key + "=" + descriptorPath(fd)
		}
	}
	slices.Reverse(lower)
	options += ",lowerdir=" + strings.Join(lower, ":")
	if len(options) >= unix.Getpagesize() {
		return unix.E2BIG // the kernel would cut the list short
	}
	err = unix.Mount("overlay", descriptorPath(target), "overlay", unix.MS_NOSUID|unix.MS_NODEV, options)
	if errors.Is(err, unix.ELOOP) {
		return errors.New("the overlay's directories overlap")
	}
	return failed("overlay", err)
}
