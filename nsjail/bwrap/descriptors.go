package bwrap

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/launch"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// maxInput bounds what --args and a filter may hold. No command could be
// executed with more.
const maxInput = plan.CommandBufferSize

// isInherited tells the caller's descriptors from this program's own, which are
// all close-on-exec.
func isInherited(fd int) bool {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	return err == nil && flags&unix.FD_CLOEXEC == 0
}

// A descriptor reads without being an os.File, which would close it when collected.
type descriptor int

func (d descriptor) Read(into []byte) (int, error) {
	n, err := unix.Read(int(d), into)
	if err == nil && n == 0 {
		err = io.EOF
	}
	return max(n, 0), err
}

func readInherited(fd int) ([]byte, error) {
	if !isInherited(fd) {
		return nil, fmt.Errorf("descriptor %d is not open", fd)
	}
	data, err := io.ReadAll(io.LimitReader(descriptor(fd), maxInput+1))
	if len(data) > maxInput {
		err = fmt.Errorf("it holds more than %d MiB", maxInput>>20)
	}
	if err != nil {
		return nil, fmt.Errorf("read descriptor %d: %w", fd, err)
	}
	return data, nil
}

// closeInheritedBut leaves the caller's other descriptors to the sandbox, so that
// their other ends see it close them.
func closeInheritedBut(kept ...int) {
	dir, err := unix.Open("/proc/self/fd", unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return // without /proc, init fails to start
	}
	listing := os.NewFile(uintptr(dir), "")
	defer func() { _ = listing.Close() }()
	names, _ := listing.Readdirnames(0)
	for _, name := range names {
		if fd, _ := strconv.Atoi(name); fd > unix.Stderr && !slices.Contains(kept, fd) && isInherited(fd) {
			launch.CloseAll(fd)
		}
	}
}

func writeAll(option string, fd int, text string) error {
	for rest := []byte(text); len(rest) > 0; {
		n, err := unix.Write(fd, rest)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return fmt.Errorf("write to %s: %w", option, err)
		}
		rest = rest[max(n, 0):]
	}
	return nil
}

// announce tells the caller of the sandbox's first process, and lets it write
// the id maps if it asked to.
func (r *request) announce(pid int) error {
	members := []string{fmt.Sprintf(`"child-pid": %d`, pid)}
	for _, namespace := range []struct {
		name string
		flag uint64
	}{
		{"cgroup", unix.CLONE_NEWCGROUP}, {"ipc", unix.CLONE_NEWIPC}, {"mnt", unix.CLONE_NEWNS},
		{"net", unix.CLONE_NEWNET}, {"pid", unix.CLONE_NEWPID}, {"uts", unix.CLONE_NEWUTS},
	} {
		var stat unix.Stat_t
		if (r.namespaces|unix.CLONE_NEWNS)&namespace.flag != 0 && unix.Stat(fmt.Sprintf("/proc/%d/ns/%s", pid, namespace.name), &stat) == nil {
			members = append(members, fmt.Sprintf(`"%s-namespace": %d`, namespace.name, stat.Ino))
		}
	}
	if r.infoFD != plan.NoFD {
		if err := writeAll("--info-fd", r.infoFD, "{\n    "+strings.Join(members, ",\n    ")+"\n}\n"); err != nil {
			return err
		}
		launch.CloseAll(r.infoFD)
	}
	if r.statusFD != plan.NoFD {
		if err := writeAll("--json-status-fd", r.statusFD, "{ "+strings.Join(members, ", ")+" }\n"); err != nil {
			return err
		}
	}
	if r.usernsBlockFD != plan.NoFD {
		_, _ = descriptor(r.usernsBlockFD).Read(make([]byte, 1)) // whatever comes of it, the wait is over
		launch.CloseAll(r.usernsBlockFD)
	}
	return nil
}
