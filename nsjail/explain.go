package nsjail

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/denial"
	"github.com/spawnguard/spawnguard/internal/environ"
	"github.com/spawnguard/spawnguard/nsjail/internal/denials"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// explain adds to the report what the sandbox denied a command that has ended,
// with cause if it failed.
func (c *call) explain(cause error, hitProcessLimit bool, attempts plan.Attempts) {
	if proxy := c.network.proxy; proxy != nil {
		for _, d := range proxy.Destinations() {
			c.report.Destinations = append(c.report.Destinations, Destination{d.Address, d.Allowed, d.Requests})
			if d.Failure != nil && cause != nil {
				c.deny(Denial{Kind: DeniedHost, Target: d.Address}, "is allowed, but could not be reached: "+d.Failure.Error())
			}
		}
	}
	c.report.Denials = append(c.report.Denials, c.refusedHosts(c.cmd.adviser())...)
	limit := func(target string, more denial.Access, reason string, args ...any) {
		c.deny(Denial{Kind: DeniedLimit, Target: target, Want: Want{Access: more}}, fmt.Sprintf(reason, args...))
	}
	if c.streams.stalled.Load() {
		c.deny(Denial{Kind: DeniedLimit, Target: "output"}, "its reader had stopped reading, so the last of it was dropped")
	}
	switch {
	case errors.Is(cause, ErrTimeout):
		limit("timeout", denial.Time, "timed out after %v", c.limits.Timeout)
	case errors.Is(cause, ErrStdoutLimit):
		limit("stdout", denial.Output, "passed its limit of %d bytes", c.limits.StdoutBytes)
	case errors.Is(cause, ErrStderrLimit):
		limit("stderr", denial.Output, "passed its limit of %d bytes", c.limits.StderrBytes)
	case c.report.OOMKilled:
		limit("memory", denial.Memory, "ran out")
	case cause != nil && hitProcessLimit:
		limit("pids", denial.Processes, "reached its limit of %d", c.limits.Processes)
	}
	if output := c.streams.messages(); cause == nil && output != "" || errors.As(cause, new(*ExitError)) || errors.Is(cause, ErrTimeout) {
		facts := c.facts(output)
		facts.Succeeded, facts.Attempts = cause == nil, attempts
		facts.BadCall = c.report.Signal != nil && *c.report.Signal == "SIGSYS" || c.report.ExitCode == 128+int(unix.SIGSYS)
		c.report.Denials = withGuesses(c.report.Denials, facts, c.cmd.adviser())
	}
}

func (c *call) refusedHosts(advise denial.Adviser) (refused []Denial) {
	if c.network.proxy == nil {
		return nil
	}
	for _, d := range c.network.proxy.Destinations() {
		if !d.Allowed && !c.network.proxy.Allows(d.Want.Value) { // it may have been granted since
			refused = append(refused, Denial{Kind: DeniedHost, Target: d.Address, Want: d.Want, Hint: advise.Hint(d.Reason, d.Want)})
		}
	}
	return refused
}

func (c *call) facts(output string) denials.Facts {
	abi, _ := landlockABI()
	searchPath := environ.Get(c.env, "PATH")
	facts := denials.Facts{
		Output:        output,
		Env:           c.env,
		PinsFiles:     c.sandbox.has(Landlock) && abi < landlockRefer,
		Args:          c.args,
		Path:          filepath.SplitList(searchPath),
		View:          c.sandbox.view,
		Namespaces:    c.sandbox.has(Namespaces),
		Staged:        c.sandbox.stage != nil,
		AsRoot:        c.layout.runsAsRoot(),
		Nested:        c.cmd.Nested,
		DefaultFilter: c.cmd.Seccomp == nil,
		Descriptors:   c.limits.Descriptors,
	}
	switch proxy := c.network.proxy; {
	case c.cmd.HostNetwork:
		facts.Network = denials.HostNetwork
	case proxy != nil && c.network.undiverted == nil:
		facts.Network = denials.Diverted
	case proxy != nil && len(proxy.Destinations()) > 0:
		facts.Network = denials.UsedProxy
	case proxy != nil:
		facts.Network = denials.IgnoredProxy
	}
	return facts
}

// withGuesses adds what the command's messages suggest, where the cause is not
// known already.
func withGuesses(known []Denial, facts denials.Facts, advise denial.Adviser) []Denial {
	for _, d := range denials.Guess(facts) {
		if !slices.ContainsFunc(known, func(other Denial) bool { return other.Target == d.Target }) {
			known = append(known, Denial{Kind: DenialKind(d.Kind), Target: d.Target, Want: d.Want, Guess: true, Hint: advise.Hint(d.Reason, d.Want)})
		}
	}
	return known
}

func (c *call) deny(d Denial, reason string) {
	d.Hint = c.cmd.adviser().Hint(reason, d.Want)
	c.report.Denials = append(c.report.Denials, d)
}

func (c *Cmd) adviser() denial.Adviser {
	if c.Advise != nil {
		return c.Advise
	}
	return nameField
}

// nameField is the advice for a program that fills in the Spec itself.
func nameField(want Want) string {
	return map[denial.Access]string{
		denial.Read:        "add " + want.Value + " to Spec.ReadOnly",
		denial.Write:       "add " + want.Value + " to Spec.Writable",
		denial.Share:       "add " + want.Value + " to Spec.ReadOnly or Spec.Writable",
		denial.Unhide:      "take " + want.Value + " out of Spec.Hidden",
		denial.Socket:      "add " + want.Value + " to Spec.Sockets",
		denial.Device:      "add " + want.Value + " to Spec.Devices",
		denial.Execute:     "add " + want.Value + " to Spec.AllowExec",
		denial.Host:        "add " + cmp.Or(want.Value, "the host") + " to Spec.AllowHosts",
		denial.Variable:    "add " + want.Value + " to Spec.Env",
		denial.HostNetwork: "set Spec.HostNetwork",
		denial.User:        "set Spec.User to " + cmp.Or(want.Value, "the owner"),
		denial.Filter:      "set Spec.Seccomp",
		denial.Nested:      "set Spec.Nested",
		denial.Unstaged:    "clear Spec.Stage",
		denial.Accept:      "it is in the stage " + want.Value,
		denial.Fallback:    "listing layers in Spec.Require accepts this silently",
		denial.Time:        "raise Limits.Timeout",
		denial.Output:      "raise Limits.StdoutBytes or StderrBytes",
		denial.Descriptors: "raise Limits.Descriptors",
		denial.Memory:      "raise Limits.MemoryBytes",
		denial.Processes:   "raise Limits.Processes",
	}[want.Access]
}
