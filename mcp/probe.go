package mcp

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/profiles"
)

// startProbe probes while the first client connects. Call the result to wait.
func (s *Server) startProbe() (wait func()) {
	wait = func() { _, _ = s.probe() }
	go wait()
	return wait
}

// probeSandbox learns what this host enforces, and warns if it has no namespaces.
func (s *Server) probeSandbox() (*nsjail.Report, error) {
	report, err := runTrial(s.current.Load().guard.Policy())
	if err != nil {
		s.warn("a trial sandbox failed, and calls may too: " + err.Error() + "; see spawnguard doctor")
		return nil, err
	}
	if reason, missing := report.Missing[string(nsjail.Namespaces)]; missing {
		names := slices.Sorted(maps.Keys(report.Missing))
		s.warn(fmt.Sprintf("running without user namespaces (%s); missing: %s; see spawnguard doctor", reason, strings.Join(names, ", ")))
	}
	return report, nil
}

// runTrial runs true as the policy's commands would run, since what a host lacks
// depends on what they may do.
func runTrial(policy *profiles.Policy) (*nsjail.Report, error) {
	path, err := profiles.SystemProgram("true")
	if err != nil {
		return nil, err
	}
	trial := profiles.Command{Program: path}
	writes := func(name string) bool { return policy.Commands[name].Effect == profiles.Write }
	if len(policy.CommandPatterns) > 0 || slices.ContainsFunc(policy.CommandNames(), writes) {
		trial.Effect = profiles.Write
	}
	cmd := nsjail.Command(context.Background(), path)
	if cmd.Spec, err = policy.Spec(trial, ""); err != nil {
		return nil, err
	}
	err = cmd.Run()
	return cmd.Report(), err
}
