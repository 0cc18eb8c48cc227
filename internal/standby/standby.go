// Package standby has a job done even if this process is killed. It starts the
// program again as a process that waits, and that does the job only if its parent
// dies without dismissing it.
package standby

import (
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/internal/standby/waiting"
	"github.com/spawnguard/spawnguard/internal/wire"
)

// The standby's descriptors, after the three streams and the input.
const (
	awaitedFD = waiting.InputFD + 1 + iota
	stderrFD
	// FileFD is where a job finds [Order.File].
	FileFD
)

// A Job is work that takes a T.
type Job[T any] struct {
	name string
	code func(*wire.Coder, *T)
}

// Define names a job. It is for a package's init function, which in that job's
// standby never returns.
func Define[T any](name string, code func(*wire.Coder, *T), do func(T)) Job[T] {
	if os.Getenv(waiting.JobVariable) != name {
		return Job[T]{name, code}
	}
	var argument T
	if !kernel.StartedWithPrivilege() && wire.Decode(waiting.Input, func(w *wire.Coder) { code(w, &argument) }) {
		for awaited := []unix.PollFd{{Fd: awaitedFD, Events: unix.POLLIN}}; ; {
			if _, err := unix.Poll(awaited, -1); err != unix.EINTR {
				break
			}
		}
		_ = unix.Dup3(stderrFD, 2, 0)
		do(argument)
	}
	unix.Exit(0)
	panic("unreachable")
}

// An Order is one use of a job.
type Order[T any] struct {
	Argument T
	// After, unless zero, is a child process whose end the job waits for.
	After int
	// File, unless zero, is a descriptor that the job needs.
	File int
}

// Start starts a standby, and returns the function that dismisses it. A host that
// cannot start one goes without: the job is then lost only if this process is.
func (j Job[T]) Start(order Order[T]) (dismiss func()) {
	argument := wire.Append(nil, func(w *wire.Coder) { j.code(w, &order.Argument) })
	input, lifeline, err := os.Pipe()
	if err != nil {
		return func() {}
	}
	const closed = ^uintptr(0)
	// The input stands in for what is not given; at its end it polls as ready.
	files := slices.Repeat([]uintptr{input.Fd()}, FileFD+1)
	files[0], files[1], files[2] = closed, closed, closed // Go opens /dev/null for them
	files[stderrFD] = 2                                   // whoever reads that to its end finds the job done
	if awaited, err := unix.PidfdOpen(order.After, 0); err == nil {
		defer func() { _ = unix.Close(awaited) }()
		files[awaitedFD] = uintptr(awaited)
	}
	if order.File != 0 {
		files[FileFD] = uintptr(order.File)
	}
	pid, err := syscall.ForkExec("/proc/self/exe", []string{"spawnguard-standby"}, &syscall.ProcAttr{
		Dir: "/", Env: append(os.Environ(), waiting.JobVariable+"="+j.name), Files: files,
		Sys: &syscall.SysProcAttr{Setsid: true}, // a signal for the parent's whole job must miss it
	})
	_ = input.Close()
	if err != nil {
		_ = lifeline.Close()
		return func() {}
	}
	_, _ = lifeline.Write(argument)
	return func() {
		_ = unix.Kill(pid, unix.SIGKILL)
		for {
			if _, err := unix.Wait4(pid, nil, 0, nil); err != unix.EINTR {
				break
			}
		}
		_ = lifeline.Close()
	}
}
