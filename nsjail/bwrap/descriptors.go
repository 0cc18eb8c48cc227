package bwrap

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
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

// notOpen stands in for a descriptor that the caller did not open, or that an
// earlier option uses up. Using it fails, and never reaches one of the sandbox's own.
const notOpen = 1<<31 - 1

func readInherited(fd int) ([]byte, error) {
	if !isInherited(fd) {
		return nil, unix.EBADF
	}
	data, err := io.ReadAll(io.LimitReader(descriptor(fd), maxInput+1))
	if len(data) > maxInput {
		err = fmt.Errorf("it holds more than %d MiB", maxInput>>20)
	}
	return data, err
}

// spend reads a descriptor, which the sandbox then does not get.
func (r *request) spend(fd int) ([]byte, error) {
	if slices.Contains(r.handover.SpentFDs, fd) {
		return nil, unix.EBADF
	}
	r.handover.SpentFDs = append(r.handover.SpentFDs, fd)
	return r.readFD(fd)
}

// settleDescriptors goes in the order in which bubblewrap uses them.
func (r *request) settleDescriptors() error {
	h := &r.handover
	if r.seccompFD != plan.NoFD {
		if err := r.readFilter(r.seccompFD); err != nil {
			return err
		}
	}
	spent := slices.Clone(h.SpentFDs)
	check := func(fd *int, otherwise int) {
		if *fd != plan.NoFD && (!isInherited(*fd) || slices.Contains(spent, *fd)) {
			*fd = otherwise
		}
	}
	for _, fd := range []*int{&r.usernsFD, &h.InnerNamespaceFD, &h.PIDNamespaceFD, &r.usernsBlockFD} {
		check(fd, notOpen)
	}
	for _, fd := range []*int{&r.infoFD, &r.statusFD} {
		if check(fd, notOpen); *fd != plan.NoFD {
			spent, h.SpentFDs, h.Pause = append(spent, *fd), append(h.SpentFDs, *fd), true
		}
	}
	for i := range h.Attachments {
		check(&h.Attachments[i], notOpen)
		spent = append(spent, h.Attachments[i])
	}
	// There is then nothing to wait for, or to hold.
	check(&h.BlockFD, plan.NoFD)
	check(&h.SyncFD, plan.NoFD)
	return nil
}

func (r *request) readFilter(fd int) error {
	filter, err := r.spend(fd)
	switch {
	case err != nil:
		return because(err, "Can't read seccomp data")
	case len(filter)%unix.SizeofSockFilter != 0:
		return complaint("Invalid seccomp data, must be multiple of 8")
	case len(filter) > unix.BPF_MAXINSNS*unix.SizeofSockFilter:
		return errFilterRefused // the kernel is told the length in 16 bits, so it might not see that
	}
	r.plan.Filters = append(r.plan.Filters, string(filter))
	return nil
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
			kernel.CloseAll(fd)
		}
	}
}

func tell(fd int, text string) error {
	if err := plan.WriteAll(fd, []byte(text)); err != nil {
		return because(err, "Write to info_fd")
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
		if err := tell(r.infoFD, "{\n    "+strings.Join(members, ",\n    ")+"\n}\n"); err != nil {
			return err
		}
		kernel.CloseAll(r.infoFD)
	}
	if r.statusFD != plan.NoFD {
		if err := tell(r.statusFD, "{ "+strings.Join(members, ", ")+" }\n"); err != nil {
			return err
		}
	}
	if r.usernsBlockFD != plan.NoFD {
		_, _ = descriptor(r.usernsBlockFD).Read(make([]byte, 1)) // whatever comes of it, the wait is over
		kernel.CloseAll(r.usernsBlockFD)
	}
	return nil
}
