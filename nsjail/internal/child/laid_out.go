package child

import (
	"errors"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// While a root is laid out, the process's own is a tmpfs that holds these two, and
// the files behind Data mounts and temporary overlays.
const (
	oldRoot = "/oldroot"
	newRoot = "/newroot"
)

// isLaidOut reports that the launcher's caller chose the mounts, and that nobody
// has resolved their paths.
func (s *sandbox) isLaidOut() bool { return s.plan.Handover != nil }

// resolveSources frees the host's paths of symbolic links while they still mean
// what they do to the caller. An optional source that is missing becomes empty.
func (s *sandbox) resolveSources() (err error) {
	resolve := func(name *string, from string, optional bool) {
		if err != nil {
			return
		}
		real, failure := realPath(from)
		switch {
		case !optional || !errors.Is(failure, unix.ENOENT):
			*name, err = real, failedOn(plan.StepFindSource, *name, failure)
		case !isInProc(from) || unix.Access(from, unix.F_OK) != nil:
			*name = ""
		}
	}
	for i := range s.plan.Mounts {
		switch m := &s.plan.Mounts[i]; {
		case m.Kind == plan.Bind && m.Tree != 0:
			resolve(&m.Source, kernel.DescriptorPath(s.attachment(m.Tree)), false)
		case m.Kind == plan.Bind:
			resolve(&m.Source, m.Source, m.Optional)
		case m.Kind == plan.Overlay:
			resolve(&m.Source, m.Source, false)
			for j := range m.Options {
				if layer := &m.Options[j]; layer.Key != plan.TemporaryLayer {
					resolve(&layer.Value, layer.Value, false)
				}
			}
		}
	}
	return err
}

// isInProc is for files with no other path, such as a namespace's.
func isInProc(name string) bool { return strings.HasPrefix(name, "/proc/") }

func realPath(name string) (string, error) {
	fd, err := unix.Open(name, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer kernel.CloseAll(fd)
	resolved, err := readLink(unix.AT_FDCWD, kernel.DescriptorPath(fd))
	if err == nil && !strings.HasPrefix(resolved, "/") {
		err = unix.ENOENT // a pipe or the like
	}
	return resolved, err
}

// stepAside moves the host's tree to oldRoot. Were the new root mounted inside
// it, binding / would copy that too.
func (s *sandbox) stepAside() error {
	if err := s.resolveSources(); err != nil {
		return err
	}
	stage, err := newFilesystem("tmpfs", nil, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV)
	if err != nil {
		return err
	}
	defer kernel.CloseAll(stage)
	s.root = tree{fd: -1, followsLinks: true}
	for _, call := range []func() error{
		func() error { return moveMount(stage, s.host.fd) },
		func() error { return unix.Fchdir(stage) },
		func() error { return unix.Mkdir("."+oldRoot, 0o755) },
		func() error { return unix.Mkdir("."+newRoot, 0o755) },
		func() error { return unix.Symlink(oldRoot+"/proc", "proc") },
		func() error { return failed(plan.StepPivot, unix.PivotRoot(".", "."+oldRoot)) },
		func() error { return unix.Mount(newRoot, newRoot, "", unix.MS_BIND, "") },
		s.reopenRoot,
	} {
		if err := call(); err != nil {
			return failed("make an empty root", err)
		}
	}
	return nil
}

// reopenRoot finds the new root again, which any step may have mounted over.
func (s *sandbox) reopenRoot() (err error) {
	kernel.CloseAll(s.root.fd)
	s.root.fd, err = unix.Open(newRoot, unix.O_PATH|unix.O_CLOEXEC, 0)
	return err
}

func (s *sandbox) scratchName() string {
	s.scratches++
	return "/scratch" + strconv.Itoa(s.scratches)
}

func (s *sandbox) scratchDirectory() string {
	name := s.scratchName()
	_ = unix.Mkdir(name, 0o755) // the mount that needs it then fails
	return name
}

// newDeepOverlay uses mount(2), because fsconfig takes only 255 bytes of layers.
func (s *sandbox) newDeepOverlay(options []plan.Option, attr uint64) (int, error) {
	var words []string
	for _, option := range options {
		words = append(words, strings.TrimSuffix(option.Key+"="+option.Value, "="))
	}
	text, place := strings.Join(words, ","), s.scratchDirectory()
	var err error = unix.E2BIG // the kernel would cut the list short
	if len(text) < unix.Getpagesize() {
		err = unix.Mount("overlay", place, "overlay", 0, text)
	}
	if err != nil {
		return -1, failedOn(plan.StepOverlay, text, err)
	}
	return cloneByName(unix.AT_FDCWD, place, attr)
}
