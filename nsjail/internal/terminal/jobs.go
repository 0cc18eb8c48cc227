package terminal

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// Stopped mirrors a stop of the command in this process, as the caller's shell
// expects, and returns once both run again.
func (r *Relay) Stopped(signal unix.Signal) {
	wantsKeyboard := signal == unix.SIGTTIN || signal == unix.SIGTTOU
	if wantsKeyboard && r.inForeground() {
		r.takeKeyboard()
		_ = r.sandbox.Request(plan.GiveTerminal, 0)
		_ = r.sandbox.Request(plan.SignalGroup, unix.SIGCONT)
		return
	}
	if !wantsKeyboard {
		signal = unix.SIGTSTP
	}
	r.showOutput() // an editor has just put the screen back
	r.Restore()
	// Only the user's own Ctrl-Z stops the rest of the caller's job.
	suspend(r.sandbox, signal, r.typedSuspend.Swap(false), func() {
		r.copySize()
		if r.inForeground() && (wantsKeyboard || r.Foreground) {
			r.takeKeyboard()
		}
	})
}

// Suspend stops a sandbox that has no terminal, and this process with it.
func Suspend(sandbox Sandbox) { suspend(sandbox, unix.SIGTSTP, false, func() {}) }

func suspend(sandbox Sandbox, signal unix.Signal, wholeJob bool, resumed func()) {
	_ = sandbox.Request(plan.SignalAll, unix.SIGSTOP)
	stopSelf(signal, wholeJob)
	resumed()
	_ = sandbox.Request(plan.SignalAll, unix.SIGCONT)
}

type sigaction struct{ handler, flags, restorer, mask uint64 }

// stopSelf takes a stop signal's default action, which os/signal cannot give
// back once the signal has been handled. With no shell to continue this
// process, the kernel discards the signal.
func stopSelf(signal unix.Signal, wholeJob bool) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	const ignore = 1
	previous := swapAction(signal, sigaction{handler: ignore})
	if wholeJob {
		_ = unix.Kill(0, signal)
	}
	swapAction(signal, sigaction{})
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), signal)
	swapAction(signal, previous)
}

func swapAction(signal unix.Signal, action sigaction) (previous sigaction) {
	const signalSetSize = 8
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(&action)), uintptr(unsafe.Pointer(&previous)), signalSetSize, 0, 0)
	return previous
}
