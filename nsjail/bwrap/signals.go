package bwrap

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// sigaction is the kernel's structure; the zero value is SIG_DFL.
type sigaction struct{ handler, flags, restorer, mask uint64 }

func exchangeAction(signal unix.Signal, set, old *sigaction) {
	const signalSetSize = 8
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(old)), signalSetSize, 0, 0)
}

// resetSignals lets signals end this process as they would a C program, where Go
// would dump its stacks or do nothing. It returns those that the caller ignored
// and blocked, as far as Go has kept them so, with bit N-1 for signal N.
func resetSignals() (ignored, blocked uint64) {
	const ignoreHandler, lastSignal = 1, 64
	for signal := unix.Signal(1); signal <= lastSignal; signal++ {
		var old sigaction
		exchangeAction(signal, nil, &old)
		switch {
		case old.handler == ignoreHandler:
			ignored |= 1 << (signal - 1)
		case old.handler != 0 && signal != unix.SIGURG && signal != unix.SIGSEGV: // the runtime's own
			exchangeAction(signal, &sigaction{}, nil)
		}
	}
	var mask unix.Sigset_t
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, nil, &mask) // reading it cannot fail
	return ignored, mask.Val[0] &^ (1 << (unix.SIGCHLD - 1))
}
