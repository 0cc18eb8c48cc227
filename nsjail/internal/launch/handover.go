package launch

import (
	"encoding/binary"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
	"github.com/spawnguard/spawnguard/nsjail/internal/script"
)

// FirstPid returns that of a plan.Handover's first process, or 0 if there is none yet.
func (i *Init) FirstPid() int { return int(i.ready.Number) }

// Resume ends the plan's Pause.
func (i *Init) Resume() { _ = i.Request(plan.Ready, 0) } // AwaitCommand hears of a dead init

// Abandon ends and reaps a plan.Handover whose command has not started.
func (i *Init) Abandon() {
	i.Abort()
	reap(i.process)
	i.waitForFirst()
}

// AwaitCommand follows a plan.Handover, and returns how the command ended, or if it never started, how the first
// process did. It does not wait for what the command leaves running. A call that
// failed on the way is a *script.Failure.
func (i *Init) AwaitCommand() (status unix.WaitStatus, started bool, err error) {
	answer, _, err := i.receive()
	reap(i.process)
	if err == nil {
		i.waitForFirst()
		return 0, false, &answer.Failure
	}
	var command uint64
	for {
		var record [script.FailureSize]byte
		if _, err := plan.ReceiveBytes(i.launch, record[:]); err != nil {
			return i.waitForFirst(), started, nil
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

func (i *Init) waitForFirst() unix.WaitStatus {
	if i.FirstPid() == 0 {
		return 0
	}
	return waitFor(i.FirstPid())
}
