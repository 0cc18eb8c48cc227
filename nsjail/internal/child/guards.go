package child

import (
	"errors"
	"path"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// A guard is a mount that hides a path or keeps it read-only. The kernel drops
// it when the host replaces that path, as "git config" does.
const (
	// Most commands end sooner than this, and never pay for the watching.
	firstGuardCheckMs = 5
	// Directories that cannot be watched are still checked this often.
	guardCheckMs = 500
	// Growing a threaded process's descriptor table past 64 stalls it.
	maxWatchedDirectories = 48
)

// watchGuardedDirectories returns a descriptor that is readable after an entry
// was added beside a guard or a redirect. It uses dnotify, because closing an
// inotify instance would hold up init's exit for milliseconds.
func (s *sandbox) watchGuardedDirectories() int32 {
	const notifyCreate, notifyMultishot = 0x4, 0x80000000 // DN_CREATE, DN_MULTISHOT
	var dirs []string
	for _, name := range s.plan.GitRedirects {
		dirs = append(dirs, path.Dir(name))
	}
	for _, m := range s.plan.Mounts {
		if m.Guard {
			dirs = append(dirs, path.Dir(m.Target))
		}
	}
	slices.Sort(dirs)
	dirs = slices.Compact(dirs)
	for _, dir := range dirs[:min(len(dirs), maxWatchedDirectories)] {
		if fd, err := unix.Open(dir, unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err == nil {
			_, _ = unix.FcntlInt(uintptr(fd), unix.F_NOTIFY, notifyCreate|notifyMultishot)
		}
	}
	// SIGIO is still blocked, as init was started, so it queues though ignored.
	changes, _ := unix.Signalfd(-1, &unix.Sigset_t{Val: [16]uint64{1 << (unix.SIGIO - 1)}}, unix.SFD_CLOEXEC|unix.SFD_NONBLOCK)
	return int32(changes)
}

func drainChanges(changes int32) {
	var info [128]byte // one signalfd_siginfo; SIGIO does not queue deeper
	_, _ = unix.Read(int(changes), info[:])
}

// checkGuards puts fallen guards back, and reports whether the run may go on.
func (s *sandbox) checkGuards() bool {
	s.moveRedirectsAside()
	for i := range s.plan.Mounts {
		m := &s.plan.Mounts[i]
		if !m.Guard || !isUnguarded(m.Target) {
			continue
		}
		if !s.guardAgain(m) {
			s.tell(plan.Message{Kind: plan.GuardLost, Text: m.Target})
			return false
		}
		s.tell(plan.Message{Kind: plan.Reguarded, Text: m.Target})
	}
	return true
}

// guardAgain reports whether the command has been shut out of the new file.
func (s *sandbox) guardAgain(m *plan.Mount) bool {
	// The host may replace it again at any step, which unlinks what is being covered.
	for range 100 {
		// It is opened first, as a private copy will hide it.
		file, _ := unix.Open(m.Target, unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		err := s.mount(m)
		var stat unix.Stat_t
		replaced := unix.Fstat(file, &stat) == nil && stat.Nlink == 0
		open := err == nil && (m.Kind == plan.Rebind || m.Stored) && mayStillBeWritten(file)
		if closeAll(file); err == nil || !replaced {
			return err == nil && !open
		}
	}
	return false
}

func isUnguarded(name string) bool {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, name, unix.AT_SYMLINK_NOFOLLOW, 0, &stat)
	return err == nil && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0
}

// mayStillBeWritten reports a file that the command may have linked or opened
// while its guard was down. A read lease is refused while anyone has it open for
// writing; the host's own writer gets a moment to finish.
func mayStillBeWritten(fd int) bool {
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Nlink > 1 {
		return true
	}
	for range 20 {
		if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK); !errors.Is(err, unix.EAGAIN) {
			return false
		}
		time.Sleep(5 * time.Millisecond)
	}
	return true
}

func (s *sandbox) moveRedirectsAside() {
	for _, name := range s.plan.GitRedirects {
		if moveAside(s.root, name) {
			s.tell(plan.Message{Kind: plan.MovedAside, Text: name})
		}
	}
}

// MoveAside does for the launcher what an init that was killed could not.
func MoveAside(name string) bool {
	root, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer closeAll(root)
	return moveAside(tree{fd: root}, name)
}

// moveAside renames a file, if it exists, to a name that starts with its own and
// ".blocked-".
func moveAside(root tree, name string) bool {
	var stat unix.Stat_t
	if errors.Is(unix.Lstat(name, &stat), unix.ENOENT) {
		return false
	}
	dir, err := root.open(path.Dir(name), unix.O_DIRECTORY)
	if err != nil {
		return false
	}
	defer closeAll(dir)
	base := path.Base(name)
	// The command cannot have occupied a name that it cannot foresee.
	aside := base + ".blocked-" + strconv.FormatInt(time.Now().UnixNano(), 36)
	err = unix.Renameat(dir, base, dir, aside)
	if errors.Is(err, unix.EACCES) && unix.Fstat(dir, &stat) == nil {
		// The command took away the permission to do this.
		_ = unix.Fchmodat(unix.AT_FDCWD, descriptorPath(dir), stat.Mode&0o7777|0o700, 0)
		err = unix.Renameat(dir, base, dir, aside)
	}
	return err == nil
}
