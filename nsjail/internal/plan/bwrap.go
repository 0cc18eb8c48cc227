package plan

// BwrapVariable is set beside InitVariable for an init that is to carry out a
// Bwrap plan. It holds the numbers of the control and launch sockets, which
// cannot be fixed ones, since the command inherits its caller's descriptors.
const BwrapVariable = "_SPAWNGUARD_BWRAP"

// NoFD stands for a descriptor that was not given.
const NoFD = -1

// A Bwrap plan describes a sandbox that has what its caller asked for and no
// more. Init only builds it, from outside its pid namespace, and has gone before
// the command starts. What stays is a script, the first process, which unlike a
// Go program has one thread: it can enter user namespaces, live under the
// caller's seccomp filters, and leave pid 2 to the command.
//
//	launcher             init                  first process
//	   |--- Bwrap -------->|--- clone, as the launcher's child -->|
//	   |<-- Ready ---------|<-- new proc filesystems -------------|
//	   |--- Ready, if Pause>| mounts, pivots                      |
//	   |                   |--- system calls, then exits -------->| gives up privileges
//	   |<-- Notices, or the call that failed ---------------------| executes, or forks and reaps
type Bwrap struct {
	// NewPIDs gives the first process a pid namespace.
	NewPIDs bool
	// Pause has init wait, once the first process exists, for the launcher.
	Pause bool
	// UIDMap and GIDMap are for init to write, if set.
	UIDMap, GIDMap string
	Loopback       bool
	SetHostname    bool
	Hostname       string
	// ExecLabel and FileLabel are SELinux contexts.
	ExecLabel, FileLabel string
	Steps                []Step

	// SpentFDs are inherited descriptors that only the launcher uses.
	SpentFDs []int
	// BlockFD is read before the command starts. SyncFD stays open in the reaper.
	BlockFD, SyncFD int

	// InnerUIDMap and InnerGIDMap, if set, ask for a second user namespace, made
	// once the root is built. InnerNamespaceFD is one to join then.
	InnerUIDMap, InnerGIDMap string
	InnerNamespaceFD         int
	// LastUserNamespace allows no more after the inner one, and
	// CheckNoUserNamespaces fails if one can be made.
	LastUserNamespace, CheckNoUserNamespaces bool
	// Capabilities bound the command if Bound is set, and are passed on to it
	// whatever its uid if Grant is. OwnCapabilities says that init's were raised
	// for its own sake, so that the command is not to inherit them.
	Capabilities                  uint64
	Bound, Grant, OwnCapabilities bool

	// Reaper keeps the first process as the command's parent, with a read lock on
	// each of LockFiles.
	Reaper    bool
	LockFiles []string

	NewSession, DieWithLauncher    bool
	IgnoredSignals, BlockedSignals uint64
	SoftFiles, HardFiles           uint64
	Filters                        []string
	// Dirs are tried in order, and the last must work. PWD is set to the one that does.
	Dirs []string
	// Program is looked up as by execvp(3).
	Program   string
	Args, Env []string
}

// Kinds that only a Step can have.
const (
	Data     MountKind = iota + 100 // nothing: a file with FD's content, mounted
	Proc                            // nothing: the proc filesystem of the new pid namespace
	ReadOnly                        // nothing: no mount; the one at Target gains Attr
	Chmod                           // nothing: no mount; Target gets Mode
)

// A Step is a Mount in a root that its caller lays out. Source may be any path
// of the host. Symbolic links on the way to Target are followed within the new
// root, and what is missing of it is created.
//
// A Bind with an FD mounts that, and an Optional one passes over a missing
// Source. A Rebind applies only to a Target that is writable. A File is read from
// FD. An Overlay's Options are its directories, by the kernel's names for
// them or as TemporaryLayer, with the lowest lowerdir first.
type Step struct {
	Mount
	FD               int
	Mode, ParentMode uint32
}

// TemporaryLayer is the Key of an Overlay's option that sends writes to memory.
const TemporaryLayer = "temporary"

// A Notice is what the first process tells the launcher. It has the size of a
// script's failure record, and zeros where that has its name.
type Notice struct {
	Pid, Name uint64
	Kind      NoticeKind
	Status    uint64
	_         [32]byte
}

// A NoticeKind says what a Notice means.
type NoticeKind uint64

// The kinds of Notice.
const (
	// Forked: the command is process Pid.
	Forked NoticeKind = iota + 1
	// Starting: the command is about to be executed.
	Starting
	// Reaped: process Pid ended with the wait status Status.
	Reaped
)

// Names of the first process's calls that the launcher words for itself.
const (
	CallExecute          = "execute"
	CallNoUserNamespaces = "user namespaces can still be created"
)

func (b *Bwrap) code(c *coder) {
	flag(c, &b.NewPIDs, &b.Pause, &b.Loopback, &b.SetHostname, &b.LastUserNamespace, &b.CheckNoUserNamespaces,
		&b.Bound, &b.Grant, &b.OwnCapabilities, &b.Reaper, &b.NewSession, &b.DieWithLauncher)
	number(c, &b.BlockFD, &b.SyncFD, &b.InnerNamespaceFD)
	number(c, &b.Capabilities, &b.IgnoredSignals, &b.BlockedSignals, &b.SoftFiles, &b.HardFiles)
	for _, field := range []*string{&b.UIDMap, &b.GIDMap, &b.InnerUIDMap, &b.InnerGIDMap, &b.Hostname, &b.ExecLabel, &b.FileLabel, &b.Program} {
		text(c, field)
	}
	for _, field := range []*[]string{&b.LockFiles, &b.Filters, &b.Dirs, &b.Args, &b.Env} {
		list(c, field, text)
	}
	list(c, &b.SpentFDs, func(c *coder, fd *int) { number(c, fd) })
	list(c, &b.Steps, codeStep)
}

func codeStep(c *coder, s *Step) {
	codeMount(c, &s.Mount)
	number(c, &s.FD)
	number(c, &s.Mode, &s.ParentMode)
}
