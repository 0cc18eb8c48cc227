package child

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// supervise reaps until the command ends, kills what is left, and reports.
func (s *sandbox) supervise() {
	go s.watch()
	status := s.waitForCommand()
	s.acting.Lock()
	s.reapEverything()
	if s.launched() {
		s.moveRedirectsAside()
	}
	left := s.listEntries()
	s.removeScratch()
	if s.plan.Terminal {
		kernel.CloseAll(s.terminal) // the launcher reads the terminal until nobody holds it
	}

	var attempts plan.Attempts
	if status != 0 && s.plan.Namespaces {
		attempts = failedAttempts()
	}
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &usage) // cannot fail
	s.tell(plan.Message{
		Kind:        plan.Exited,
		Number:      uint64(status),
		Text:        left,
		Attempts:    attempts,
		CPUMicros:   (usage.Utime.Nano() + usage.Stime.Nano()) / 1000,
		MaxRSSBytes: usage.Maxrss * 1024,
	})
	if s.plan.Linger {
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(s.control), Events: unix.POLLRDHUP}}, -1)
	} else if s.plan.Namespaces && !slices.ContainsFunc(s.plan.Mounts, isOverlay) {
		leaveMountsToTheKernel()
	}
}

func (s *sandbox) waitForCommand() unix.WaitStatus {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WALL|unix.WUNTRACED, nil)
		switch {
		case errors.Is(err, unix.ECHILD):
			return unix.WaitStatus(unix.SIGKILL)
		case pid != s.command.Pid:
		case !status.Stopped():
			return status
		case s.plan.Terminal:
			s.tell(plan.Message{Kind: plan.Stopped, Number: uint64(status.StopSignal())})
		}
	}
}

// reapEverything returns when init has no children. Every descendant becomes
// one when its parent dies.
func (s *sandbox) reapEverything() {
	for {
		pid, err := unix.Wait4(-1, nil, unix.WALL|unix.WNOHANG, nil)
		if errors.Is(err, unix.ECHILD) {
			return
		}
		if pid == 0 {
			s.killEverything()
			_, _ = unix.Wait4(-1, nil, unix.WALL, nil)
		}
	}
}

func (s *sandbox) killEverything() {
	s.signalAll(unix.SIGKILL)
	if !s.plan.Namespaces {
		killChildren()
	}
}

func (s *sandbox) signalAll(signal unix.Signal) {
	// -1 means the pid namespace, so it is only ever used by pid 1 of a new one.
	if s.plan.Namespaces && unix.Getpid() == 1 {
		_ = unix.Kill(-1, signal)
	} else {
		s.signalGroup(signal)
	}
}

func (s *sandbox) signalGroup(signal unix.Signal) {
	if err := unix.Kill(-s.command.Pid, signal); err != nil {
		_ = unix.Kill(s.command.Pid, signal) // it has no group of its own yet, or any more
	}
}

// watch serves the launcher and keeps the guards up, until the launcher goes.
func (s *sandbox) watch() {
	events := []unix.PollFd{{Fd: int32(s.control), Events: unix.POLLIN}, {Fd: -1, Events: unix.POLLIN}}
	changes, timing := &events[1], false
	for timeout, running := firstGuardCheckMs, true; running; {
		if _, err := unix.Poll(events, timeout); err != nil {
			continue
		}
		s.acting.Lock()
		if events[0].Revents != 0 {
			running = s.obey()
		} else {
			if timeout == firstGuardCheckMs {
				changes.Fd, timeout = s.watchGuardedDirectories(), guardCheckMs
			}
			drainChanges(changes.Fd)
			running = !s.launched() || s.checkGuards()
		}
		if !timing && s.deadline() != 0 {
			timing = true
			time.AfterFunc(time.Millisecond, s.keepDeadline) // when the word is sure to be whole
		}
		if !running {
			s.killEverything()
		}
		s.acting.Unlock()
	}
}

// deadline comes with the command's calls, as a message of its own would wake
// init at every launch.
func (s *sandbox) deadline() uint64 { return binary.NativeEndian.Uint64(s.buffer) }

func (s *sandbox) keepDeadline() {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // cannot fail
	if deadline, now := s.deadline(), uint64(now.Nano()); now < deadline {
		time.AfterFunc(time.Duration(deadline-now), s.keepDeadline)
		return
	}
	s.acting.Lock()
	defer s.acting.Unlock()
	s.killEverything()
}

// obey carries out one request, and reports false at end of file.
func (s *sandbox) obey() bool {
	var request plan.Message
	if _, err := plan.Receive(s.control, &request); err != nil {
		return false
	}
	signal := unix.Signal(request.Number)
	switch request.Kind {
	case plan.SignalCommand:
		_ = unix.Kill(s.command.Pid, signal)
	case plan.SignalGroup:
		s.signalGroup(signal)
	case plan.SignalAll:
		s.signalAll(signal)
	case plan.GiveTerminal:
		_ = s.giveTerminal()
	case plan.OpenSocket:
		s.openSocket(request.Number)
	case plan.Extend:
		s.answer(s.extend())
	default:
	}
	return true
}

// leaveMountsToTheKernel spares whoever waits for init the time that unmounting
// takes. The namespace goes into a socket that also holds itself, which the
// kernel's collector frees in the background once init has gone, just as it
// frees a network namespace.
func leaveMountsToTheKernel() {
	namespace, err := unix.Open("/proc/self/ns/mnt", unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	if pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0); err == nil {
		_ = plan.SendBytes(pair[0], []byte{0}, []int{namespace, pair[1]})
	}
	kernel.CloseAll(namespace)
}

// An overlay must be gone before its stage is used again.
func isOverlay(m plan.Mount) bool { return m.Kind == plan.Overlay && !m.Stored }
