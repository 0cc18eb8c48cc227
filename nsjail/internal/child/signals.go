package child

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/script"
)

const (
	lastSignal    = 64
	signalSetSize = 8
)

// sigaction is the kernel's structure; the zero value is SIG_DFL.
type sigaction struct{ handler, flags, restorer, mask uint64 }

const ignoreHandler = 1 // SIG_IGN

// ignoreSignals removes Go's handlers, through which the command could crash
// init. SIGCHLD gets its default, since ignoring it would discard exit statuses.
func ignoreSignals() {
	for signal := unix.Signal(1); signal <= lastSignal; signal++ {
		action := sigaction{handler: ignoreHandler}
		if signal == unix.SIGCHLD {
			action = sigaction{}
		}
		// This fails for SIGKILL and SIGSTOP only.
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(&action)), 0, signalSetSize, 0, 0)
	}
}

// restoreSignals gives the command default, unblocked signals, but for those in
// the ignored set.
func restoreSignals(calls *script.Script, ignored uint64) {
	const name = "restore signals"
	zeros := script.Value(calls, sigaction{})
	for signal := unix.Signal(1); signal <= lastSignal; signal++ {
		if signal != unix.SIGKILL && signal != unix.SIGSTOP && ignored&(1<<(signal-1)) == 0 {
			calls.Call(name, unix.SYS_RT_SIGACTION, script.Arg(signal), zeros, 0, signalSetSize)
		}
	}
	calls.Call(name, unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, zeros, 0, signalSetSize)
}
