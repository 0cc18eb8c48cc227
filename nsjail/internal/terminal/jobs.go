package terminal

import (
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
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

// stopSelf takes a stop signal's default action, which os/signal cannot give
// back once the signal has been handled. With no shell to continue this
// process, the kernel discards the signal.
func stopSelf(signal unix.Signal, wholeJob bool) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var previous kernel.Action
	kernel.SwapAction(signal, &kernel.Action{Handler: kernel.Ignore}, &previous)
	if wholeJob {
		_ = unix.Kill(0, signal)
	}
	kernel.SwapAction(signal, &kernel.Action{}, nil)
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), signal)
	kernel.SwapAction(signal, &previous, nil)
}
