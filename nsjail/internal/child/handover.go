package child

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
	"github.com/spawnguard/spawnguard/nsjail/internal/script"
)

// handOver builds the sandbox, and leaves the rest to its first process.
func (s *sandbox) handOver() error {
	h := s.plan.Handover
	s.attached = h.Attachments
	// Only this thread enters them, which is the one that mounts and clones.
	if err := unix.Unshare(int(h.Namespaces &^ (unix.CLONE_NEWPID | unix.CLONE_NEWNET))); err != nil {
		return failed(plan.StepNamespaces, err)
	}
	f := &firstProcess{Handover: h, launch: s.launch, filters: s.plan.Filters}
	s.first = f
	if err := f.start(&s.plan, s.control); err != nil {
		return err
	}
	s.tell(plan.Message{Kind: plan.Ready, Number: uint64(f.pid), Spent: f.intermediate})
	if h.Pause {
		if _, err := plan.Receive(s.control, new(plan.Message)); err != nil {
			return err
		}
	}
	if h.SetHostname {
		if err := unix.Sethostname([]byte(h.Hostname)); err != nil {
			return failed(plan.StepHostname, err)
		}
	}
	if h.FileLabel != "" {
		if err := writeFile(f.hostProc, "thread-self/attr/fscreate", h.FileLabel); err != nil {
			return failed("set the file label", err)
		}
	}
	if err := s.buildRoot(); err != nil {
		return err
	}
	kernel.CloseAll(s.attached...)
	if err := f.awaitSettled(); err != nil || !f.awaitUnblocking() {
		return err
	}
	calls, err := f.remainingCalls()
	if err != nil {
		return err
	}
	message := calls.Continuation(script.Address(f.buffer))
	if len(message) > len(f.buffer) {
		return failed(plan.StepExecute, unix.E2BIG)
	}
	// The first process shares this memory, and the command can trace it. It reads
	// up to end of file, which only this process's exit brings.
	if err := plan.SendBytes(f.socket, message, nil); !errors.Is(err, unix.EPIPE) {
		return failed("send the command", err)
	}
	return nil
}

// awaitUnblocking reports false if the first process was killed meanwhile.
func (f *firstProcess) awaitUnblocking() bool {
	if f.BlockFD == plan.NoFD {
		return true
	}
	events := []unix.PollFd{{Fd: int32(f.BlockFD), Events: unix.POLLIN}, {Fd: int32(f.socket), Events: unix.POLLRDHUP}}
	for {
		if _, err := unix.Poll(events, -1); !errors.Is(err, unix.EINTR) {
			break
		}
	}
	if events[1].Revents != 0 {
		return false
	}
	_, _ = unix.Read(f.BlockFD, make([]byte, 1)) // whatever comes of it, the wait is over
	return true
}
