package bwrap

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/launch"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// settle checks the options against each other and this host, and completes the plan.
func (r *request) settle() error {
	for _, step := range []func() error{checkCaller, r.checkUserNamespace, r.settleNamespaces, r.settleLabels, r.settleDescriptors} {
		if err := step(); err != nil {
			return err
		}
	}
	r.settleIDs()
	r.settleCapabilities(r.unshares(unix.CLONE_NEWUSER) || r.usernsFD != plan.NoFD)
	r.settleDirs()
	return nil
}

func (r *request) unshares(namespace uint64) bool { return r.namespaces&namespace != 0 }

// checkCaller refuses to lend privileges that the program's file brought.
func checkCaller() error {
	if os.Getuid() != os.Geteuid() || os.Getuid() != 0 && ownCapabilities() != 0 {
		return errors.New("cannot run set-uid, or with capabilities as a user other than root")
	}
	return nil
}

// checkUserNamespace goes by the options as given, before any is implied.
func (r *request) checkUserNamespace() error {
	unshares, blocks := r.unshares(unix.CLONE_NEWUSER), r.usernsBlockFD != plan.NoFD
	switch {
	case blocks && (!unshares || r.infoFD == plan.NoFD):
		return errors.New("--userns-block-fd needs --unshare-user and --info-fd")
	case r.usernsFD != plan.NoFD && (unshares || r.namespacesIfAble&unix.CLONE_NEWUSER != 0):
		return errors.New("--userns cannot go with --unshare-user, --unshare-user-try or --unshare-all")
	case r.plan.LastUserNamespace && !unshares:
		return errors.New("--disable-userns needs --unshare-user")
	case r.plan.LastUserNamespace && blocks:
		return errors.New("--disable-userns cannot go with --userns-block-fd")
	}
	return nil
}

func (r *request) settleNamespaces() error {
	joins := r.usernsFD != plan.NoFD
	if os.Getuid() != 0 && !joins || r.namespacesIfAble&unix.CLONE_NEWUSER != 0 && hasUserNamespaces() {
		r.namespaces |= unix.CLONE_NEWUSER
	}
	if r.namespacesIfAble&unix.CLONE_NEWCGROUP != 0 && hasNamespace("cgroup") {
		r.namespaces |= unix.CLONE_NEWCGROUP
	}
	if r.uid == unset {
		r.uid = os.Getuid()
	}
	if r.gid == unset {
		r.gid = os.Getgid()
	}
	p := &r.plan
	p.NewPIDs, p.Loopback = r.unshares(unix.CLONE_NEWPID), r.unshares(unix.CLONE_NEWNET)
	p.Reaper = !r.asPid1 && (p.NewPIDs || len(p.LockFiles) > 0 || p.SyncFD != plan.NoFD)
	p.CheckNoUserNamespaces = p.CheckNoUserNamespaces || p.LastUserNamespace
	for i := range p.Steps {
		// Only the owner of a pid namespace may mount a new proc for it.
		if step := &p.Steps[i]; step.Kind == plan.Proc && !p.NewPIDs {
			step.Kind, step.Source, step.Attr = plan.Bind, "/proc", writable
		}
	}
	switch {
	case (r.uid != os.Getuid() || r.gid != os.Getgid()) && !r.unshares(unix.CLONE_NEWUSER) && !joins:
		return errors.New("--uid and --gid need --unshare-user or --userns")
	case p.SetHostname && !r.unshares(unix.CLONE_NEWUTS):
		return errors.New("--hostname needs --unshare-uts")
	case r.asPid1 && !p.NewPIDs:
		return errors.New("--as-pid-1 needs --unshare-pid")
	case r.asPid1 && len(p.LockFiles) > 0:
		return errors.New("--as-pid-1 leaves no process to hold a --lock-file")
	}
	return nil
}

func hasNamespace(name string) bool { return unix.Access("/proc/self/ns/"+name, unix.F_OK) == nil }

func hasUserNamespaces() bool {
	limit, _ := os.ReadFile("/proc/sys/user/max_user_namespaces") // absent where there is no limit
	return hasNamespace("user") && strings.TrimSpace(string(limit)) != "0"
}

func (r *request) settleIDs() {
	if !r.unshares(unix.CLONE_NEWUSER) || r.usernsBlockFD != plan.NoFD {
		return
	}
	idMap := func(inside, outside int) string { return fmt.Sprintf("%d %d 1", inside, outside) }
	// devpts gives its ptmx to uid and gid 0, so those build the root, and the
	// command's own ids come with a second namespace.
	uid, gid := r.uid, r.gid
	if r.mountsDev {
		uid, gid = 0, 0
	}
	p := &r.plan
	p.UIDMap, p.GIDMap = idMap(uid, os.Getuid()), idMap(gid, os.Getgid())
	if uid != r.uid || gid != r.gid || p.LastUserNamespace {
		p.InnerUIDMap, p.InnerGIDMap = idMap(r.uid, uid), idMap(r.gid, gid)
	}
}

func (r *request) settleDirs() {
	if r.dir != nil {
		r.plan.Dirs = []string{*r.dir}
		return
	}
	current, _ := unix.Getwd() // it may have been removed
	home, _ := plan.Variable(r.plan.Env, "HOME")
	r.plan.Dirs = []string{current, home, "/"}
}

func (r *request) settleLabels() error {
	if !slices.Contains(r.given, "--exec-label") && !slices.Contains(r.given, "--file-label") {
		return nil
	}
	if unix.Access("/sys/fs/selinux/enforce", unix.F_OK) != nil {
		return errors.New("--exec-label and --file-label need SELinux, which this host does not run")
	}
	for i := range r.plan.Steps {
		if step := &r.plan.Steps[i]; step.Kind == plan.Filesystem && step.Source == "tmpfs" && r.plan.FileLabel != "" {
			step.Options = append(step.Options, plan.Option{Key: "context", Value: r.plan.FileLabel})
		}
	}
	return nil
}

// settleDescriptors reads the filters, and sees to it that no number which the
// caller did not open comes to mean a descriptor of the sandbox's own.
func (r *request) settleDescriptors() error {
	p := &r.plan
	if err := r.readFilters(); err != nil {
		return err
	}
	for _, fd := range []int{r.infoFD, r.statusFD} {
		if fd != plan.NoFD {
			p.SpentFDs, p.Pause = append(p.SpentFDs, fd), true
		}
	}
	closed := slices.Clone(p.SpentFDs)
	for _, step := range p.Steps {
		if step.FD != plan.NoFD {
			closed = append(closed, step.FD)
		}
	}
	for _, fd := range []*int{&p.BlockFD, &p.SyncFD} {
		if !isInherited(*fd) || slices.Contains(closed, *fd) {
			*fd = plan.NoFD // nothing to wait for, or to hold
		}
	}
	used := append(closed, r.usernsBlockFD, r.usernsFD, p.InnerNamespaceFD)
	for i, fd := range used {
		switch {
		case fd == plan.NoFD:
		case !isInherited(fd):
			return fmt.Errorf("descriptor %d is not open", fd)
		case i < len(closed) && slices.Contains(used[i+1:], fd):
			return fmt.Errorf("descriptor %d is given twice, but its first use closes it", fd)
		}
	}
	return nil
}

func (r *request) readFilters() error {
	fds := r.addedSeccompFDs
	if r.seccompFD != plan.NoFD {
		if len(fds) > 0 {
			return errors.New("--seccomp cannot go with --add-seccomp-fd")
		}
		fds = []int{r.seccompFD}
	}
	for _, fd := range fds {
		filter, err := r.readFD(fd)
		if err != nil {
			return fmt.Errorf("seccomp filter: %w", err)
		}
		// The kernel is told the length in 16 bits, so it would not see a longer one.
		if len(filter)%unix.SizeofSockFilter != 0 || len(filter) > unix.BPF_MAXINSNS*unix.SizeofSockFilter {
			return fmt.Errorf("descriptor %d holds no compiled seccomp filter: that has up to %d instructions of %d bytes", fd, unix.BPF_MAXINSNS, unix.SizeofSockFilter)
		}
		r.plan.Filters, r.plan.SpentFDs = append(r.plan.Filters, string(filter)), append(r.plan.SpentFDs, fd)
	}
	return nil
}

func (r *request) start() launch.BwrapStart {
	start := launch.BwrapStart{Namespaces: r.namespaces&^unix.CLONE_NEWPID | unix.CLONE_NEWNS, UserNamespaceFD: r.usernsFD, UID: unset, GID: unset}
	if r.uid != os.Getuid() {
		start.UID = r.uid
	}
	if r.gid != os.Getgid() {
		start.GID = r.gid
	}
	return start
}
