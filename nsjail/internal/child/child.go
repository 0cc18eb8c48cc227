// Package child is a sandbox's init: the launcher's own program, executed again
// inside the new namespaces. It builds the root, starts the command and stays
// to reap.
//
// It takes over during package initialisation, so that a program only has to
// import nsjail. Go initialises a package as soon as its imports are done, so
// this one imports almost nothing, not even os or fmt, and runs before the
// program's expensive packages.
package child

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
	"github.com/spawnguard/spawnguard/nsjail/internal/script"
)

func init() {
	if _, isInit := unix.Getenv(plan.InitVariable); !isInit {
		return
	}
	if startedWithPrivilege() {
		unix.Exit(1)
	}
	buildBwrapIfAsked()
	// Package initialisation is locked to the main thread, so every step below
	// runs on the thread that the command is cloned from.
	var s sandbox
	if err := s.run(); err != nil {
		kind := plan.Failed
		if errors.As(err, new(noNamespaces)) {
			kind = plan.NoNamespaces
		}
		s.removeScratch()
		s.tell(plan.Message{Kind: kind, Text: err.Error()})
		unix.Exit(1)
	}
	unix.Exit(0)
}

// startedWithPrivilege reports a set-uid or file-capability start, in which
// whoever set the variable must not get to send a plan.
func startedWithPrivilege() bool {
	const atSecure = 23
	vector, _ := unix.Auxv() // always there on Linux
	for _, entry := range vector {
		if entry[0] == atSecure {
			return entry[1] != 0
		}
	}
	return false
}

func (s *sandbox) run() error {
	ignoreSignals()
	var err error
	if s.attached, err = plan.Receive(plan.ControlFD, &s.plan); err != nil {
		return failed("read the plan", err)
	}
	if s.plan.Namespaces {
		err = s.enterNamespaces()
	} else {
		err = s.prepareOnHost()
	}
	if err != nil {
		return err
	}
	// Not before: an ordinary user cannot write the id maps of such a process.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return failed("forbid tracing", err)
	}
	if err := s.createRuleset(); err != nil {
		return err
	}
	if s.startsEarly() {
		if err := s.startCommand(); err != nil {
			return err
		}
	}
	handedOver, err := s.furnish()
	if err != nil {
		return err
	}
	if !s.startsEarly() {
		if err := s.startCommand(); err != nil {
			return err
		}
	}
	// The launcher learns of the execve by end of file, so init keeps no copy.
	closeAll(append(s.attached, plan.LaunchFD, s.ruleset)...)
	s.tell(plan.Message{Kind: plan.Ready, Number: script.Address(s.buffer), ParkedFD: s.parked}, handedOver...)
	closeAll(handedOver...)
	s.supervise()
	return nil
}

// furnish puts in place what the command will find, and returns the endpoints.
func (s *sandbox) furnish() ([]int, error) {
	if s.plan.Namespaces {
		if err := s.buildRoot(); err != nil {
			return nil, err
		}
	}
	endpoints, err := s.openEndpoints()
	if err != nil {
		return nil, err
	}
	return endpoints, s.fillRuleset()
}

// A stepError says which step of the set-up failed.
type stepError struct {
	step string
	err  error
}

func (e stepError) Error() string { return e.step + ": " + e.err.Error() }
func (e stepError) Unwrap() error { return e.err }

func failed(step string, err error) error {
	if err == nil {
		return nil
	}
	return stepError{step, err}
}

// noNamespaces marks a failure that is the host's doing, not the plan's.
type noNamespaces struct{ error }

func closeAll(fds ...int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}
