// Package terminal relays between the caller's terminal and a sandbox's own, so
// that a command never holds the real one.
//
// A command that has the terminal to itself starts in the foreground, with the
// real terminal raw. One that shares it, in a pipeline or as a background job,
// starts in the background of its own terminal, and gets the keyboard only when
// the kernel stops it for wanting it.
package terminal

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// unclaimedInputMs is how long typed input waits for another reader, such as a
// pager, before it goes to a command that polls and so is never stopped for it.
const unclaimedInputMs = 100

// A Sandbox takes requests for the command.
type Sandbox interface {
	Request(kind plan.MessageKind, signal unix.Signal) error
}

// A Relay connects one sandbox to the caller's terminal.
type Relay struct {
	// Foreground says that the command starts with the keyboard.
	Foreground bool

	outer   int  // the caller's terminal
	isStdin bool // outer is the command's standard input
	master  int
	sandbox Sandbox
	screen  io.Writer
	showing sync.Mutex

	wake         int // an eventfd that interrupts the input loop
	resized      chan os.Signal
	loops        sync.WaitGroup
	closing      atomic.Bool
	typedSuspend atomic.Bool

	mu       sync.Mutex
	keyboard bool          // the command has been given the keyboard
	cooked   *unix.Termios // to restore, while outer is raw
}

// Is reports whether fd is a terminal.
func Is(fd int) bool {
	_, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	return err == nil
}

// New returns a relay for the terminal outer, given which streams it is.
func New(outer int, isStdin, isStdout bool) *Relay {
	r := &Relay{outer: outer, isStdin: isStdin}
	r.Foreground = isStdin && isStdout && r.inForeground()
	return r
}

// inForeground is also true of a terminal that does not control this process.
func (r *Relay) inForeground() bool {
	group, err := unix.IoctlGetUint32(r.outer, unix.TIOCGPGRP)
	return err != nil || int(group) == unix.Getpgrp()
}

// Start begins relaying, and owns master from then on. The command's output goes
// to screen.
func (r *Relay) Start(master int, screen io.Writer, sandbox Sandbox) (err error) {
	r.master, r.screen, r.sandbox = master, screen, sandbox
	r.closing.Store(false) // a relay may serve a second attempt
	if r.wake, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err != nil {
		_ = unix.Close(master)
		return err
	}
	_ = unix.SetNonblock(master, true) // a command that reads nothing must not hold up Close
	r.resized = make(chan os.Signal, 1)
	signal.Notify(r.resized, unix.SIGWINCH)
	r.copySize()
	r.copySettings()
	if r.Foreground {
		r.takeKeyboard()
	}
	r.loops.Go(r.copyOutput)
	r.loops.Go(r.copyInput)
	r.loops.Go(func() {
		for range r.resized {
			r.copySize()
		}
	})
	return nil
}

// Close shows the last output of a sandbox that has ended, and leaves the
// terminal as it was found.
func (r *Relay) Close() {
	r.closing.Store(true)
	r.wakeInput()
	signal.Stop(r.resized)
	close(r.resized)
	r.loops.Wait()
	r.Restore()
	_ = unix.Close(r.master)
	_ = unix.Close(r.wake)
}

func (r *Relay) copySize() {
	if size, err := unix.IoctlGetWinsize(r.outer, unix.TIOCGWINSZ); err == nil {
		_ = unix.IoctlSetWinsize(r.master, unix.TIOCSWINSZ, size)
	}
}

// copySettings leaves output processing to exactly one of the two terminals.
func (r *Relay) copySettings() {
	if settings, err := unix.IoctlGetTermios(r.outer, unix.TCGETS); err == nil {
		if !r.Foreground {
			settings.Oflag &^= unix.OPOST
			settings.Lflag &^= unix.TOSTOP
		}
		_ = unix.IoctlSetTermios(r.master, unix.TCSETS, settings)
	}
}

// takeKeyboard makes the caller's terminal raw and starts passing input on.
func (r *Relay) takeKeyboard() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cooked != nil {
		return
	}
	if !r.keyboard && !r.Foreground {
		r.copySettings() // those at the start were the shell's line editor's
	}
	r.keyboard = true
	settings, err := unix.IoctlGetTermios(r.outer, unix.TCGETS)
	if err != nil {
		return
	}
	r.passTypedLines(settings)
	raw := *settings
	raw.Iflag &^= unix.IGNBRK | unix.BRKINT | unix.PARMRK | unix.ISTRIP | unix.INLCR | unix.IGNCR | unix.ICRNL | unix.IXON
	raw.Lflag &^= unix.ECHO | unix.ECHONL | unix.ICANON | unix.ISIG | unix.IEXTEN
	raw.Cc[unix.VMIN], raw.Cc[unix.VTIME] = 1, 0
	if r.Foreground {
		raw.Oflag &^= unix.OPOST
	}
	if unix.IoctlSetTermios(r.outer, unix.TCSETS, &raw) == nil {
		r.cooked = settings
	}
	_ = r.sandbox.Request(plan.GiveTerminal, 0)
	r.wakeInput()
}

// passTypedLines hands over what was typed ahead while it is still in lines:
// going raw would turn a pending Ctrl-D into a zero byte.
func (r *Relay) passTypedLines(settings *unix.Termios) {
	var line [4096]byte
	for settings.Lflag&unix.ICANON != 0 && poll(r.outer, unix.POLLIN, -1, 0) == unix.POLLIN {
		n, err := unix.Read(r.outer, line[:len(line)-1])
		if err != nil {
			return
		}
		if n == 0 || line[n-1] != '\n' {
			line[n] = settings.Cc[unix.VEOF]
			n++
		}
		if _, err := unix.Write(r.master, line[:n]); err != nil {
			return
		}
	}
}

// Restore ends the raw mode of the caller's terminal.
func (r *Relay) Restore() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cooked != nil {
		_ = unix.IoctlSetTermios(r.outer, unix.TCSETS, r.cooked)
		r.cooked = nil
	}
}

func (r *Relay) isRaw() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.cooked != nil
}

func (r *Relay) wakeInput() { _, _ = unix.Write(r.wake, []byte{1, 0, 0, 0, 0, 0, 0, 0}) }

// poll returns fd's events, or none if wake or the timeout came first.
func poll(fd int, events int16, wake, timeoutMs int) int16 {
	fds := [2]unix.PollFd{{Fd: int32(fd), Events: events}, {Fd: int32(wake), Events: unix.POLLIN}}
	if _, err := unix.Poll(fds[:], timeoutMs); err != nil {
		return 0
	}
	if fds[1].Revents != 0 {
		var count [8]byte
		_, _ = unix.Read(wake, count[:])
		return 0
	}
	return fds[0].Revents
}

// copyOutput ends when nothing holds the sandbox's end any more.
func (r *Relay) copyOutput() {
	for r.showOutput() {
		poll(r.master, unix.POLLIN, -1, -1)
	}
}

// showOutput passes on what the command has written, up to more than a terminal
// holds, and reports whether more can come.
func (r *Relay) showOutput() bool {
	r.showing.Lock()
	defer r.showing.Unlock()
	var buffer [4096]byte
	for range 64 {
		n, err := unix.Read(r.master, buffer[:])
		if n <= 0 {
			return errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR)
		}
		_, _ = r.screen.Write(buffer[:n]) // the command must not block on a terminal that has gone
	}
	return true
}

func (r *Relay) copyInput() {
	buffer := make([]byte, 4096)
	for !r.closing.Load() {
		events := poll(r.outer, unix.POLLIN, r.wake, -1)
		switch {
		case events&^unix.POLLIN != 0:
			_ = r.sandbox.Request(plan.SignalGroup, unix.SIGHUP)
			return
		case events == 0:
		case r.isRaw():
			if n, _ := unix.Read(r.outer, buffer); n > 0 {
				r.send(buffer[:n])
			}
		default:
			poll(-1, 0, r.wake, unclaimedInputMs)
			if r.isStdin && !r.closing.Load() && r.inForeground() && poll(r.outer, unix.POLLIN, -1, 0) != 0 {
				r.takeKeyboard()
			}
		}
	}
}

func (r *Relay) send(input []byte) {
	if settings, err := unix.IoctlGetTermios(r.master, unix.TCGETS); err == nil {
		r.typedSuspend.Store(bytes.IndexByte(input, settings.Cc[unix.VSUSP]) >= 0)
	}
	for len(input) > 0 && !r.closing.Load() {
		n, err := unix.Write(r.master, input)
		if n > 0 {
			input = input[n:]
		} else if !errors.Is(err, unix.EAGAIN) || poll(r.master, unix.POLLOUT, r.wake, -1)&unix.POLLHUP != 0 {
			return
		}
	}
}
