package plan

// NoFD stands for a descriptor that was not given.
const NoFD = -1

// A Handover ends the Plan of a sandbox that has what its caller asked for and no
// more. Init only builds it, from outside its pid namespace, and has gone before
// the command starts. What stays is a script, the first process, which unlike a
// Go program has one thread: it can enter user namespaces, live under the
// caller's seccomp filters, and leave pid 2 to the command.
//
//	launcher             init                  first process
//	   |--- Plan --------->|--- clone, as the launcher's child -->|
//	   |<-- Ready ---------|<-- new proc filesystems -------------| makes the network
//	   |--- Ready, if Pause>| mounts, pivots                      |
//	   |                   |--- system calls, then exits -------->| gives up privileges
//	   |<-- Notices, or the call that failed ---------------------| executes, or forks and reaps
//
// Its caller lays out the root, which starts empty. A Mount's Source may be any
// path of the host, and links on the way to its Target are followed within the
// root. A Bind with a Tree mounts that, and an Optional one passes over a missing
// Source. A Rebind applies only to a Target that is writable.
type Handover struct {
	// Namespaces has the CLONE_NEW* flags of those that init was not born in.
	Namespaces uint64
	// PIDNamespaceFD is one to start the first process in, or below.
	PIDNamespaceFD int
	// Pause has init wait, once the first process exists, for the launcher.
	Pause       bool
	SetHostname bool
	Hostname    string
	// ExecLabel and FileLabel are SELinux contexts.
	ExecLabel, FileLabel string

	// Attachments are the inherited descriptors that the Mounts use up.
	Attachments []int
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

	NewSession, DieWithLauncher bool
	BlockedSignals              uint64
	SoftFiles, HardFiles        uint64
	// Dirs are tried in order, and the last must work. PWD is set to the one that does.
	Dirs []string
	// Program is looked up as by execvp(3).
	Program   string
	Args, Env []string
}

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
