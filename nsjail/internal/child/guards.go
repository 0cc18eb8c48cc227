package child

import (
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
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

// A guarded path is found from the mount that it lies in. The command can rename the
// directories above that, where they are the sandbox's own.
type guarded struct {
	in tree
	// path is in that, and name is what the launcher calls it.
	path, name string
	// guard is nil for a redirect of git's, which must stay absent.
	guard *plan.Mount
}

// keepUp notes a plan's guards and redirects, whose mounts must be in place.
func (s *sandbox) keepUp(p *plan.Plan) error {
	opened := make([]int, len(p.Mounts))
	add := func(name string, guard *plan.Mount) (err error) {
		g := guarded{s.root, name, name, guard}
		for i := len(p.Mounts) - 1; i >= 0; i-- {
			top := p.Mounts[i].Target
			if !p.Mounts[i].Create || len(name) <= len(top) || name[:len(top)] != top || name[len(top)] != '/' {
				continue
			}
			if opened[i] == 0 {
				opened[i], err = s.root.open(top, 0)
			}
			g.in, g.path = tree{fd: opened[i]}, name[len(top):]
			break
		}
		s.guarded = append(s.guarded, g)
		return failed("find "+name, err)
	}
	for _, name := range p.GitRedirects {
		if err := add(name, nil); err != nil {
			return err
		}
	}
	for i := range p.Mounts {
		if m := &p.Mounts[i]; m.Guard {
			if err := add(m.Target, m); err != nil {
				return err
			}
		}
	}
	return nil
}

// watchDirectories has SIGIO come after an entry was added beside a guarded path. It
// uses dnotify, because closing an inotify instance would hold up init's exit for
// milliseconds.
func watchDirectories(all []guarded) {
	const notifyCreate, notifyMultishot = 0x4, 0x80000000 // DN_CREATE, DN_MULTISHOT
	all = slices.Clone(all)
	slices.SortFunc(all, func(a, b guarded) int { return strings.Compare(path.Dir(a.name), path.Dir(b.name)) })
	all = slices.CompactFunc(all, func(a, b guarded) bool { return path.Dir(a.name) == path.Dir(b.name) })
	for _, g := range all[:min(len(all), maxWatchedDirectories)] {
		if fd, err := unix.Openat(g.in.fd, "."+path.Dir(g.path), unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err == nil {
			_, _ = unix.FcntlInt(uintptr(fd), unix.F_NOTIFY, notifyCreate|notifyMultishot)
		}
	}
}

// watchGuardedDirectories returns a descriptor that is readable after such an addition.
func (s *sandbox) watchGuardedDirectories() int32 {
	watchDirectories(s.guarded)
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
	for _, g := range s.guarded {
		if g.guard == nil || !g.isUnguarded() {
			continue
		}
		if !s.guardAgain(g) {
			s.tell(plan.Message{Kind: plan.GuardLost, Text: g.name})
			return false
		}
		s.tell(plan.Message{Kind: plan.Reguarded, Text: g.name})
	}
	return true
}

// guardAgain reports whether the command has been shut out of the new file.
func (s *sandbox) guardAgain(g guarded) bool {
	m := *g.guard
	m.Target = g.path
	// The host may replace it again at any step, which unlinks what is being covered.
	for range 100 {
		// It is opened first, as a private copy will hide it.
		file, _ := unix.Openat(g.in.fd, "."+g.path, unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		err := s.mountIn(g.in, &m)
		var stat unix.Stat_t
		replaced := unix.Fstat(file, &stat) == nil && stat.Nlink == 0
		open := err == nil && (m.Kind == plan.Rebind || m.Stored) && mayStillBeWritten(file)
		if kernel.CloseAll(file); err == nil || !replaced {
			return err == nil && !open
		}
	}
	return false
}

func (g guarded) isUnguarded() bool {
	var stat unix.Statx_t
	err := unix.Statx(g.in.fd, "."+g.path, unix.AT_SYMLINK_NOFOLLOW, 0, &stat)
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
	for _, g := range s.guarded {
		if g.guard == nil && moveAside(g.in, g.path) {
			s.tell(plan.Message{Kind: plan.MovedAside, Text: g.name})
		}
	}
}

// MoveAside does for the launcher what an init that was killed could not.
func MoveAside(name string) bool {
	root, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer kernel.CloseAll(root)
	return moveAside(tree{fd: root}, name)
}

// moveAside renames a file, if it exists, to a name that starts with its own and
// ".blocked-".
func moveAside(root tree, name string) bool {
	var stat unix.Stat_t
	if errors.Is(unix.Fstatat(root.fd, "."+name, &stat, unix.AT_SYMLINK_NOFOLLOW), unix.ENOENT) {
		return false
	}
	dir, err := root.open(path.Dir(name), unix.O_DIRECTORY)
	if err != nil {
		return false
	}
	defer kernel.CloseAll(dir)
	base := path.Base(name)
	// The command cannot have occupied a name that it cannot foresee.
	aside := base + ".blocked-" + strconv.FormatInt(time.Now().UnixNano(), 36)
	err = unix.Renameat(dir, base, dir, aside)
	if errors.Is(err, unix.EACCES) && unix.Fstat(dir, &stat) == nil {
		// The command took away the permission to do this.
		_ = unix.Fchmodat(unix.AT_FDCWD, kernel.DescriptorPath(dir), stat.Mode&0o7777|0o700, 0)
		err = unix.Renameat(dir, base, dir, aside)
	}
	return err == nil
}
