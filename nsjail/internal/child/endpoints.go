package child

import (
	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// openEndpoints opens what the launcher needs from inside the sandbox, in the
// order that plan.Ready gives.
func (s *sandbox) openEndpoints() (fds []int, err error) {
	if s.plan.Terminal {
		if fds, err = s.openTerminal(); err != nil {
			return nil, failed("open a terminal", err)
		}
	}
	if s.plan.Store != "" {
		store, err := s.root.open(s.plan.Store, unix.O_DIRECTORY)
		if err != nil {
			return nil, failed("open "+s.plan.Store, err)
		}
		fds = append(fds, store)
	}
	return fds, nil
}

// openTerminal makes a pseudo-terminal the controlling terminal of init's
// session. The command joins that session and does not lead its own, because
// the kernel does not let Ctrl-Z stop a session leader's group.
func (s *sandbox) openTerminal() ([]int, error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	master, err := unix.Open("/dev/ptmx", flags, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0); err != nil {
		return nil, err
	}
	slave, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, flags)
	if errno != 0 {
		return nil, errno
	}
	if s.terminal, err = unix.FcntlInt(slave, unix.F_DUPFD_CLOEXEC, 0); err != nil {
		return nil, err
	}
	if s.plan.SwitchUser {
		if err := unix.Fchown(s.terminal, int(s.plan.UID), int(s.plan.GID)); err != nil {
			return nil, err
		}
	}
	return []int{master, int(slave)}, unix.IoctlSetInt(s.terminal, unix.TIOCSCTTY, 0)
}

func (s *sandbox) giveTerminal() error {
	return unix.IoctlSetPointerInt(s.terminal, unix.TIOCSPGRP, s.command.Pid)
}

func (s *sandbox) openSocket(kind uint64) {
	socket, err := unix.Socket(int(uint16(kind)), int(uint16(kind>>16))|unix.SOCK_CLOEXEC, int(uint16(kind>>32)))
	if err != nil {
		s.answer(failed("open a socket", err))
		return
	}
	s.answer(nil, socket)
	kernel.CloseAll(socket)
}

func (s *sandbox) answer(err error, attached ...int) {
	var message plan.Message
	if err != nil {
		message = describe(err)
	}
	message.Kind = plan.Answer
	s.tell(message, attached...)
}
