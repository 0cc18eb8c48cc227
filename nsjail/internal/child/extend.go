package child

import (
	"errors"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// extend adds to the view of a command that is running.
func (s *sandbox) extend() (err error) {
	var aside sandbox
	if aside.attached, err = plan.Receive(s.control, &aside.plan); err != nil {
		return failed("read the plan", err)
	}
	defer func() { closeAll(aside.attached...) }()
	more := &aside.plan
	built := make(chan error)
	go func() {
		runtime.LockOSThread() // for good: the thread ends with this, and its namespace too
		built <- aside.buildGrafts()
	}()
	if err := <-built; err != nil {
		return err
	}
	for i := range more.Grafts {
		if err := s.graft(&more.Grafts[i], &aside); err != nil {
			return failedOn("mount", more.Grafts[i].Target, err)
		}
	}
	// Each is kept up where its graft has put it.
	for _, graft := range more.Grafts {
		moved := func(name string) (string, bool) {
			rest, found := strings.CutPrefix(name, graft.Source+"/")
			return graft.Target + "/" + rest, found && graft.Kind != plan.Symlink
		}
		for _, m := range more.Mounts {
			if target, within := moved(m.Target); within && m.Guard {
				m.Target = target
				s.plan.Mounts = append(s.plan.Mounts, m)
			}
		}
		for _, name := range more.GitRedirects {
			if name, within := moved(name); within {
				s.plan.GitRedirects = append(s.plan.GitRedirects, name)
			}
		}
	}
	return nil
}

// buildGrafts works in a mount namespace of this thread's own, so that the command
// never sees a tree without its guards. It leaves each graft's Tree a detached mount.
func (s *sandbox) buildGrafts() error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return failed("make a mount namespace", err)
	}
	err := s.mountAll()
	if closeAll(s.host.fd); s.root.fd != s.host.fd {
		defer closeAll(s.root.fd)
	}
	for i := 0; i < len(s.plan.Grafts) && err == nil; i++ {
		var mount int
		switch graft := &s.plan.Grafts[i]; {
		case graft.Kind == plan.Symlink:
			continue
		case graft.Tree != 0: // its path would lead only to the cover of its pins
			mount, err = cloneMount(s.attachment(graft.Tree), graft.Attr)
		default:
			mount, err = cloneFrom(s.root, graft.Source, graft.Attr)
		}
		s.attached = append(s.attached, mount)
		s.plan.Grafts[i].Tree = plan.Attachment(len(s.attached))
	}
	return err
}

func (s *sandbox) graft(m *plan.Mount, from *sandbox) error {
	into := sandbox{root: s.root, attached: from.attached}
	err := into.apply(m)
	if !errors.Is(err, unix.EROFS) || !m.Create {
		return err
	}
	// The root is sealed, so what it lacks is made through a copy that is not.
	if into.root.fd, err = unix.OpenTree(s.root.fd, "", unix.AT_EMPTY_PATH|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC); err != nil {
		return err
	}
	defer closeAll(into.root.fd)
	if err := unix.MountSetattr(into.root.fd, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return err
	}
	if m.Kind == plan.Symlink {
		return into.apply(m)
	}
	point := plan.Mount{Kind: plan.File, Target: m.Target}
	if fileType(into.attachment(m.Tree)) == unix.S_IFDIR {
		point.Kind = plan.Directory
	}
	point.Create = true
	if err := into.apply(&point); err != nil {
		return err
	}
	return (&sandbox{root: s.root, attached: from.attached}).apply(m)
}
