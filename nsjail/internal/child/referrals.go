package child

import (
	"errors"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
	"github.com/spawnguard/spawnguard/nsjail/internal/script"
)

// Without namespaces, a filter cannot tell the sandbox's own processes and files
// from the host's. So it refers those calls to init, which can.

// A referral is struct seccomp_notif.
type referral struct {
	id        uint64
	thread, _ uint32
	call, _   uint32
	_         uint64
	args      [6]uint64
}

// An answer is struct seccomp_notif_resp.
type answer struct {
	id    uint64
	_     int64
	errno int32
	flags uint32
}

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
		if _, err := unix.Poll(events, -1); err != nil || events[0].Revents != unix.POLLIN || ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, &r) != nil {
			continue
		}
		if !humble && s.becomeLikeCommand() != nil {
			return
		}
		humble = true
		reply := answer{id: r.id}
		var err error
		if target, isScheduling := r.scheduled(); !isScheduling {
			err = s.changeMetadata(&r)
		} else if isDescendant(target) {
			reply.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE // safe, as the target is not in memory
		} else {
			err = unix.EPERM
		}
		if errno, failed := errors.AsType[unix.Errno](err); failed {
			reply.errno = -int32(errno)
		}
		_ = ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, &reply) // the caller may have been killed
	}
}

func ioctl[T any](fd int, request uintptr, argument *T) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(unsafe.Pointer(argument))); errno != 0 {
		return errno
	}
	return nil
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
	first, second := int32(r.args[0]), int32(r.args[1])
	switch {
	case slices.Contains([]uint32{unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETSCHEDULER, unix.SYS_SCHED_SETATTR}, r.call):
		return first, true
	case r.call == unix.SYS_SETPRIORITY && first == unix.PRIO_PROCESS, r.call == unix.SYS_IOPRIO_SET && first == ioprioWhoProcess:
		return second, true
	}
	return 0, r.call == unix.SYS_SETPRIORITY || r.call == unix.SYS_IOPRIO_SET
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
