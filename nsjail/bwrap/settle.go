package bwrap

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/launch"
	"github.com/spawnguard/spawnguard/nsjail/internal/nofile"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// settle reads the options, checks them against each other and this host, and
// completes the plan. Of several mistakes, it finds the one that bubblewrap would.
func (r *request) settle(args []string) error {
	if err := checkCaller(); err != nil && !slices.Equal(args, []string{"--version"}) {
		return err
	}
	if err := r.parse(args); errors.Is(err, errNoCommand) {
		return cmp.Or(r.checkUserNamespace(), err)
	} else if err != nil {
		return err
	}
	for _, step := range []func() error{r.checkUserNamespace, r.settleNamespaces, r.settleDescriptors} {
		if err := step(); err != nil {
			return err
		}
	}
	r.handover.SoftFiles, r.handover.HardFiles = nofile.Inherited.Soft, nofile.Inherited.Hard
	r.settleLabels()
	r.settleIDs()
	r.settleCapabilities(r.unshares(unix.CLONE_NEWUSER) || r.usernsFD != plan.NoFD)
	r.settleDirs()
	return nil
}

func (r *request) unshares(namespace uint64) bool { return r.namespaces&namespace != 0 }

// checkCaller refuses to lend privileges that the program's file brought.
func checkCaller() error {
	switch {
	case os.Getuid() != os.Geteuid():
		return complaint("setuid use of bubblewrap is not supported")
	case os.Getuid() != 0 && ownCapabilities() != 0:
		return complaint("Unexpected capabilities but not setuid, old file caps config?")
	}
	return nil
}

// checkUserNamespace goes by the options as given, before any is implied.
func (r *request) checkUserNamespace() error {
	unshares, blocks := r.unshares(unix.CLONE_NEWUSER), r.usernsBlockFD != plan.NoFD
	switch {
	case blocks && !unshares:
		return complaint("--userns-block-fd requires --unshare-user")
	case blocks && r.infoFD == plan.NoFD:
		return complaint("--userns-block-fd requires --info-fd")
	case r.usernsFD != plan.NoFD && unshares:
		return complaint("--userns is not compatible with --unshare-user")
	case r.usernsFD != plan.NoFD && r.namespacesIfAble&unix.CLONE_NEWUSER != 0:
		return complaint("--userns is not compatible with --unshare-user-try")
	case r.handover.LastUserNamespace && !unshares:
		return complaint("--disable-userns requires --unshare-user")
	case r.handover.LastUserNamespace && blocks:
		return complaint("--disable-userns is not compatible with --userns-block-fd")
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
	p := &r.handover
	newPIDs, ownUsers := r.unshares(unix.CLONE_NEWPID), r.unshares(unix.CLONE_NEWUSER) || joins
	p.Namespaces = r.namespaces &^ unix.CLONE_NEWUSER
	p.Reaper = !r.asPid1 && (newPIDs || len(p.LockFiles) > 0 || p.SyncFD != plan.NoFD)
	p.CheckNoUserNamespaces = p.CheckNoUserNamespaces || p.LastUserNamespace
	for i := range r.plan.Mounts {
		// Only the owner of a pid namespace may mount a new proc for it.
		if m := &r.plan.Mounts[i]; m.Kind == plan.Proc && !newPIDs && p.PIDNamespaceFD == plan.NoFD {
			m.Kind, m.Source, m.Attr = plan.Bind, "/proc", writable
		}
	}
	switch {
	case r.uid != os.Getuid() && !ownUsers:
		return complaint("Specifying --uid requires --unshare-user or --userns")
	case r.gid != os.Getgid() && !ownUsers:
		return complaint("Specifying --gid requires --unshare-user or --userns")
	case p.SetHostname && !r.unshares(unix.CLONE_NEWUTS):
		return complaint("Specifying --hostname requires --unshare-uts")
	case r.asPid1 && !newPIDs:
		return complaint("Specifying --as-pid-1 requires --unshare-pid")
	case r.asPid1 && len(p.LockFiles) > 0:
		return complaint("Specifying --as-pid-1 and --lock-file is not permitted")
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
	p := &r.handover
	r.plan.UIDMap, r.plan.GIDMap = idMap(uid, os.Getuid()), idMap(gid, os.Getgid())
	if uid != r.uid || gid != r.gid || p.LastUserNamespace {
		p.InnerUIDMap, p.InnerGIDMap = idMap(r.uid, uid), idMap(r.gid, gid)
	}
}

func (r *request) settleDirs() {
	if r.dir != nil {
		r.handover.Dirs = []string{*r.dir}
		return
	}
	current, _ := unix.Getwd() // it may have been removed
	home, _ := plan.Variable(r.handover.Env, "HOME")
	r.handover.Dirs = []string{current, home, "/"}
}

func (r *request) settleLabels() {
	for i := range r.plan.Mounts {
		if m := &r.plan.Mounts[i]; m.Kind == plan.Filesystem && m.Source == "tmpfs" && r.handover.FileLabel != "" {
			m.Options = append(m.Options, plan.Option{Key: "context", Value: r.handover.FileLabel})
		}
	}
}

func (r *request) birth() launch.Birth {
	birth := launch.Birth{Namespaces: r.namespaces&unix.CLONE_NEWUSER | unix.CLONE_NEWNS, Inherits: true}
	if r.usernsFD == plan.NoFD {
		return birth
	}
	birth.Join = &launch.UserNamespace{FD: r.usernsFD, UID: unset, GID: unset}
	if r.uid != os.Getuid() {
		birth.Join.UID = r.uid
	}
	if r.gid != os.Getgid() {
		birth.Join.GID = r.gid
	}
	return birth
}
