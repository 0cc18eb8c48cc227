package launch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/nofile"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
	"github.com/spawnguard/spawnguard/nsjail/internal/script"
)

// A BwrapStart says which namespaces the init of a bwrap sandbox is born in.
type BwrapStart struct {
	// Namespaces holds CLONE_NEW* flags, but not the pid namespace's.
	Namespaces uint64
	// UserNamespaceFD is one to join, or plan.NoFD. In it, init takes UID and GID
	// unless they are negative.
	UserNamespaceFD, UID, GID int
}

// A Bwrap is a sandbox that follows a plan.Bwrap.
type Bwrap struct {
	init  Init
	first int
}

// StartBwrap re-executes this program as init, with this process's session and
// descriptors. The sandbox is the child of the calling thread, which must stay.
func StartBwrap(start BwrapStart) (*Bwrap, error) {
	control, launch, err := socketPairs()
	if err != nil {
		return nil, err
	}
	defer CloseAll(control[1], launch[1])

	calls := &script.Script{ReportFD: launch[1]}
	for _, fd := range []int{control[1], launch[1]} {
		calls.Call("arrange init's descriptors", unix.SYS_FCNTL, script.Arg(fd), unix.F_SETFD, 0)
	}
	joins := start.UserNamespaceFD != plan.NoFD
	if joins {
		joinUserNamespace(calls, start)
	}
	calls.Call(stepUnshare, unix.SYS_UNSHARE, script.Arg(start.Namespaces&^unix.CLONE_NEWUSER))
	if joins || start.Namespaces&unix.CLONE_NEWUSER != 0 {
		keepCapabilities(calls)
	}
	calls.Call("die with the launcher", unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, script.Arg(unix.SIGKILL))
	env := append(initEnvironment(), plan.BwrapVariable+"="+strconv.Itoa(control[1])+" "+strconv.Itoa(launch[1]))
	calls.Call("execute /proc/self/exe", unix.SYS_EXECVE, calls.String("/proc/self/exe"), calls.Strings([]string{"bwrap"}), calls.Strings(env))

	process, err := calls.Start(start.Namespaces & unix.CLONE_NEWUSER)
	if err != nil {
		CloseAll(control[0], launch[0])
		return nil, &NamespaceError{fmt.Errorf("%s: %w", stepUnshare, err)}
	}
	return &Bwrap{init: Init{process: process, control: control[0], launch: launch[0]}}, nil
}

func joinUserNamespace(calls *script.Script, start BwrapStart) {
	calls.Call("join the user namespace", unix.SYS_SETNS, script.Arg(start.UserNamespaceFD), unix.CLONE_NEWUSER)
	calls.Call(stepCapabilities, unix.SYS_PRCTL, unix.PR_SET_KEEPCAPS, 1)
	if start.GID >= 0 {
		calls.Call("change group", unix.SYS_SETGID, script.Arg(start.GID))
	}
	if start.UID >= 0 {
		calls.Call("change user", unix.SYS_SETUID, script.Arg(start.UID))
	}
}

// Prepare sends the plan, with this program's inherited descriptor limit, and
// returns the pid of the sandbox's first process.
func (b *Bwrap) Prepare(p *plan.Bwrap) (int, error) {
	p.SoftFiles, p.HardFiles = nofile.Inherited.Soft, nofile.Inherited.Hard
	if err := plan.Send(b.init.control, p); err != nil && !errors.Is(err, unix.EPIPE) && !errors.Is(err, unix.ECONNRESET) {
		return 0, fmt.Errorf("send the sandbox its plan: %w", err)
	}
	answer, _, err := b.init.Next()
	switch {
	case errors.Is(err, io.EOF):
		return 0, b.init.bootFailure()
	case err != nil:
		return 0, fmt.Errorf("hear from the sandbox: %w", err)
	case answer.Kind != plan.Ready:
		return 0, errors.New(answer.Text)
	}
	b.first = int(answer.Number)
	return b.first, nil
}

// Resume ends the plan's Pause.
func (b *Bwrap) Resume() { _ = b.init.Request(plan.Ready, 0) } // Wait hears of a dead init

// Abandon ends and reaps a sandbox whose command has not started.
func (b *Bwrap) Abandon() {
	b.init.Abort()
	reap(b.init.process)
	b.waitForFirst()
}

// Wait returns how the command ended, or if it never started, how the first
// process did. It does not wait for what the command leaves running. A call that
// failed on the way is a *script.Failure.
func (b *Bwrap) Wait() (status unix.WaitStatus, started bool, err error) {
	answer, _, err := b.init.Next()
	reap(b.init.process)
	if err == nil {
		b.waitForFirst()
		return 0, false, errors.New(answer.Text)
	}
	var command uint64
	for {
		var record [script.FailureSize]byte
		if _, err := plan.ReceiveBytes(b.init.launch, record[:]); err != nil {
			return b.waitForFirst(), started, nil
		}
		word := func(offset uintptr) uint64 { return binary.NativeEndian.Uint64(record[offset:]) }
		var notice plan.Notice
		if word(unsafe.Offsetof(notice.Name)) != 0 {
			return 0, false, script.ParseFailure(record)
		}
		switch pid := word(unsafe.Offsetof(notice.Pid)); plan.NoticeKind(word(unsafe.Offsetof(notice.Kind))) {
		case plan.Forked:
			command = pid
		case plan.Starting:
			started = true
		case plan.Reaped:
			if pid == command {
				return unix.WaitStatus(word(unsafe.Offsetof(notice.Status))), started, nil
			}
		}
	}
}

func (b *Bwrap) waitForFirst() (status unix.WaitStatus) {
	for b.first != 0 {
		if _, err := unix.Wait4(b.first, &status, 0, nil); !errors.Is(err, unix.EINTR) {
			break
		}
	}
	return status
}
