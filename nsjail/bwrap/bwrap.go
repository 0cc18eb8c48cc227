// Package bwrap runs bubblewrap's command lines on spawnguard's launcher. It
// builds what the options say and adds no confinement of its own.
package bwrap

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/opencontainers/runc/libcontainer/system"
	"github.com/opencontainers/runc/libcontainer/utils"
	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/nsjail/internal/launch"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// versionLine is the release whose options these are, in the form that its
// callers parse.
const versionLine = "bubblewrap 0.12.0"

const statusFailed = 1

// Severities for --level-prefix, as in syslog(3).
const (
	severityError   = 3
	severityWarning = 4
)

// Main does what bwrap does with args, which lack the program's name, and returns
// the exit status. It takes over the process, closing inherited descriptors and
// resetting signals, so the caller must then exit.
func Main(args []string) int {
	// The kernel ties "die with the parent" to threads.
	runtime.LockOSThread()
	r := newRequest(os.Environ(), ownCapabilities())
	r.readFD = readInherited
	r.warn = func(text string) { r.say(severityWarning, text) }
	status, err := r.run(args)
	switch {
	case err == nil:
	case errors.Is(err, errHelp):
		fmt.Print(usage())
	case errors.Is(err, errVersion):
		fmt.Println(versionLine)
	case errors.Is(err, errNoCommand):
		fmt.Fprint(os.Stderr, usage())
		status = statusFailed
	default:
		r.say(severityError, r.word(err))
		status = statusFailed
	}
	return status
}

func (r *request) say(severity int, text string) {
	var prefix string
	if r.levelPrefix {
		prefix = fmt.Sprintf("<%d>", severity)
	}
	fmt.Fprintf(os.Stderr, "%sbwrap: %s\n", prefix, printable.Line(text))
}

func (r *request) run(args []string) (int, error) {
	if err := r.settle(args); err != nil {
		return 0, err
	}
	sandbox, err := launch.Start(r.birth())
	if err != nil {
		return 0, err
	}
	// Init is booting meanwhile.
	r.plan.IgnoredSignals, r.handover.BlockedSignals = resetSignals()
	if r.handover.DieWithLauncher {
		_ = system.SetParentDeathSignal(uintptr(unix.SIGKILL)) // fails only for a bad signal
	}
	closeInheritedBut(r.infoFD, r.statusFD, r.usernsBlockFD)
	_, err = sandbox.Prepare(&r.plan, nil)
	if err == nil && r.handover.Pause {
		if err = r.announce(sandbox.FirstPid()); err == nil {
			sandbox.Resume()
		}
	}
	if err != nil {
		sandbox.Abandon()
		return 0, err
	}

	ending, started, err := sandbox.AwaitCommand()
	if err != nil {
		return 0, err
	}
	status := utils.ExitStatus(ending)
	if started && r.statusFD != plan.NoFD {
		_ = tell(r.statusFD, fmt.Sprintf("{ \"exit-code\": %d }\n", status)) // the caller may have stopped listening
	}
	return status, nil
}
