// Package early turns a re-executed program into a sandbox's init, before nearly
// all of its other packages have been initialised.
//
// Go initialises a package once its imports are, taking those that are ready in
// the order of their paths. Importing package child would put this one behind
// unicode, and so behind os and whatever else a program may do on starting. So it
// is linked to child by name, and child uses nothing that needs initialising
// beyond what is imported here.
package early

import (
	"syscall"
	_ "time"   // child's timers
	_ "unsafe" // for go:linkname
)

//go:linkname takeOver github.com/spawnguard/spawnguard/nsjail/internal/child.TakeOver
func takeOver(sockets string)

func init() {
	// The name is plan.InitVariable.
	if sockets, isInit := syscall.Getenv("_SPAWNGUARD_INIT"); isInit {
		takeOver(sockets)
	}
}
