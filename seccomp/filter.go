// Package seccomp provides system call filters as BPF programs: the built-in
// ones, and Docker, Podman or OCI profiles compiled at run time.
package seccomp

import "runtime"

// A Filter is a classic BPF program as the kernel takes it: struct sock_filter
// records in the machine's byte order.
type Filter []byte

// MaxProfileBytes is the size of the largest profile that [Compile] takes.
const MaxProfileBytes = 1 << 20

// Compile turns a Docker, Podman or OCI seccomp profile into a filter for a process
// with no capabilities. Comments and trailing commas are accepted.
func Compile(profileJSON []byte) (Filter, error) { return compile(profileJSON, runtime.GOARCH) }
