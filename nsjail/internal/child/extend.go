package child

import (
	"cmp"
	"errors"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// extend adds to the view of a command that is running.
func (s *sandbox) extend() (err error) {
	var aside sandbox
	if aside.attached, err = plan.Receive(s.control, &aside.plan); err != nil {
		return failed("read the plan", err)
	}
	defer func() { kernel.CloseAll(aside.attached...) }()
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
		graft := &more.Grafts[i]
		if err = s.graft(graft, &aside); err == nil && graft.Kind != plan.Symlink {
			err = s.keepUpGraft(more, graft, aside.attachment(graft.Tree))
		}
		if err != nil {
			return failedOn("mount", graft.Target, err)
		}
	}
	return nil
}

// keepUpGraft looks after those of a plan's guards that lie in a graft.
func (s *sandbox) keepUpGraft(more *plan.Plan, graft *plan.Mount, mount int) error {
	// By its path, since that leads to the cover of its pins.
	top, err := s.root.open(graft.Target, 0)
	if err != nil || !sameFile(top, mount) {
		s.killEverything()
		return failed("find it again, so the run is ended", cmp.Or[error](err, unix.ESTALE))
	}
	before := len(s.guarded)
	add := func(name string, guard *plan.Mount) {
		if inner, within := strings.CutPrefix(name, graft.Source+"/"); within {
			s.guarded = append(s.guarded, guarded{tree{fd: top}, "/" + inner, name, guard})
		}
	}
	for _, name := range more.GitRedirects {
		add(name, nil)
	}
	for i := range more.Mounts {
		if more.Mounts[i].Guard {
			add(more.Mounts[i].Target, &more.Mounts[i])
		}
	}
	if watchDirectories(s.guarded[before:]); len(s.guarded) == before {
		kernel.CloseAll(top)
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
	if kernel.CloseAll(s.host.fd); s.root.fd != s.host.fd {
		defer kernel.CloseAll(s.root.fd)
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
	defer kernel.CloseAll(into.root.fd)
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
