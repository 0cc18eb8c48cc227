package nsjail

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/spawnguard/spawnguard/internal/denial"
	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/internal/stage"
	"github.com/spawnguard/spawnguard/internal/workspace"
	"github.com/spawnguard/spawnguard/nsjail/internal/cgroup"
	"github.com/spawnguard/spawnguard/nsjail/internal/launch"
	"github.com/spawnguard/spawnguard/nsjail/internal/view"
)

// A sandbox is built and confined, and waits for its one command.
type sandbox struct {
	init    *launch.Init
	view    *view.View
	leaf    *cgroup.Leaf
	stage   *stage.Stage
	scratch string
	vacate  func() // removes the placeholders
	// store is a descriptor of the private copies, or -1.
	store int
	// finishWorkspace puts the command's work through the gate.
	finishWorkspace func() []workspace.Finding
	findings        []workspace.Finding
	// gapsAreKnown says that an earlier launch has warned of them.
	gapsAreKnown  bool
	refusesSetuid bool
	// endpoints are those that plan.Ready brings, until they are taken.
	endpoints []int

	layers  []Layer
	missing map[string]string
}

func (s *sandbox) has(layer Layer) bool { return slices.Contains(s.layers, layer) }

// namespacesWorked keeps a passing failure, such as reaching the namespace
// limit, from weakening the sandboxes of a process that has had them.
var namespacesWorked atomic.Bool

// buildSandbox builds in namespaces, or without if the host forbids them. A pool
// passes the view that it has resolved already.
func buildSandbox(l *layout, known *view.View, ahead bool) (*sandbox, error) {
	s, err := (&builder{layout: l, ahead: ahead, presumes: true}).build(known)
	if errors.Is(err, errOutdated) {
		s, err = (&builder{layout: l, ahead: ahead}).build(known)
	}
	var refusal *launch.NamespaceError
	if !errors.As(err, &refusal) {
		if err == nil {
			namespacesWorked.Store(true)
		}
		return s, err
	}
	reason := whyNoNamespaces(refusal)
	if namespacesWorked.Load() || slices.Contains(l.require, Namespaces) {
		return nil, fmt.Errorf("namespaces %w: %w", ErrUnenforceable, reason)
	}
	return (&builder{layout: l, ahead: ahead, noNamespaces: reason}).build(known)
}

// describe fills in what a report says about the sandbox itself.
func (s *sandbox) describe(report *Report) {
	*report = Report{Layers: slices.Clone(s.layers), Missing: maps.Clone(s.missing), Denials: []Denial{}}
}

// discard ends a sandbox that runs no command.
func (s *sandbox) discard() {
	kernel.CloseAll(s.endpoints...)
	if s.init != nil {
		if s.scratch == "" {
			s.init.Abort() // it has nothing to tidy up, and may be stuck in a mount
		}
		s.init.Release()
	}
	_ = s.removeFromHost()
}

// blameMemory replaces a failure to start with its cause, if that was the limit.
func (s *sandbox) blameMemory(err error) error {
	if s.leaf != nil && s.leaf.RanOutOfMemory() {
		return denial.Wanting(denial.Memory, "", errors.New("the memory limit is too small to start a command"))
	}
	return err
}

// removeFromHost removes the cgroup and the placeholders, finishes with the
// workspace and closes the stage.
func (s *sandbox) removeFromHost() (err error) {
	if s.leaf != nil {
		_ = s.leaf.Remove() // the next launcher sweeps one that stays
	}
	// The placeholders go first, or the gate would take them for the command's.
	if s.vacate != nil {
		s.vacate()
	}
	if s.finishWorkspace != nil {
		s.findings = s.finishWorkspace()
	}
	kernel.CloseAll(s.store)
	if s.stage != nil {
		err = s.stage.Close()
	}
	return err
}
