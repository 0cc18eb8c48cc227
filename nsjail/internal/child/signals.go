package child

import (
	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/nsjail/internal/script"
)

// ignoreSignals removes Go's handlers, through which the command could crash
// init. SIGCHLD gets its default, since ignoring it would discard exit statuses.
func ignoreSignals() {
	for signal := unix.Signal(1); signal <= kernel.LastSignal; signal++ {
		action := kernel.Action{Handler: kernel.Ignore}
		if signal == unix.SIGCHLD {
			action = kernel.Action{}
		}
		kernel.SwapAction(signal, &action, nil)
	}
}

// restoreSignals gives the command default, unblocked signals, but for those in
// the ignored set.
func restoreSignals(calls *script.Script, ignored uint64) {
	const name = "restore signals"
	zeros := script.Value(calls, kernel.Action{})
	for signal := unix.Signal(1); signal <= kernel.LastSignal; signal++ {
		if signal != unix.SIGKILL && signal != unix.SIGSTOP && ignored&(1<<(signal-1)) == 0 {
			calls.Call(name, unix.SYS_RT_SIGACTION, script.Arg(signal), zeros, 0, kernel.SignalSetSize)
		}
	}
	calls.Call(name, unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, zeros, 0, kernel.SignalSetSize)
}
