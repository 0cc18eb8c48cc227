package nsjail

import (
	"os"
	"os/signal"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
	"github.com/spawnguard/spawnguard/nsjail/internal/terminal"
)

// signalTarget sends what a terminal would send to a whole job to the command's
// process group, and all else to the command alone.
func signalTarget(s os.Signal) plan.MessageKind {
	switch s {
	case unix.SIGINT, unix.SIGQUIT, unix.SIGHUP, unix.SIGTSTP, unix.SIGCONT, unix.SIGWINCH:
		return plan.SignalGroup
	}
	return plan.SignalCommand
}

// A forwarder passes this process's signals to a command. A nil one does nothing.
type forwarder struct {
	signals chan os.Signal
	caught  chan struct{}
}

// catchSignals returns at once: os/signal starts threads, which it can do while
// the sandbox is being built.
func catchSignals() *forwarder {
	f := &forwarder{signals: make(chan os.Signal, 16), caught: make(chan struct{})}
	go func() {
		defer close(f.caught)
		for _, s := range []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGTSTP, unix.SIGPIPE} {
			if !signal.Ignored(s) {
				signal.Notify(f.signals, s)
			}
		}
	}()
	return f
}

func (f *forwarder) awaitCaught() {
	if f != nil {
		<-f.caught
	}
}

func (f *forwarder) forwardTo(c *call) {
	if f == nil {
		return
	}
	go func() {
		for s := range f.signals {
			switch {
			case s == unix.SIGPIPE: // the command gets its own, from the pipe that is then closed
			case s == unix.SIGTSTP && c.streams.relay == nil:
				terminal.Suspend(c.sandbox.init)
			default:
				_ = c.signal(s)
			}
		}
	}()
}

func (f *forwarder) stop() {
	if f == nil {
		return
	}
	go func() {
		<-f.caught
		signal.Stop(f.signals)
		close(f.signals)
	}()
}
