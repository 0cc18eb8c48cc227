package child

import (
	"errors"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
	"github.com/spawnguard/spawnguard/nsjail/internal/script"
)

// Without namespaces, a filter cannot tell the sandbox's own processes and files
// from the host's. So it refers those calls to init, which can.

type referral struct{ kernel.Notification }

// awaitReferrals starts answering, and returns the socket by which the command's
// process is to send the listener.
func (s *sandbox) awaitReferrals() (int, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, failed("make a socket for referred calls", err)
	}
	go func() {
		listener, _ := plan.ReceiveBytes(pair[0], make([]byte, 1))
		kernel.CloseAll(pair[0])
		defer kernel.CloseAll(listener...) // after which those calls fail
		if len(listener) == 1 {
			s.answerReferrals(listener[0])
		}
	}()
	return pair[1], nil
}

// installReferral adds the calls that install the plan's filter and send its listener.
func (s *sandbox) installReferral(calls *script.Script) {
	const name, header = "refer calls to init", unix.SizeofCmsghdr
	rights := calls.Bytes(unix.UnixRights(0))
	message := calls.Words(0, 0, calls.Words(calls.String(""), 1), 1, rights, script.Arg(unix.CmsgSpace(4)), 0)
	calls.InstallFilterWith(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, []byte(s.plan.Referral.Filter))
	calls.Store(calls.Last(), rights+header)
	calls.Either(func() { calls.Call(name, unix.SYS_SENDMSG, script.Arg(s.referrals), message, unix.MSG_NOSIGNAL) }, func() {
		for _, filter := range s.plan.Referral.Otherwise {
			calls.InstallFilter([]byte(filter))
		}
	})
}

func (s *sandbox) answerReferrals(listener int) {
	events := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
	for humble := false; events[0].Revents&^unix.POLLIN == 0; {
		var r referral
		if _, err := unix.Poll(events, -1); err != nil || events[0].Revents != unix.POLLIN || !r.Receive(listener) {
			continue
		}
		if !humble && s.becomeLikeCommand() != nil {
			return
		}
		humble = true
		if target, isScheduling := r.scheduled(); !isScheduling {
			errno, _ := errors.AsType[unix.Errno](s.changeMetadata(&r))
			r.Return(listener, 0, errno)
		} else if isDescendant(target) {
			r.Continue(listener) // safe, as the target is not in memory
		} else {
			r.Return(listener, 0, unix.EPERM)
		}
	}
}

// becomeLikeCommand leaves this goroutine, for good, with the command's rights to files.
func (s *sandbox) becomeLikeCommand() error {
	runtime.LockOSThread()
	if s.plan.SwitchUser {
		if err := errors.Join(unix.Setgroups(nil), unix.Setfsgid(int(s.plan.GID)), unix.Setfsuid(int(s.plan.UID))); err != nil {
			return err
		}
	}
	var none [2]unix.CapUserData
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])
}

// scheduled returns the thread whose scheduling a call would change, or 0 if it
// names a group or a user.
func (r *referral) scheduled() (thread int32, isScheduling bool) {
	const ioprioWhoProcess = 1
	first, second := int32(r.Args[0]), int32(r.Args[1])
	switch {
	case slices.Contains([]uint32{unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETSCHEDULER, unix.SYS_SCHED_SETATTR}, r.Call):
		return first, true
	case r.Call == unix.SYS_SETPRIORITY && first == unix.PRIO_PROCESS, r.Call == unix.SYS_IOPRIO_SET && first == ioprioWhoProcess:
		return second, true
	}
	return 0, r.Call == unix.SYS_SETPRIORITY || r.Call == unix.SYS_IOPRIO_SET
}

// isDescendant reports a thread of the sandbox, whose orphans init adopts.
func isDescendant(thread int32) bool {
	self := unix.Getpid()
	for pid := int(thread); pid > 1; {
		if pid, _ = kernel.ParentAndGroup(pid); pid == self {
			return true
		}
	}
	return false
}
