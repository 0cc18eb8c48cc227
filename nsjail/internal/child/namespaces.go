package child

import (
	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// enterNamespaces takes over the namespaces that init was born in. It holds
// every capability in them, and none outside.
func (s *sandbox) enterNamespaces() error {
	if err := s.writeIDMaps(); err != nil {
		return noNamespaces{err}
	}
	// Ubuntu's AppArmor rule lets the namespaces be made, and refuses this.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return noNamespaces{failed("the first mount", err)}
	}
	if s.plan.Loopback {
		if err := raiseLoopback(); err != nil {
			return noNamespaces{failed("bring up the loopback interface", err)}
		}
	}
	// The pivot moves every process whose root and directory are the old root.
	return failed("enter /", unix.Chdir("/"))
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
		if err := writeFile(unix.AT_FDCWD, "/proc/self/"+file.Key, 0, file.Value); err != nil {
			return failed("write "+file.Key, err)
		}
	}
	return nil
}

func writeFile(dir int, path string, flags int, content string) error {
	fd, err := unix.Openat(dir, path, flags|unix.O_WRONLY|unix.O_CLOEXEC, 0o644)
	if err != nil {
		return err
	}
	defer closeAll(fd)
	for rest := []byte(content); len(rest) > 0; {
		n, err := unix.Write(fd, rest)
		if err != nil {
			return err
		}
		rest = rest[n:]
	}
	return nil
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer closeAll(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}
