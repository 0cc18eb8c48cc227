package nsjail

import (
	"time"

	"github.com/spawnguard/spawnguard/seccomp"
)

// A Spec says what a command may see, reach and use. The zero Spec gives the
// default view: system directories and the toolchains on PATH read-only, the
// working directory writable, an empty home, a private /tmp and no network.
//
// Relative paths are taken from the calling process's working directory. Where
// paths nest, the more specific one wins; where they are equal, the tighter.
type Spec struct {
	// Dir is the working directory; empty means the caller's. It is shared
	// writable, unless it is /, /tmp, a home or a system directory, or it is set
	// and lies in a path named below, whose access it then keeps.
	Dir string
	// NamedOnly shares no working directory, enclosing repository or program
	// file that the Spec does not name. With an empty Dir, the command then
	// starts in the empty home.
	NamedOnly bool

	// ReadOnly and Writable are files or directories to share. They must exist.
	// Naming a protected path such as .git/hooks in Writable unprotects it.
	ReadOnly, Writable []string
	// Caches are writable directories that only sandboxed commands use. They
	// are not staged, and not searched for protected paths.
	Caches []string
	// Home is a directory that the command gets in place of the empty home, at the
	// same path. It is treated as a cache. Mount points that it needs stay in it.
	Home string
	// Kept are files in protected directories, by their real paths, of which the
	// command has a version of its own. That lasts in Home, and the real one is untouched.
	Kept []string
	// Hidden paths cannot be read: a directory looks empty, a file cannot be
	// opened. They must exist.
	Hidden []string
	// Sockets are unix sockets of the host that the command may connect to.
	Sockets []string
	// Devices are device files in /dev, or directories of them, that the command
	// may use. Each brings its description in /sys, read-only.
	Devices []string
	// Protected paths are never writable, whatever else is named, and cannot be
	// renamed away. Listing one does not make it visible. One that is absent cannot
	// be created: an empty directory stands there while the command runs. Start
	// fails if that cannot be enforced.
	Protected []string

	// SearchPath lists program directories, which are shared read-only with the
	// toolchains they belong to. Nil means the caller's PATH. A PATH in Env
	// changes how programs are looked up, never what is visible.
	SearchPath []string
	// Env is the command's environment as NAME=VALUE entries, of which the last
	// for a name wins. Nil means [DefaultEnv].
	Env []string
	// User is the identity to run as. Only root may set it.
	User *User

	// HostNetwork shares the host's network. Otherwise there is only a private
	// loopback.
	HostNetwork bool
	// AllowHosts are the HOST[:PORT] destinations reachable through a proxy in
	// the calling process. "*.example.com" matches subdomains.
	AllowHosts []string
	// Credentials are secrets that the command can use and not see.
	Credentials []Credential
	// Publish lists TCP ports inside that are reachable on the host's loopback.
	Publish []uint16

	// AllowExec, unless nil, lists all that any descendant may execute besides
	// the command itself: program names, files, or directories of programs.
	// Scripts get their interpreters.
	AllowExec []string
	// AllowExecBestEffort lets the command start where AllowExec can be only
	// partly enforced, which the report then says, and passes over entries that
	// are not installed.
	AllowExecBestEffort bool

	// Limits must be enforced, or Start fails.
	Limits Limits
	// PreferredLimits also apply, the tighter value winning, but those that need
	// a cgroup are reported missing where there is none.
	PreferredLimits Limits
	// Require lists layers without which Start fails.
	Require []Layer
	// Seccomp replaces the built-in system call filter.
	Seccomp seccomp.Filter

	// Nested lets the command make namespaces and mounts of its own. The report says
	// what that gives up. Root's command then runs as uid 65534, unless User is set.
	Nested bool

	// Stage is a directory that receives all writes to the writable paths, which
	// stay untouched.
	Stage string

	// Provision, if set, is called once by Start, before anything is built. It
	// makes the directories that the Spec names and that do not exist yet.
	Provision func(*Spec) error `json:"-"`
	// Accompany, if set, is called after Provision. It begins what must go on
	// outside for as long as the command runs, and returns what ends that.
	Accompany func() (end func(), err error) `json:"-"`
}

// A Credential allows Host, a HOST[:PORT], and sets the variable Name to a
// placeholder. The proxy puts Value in its place in the headers of requests to that
// host, over verified TLS or to loopback, and scrubs Value from the replies.
type Credential struct {
	Name  string
	Value string `json:"-"`
	Host  string
}

// A User is a numeric identity, with no supplementary groups.
type User struct {
	UID, GID uint32
}

// Limits bound a command and its descendants. A zero field sets no limit.
type Limits struct {
	Timeout time.Duration
	// StdoutBytes and StderrBytes end the command when it writes more. Output up
	// to the limit is delivered.
	StdoutBytes, StderrBytes int64
	// Descriptors bounds the open files of each process.
	Descriptors int
	// MemoryBytes, CPUs and Processes need a cgroup. Processes counts threads.
	MemoryBytes int64
	CPUs        float64
	Processes   int
}

// Tighten returns the tighter of l and other, field by field.
func (l Limits) Tighten(other Limits) Limits {
	return Limits{
		Timeout:     tighter(l.Timeout, other.Timeout),
		StdoutBytes: tighter(l.StdoutBytes, other.StdoutBytes),
		StderrBytes: tighter(l.StderrBytes, other.StderrBytes),
		Descriptors: tighter(l.Descriptors, other.Descriptors),
		MemoryBytes: tighter(l.MemoryBytes, other.MemoryBytes),
		CPUs:        tighter(l.CPUs, other.CPUs),
		Processes:   tighter(l.Processes, other.Processes),
	}
}

func tighter[T ~int | ~int64 | ~float64](a, b T) T {
	if a == 0 || (b != 0 && b < a) {
		return b
	}
	return a
}

// A Layer is one of the kernel mechanisms that confine a command.
type Layer string

// The layers, as [Spec.Require] and [Report.Layers] name them.
const (
	Namespaces Layer = "namespaces"
	Seccomp    Layer = "seccomp"
	Landlock   Layer = "landlock"
	Cgroup     Layer = "cgroup"
)
