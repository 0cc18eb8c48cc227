// Package seccomp provides system call filters as BPF programs: the built-in
// ones, and Docker or OCI profiles compiled at run time.
package seccomp

// A Filter is a classic BPF program as the kernel takes it: struct sock_filter
// records in the machine's byte order.
type Filter []byte

// MaxProfileBytes is the size of the largest profile that [Compile] takes.
const MaxProfileBytes = 1 << 20

// Compile turns a Docker or OCI seccomp profile into a filter for a process with
// no capabilities. Comments and trailing commas are accepted. It needs libseccomp
// and the build tag "seccomp"; without the tag its error is [errors.ErrUnsupported].
func Compile(profileJSON []byte) (Filter, error) { return compile(profileJSON) }
