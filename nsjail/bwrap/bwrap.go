// Package bwrap runs bubblewrap's command lines on spawnguard's launcher. It
// builds what the options say and adds no confinement of its own.
package bwrap

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/nsjail/internal/launch"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
	"github.com/spawnguard/spawnguard/nsjail/internal/script"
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
	status, err := 0, r.parse(args)
	if err == nil {
		status, err = r.run()
	}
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
		r.say(severityError, err.Error())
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

func (r *request) run() (int, error) {
	if err := r.settle(); err != nil {
		return 0, err
	}
	sandbox, err := launch.StartBwrap(r.start())
	if err != nil {
		return 0, r.explain(err)
	}
	// Init is booting meanwhile.
	r.plan.IgnoredSignals, r.plan.BlockedSignals = resetSignals()
	if r.plan.DieWithLauncher {
		_ = unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0) // fails only for a bad signal
	}
	closeInheritedBut(r.infoFD, r.statusFD, r.usernsBlockFD)
	first, err := sandbox.Prepare(&r.plan)
	if err == nil && r.plan.Pause {
		if err = r.announce(first); err == nil {
			sandbox.Resume()
		}
	}
	if err != nil {
		sandbox.Abandon()
		return 0, r.explain(err)
	}

	ending, started, err := sandbox.Wait()
	if err != nil {
		return 0, r.explain(err)
	}
	status := ending.ExitStatus()
	if ending.Signaled() {
		status = 128 + int(ending.Signal())
	}
	if started && r.statusFD != plan.NoFD {
		err = writeAll("--json-status-fd", r.statusFD, fmt.Sprintf("{ \"exit-code\": %d }\n", status))
	}
	return status, err
}

func (r *request) explain(err error) error {
	var failure *script.Failure
	errors.As(err, &failure)
	switch {
	case errors.As(err, new(*launch.NamespaceError)):
		return fmt.Errorf("%w; \"spawnguard doctor\" gives the cause and the fix", err)
	case failure != nil && failure.Name == plan.CallExecute:
		return fmt.Errorf("execvp %s: %w", r.plan.Program, failure.Errno)
	case failure != nil && failure.Name == plan.CallNoUserNamespaces:
		return errors.New(failure.Name)
	}
	return err
}
