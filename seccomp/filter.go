// Package seccomp provides system call filters as BPF programs: the built-in
// ones, and Docker or OCI profiles compiled at run time.
package seccomp

// A Filter is a classic BPF program as the kernel takes it: struct sock_filter
// records in the machine's byte order.
type Filter []byte
