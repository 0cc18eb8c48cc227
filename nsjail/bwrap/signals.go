package bwrap

import (
	"github.com/spawnguard/spawnguard/internal/kernel"
	"golang.org/x/sys/unix"
)

// resetSignals lets signals end this process as they would a C program, where Go
// would dump its stacks or do nothing. It returns those that the caller ignored
// and blocked, as far as Go has kept them so, with bit N-1 for signal N.
func resetSignals() (ignored, blocked uint64) {
	for signal := unix.Signal(1); signal <= kernel.LastSignal; signal++ {
		var old kernel.Action
		kernel.SwapAction(signal, nil, &old)
		switch {
		case old.Handler == kernel.Ignore:
			ignored |= 1 << (signal - 1)
		case old.Handler != 0 && signal != unix.SIGURG && signal != unix.SIGSEGV: // the runtime's own
			kernel.SwapAction(signal, &kernel.Action{}, nil)
		}
	}
	var mask unix.Sigset_t
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, nil, &mask) // reading it cannot fail
	return ignored, mask.Val[0] &^ (1 << (unix.SIGCHLD - 1))
}
