// Package nofile remembers the descriptor limit that this program was started
// with, so that commands get it and not the raised one that Go gives itself.
//
// Package syscall raises the limit while it initialises. This package imports
// nothing and sorts before it, so the language runs it first.
package nofile

import _ "unsafe" // for go:linkname

// A Limit is the kernel's struct rlimit64.
type Limit struct{ Soft, Hard uint64 }

// Inherited is RLIMIT_NOFILE as it was at start-up.
var Inherited Limit

// Package syscall keeps this symbol for golang.org/x/sys/unix.
//
//go:linkname prlimit syscall.prlimit
func prlimit(pid, resource int, set, old *Limit) error

func init() {
	const rlimitNofile = 7
	_ = prlimit(0, rlimitNofile, nil, &Inherited) // reading one's own limit cannot fail
}
