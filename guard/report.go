package guard

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/profiles"
)

// unstartedReport stands for a command that never got to run.
func unstartedReport(exitCode int) *nsjail.Report {
	return &nsjail.Report{ExitCode: exitCode, Layers: []nsjail.Layer{}, Missing: map[string]string{}, Denials: []nsjail.Denial{}}
}

// merge returns the last report, with what the earlier one adds to it.
func merge(earlier, last *nsjail.Report) *nsjail.Report {
	if earlier == nil {
		return last
	}
	merged := *last
	merged.OOMKilled = earlier.OOMKilled || last.OOMKilled
	merged.Usage.CPUMs += earlier.Usage.CPUMs
	merged.Usage.MaxRSSBytes = max(earlier.Usage.MaxRSSBytes, last.Usage.MaxRSSBytes)
	merged.Denials = append(slices.Clip(earlier.Denials), last.Denials...)
	merged.Destinations = slices.Concat(earlier.Destinations, last.Destinations)
	merged.Missing = map[string]string{}
	maps.Copy(merged.Missing, earlier.Missing)
	maps.Copy(merged.Missing, last.Missing)
	if len(last.Layers) == 0 { // it did not start
		merged.Layers = earlier.Layers
	}
	return &merged
}

// explain adds notes on the limits that are kept here, not by the runner.
func (x *execution) explain(decision *Decision, stopped error) {
	longer, more := `choose a larger "profile" in the policy or the registration`, ""
	switch x.policy.Source {
	case profiles.ShellServer:
		longer, more = "pass a larger timeout, up to MCP_SHELL_MAX_TIMEOUT_SECONDS", "raise MCP_SHELL_OUTPUT_LIMIT_BYTES"
	case profiles.MacShell:
		longer, more = `raise "timeoutMs" in the configuration`, `raise "maxOutputBytes" in the configuration`
	}
	more = cmp.Or(more, longer)
	if x.request.Timeout == decision.Limits.Timeout && x.policy.MaxTimeout == 0 {
		longer = "ask for a longer timeout in the call"
	}
	note := func(target, hint string, args ...any) {
		x.notes = append(x.notes, nsjail.Denial{Kind: nsjail.DeniedLimit, Target: target, Hint: fmt.Sprintf(hint, args...)})
	}
	switch {
	case errors.Is(stopped, nsjail.ErrTimeout):
		note("timeout", "the limit is %v; %s", decision.Limits.Timeout, longer)
	case errors.Is(stopped, nsjail.ErrStdoutLimit):
		note("stdout", "the limit is %d bytes; print less, or %s", decision.Limits.StdoutBytes, more)
	case errors.Is(stopped, nsjail.ErrStderrLimit):
		note("stderr", "the limit is %d bytes; print less, or %s", decision.Limits.StderrBytes, more)
	}
	if first := &decision.Stages[0]; first.Spec.Dir == "" && first.Rule.Effect == profiles.Write {
		x.notes = append(x.notes, nsjail.Denial{
			Kind: nsjail.DeniedWrite, Target: "the working directory",
			Hint: "there are no roots, so this ran in an empty directory that is not kept; choose a directory and " + x.policy.HowToAddRoot(),
		})
	}
}
