package nsjail

import (
	"cmp"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/nsjail/internal/child"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// supervise follows the command to its end, and sets the report and the error.
func (c *call) supervise() {
	s := c.sandbox
	exit, reported := c.awaitExit()
	elapsed := time.Since(c.started)
	c.report.DurationMs = milliseconds(elapsed)
	if timeout := c.limits.Timeout; timeout > 0 && elapsed >= timeout && exit.Number == uint64(unix.SIGKILL) {
		c.end(ErrTimeout) // init's timer was first
	}
	c.disarm()
	c.signals.stop()
	c.extending.Lock()
	c.over = true
	c.extending.Unlock()
	c.network.close()
	if reported && c.endedBy() == nil && s.stage == nil {
		// Only init itself is left, and the kernel is slow to dismantle its
		// namespaces.
		defer c.lease.soon(func() {
			s.init.Release()
			c.lease.finish()
		})
	} else {
		s.init.Release()
		defer c.lease.finish()
	}
	if !reported {
		c.tidyForInit()
	}
	hitProcessLimit := c.recordExit(exit)
	hostErr := s.removeFromHost()
	c.finishExtensions()
	if cause := c.endedBy(); cause == ErrTimeout || cause != nil && cause == c.cmd.ctx.Err() {
		c.streams.deliverOrDrop()
	} else {
		c.streams.deliver(c.report.ExitCode != 0 || cause != nil)
	}
	c.part()
	streamErr := c.streams.close()
	c.reportWorkspace(exit.Text)

	cause := c.endedBy()
	c.report.TimedOut = cause == ErrTimeout
	if cause == nil && c.report.ExitCode != 0 {
		cause = &ExitError{&c.report}
	}
	c.err = cmp.Or(hostErr, cause, streamErr)
	c.explain(cause, hitProcessLimit, exit.Attempts)
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// awaitExit handles init's messages until the command has ended. If init was
// killed and could not report, the command counts as killed.
func (c *call) awaitExit() (exit plan.Message, reported bool) {
	for {
		message, err := c.sandbox.init.Next()
		if err != nil {
			return plan.Message{Number: uint64(unix.SIGKILL)}, false
		}
		switch message.Kind {
		case plan.Exited:
			return message, true
		case plan.Stopped:
			c.streams.relay.Stopped(unix.Signal(message.Number))
		case plan.MovedAside:
			c.flagMovedAside(message.Text)
		case plan.Reguarded:
			if c.run == nil || !c.run.Replaced(message.Text) {
				c.flag(message.Text, "was replaced from outside during the run and is guarded again; it was open to the command for a moment")
			}
		case plan.GuardLost:
			c.flag(message.Text, "was replaced from outside and could not be guarded again, so the run was ended; check its content and its hard links")
		default:
		}
	}
}

// tidyForInit does what an init that was killed left undone.
func (c *call) tidyForInit() {
	s := c.sandbox
	if s.leaf != nil {
		_ = s.leaf.Kill()
	}
	if s.scratch != "" {
		_ = hostpath.RemoveAll(s.scratch)
	}
	if !s.has(Namespaces) {
		c.streams.abandon() // survivors may hold the pipes for ever
	}
	for _, name := range s.view.Survey.Redirects {
		if s.stage == nil && child.MoveAside(name) {
			c.flagMovedAside(name)
		}
	}
}

func (c *call) recordExit(exit plan.Message) (hitProcessLimit bool) {
	status := unix.WaitStatus(exit.Number)
	c.report.ExitCode = status.ExitStatus()
	if status.Signaled() {
		c.report.Signal = new(kernel.SignalName(status.Signal()))
	}
	usage := Usage{CPUMs: float64(exit.CPUMicros) / 1000, MaxRSSBytes: exit.MaxRSSBytes}
	if leaf := c.sandbox.leaf; leaf != nil {
		stats := leaf.Stats()
		usage.CPUMs = max(usage.CPUMs, milliseconds(stats.CPU))
		usage.MaxRSSBytes = max(usage.MaxRSSBytes, stats.PeakMemoryBytes)
		c.report.OOMKilled = stats.OOMKilled || status.Signal() == unix.SIGKILL && leaf.RanOutOfMemory()
		hitProcessLimit = stats.HitProcessLimit
	}
	c.report.Usage = usage
	return hitProcessLimit
}
