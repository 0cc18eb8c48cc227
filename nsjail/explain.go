package nsjail

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/denials"
)

// explain adds to the report what the sandbox denied a command that has ended,
// with cause if it failed. The last of its messages are in c.streams.tail.
func (c *call) explain(cause error, hitProcessLimit bool) {
	deny := func(kind DenialKind, target, hint string) {
		c.report.Denials = append(c.report.Denials, Denial{Kind: kind, Target: target, Hint: hint})
	}
	if proxy := c.network.proxy; proxy != nil {
		for _, d := range proxy.Destinations() {
			c.report.Destinations = append(c.report.Destinations, Destination{d.Address, d.Allowed, d.Requests})
			if !d.Allowed {
				deny(DeniedHost, d.Address, d.Hint)
			}
		}
	}
	const wider = `a wider --profile (policy key "profile")`
	switch {
	case errors.Is(cause, ErrTimeout):
		deny(DeniedLimit, "timeout", fmt.Sprintf("timed out after %v; raise --timeout, or choose %s", c.limits.Timeout, wider))
	case errors.Is(cause, ErrStdoutLimit):
		deny(DeniedLimit, "stdout", fmt.Sprintf("passed its limit of %d bytes; choose %s", c.limits.StdoutBytes, wider))
	case errors.Is(cause, ErrStderrLimit):
		deny(DeniedLimit, "stderr", fmt.Sprintf("passed its limit of %d bytes; choose %s", c.limits.StderrBytes, wider))
	case c.report.OOMKilled:
		deny(DeniedLimit, "memory", "ran out; raise --memory, or choose "+wider)
	case cause != nil && hitProcessLimit:
		deny(DeniedLimit, "pids", fmt.Sprintf("reached its limit of %d; raise --pids, or choose %s", c.limits.Processes, wider))
	}
	if errors.As(cause, new(*ExitError)) || errors.Is(cause, ErrTimeout) {
		c.guessDenials()
	}
}

// guessDenials adds what the command's messages suggest, where the cause is not
// known already.
func (c *call) guessDenials() {
	searchPath, _ := lookupEnv(c.env, "PATH")
	facts := denials.Facts{
		Output:        string(c.streams.tail),
		Args:          c.args,
		Path:          filepath.SplitList(searchPath),
		View:          c.sandbox.view,
		Namespaces:    c.sandbox.has(Namespaces),
		Staged:        c.sandbox.stage != nil,
		AsRoot:        unix.Geteuid() == 0 && (c.cmd.User == nil || c.cmd.User.UID == 0),
		DefaultFilter: c.cmd.Seccomp == nil,
		Descriptors:   c.limits.Descriptors,
		BadCall:       c.report.Signal != nil && *c.report.Signal == "SIGSYS" || c.report.ExitCode == 128+int(unix.SIGSYS),
	}
	if c.cmd.HostNetwork {
		facts.Network = denials.HostNetwork
	} else if len(c.report.Destinations) > 0 {
		facts.Network = denials.UsedProxy
	} else if c.network.proxy != nil {
		facts.Network = denials.IgnoredProxy
	}
	for _, d := range denials.Guess(facts) {
		if !slices.ContainsFunc(c.report.Denials, func(known Denial) bool { return known.Target == d.Target }) {
			c.report.Denials = append(c.report.Denials, Denial{DenialKind(d.Kind), d.Target, d.Hint, true})
		}
	}
}
