package nsjail

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/homes"
	"github.com/spawnguard/spawnguard/nsjail/internal/cgroup"
	"github.com/spawnguard/spawnguard/nsjail/internal/launch"
	"github.com/spawnguard/spawnguard/nsjail/internal/view"
)

// A layout is all that a sandbox is built from. Commands with equal layouts can
// take each other's sandboxes, so it holds plain values only.
type layout struct {
	view view.Request
	user *User
	// cgroup holds all cgroup limits, and neededCgroup those that must hold.
	cgroup, neededCgroup cgroup.Limits
	require              []Layer
	execMustHold         bool
	customFilter         bool
	proxied, publishes   bool
	proxyFiles           map[string]string
	kept                 map[string]homes.Version
	ignoredSignals       uint64
	nested               bool
	// lendsRoot runs root's command as another user, to whom root's files seem its own.
	lendsRoot bool

	// A layout with any of these serves one command only.
	stage                string
	credentials          bool
	terminal, foreground bool
	streamFiles          []streamFile
}

func (l *layout) reusable() bool {
	return l.stage == "" && !l.credentials && !l.terminal && len(l.streamFiles) == 0
}

func (l *layout) runsAsRoot() bool {
	if l.user != nil && !l.lendsRoot {
		return l.user.UID == 0
	}
	return unix.Geteuid() == 0
}

func newLayout(spec *Spec, cwd, program string) *layout {
	limits := spec.Limits.Tighten(spec.PreferredLimits)
	l := &layout{
		// The lists are copied because a pool keeps the layout.
		view: view.Request{
			Cwd:             cwd,
			Home:            callerHome(),
			LastingHome:     spec.Home,
			Nested:          spec.Nested,
			Dir:             spec.Dir,
			NamedOnly:       spec.NamedOnly,
			ReadOnly:        slices.Clone(spec.ReadOnly),
			Writable:        slices.Clone(spec.Writable),
			Caches:          slices.Clone(spec.Caches),
			Hidden:          slices.Clone(spec.Hidden),
			Sockets:         slices.Clone(spec.Sockets),
			Devices:         slices.Clone(spec.Devices),
			Protected:       slices.Clone(spec.Protected),
			SearchPath:      slices.Clone(spec.SearchPath),
			AllowExec:       slices.Clone(spec.AllowExec),
			SkipUninstalled: spec.AllowExecBestEffort,
			HostNetwork:     spec.HostNetwork,
			UID:             uint32(os.Geteuid()),
		},
		cgroup:       cgroupLimits(limits),
		neededCgroup: cgroupLimits(spec.Limits),
		require:      slices.Clone(spec.Require),
		execMustHold: spec.AllowExec != nil && !spec.AllowExecBestEffort,
		customFilter: spec.Seccomp != nil,
		nested:       spec.Nested,
		credentials:  len(spec.Credentials) > 0,
		publishes:    len(spec.Publish) > 0,
		stage:        spec.Stage,
	}
	if spec.Home != "" && len(spec.Kept) > 0 {
		l.view.Kept, l.kept = slices.Clone(spec.Kept), map[string]homes.Version{}
		for _, file := range spec.Kept {
			l.kept[file] = homes.Kept(spec.Home, file)
		}
	}
	if spec.SearchPath == nil {
		l.view.SearchPath = filepath.SplitList(callerPath())
	}
	if !spec.NamedOnly || spec.AllowExec != nil && !slices.Contains(spec.AllowExec, program) {
		l.view.Program = program
	}
	if user := spec.User; user != nil && (launch.MaySwitchUser() || !user.isCaller()) {
		l.user, l.view.UID = &User{user.UID, user.GID}, user.UID
	}
	// With a /proc of its own making, uid 0 could write the kernel's settings.
	if l.lendsRoot = l.nested && l.runsAsRoot(); l.lendsRoot {
		l.user = &User{launch.Nobody, launch.Nobody}
	}
	if slices.Contains(spec.Require, Cgroup) {
		l.neededCgroup = l.cgroup
	}
	// As nohup and background jobs set them. Go does not keep the others ignored.
	for _, s := range []unix.Signal{unix.SIGHUP, unix.SIGINT} {
		if signal.Ignored(s) {
			l.ignoredSignals |= 1 << (s - 1)
		}
	}
	return l
}

func (u *User) isCaller() bool { return int(u.UID) == os.Geteuid() && int(u.GID) == os.Getegid() }

func cgroupLimits(limits Limits) cgroup.Limits {
	return cgroup.Limits{MemoryBytes: limits.MemoryBytes, CPUs: limits.CPUs, Processes: limits.Processes}
}

// validate refuses what no host could run.
func (c *Cmd) validate() error {
	for _, l := range []Limits{c.Limits, c.PreferredLimits} {
		if min(int64(l.Timeout), l.StdoutBytes, l.StderrBytes, int64(l.Descriptors), l.MemoryBytes, int64(l.Processes)) < 0 ||
			l.CPUs < 0 || math.IsNaN(l.CPUs) || math.IsInf(l.CPUs, 0) {
			return fmt.Errorf("limits must be finite and not negative: %+v", l)
		}
	}
	for _, layer := range c.Require {
		if !slices.Contains([]Layer{Namespaces, Seccomp, Landlock, Cgroup}, layer) {
			return fmt.Errorf("unknown layer %q: the layers are namespaces, seccomp, landlock and cgroup", layer)
		}
	}
	texts := [][]string{{c.Path}, c.Args, c.Env}
	for _, r := range c.Redirects {
		if r.FD < 0 || r.FD > 2 || r.CopyOf < 0 || r.CopyOf > 2 {
			return errors.New("only descriptors 0, 1 and 2 can be redirected")
		}
		texts = append(texts, []string{r.Path})
	}
	for _, list := range texts {
		if slices.ContainsFunc(list, func(text string) bool { return strings.Contains(text, "\x00") }) {
			return errors.New("a program's name, arguments, environment and redirections cannot hold a zero byte")
		}
	}
	switch {
	case c.HostNetwork && len(c.AllowHosts)+len(c.Publish) > 0:
		return errors.New("the host's network reaches everything: give it, or allowed hosts and published ports, not both")
	case c.HostNetwork && c.isProxied():
		return errors.New("credentials, and asking about hosts, need the proxy, which a command on the host's network does not go through")
	case c.Nested && (c.Seccomp != nil || c.AllowExec != nil && !c.AllowExecBestEffort):
		return fmt.Errorf("a list of allowed programs, or a filter of your own, %w for a command that makes its own sandboxes", ErrUnenforceable)
	case c.User != nil && (c.User.UID == math.MaxUint32 || c.User.GID == math.MaxUint32):
		return errors.New("4294967295 is not a user or group id")
	case c.User != nil && !c.User.isCaller() && !launch.MaySwitchUser():
		return fmt.Errorf("running as user %d:%d %w: only root can change user", c.User.UID, c.User.GID, ErrUnenforceable)
	case c.Seccomp != nil && (len(c.Seccomp) == 0 || len(c.Seccomp)%unix.SizeofSockFilter != 0 || len(c.Seccomp) > unix.BPF_MAXINSNS*unix.SizeofSockFilter):
		return errors.New("the seccomp filter is not a BPF program")
	}
	return nil
}
