package seccomp

//go:generate go run -tags seccomp ../hack/genfilters bpf

// Default returns an allowlist wide enough for compilers, debuggers and language
// runtimes. It answers EPERM to new namespaces, mounts, bpf, io_uring,
// perf_event_open, userfaultfd, keyrings, module loading, typing into a terminal
// and unusual socket families, and ENOSYS to clone3, x32 and calls it does not
// know. A call of another architecture, such as i386, kills the process.
func Default() Filter { return Filter(defaultProgram) }

// Nested is [Default], but allows new namespaces and mounts.
func Nested() Filter { return Filter(nestedProgram) }

// A Restriction closes one gap that a host's other layers leave open. Its filter
// goes on top of the main one and allows all else, except that it treats foreign
// ABIs and unknown calls as [Default] does.
type Restriction int

// The restrictions. Those that io_uring could get round refuse it too.
const (
	// NoSockets refuses all sockets but connected stream and seqpacket pairs, and
	// routing netlink, which lists the network interfaces.
	NoSockets Restriction = iota
	// NoUnixSockets is NoSockets, but leaves IPv4 and IPv6.
	NoUnixSockets
	// NoMetadata refuses changes to the mode, owner, times and attributes of files.
	NoMetadata
	// NoTruncate refuses to truncate a file that is not opened for writing, which
	// Landlock overlooks below ABI 3. openat2 gets ENOSYS.
	NoTruncate
	// NoMemfd answers ENOSYS to memfd_create and memfd_secret.
	NoMemfd
	// NoHostProcesses refuses System V IPC and POSIX message queues, and changes
	// to limits, priority or scheduling unless they name the caller as pid 0.
	NoHostProcesses
	// NoSetuid refuses to give a file the set-user-ID bit. openat2 gets ENOSYS.
	NoSetuid
	// ReferProcesses is NoHostProcesses, but refers changes of priority and scheduling
	// to the filter's listener, and refuses to install another listener.
	ReferProcesses
	// ReferProcessesAndMetadata adds NoMetadata, but refers changes of mode, owner and times.
	ReferProcessesAndMetadata
	// NoPrivilegedFiles refuses chmod the set-user-ID bit, and does not support setting
	// extended attributes, such as capabilities. It leaves openat2, so a file can be
	// created with that bit, but loses it when given any content.
	NoPrivilegedFiles
)

// Filter returns the restriction's filter. It panics if r is none of the constants.
func (r Restriction) Filter() Filter {
	return Filter([...]string{
		NoSockets:       noSocketsProgram,
		NoUnixSockets:   noUnixSocketsProgram,
		NoMetadata:      noMetadataProgram,
		NoTruncate:      noTruncateProgram,
		NoMemfd:         noMemfdProgram,
		NoHostProcesses: noHostProcessesProgram,
		NoSetuid:        noSetuidProgram,

		ReferProcesses:            referProcessesProgram,
		ReferProcessesAndMetadata: referProcessesAndMetadataProgram,
		NoPrivilegedFiles:         noPrivilegedFilesProgram,
	}[r])
}
