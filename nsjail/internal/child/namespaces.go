package child

import (
	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// enterNamespaces takes over the namespaces that init was born in. It holds
// every capability in them, and none outside.
func (s *sandbox) enterNamespaces() error {
	if err := s.writeIDMaps(); err != nil {
		return noNamespaces{err}
	}
	propagation := uintptr(unix.MS_PRIVATE)
	if s.isLaidOut() {
		propagation = unix.MS_SLAVE // the host's new mounts still arrive
	}
	// Ubuntu's AppArmor rule lets the namespaces be made, and refuses this.
	if err := unix.Mount("", "/", "", unix.MS_REC|propagation, ""); err != nil {
		return noNamespaces{failed(plan.StepFirstMount, err)}
	}
	return nil
}

func (s *sandbox) writeIDMaps() error {
	if s.plan.UIDMap == "" {
		return nil
	}
	// The kernel takes an unprivileged gid_map only once setgroups is denied.
	for _, file := range []plan.Option{
		{Key: "setgroups", Value: "deny"},
		{Key: "uid_map", Value: s.plan.UIDMap},
		{Key: "gid_map", Value: s.plan.GIDMap},
	} {
		if err := writeFile(unix.AT_FDCWD, "/proc/self/"+file.Key, file.Value); err != nil {
			return failed(plan.StepIDMap+" "+file.Key, err)
		}
	}
	return nil
}

func writeFile(dir int, path, content string) error {
	fd, err := unix.Openat(dir, path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer kernel.CloseAll(fd)
	return plan.WriteAll(fd, []byte(content))
}
