package bwrap

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// An action carries out an option, given its operands.
type action func(operands []string) error

type option struct {
	name, operands, help string
	apply                action
	// once says that repeating it draws a warning.
	once bool
}

func (r *request) allOptions() []option {
	p := &r.handover
	const always, once = false, true
	return []option{
		{"--help", "", "print this list", fail(errHelp), always},
		{"--version", "", "print the release of bubblewrap that these options follow", fail(errVersion), always},
		{"--args", "FD", "take more options from FD, each ended by a NUL", r.parseFile, always},
		{"--argv0", "VALUE", "the name that the command sees as its own", r.setArgv0, always},
		{"--level-prefix", "", "start each message with its syslog severity, as <3>", enable(&r.levelPrefix), always},

		{"--unshare-all", "", "new ipc, pid, net and uts namespaces; user and cgroup if possible", r.unshareAll, always},
		{"--share-net", "", "take back an earlier --unshare-net or --unshare-all for the network", r.shareNet, always},
		{"--unshare-user", "", "a new user namespace, which all but root get anyway", add(&r.namespaces, unix.CLONE_NEWUSER), always},
		{"--unshare-user-try", "", "the same, if this host has them", add(&r.namespacesIfAble, unix.CLONE_NEWUSER), always},
		{"--unshare-ipc", "", "a new ipc namespace", add(&r.namespaces, unix.CLONE_NEWIPC), always},
		{"--unshare-pid", "", "a new pid namespace", add(&r.namespaces, unix.CLONE_NEWPID), always},
		{"--unshare-net", "", "a new network namespace, with only loopback", add(&r.namespaces, unix.CLONE_NEWNET), always},
		{"--unshare-uts", "", "a new uts namespace", add(&r.namespaces, unix.CLONE_NEWUTS), always},
		{"--unshare-cgroup", "", "a new cgroup namespace", add(&r.namespaces, unix.CLONE_NEWCGROUP), always},
		{"--unshare-cgroup-try", "", "the same, if this host has them", add(&r.namespacesIfAble, unix.CLONE_NEWCGROUP), always},
		{"--userns", "FD", "build the sandbox in this user namespace", setID("fd", &r.usernsFD), once},
		{"--userns2", "FD", "move to this user namespace once it is built", setID("fd", &p.InnerNamespaceFD), once},
		{"--disable-userns", "", "let the command create no user namespace (needs --unshare-user)", enable(&p.LastUserNamespace), always},
		{"--assert-userns-disabled", "", "fail if the command could create one", enable(&p.CheckNoUserNamespaces), always},
		{"--pidns", "FD", "start in this pid namespace, or with --unshare-pid below it", setID("fd", &p.PIDNamespaceFD), once},
		{"--uid", "UID", "the user id inside (needs a user namespace)", setID("uid", &r.uid), once},
		{"--gid", "GID", "the group id inside (needs a user namespace)", setID("gid", &r.gid), once},
		{"--hostname", "NAME", "the host name inside (needs --unshare-uts)", r.setHostname, once},

		{"--chdir", "DIR", "the working directory", r.setDir, once},
		{"--clearenv", "", "forget the environment so far", r.clearEnv, always},
		{"--setenv", "VAR VALUE", "set a variable", r.setEnv, always},
		{"--unsetenv", "VAR", "remove a variable", r.unsetEnv, always},
		{"--lock-file", "DEST", "hold a read lock on DEST for the sandbox's life", r.lockFile, always},
		{"--sync-fd", "FD", "hold FD open for the sandbox's life", setID("fd", &p.SyncFD), once},

		{"--bind", "SRC DEST", "show the host's SRC at DEST", r.bind(writable, false), always},
		{"--bind-try", "SRC DEST", "the same, if SRC exists", r.bind(writable, true), always},
		{"--dev-bind", "SRC DEST", "--bind, with its devices usable", r.bind(withDevices, false), always},
		{"--dev-bind-try", "SRC DEST", "the same, if SRC exists", r.bind(withDevices, true), always},
		{"--ro-bind", "SRC DEST", "--bind, read-only", r.bind(readOnly, false), always},
		{"--ro-bind-try", "SRC DEST", "the same, if SRC exists", r.bind(readOnly, true), always},
		{"--bind-fd", "FD DEST", "--bind of the file or directory open as FD", r.bindFD(writable), always},
		{"--ro-bind-fd", "FD DEST", "the same, read-only", r.bindFD(readOnly), always},
		{"--remount-ro", "DEST", "make the mount at DEST read-only, but not those below it", r.remountReadOnly, always},
		{"--overlay-src", "SRC", "a layer for the overlay that follows, the lowest first", r.addLayer, always},
		{"--overlay", "RWSRC WORKDIR DEST", "an overlay that writes to RWSRC, with an empty WORKDIR beside it", r.overlay, always},
		{"--tmp-overlay", "DEST", "an overlay that writes to memory", r.temporaryOverlay, always},
		{"--ro-overlay", "DEST", "a read-only overlay of two layers or more", r.readOnlyOverlay, always},
		{"--proc", "DEST", "a proc filesystem", r.proc, always},
		{"--dev", "DEST", "a minimal /dev", r.dev, always},
		{"--tmpfs", "DEST", "an empty filesystem in memory (0755)", r.tmpfs, always},
		{"--mqueue", "DEST", "a filesystem of message queues", r.mqueue, always},
		{"--dir", "DEST", "a directory (0755)", r.directory, always},
		{"--file", "FD DEST", "write FD's content to DEST (0666)", r.data(plan.File, 0, 0o666), always},
		{"--bind-data", "FD DEST", "mount a file with FD's content on DEST (0600)", r.data(plan.Data, writable, 0o600), always},
		{"--ro-bind-data", "FD DEST", "the same, read-only", r.data(plan.Data, readOnly, 0o600), always},
		{"--symlink", "SRC DEST", "a symbolic link at DEST that reads SRC", r.symlink, always},
		{"--perms", "OCTAL", "the next option's mode, in place of the one in brackets", r.setMode, always},
		{"--size", "BYTES", "the size of the next --tmpfs", r.setSize, always},
		{"--chmod", "OCTAL PATH", "change the mode of PATH", r.chmod, always},

		{"--seccomp", "FD", "install the compiled filter in FD", r.setSeccompFD, once},
		{"--add-seccomp-fd", "FD", "the same, as one of several", r.addSeccompFD, always},
		{"--exec-label", "LABEL", "the command's SELinux context", setLabel(&p.ExecLabel), once},
		{"--file-label", "LABEL", "the SELinux context of the files that are created", setLabel(&p.FileLabel), once},
		{"--block-fd", "FD", "start the command only once FD can be read", setID("fd", &p.BlockFD), once},
		{"--userns-block-fd", "FD", "leave the id maps to the caller, and wait until FD can be read", setID("fd", &r.usernsBlockFD), once},
		{"--info-fd", "FD", "write the sandbox's pid and namespaces to FD, as JSON", setID("fd", &r.infoFD), once},
		{"--json-status-fd", "FD", "write those and later the exit code to FD, as JSON lines", setID("fd", &r.statusFD), once},
		{"--new-session", "", "detach from the terminal's session", enable(&p.NewSession), always},
		{"--die-with-parent", "", "kill the command when bwrap or its parent dies", enable(&p.DieWithLauncher), always},
		{"--as-pid-1", "", "make the command pid 1, with no reaper (needs --unshare-pid)", enable(&r.asPid1), always},
		{"--cap-add", "CAP", "give the command a capability, or ALL", r.changeCapabilities(true), always},
		{"--cap-drop", "CAP", "take one away, or ALL", r.changeCapabilities(false), always},
		{"--not-a-security-boundary", "", "accepted; no step of the set-up here can be skipped", fail(nil), always},
	}
}

func usage() string {
	var text strings.Builder
	name := "bwrap"
	if len(os.Args) > 0 && filepath.Base(os.Args[0]) == name {
		name = os.Args[0]
	}
	fmt.Fprintf(&text, "usage: %s [OPTIONS...] [--] COMMAND [ARGS...]\n\n", name)
	for _, o := range new(request).allOptions() {
		fmt.Fprintf(&text, "    %-29s %s\n", o.name+" "+o.operands, o.help)
	}
	return text.String()
}

func fail(err error) action { return func([]string) error { return err } }

func enable(flag *bool) action {
	return func([]string) error { *flag = true; return nil }
}

func add(set *uint64, flags uint64) action {
	return func([]string) error { *set |= flags; return nil }
}

func setLabel(field *string) action {
	return func(operands []string) error {
		if *field = operands[0]; unix.Access("/sys/fs/selinux/enforce", unix.F_OK) != nil {
			return complaint("labeling not supported on this system")
		}
		return nil
	}
}

func setID(kind string, field *int) action {
	return func(operands []string) (err error) {
		*field, err = parseID(kind, operands[0])
		return err
	}
}

func (r *request) setArgv0(operands []string) error {
	if r.argv0 != nil {
		return complaint("--argv0 used multiple times")
	}
	r.argv0 = &operands[0]
	return nil
}

func (r *request) unshareAll([]string) error {
	r.namespaces |= unix.CLONE_NEWIPC | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWUTS
	r.namespacesIfAble |= unix.CLONE_NEWUSER | unix.CLONE_NEWCGROUP
	return nil
}

func (r *request) shareNet([]string) error {
	r.namespaces &^= unix.CLONE_NEWNET
	return nil
}

func (r *request) setHostname(operands []string) error {
	r.handover.SetHostname, r.handover.Hostname = true, operands[0]
	return nil
}

func (r *request) setDir(operands []string) error {
	r.dir = &operands[0]
	return nil
}

func (r *request) lockFile(operands []string) error {
	r.handover.LockFiles = append(r.handover.LockFiles, operands[0])
	return nil
}

func (r *request) setSeccompFD(operands []string) error {
	if len(r.plan.Filters) > 0 {
		return complaint("--seccomp cannot be combined with --add-seccomp-fd")
	}
	return setID("fd", &r.seccompFD)(operands)
}

func (r *request) addSeccompFD(operands []string) error {
	if r.seccompFD != plan.NoFD {
		return complaint("--add-seccomp-fd cannot be combined with --seccomp")
	}
	fd, err := parseID("fd", operands[0])
	if err != nil {
		return err
	}
	return r.readFilter(fd)
}

func (r *request) clearEnv([]string) error {
	r.handover.Env = nil
	return nil
}

func (r *request) setEnv(operands []string) error {
	r.handover.Env = plan.SetVariable(r.handover.Env, operands[0], operands[1])
	return checkVariableName("setenv", operands[0])
}

func (r *request) unsetEnv(operands []string) error {
	prefix := operands[0] + "="
	r.handover.Env = slices.DeleteFunc(r.handover.Env, func(entry string) bool { return strings.HasPrefix(entry, prefix) })
	return checkVariableName("unsetenv", operands[0])
}

func checkVariableName(call, name string) error {
	if name == "" || strings.Contains(name, "=") {
		return complain("%s failed", call)
	}
	return nil
}
