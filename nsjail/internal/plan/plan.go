// Package plan is what a launcher and a sandbox's init say to each other. The
// launcher decides everything; a Plan is plain data that init carries out.
//
//	launcher                init                     command
//	   |--- clone, re-exec -->|
//	   |--- Plan ------------>|--- clone ------------->|
//	   |                      | mounts, pivots         | gives up its privileges
//	   |<-- Ready ------------|                        |
//	   |--- system calls ending in execve ------------>|
//	   |<-- end of file, or the call that failed ------|
//	   |<-> signals, events ->|                        |
//	   |<-- Exited -----------| has reaped everything
//
// End of file on the control socket, whether the launcher chose it or died,
// makes init kill everything. A Plan with a [Handover] ends differently.
package plan

// InitVariable is set in the environment of a program re-executed as init. It holds
// the numbers of two sockets: init's to the launcher, and the command's.
const InitVariable = "_SPAWNGUARD_INIT"

// CommandBufferSize bounds the calls that start the command. It is above the
// kernel's own limit on arguments and environment. Their first word is when init is to
// kill everything, in nanoseconds of the monotonic clock, or zero for never.
const CommandBufferSize = 8 << 20

// An Attachment refers to one of the descriptors that are sent with the Plan, or
// that its Handover lists, counting from 1.
type Attachment int

// A Plan describes one sandbox.
type Plan struct {
	// Namespaces says that init was born in new ones. Otherwise it is a subreaper
	// in the host's.
	Namespaces bool
	// UIDMap and GIDMap are for init to write, unless the launcher has.
	UIDMap, GIDMap string
	// Mounts build the root, which the first one is unless there is a Handover.
	Mounts []Mount
	// Handover, unless nil, has init leave before the command starts.
	Handover *Handover
	// Grafts are only for [Extend]. Each is a Symlink, or else takes what Mounts
	// have built at Source, or the mount in Tree with all that lies on it, to Target.
	Grafts []Mount
	// Nested keeps the mounts in force against a command that can make namespaces.
	Nested bool
	// Scratch is a directory to create with "home" and "tmp" in it, and remove.
	Scratch string
	// GitRedirects are absent files to move aside if they appear.
	GitRedirects []string
	// Store is a directory to hand to the launcher, which outlasts the sandbox so.
	Store string
	// Listed are directories whose entries the launcher hears of at the end.
	Listed []string

	// Terminal asks for a pseudo-terminal; Foreground gives it to the command.
	Terminal, Foreground bool
	// CgroupDir is the command's cgroup; CgroupProcs is its cgroup.procs.
	CgroupDir, CgroupProcs Attachment
	// SwitchUser runs the command as UID and GID.
	SwitchUser bool
	UID, GID   uint32
	// IgnoredSignals has bit N-1 set for each signal N that stays ignored.
	IgnoredSignals uint64
	Landlock       Ruleset
	Filters        []string
	Referral       Referral
	// Linger makes init put off its own exit, which is slow, until the launcher
	// has taken the result.
	Linger bool
}

// A Referral is a filter that has init judge the calls whose target a filter
// cannot see. It is for a sandbox without namespaces.
type Referral struct {
	Filter string
	// Otherwise are filters that refuse those calls, for where they already have a judge.
	Otherwise []string
	// Places are the directories in which files' modes, owners and times may change.
	Places []string
}

// A MountKind is one way to put something at a path.
type MountKind int

// The kinds of mount, and what Source is for each.
const (
	Bind       MountKind = iota // a path of the host, free of symbolic links
	Rebind                      // nothing: what is at Target already, with Attr added
	Attach                      // nothing: the detached mount in Tree
	Filesystem                  // a type, mounted with Options
	Overlay                     // a directory of the host, under Options' upperdir and workdir
	Mask                        // nothing: a file that cannot be opened
	Directory                   // nothing: no mount, just the directory
	Symlink                     // the link's text
	File                        // the file's content, unless that is read from Tree
	Data                        // nothing: a mounted file, whose content is read from Tree
	Proc                        // nothing: the proc filesystem of a Handover's pid namespace
	ReadOnly                    // nothing: no mount; the one at Target gains Attr
	Chmod                       // nothing: no mount; Target gets Mode
)

// A Mount is one step in building the root.
type Mount struct {
	Kind           MountKind
	Source, Target string
	Tree           Attachment
	Options        []Option
	// Attr holds MOUNT_ATTR_* flags, applied to submounts too.
	Attr uint64
	// Stored says that Source and Options name paths in the sandbox, and that an
	// overlay lies on what is at Target. If the mount cannot be made, Target becomes
	// read-only.
	Stored bool
	// Mode is that of what is created, and ParentMode that of its missing parents.
	// If both are zero they are the usual ones. A File with a Mode is the command's.
	Mode, ParentMode uint32
	// Create allows making Target and its parents. It is set only where they
	// lie on the sandbox's own tmpfs.
	Create bool
	// Optional passes over a Target that does not exist.
	Optional bool
	// Seal makes the mount read-only once everything below it is in place.
	Seal bool
	// Guard has the mount made again if the host replaces Target.
	Guard bool
	// Pins are paths below Target that cannot be renamed or removed.
	Pins []string
}

// An Option configures a filesystem. With no Value it is a flag.
type Option struct{ Key, Value string }

// TemporaryLayer is the Key of an Overlay's option that sends writes to memory.
const TemporaryLayer = "temporary"

// A Ruleset is a Landlock policy. One that handles nothing is not applied.
type Ruleset struct {
	Handled, Scoped uint64
	Rules           []Rule
}

// A Rule allows access at or below a path in the sandbox, or to an attached
// file. A path that does not exist is passed over.
type Rule struct {
	Path   string
	File   Attachment
	Access uint64
}

// A MessageKind says what a Message means.
type MessageKind int

// Messages from init.
const (
	// Ready: the command awaits its calls in the buffer at Number. Attached are
	// the terminal's two ends and the store, as far as asked for.
	// For a Handover, Number is the first process's pid.
	Ready MessageKind = iota
	// Failed: set-up failed, as Failure says.
	Failed
	// NoNamespaces: set-up failed because this host forbids namespaces.
	NoNamespaces
	// Stopped: signal Number stopped the command.
	Stopped
	// Exited: nothing is left running. Number is the command's wait status, and
	// Text has the paths in Plan.Listed, each ended by a NUL.
	Exited
	// Answer follows OpenSocket and Extend, with Failure set if they failed.
	Answer
	// Reguarded: the host replaced the path in Text, which is covered again.
	Reguarded
	// GuardLost: that could not be done safely, so the run is being ended.
	GuardLost
	// MovedAside: the git redirect in Text appeared, and was renamed.
	MovedAside
)

// Messages from the launcher.
const (
	// SignalCommand, SignalGroup and SignalAll send signal Number.
	SignalCommand MessageKind = iota + 100
	SignalGroup
	SignalAll
	// GiveTerminal puts the command in the terminal's foreground.
	GiveTerminal
	// OpenSocket asks for a socket of the sandbox's network. Number has its family,
	// type and protocol, in 16 bits each from the lowest.
	OpenSocket
	// Extend is followed by a Plan, of which Mounts are built out of the command's
	// sight and Grafts then put in its view. Guards and GitRedirects are kept up.
	Extend
)

// A Message is all that passes after the Plan.
type Message struct {
	Kind   MessageKind
	Number uint64
	Text   string
	// ParkedFD comes with Ready. It is where the command keeps its socket to the
	// launcher, above the descriptors that it can be sent.
	ParkedFD int
	// Spent, unless 0, comes with Ready. It is a child of the launcher's to reap.
	Spent   int
	Failure Failure
	// CPUMicros and MaxRSSBytes come with Exited.
	CPUMicros, MaxRSSBytes int64
	// Attempts come with Exited, after a failure in a sandbox with namespaces.
	Attempts Attempts
}

// Attempts are what the kernel counted of a network's failures.
type Attempts struct {
	// Unrouted is a packet for another host, or a lookup that no server took.
	Unrouted bool
	// Refused is a connection to a closed port.
	Refused bool
}
