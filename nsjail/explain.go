package nsjail

import (
	"errors"
	"fmt"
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
	const raise = "; a larger --profile (profile in a policy) allows more"
	switch {
	case errors.Is(cause, ErrTimeout):
		deny(DeniedLimit, "timeout", fmt.Sprintf("timed out after %v; raise --timeout", c.limits.Timeout)+raise)
	case errors.Is(cause, ErrStdoutLimit):
		deny(DeniedLimit, "stdout", fmt.Sprintf("passed its limit of %d bytes", c.limits.StdoutBytes)+raise)
	case errors.Is(cause, ErrStderrLimit):
		deny(DeniedLimit, "stderr", fmt.Sprintf("passed its limit of %d bytes", c.limits.StderrBytes)+raise)
	case c.report.OOMKilled:
		deny(DeniedLimit, "memory", "ran out; raise --memory"+raise)
	case cause != nil && hitProcessLimit:
		deny(DeniedLimit, "pids", fmt.Sprintf("reached its limit of %d; raise --pids", c.limits.Processes)+raise)
	}
}
