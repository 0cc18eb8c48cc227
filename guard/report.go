package guard

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spawnguard/spawnguard/internal/denial"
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

// remedy says how to raise a limit that is kept here, not by the runner.
func (g *Guard) remedy(request *Request, decision *Decision, access denial.Access, limit func(nsjail.Limits) int64) string {
	// The first step with the tightest limit is the one that set it.
	step := decision.Stages[slices.IndexFunc(decision.Stages, func(s Step) bool { return limit(s.Spec.PreferredLimits) == limit(decision.Limits) })]
	granted, _ := g.policy.Limits(step.Rule)
	switch {
	case access == denial.Time && request.Timeout == decision.Limits.Timeout && g.policy.MaxTimeout == 0:
		return "ask for a longer timeout in the call"
	case access == denial.Time && request.Background && (g.options.BackgroundTimeout == decision.Limits.Timeout || g.options.BackgroundTimeout == 0):
		return "start the server with a longer --job-timeout"
	case step.advise == nil, g.habits.Registers && step.Rule.Profile != "", limit(granted) != limit(decision.Limits) && g.policy.MaxTimeout == 0:
		return "register it with a wider profile"
	}
	return step.advise(nsjail.Want{Access: access})
}

func timeoutOf(l nsjail.Limits) int64 { return int64(l.Timeout) }

func (g *Guard) sayWhatWasLowered(request *Request, decision *Decision) {
	if request.Lowered == nil {
		return
	}
	if most := decision.Limits.Timeout; most > 0 && request.Timeout > most {
		request.Lowered(fmt.Sprintf("the timeout was lowered to the limit, %d ms; for more, %s", most.Milliseconds(), g.remedy(request, decision, denial.Time, timeoutOf)))
	}
	if most := decision.Limits.Descriptors; most > 0 && request.Descriptors > most {
		remedy := g.remedy(request, decision, denial.Descriptors, func(l nsjail.Limits) int64 { return int64(l.Descriptors) })
		request.Lowered(fmt.Sprintf("the budget of open files was lowered to the limit, %d; for more, %s", most, remedy))
	}
}

// explain adds notes on the limits that stopped a request.
func (x *execution) explain(decision *Decision, stopped error) {
	remedy := func(access denial.Access, limit func(nsjail.Limits) int64) string {
		return x.remedy(x.request, decision, access, limit)
	}
	note := func(target, hint string, args ...any) {
		x.notes = append(x.notes, nsjail.Denial{Kind: nsjail.DeniedLimit, Target: target, Hint: fmt.Sprintf(hint, args...)})
	}
	switch {
	case errors.Is(stopped, nsjail.ErrTimeout):
		note("timeout", "the limit is %v; %s", decision.Limits.Timeout, remedy(denial.Time, timeoutOf))
	case errors.Is(stopped, nsjail.ErrStdoutLimit):
		note("stdout", "the limit is %d bytes; print less, or %s", decision.Limits.StdoutBytes, remedy(denial.Output, func(l nsjail.Limits) int64 { return l.StdoutBytes }))
	case errors.Is(stopped, nsjail.ErrStderrLimit):
		note("stderr", "the limit is %d bytes; print less, or %s", decision.Limits.StderrBytes, remedy(denial.Output, func(l nsjail.Limits) int64 { return l.StderrBytes }))
	}
	if first := &decision.Stages[0]; first.Spec.Dir == "" && first.Rule.Effect == profiles.Write {
		x.notes = append(x.notes, nsjail.Denial{
			Kind: nsjail.DeniedWrite, Target: "the working directory",
			Hint: "there are no roots, so this ran in an empty directory that is not kept; choose a directory and " + x.policy.HowToAddRoot(),
		})
	}
}
