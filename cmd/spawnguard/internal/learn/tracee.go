package learn

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// traceSocket is the descriptor on which ExecTraced finds the tracer.
const traceSocket = 3

// ExecTraced runs inside the sandbox. It becomes the command, having arranged
// that the tracer outside hears of each path that it and its descendants name.
func ExecTraced(args []string) error {
	runtime.LockOSThread() // the filter is this thread's, and so must the exec be
	listener, err := installListener()
	if err != nil {
		return fmt.Errorf("cannot watch system calls: %w", err)
	}
	if err := unix.Sendmsg(traceSocket, []byte{0}, unix.UnixRights(listener), nil, 0); err != nil {
		return fmt.Errorf("cannot reach the tracer: %w", err)
	}
	unix.CloseOnExec(traceSocket)
	program, err := exec.LookPath(args[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return err
	}
	return &os.PathError{Op: "exec", Path: program, Err: unix.Exec(program, args, os.Environ())}
}

// installListener's filter only observes, so it need not check the architecture.
func installListener() (int, error) {
	arguments := pathArguments()
	filter := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}}
	for i, argument := range arguments {
		filter = append(filter, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: argument.call, Jt: uint8(len(arguments) - i)})
	}
	filter = append(filter,
		unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF})
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	var errno unix.Errno
	// From Linux 5.19, signals can be kept from interrupting a call that is being heard.
	for _, extra := range []uintptr{unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, 0} {
		var fd uintptr
		fd, _, errno = unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|extra, uintptr(unsafe.Pointer(&program)))
		if errno == 0 {
			return int(fd), nil
		}
	}
	return 0, errno
}
