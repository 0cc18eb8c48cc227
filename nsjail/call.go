package nsjail

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/environ"
	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/internal/workspace"
	"github.com/spawnguard/spawnguard/nsjail/internal/launch"
	"github.com/spawnguard/spawnguard/nsjail/internal/script"
)

// A call is one run of a Cmd.
type call struct {
	cmd     *Cmd
	limits  Limits
	env     []string
	program string
	args    []string

	streams streams
	network network
	signals *forwarder
	layout  *layout
	sandbox *sandbox
	run     *workspace.Run // nil in a stage
	lease   *lease         // set if a pool knows this call's layout
	started time.Time
	// disarm stops the timeout and the watch on the context.
	disarm func()
	// part ends what the Spec's Accompany began.
	part func()

	mu    sync.Mutex
	cause error // why the launcher ended the command

	// extending is held to change the view or the proxy, and to set over.
	extending   sync.Mutex
	over        bool
	extensions  []extension
	hiddenLater []string

	report Report
	err    error
}

func startCall(cmd *Cmd) (_ *call, err error) {
	if err := errors.Join(cmd.ctx.Err(), cmd.validate()); err != nil {
		return nil, err
	}
	if provision := cmd.Provision; provision != nil {
		cmd.Provision = nil
		if err := provision(&cmd.Spec); err != nil {
			return nil, err
		}
	}
	c := &call{cmd: cmd, limits: cmd.Limits.Tighten(cmd.PreferredLimits), env: cmd.Env, args: cmd.Args}
	if c.env == nil {
		c.env = DefaultEnv()
	}
	if len(c.args) == 0 {
		c.args = []string{cmd.Path}
	}
	searchPath, set := environ.Lookup(c.env, "PATH")
	if !set {
		searchPath = defaultPath
	}
	cwd, _ := unix.Getwd() // if it is gone, so are relative paths, each with its own error
	if c.program, err = lookPath(cmd.Path, searchPath, absolute(cwd, cmd.Dir)); err != nil {
		return nil, err
	}

	if c.part = func() {}; cmd.Accompany != nil {
		if c.part, err = cmd.Accompany(); err != nil {
			return nil, err
		}
	}
	defer func() {
		if err != nil {
			c.part()
			_ = c.streams.close()
			c.network.close()
			c.signals.stop()
		}
	}()
	c.streams.overflow = c.end
	if err := errors.Join(c.streams.open(cmd, c.limits), c.network.open(cmd)); err != nil {
		return nil, err
	}
	if cmd.ForwardSignals {
		c.signals = catchSignals()
	}
	l := newLayout(&cmd.Spec, cwd, c.program)
	l.streamFiles, l.proxied = c.streams.reopened, cmd.isProxied()
	if l.proxyFiles, err = c.network.files(c.env); err != nil {
		return nil, err
	}
	c.layout, c.env, c.args = l, c.network.proxy.Conceal(c.env), c.network.proxy.Conceal(c.args)
	if relay := c.streams.relay; relay != nil {
		l.terminal, l.foreground = true, relay.Foreground
	}
	if err := c.launch(l); err != nil {
		return nil, err
	}
	c.streams.start()
	c.signals.forwardTo(c)
	return c, nil
}

// launch gets the command running, in a second sandbox if the first would not do.
func (c *call) launch(l *layout) error {
	err := c.attempt(l, c.cmd.Pool, c.cmd.Warn)
	var failure *script.Failure
	switch {
	case errors.Is(err, launch.ErrDead) && c.cmd.Pool != nil:
		err = c.attempt(l, nil, nil)
	case errors.Is(err, unix.ENOEXEC) && c.cmd.AllowExec == nil && isShellScript(absolute(c.sandbox.view.Dir, c.program)):
		c.program, c.args = "/bin/sh", slices.Concat([]string{"sh", c.program}, c.args[1:])
		err = c.attempt(l, nil, nil)
	}
	if errors.As(err, &failure) && c.sandbox != nil {
		return c.startError(failure)
	}
	return err
}

func (c *call) attempt(l *layout, pool *Pool, warn func(string)) (err error) {
	s, lease, err := pool.take(l)
	if err != nil {
		return err
	}
	c.sandbox, c.lease = s, lease
	s.describe(&c.report)
	if warn != nil {
		for _, line := range s.warnings(l.require, c.cmd.adviser()) {
			warn(line)
		}
	}
	if err = c.exec(); err != nil {
		s.init.Kill()
		c.streams.closeTerminal()
		s.discard()
		lease.finish()
		return err
	}
	c.network.publish(s)
	return nil
}

func (c *call) exec() error {
	s := c.sandbox
	if err := c.network.enter(s); err != nil {
		return err
	}
	if reason := c.network.undiverted; reason != nil {
		c.report.Missing[missingDirectTCP] = reason.Error()
	}
	dir, moved := s.places(c.env)
	if s.view.Unshared != "" {
		c.program = absolute(s.view.Unshared, c.program)
	}
	if err := c.streams.shieldStdin(s.view); err != nil {
		return err
	}
	command := &launch.Command{
		Path:        c.program,
		Args:        c.args,
		Env:         environ.Compact(slices.Concat(c.env, moved, c.network.env(c.env))),
		Dir:         dir,
		Files:       slices.Clone(c.streams.files),
		Descriptors: c.limits.Descriptors,
		Timeout:     c.limits.Timeout,
	}
	for _, redirect := range c.cmd.Redirects {
		command.Redirects = append(command.Redirects, launch.Redirect(redirect))
	}
	if c.cmd.Seccomp != nil {
		command.Filters = [][]byte{c.cmd.Seccomp}
	}
	c.signals.awaitCaught()
	if relay := c.streams.relay; relay != nil {
		master, slave := s.endpoints[0], s.endpoints[1]
		s.endpoints = s.endpoints[2:]
		defer kernel.CloseAll(slave)
		for number, fd := range command.Files {
			if fd == ownTerminal {
				command.Files[number] = slave
			}
		}
		if err := relay.Start(master, c.streams.screen, s.init); err != nil {
			return fmt.Errorf("relay the terminal: %w", err)
		}
		c.streams.relaying = true
	}

	c.beginWorkspace()
	// Armed first, because opening a redirection can block for ever.
	c.started = time.Now()
	c.arm()
	err := s.init.Exec(command)
	if err != nil {
		c.disarm()
		if cause := c.endedBy(); cause != nil {
			return cause
		}
		return s.blameMemory(err)
	}
	return nil
}

func (c *call) arm() {
	ctx := c.cmd.ctx
	stopWatching := context.AfterFunc(ctx, func() { c.end(ctx.Err()) })
	c.disarm = func() { stopWatching() }
	if c.limits.Timeout > 0 {
		timer := time.AfterFunc(c.limits.Timeout, func() { c.end(ErrTimeout) })
		c.disarm = func() { stopWatching(); timer.Stop() }
	}
}

// end kills the command and all its descendants. The first cause stands.
func (c *call) end(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cause == nil {
		c.cause = cause
	}
	c.sandbox.init.Kill()
}

func (c *call) endedBy() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cause
}

func (c *call) signal(signal os.Signal) error {
	return c.sandbox.init.Request(signalTarget(signal), signal.(unix.Signal))
}
