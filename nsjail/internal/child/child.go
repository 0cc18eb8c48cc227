// Package child is a sandbox's init: the launcher's own program, executed again
// inside the new namespaces. It builds the root, starts the command and stays
// to reap.
//
// It takes over from package early, when few packages have been initialised. So
// it must not import os or fmt, nor call unix.Mmap, which keeps a map.
package child

import (
	"strconv"
	"strings"
	_ "unsafe" // for go:linkname

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
	_ "github.com/spawnguard/spawnguard/nsjail/internal/early" // calls TakeOver
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
	"github.com/spawnguard/spawnguard/nsjail/internal/script"
)

// TakeOver never returns. Package initialisation is locked to the main thread, so
// every step runs on the thread that the command is cloned from.
//
//go:linkname TakeOver
func TakeOver(sockets string) {
	if kernel.StartedWithPrivilege() {
		unix.Exit(1)
	}
	var s sandbox
	control, launch, _ := strings.Cut(sockets, " ")
	s.control, _ = strconv.Atoi(control) // with a bad number, reading the plan fails
	s.launch, _ = strconv.Atoi(launch)
	if err := s.run(); err != nil {
		s.removeScratch()
		s.tell(describe(err))
		unix.Exit(1)
	}
	unix.Exit(0)
}

func (s *sandbox) run() error {
	ignoreSignals()
	unix.CloseOnExec(s.control)
	unix.CloseOnExec(s.launch)
	var err error
	if s.attached, err = plan.Receive(s.control, &s.plan); err != nil {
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
	if s.plan.Handover != nil {
		return s.handOver()
	}
	// The pivot moves every process whose root and directory are the old root.
	if s.plan.Namespaces {
		if err := unix.Chdir("/"); err != nil {
			return failed("enter /", err)
		}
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
	kernel.CloseAll(append(s.attached, s.launch, s.ruleset)...)
	s.tell(plan.Message{Kind: plan.Ready, Number: script.Address(s.buffer), ParkedFD: s.parked}, handedOver...)
	kernel.CloseAll(handedOver...)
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
	if err := s.keepUp(&s.plan); err != nil {
		return nil, err
	}
	s.measureListed()
	endpoints, err := s.openEndpoints()
	if err != nil {
		return nil, err
	}
	return endpoints, s.fillRuleset()
}
