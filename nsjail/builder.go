package nsjail

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/internal/stage"
	"github.com/spawnguard/spawnguard/internal/workspace"
	"github.com/spawnguard/spawnguard/nsjail/internal/cgroup"
	"github.com/spawnguard/spawnguard/nsjail/internal/launch"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
	"github.com/spawnguard/spawnguard/nsjail/internal/view"
	"github.com/spawnguard/spawnguard/seccomp"
)

var errOutdated = errors.New("the workspace has changed since the last launch")

// A builder makes one attempt at a sandbox.
type builder struct {
	*layout
	ahead        bool
	presumes     bool  // it may plan by the last launch's survey, and end in errOutdated
	noNamespaces error // why this attempt does without

	sandbox  sandbox
	plan     plan.Plan
	attached []int
	borrowed []int // to close once the plan is sent
	etc      plan.Attachment
}

func (b *builder) build(known *view.View) (_ *sandbox, err error) {
	s := &b.sandbox
	s.missing, s.store = map[string]string{}, -1
	defer func() {
		kernel.CloseAll(b.borrowed...)
		if err != nil {
			s.discard()
		}
	}()
	if err := b.checkNested(); err != nil {
		return nil, err
	}
	// Before init starts: systemd may move this process to a scope, and would leave
	// its children behind.
	if b.asksSystemd() {
		launch.DropSpare()
	}
	if err := b.addCgroup(); err != nil {
		return nil, err
	}
	if s.init, err = launch.Start(launch.Birth{Namespaces: b.namespaces()}); err != nil {
		return nil, err
	}
	// Init is booting meanwhile.
	b.plan.Namespaces = b.noNamespaces == nil
	b.plan.Terminal, b.plan.Foreground, b.plan.IgnoredSignals, b.plan.Linger = b.terminal, b.foreground, b.ignoredSignals, b.ahead
	if b.user != nil {
		b.plan.SwitchUser, b.plan.UID, b.plan.GID = true, b.user.UID, b.user.GID
	}
	if err := b.addLayers(); err != nil {
		return nil, err
	}
	if b.plan.Namespaces {
		err = b.planNamespaces(known)
	} else {
		err = b.planOnHost(known)
	}
	if err != nil {
		return nil, err
	}
	b.plan.GitRedirects = s.view.Survey.Redirects
	// Root could leave the host's other users a way to root. They cannot enter a
	// stage, and apply drops the bit.
	if b.runsAsRoot() && s.view.Writes() && s.stage == nil && s.has(Seccomp) && !s.refusesSetuid {
		s.refusesSetuid = true
		b.addFilter(seccomp.NoSetuid.Filter())
	}
	for _, file := range b.streamFiles {
		b.plan.Landlock.Rules = append(b.plan.Landlock.Rules, plan.Rule{File: b.attach(file.fd), Access: file.access})
	}
	if err := s.init.SendPlan(&b.plan, b.attached); err != nil {
		return nil, err
	}
	// Init is mounting meanwhile. It finishes even an outdated plan, or it could leave
	// half a file in a lasting home.
	confirmed := s.view.Confirm()
	if s.endpoints, err = s.init.AwaitReady(); !confirmed {
		return nil, errOutdated
	} else if err != nil {
		return nil, s.blameMemory(err)
	}
	if last := len(s.endpoints) - 1; b.plan.Store != "" {
		s.store, s.endpoints = s.endpoints[last], s.endpoints[:last]
	}
	return s, nil
}

func (b *builder) namespaces() uint64 {
	switch {
	case b.noNamespaces != nil:
		return 0
	case b.view.HostNetwork:
		return launch.AllNamespaces &^ unix.CLONE_NEWNET
	}
	return launch.AllNamespaces
}

func (b *builder) attach(fd int) plan.Attachment {
	b.attached = append(b.attached, fd)
	return plan.Attachment(len(b.attached))
}

func (b *builder) attachAndClose(fd int) plan.Attachment {
	b.borrowed = append(b.borrowed, fd)
	return b.attach(fd)
}

// note records that a layer is enforced, or why not. It fails if it had to be.
func (b *builder) note(layer Layer, absent error, needed bool) error {
	switch {
	case absent == nil:
		b.sandbox.layers = append(b.sandbox.layers, layer)
	case needed || slices.Contains(b.require, layer):
		return fmt.Errorf("%s %w: %w", layer, ErrUnenforceable, absent)
	default:
		b.sandbox.missing[string(layer)] = absent.Error()
	}
	return nil
}

func (b *builder) asksSystemd() bool {
	return b.cgroup != cgroup.Limits{} || slices.Contains(b.require, Cgroup)
}

func (b *builder) addCgroup() error {
	leaf, absent := cgroup.New(b.cgroup, b.asksSystemd())
	needed := b.neededCgroup != cgroup.Limits{}
	if absent == nil {
		if b.sandbox.leaf = leaf; b.nested {
			if err := leaf.Deepen(); err != nil {
				return err
			}
		}
		procs, err := leaf.OpenProcs()
		if err != nil {
			return err
		}
		defer func() { _ = procs.Close() }()
		procsFD, err := unix.FcntlInt(procs.Fd(), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return err
		}
		b.plan.CgroupDir, b.plan.CgroupProcs = b.attach(int(leaf.Dir().Fd())), b.attachAndClose(procsFD)
		if absent = leaf.Unenforced(); absent != nil && needed {
			// The controller that is lacking may serve only a preferred limit.
			needed = CheckCgroup(Limits{MemoryBytes: b.neededCgroup.MemoryBytes, CPUs: b.neededCgroup.CPUs, Processes: b.neededCgroup.Processes}) != nil
		}
	}
	return b.note(Cgroup, absent, needed)
}

func (b *builder) addLayers() error {
	abi, noLandlock := landlockABI()
	// The mounts hold without it, and compilers do not work with it.
	if abi > 0 && abi < landlockRefer && b.noNamespaces == nil && !b.execMustHold && !slices.Contains(b.require, Landlock) {
		abi, noLandlock = 0, errors.New("this kernel's Landlock would forbid moving files between directories; Linux 5.19 allows that")
	}
	scopes := emptyRuleset(abi).Scoped
	if b.nested && noLandlock == nil {
		noLandlock = errors.New("its rules for files forbid mounts, so a command that makes its own sandboxes is held by the mounts alone, and can connect to sockets in read-only paths")
	}
	noSeccomp := checkSeccomp()
	if b.noNamespaces != nil && (noLandlock != nil || noSeccomp != nil) {
		return fmt.Errorf("confinement %w: no namespaces (%w), and %w", ErrUnenforceable, b.noNamespaces, errors.Join(noLandlock, noSeccomp))
	}
	cgroupLayer := b.sandbox.layers
	b.sandbox.layers = nil
	if err := errors.Join(
		b.note(Namespaces, b.noNamespaces, false),
		b.note(Seccomp, noSeccomp, b.customFilter || b.execMustHold || b.nested),
		b.note(Landlock, noLandlock, b.execMustHold),
	); err != nil {
		return err
	}
	b.sandbox.layers = append(b.sandbox.layers, cgroupLayer...)

	b.plan.Landlock = emptyRuleset(abi)
	if b.nested {
		b.plan.Landlock = plan.Ruleset{Scoped: scopes}
		b.addFilter(seccomp.Nested())
	} else if noSeccomp == nil && !b.customFilter {
		b.addFilter(seccomp.Default())
	}
	if noSeccomp == nil && b.view.AllowExec != nil {
		b.addFilter(seccomp.NoMemfd.Filter()) // neither mounts nor Landlock govern a memfd
	}
	if noLandlock != nil && b.view.AllowExec != nil {
		b.sandbox.missing[missingExec] = "without Landlock, programs in library directories can still be executed"
	}
	if b.noNamespaces == nil && b.view.HostNetwork && abi < landlockScopes {
		b.sandbox.missing[missingAbstractSockets] = "on the host's network its abstract unix sockets, such as X11's, are reachable; Linux 6.12 closes them"
	}
	return nil
}

func (b *builder) addFilter(filter seccomp.Filter) {
	b.plan.Filters = append(b.plan.Filters, string(filter))
}

func (b *builder) disownEtc() bool {
	if b.etc == 0 {
		if tree, err := launch.DisownedMount("/etc"); err == nil {
			b.etc = b.attachAndClose(tree)
		}
	}
	return b.etc != 0
}

func (b *builder) planNamespaces(v *view.View) (err error) {
	s := &b.sandbox
	if err := s.init.MapIDs(&b.plan); err != nil {
		return err
	}
	if v == nil || v.DisownsEtc() && !b.disownEtc() {
		resolve := view.Resolve
		if b.presumes && b.stage == "" {
			resolve = view.Presume
		}
		if v, err = resolve(&b.view, b.disownEtc); err != nil {
			return err
		}
	}
	options := view.MountOptions{Etc: b.etc, PrivateBytes: b.cgroup.MemoryBytes, Files: b.proxyFiles, Kept: b.kept, OpenProc: b.nested}
	if b.stage != "" {
		if v, err = b.beginStage(v); err != nil {
			return err
		}
		options.Layer = s.stage.Layer
		if s.finishWorkspace, err = v.Survey.BeginStaged(s.stage); err != nil {
			return err
		}
	} else if v.HasStore() {
		b.plan.Store = view.Store
	}
	if b.user != nil {
		options.Owner = []plan.Option{
			{Key: "uid", Value: strconv.FormatUint(uint64(b.user.UID), 10)},
			{Key: "gid", Value: strconv.FormatUint(uint64(b.user.GID), 10)},
		}
	}
	if s.vacate, err = workspace.Reserve(v.Vacant, s.init.Pid()); err != nil {
		return err
	}
	s.view = v
	b.plan.Mounts, b.plan.Landlock.Rules = v.Mounts(options), v.Rules()
	b.plan.Listed = v.Passages()
	s.noteGaps()
	if b.nested {
		return b.planNested()
	}
	return nil
}

// beginStage opens the stage and returns the view with the stage hidden in it.
func (b *builder) beginStage(v *view.View) (_ *view.View, err error) {
	if b.sandbox.stage, err = stage.Begin(b.stage, v.WritableRoots()); err != nil {
		return nil, err
	}
	if !launch.MaySwitchUser() {
		if err := b.sandbox.stage.CopyForeign(v.WritablePaths()); err != nil {
			return nil, err
		}
	}
	request := b.view
	request.Hidden = append(slices.Clip(request.Hidden), b.sandbox.stage.Dir())
	return view.Resolve(&request, b.disownEtc)
}
