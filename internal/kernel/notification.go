package kernel

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Notification is a system call that a seccomp filter has referred to its
// listener: struct seccomp_notif.
type Notification struct {
	id        uint64
	Thread, _ uint32
	Call, _   uint32
	_         uint64
	Args      [6]uint64
}

// reply is struct seccomp_notif_resp.
type reply struct {
	id    uint64
	value int64
	errno int32
	flags uint32
}

// Receive fills a zero Notification. It reports false if the call was interrupted.
func (n *Notification) Receive(listener int) bool {
	return ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, n)
}

// Continue lets the kernel make the call.
func (n *Notification) Continue(listener int) {
	ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, &reply{id: n.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE})
}

// Return ends the call with errno, or if that is zero with value.
func (n *Notification) Return(listener int, value int64, errno unix.Errno) {
	ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, &reply{id: n.id, value: value, errno: -int32(errno)})
}

// ioctl fails only where the caller has gone, and then needs no answer.
func ioctl[T any](fd int, request uintptr, argument *T) bool {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(unsafe.Pointer(argument)))
	return errno == 0
}
