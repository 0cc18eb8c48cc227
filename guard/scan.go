package guard

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/sibling"
	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/profiles"
)

const scannerName = "spawnguard-scan"

// A ScanRequest asks for a file or directory to be scanned for shell injection.
// The fields after Path mean what spawnguard-scan's flags do.
type ScanRequest struct {
	// Tool names the caller in the journal.
	Tool string
	// Path must be inside the roots. A relative one starts at the first.
	Path               string
	Ignore             []string
	SeverityFloor      string
	ReachableOnly, All bool
	MaxFileSize        int64
}

// Scan runs spawnguard-scan, which must be beside the calling program,
// in a sandbox where it can read the roots and change nothing. It is recorded
// like any request. The result is the scanner's JSON report, with absolute paths.
func (g *Guard) Scan(ctx context.Context, scan ScanRequest) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	request := Request{Tool: scan.Tool, Stdout: &stdout, Stderr: &stderr}
	step, err := g.scanStep(scan)
	request.Commands = []Command{step.Command}
	decision := &Decision{Stages: []Step{step}, Limits: step.Spec.PreferredLimits}
	var leave func()
	if err == nil {
		leave, err = g.admit(ctx, &request, decision)
	}
	if err != nil {
		return nil, g.recordRefusal(&request, request.Commands, err)
	}
	defer leave()

	result := &Result{Limits: decision.Limits}
	switch err := g.execute(ctx, &request, decision, result, ""); {
	case errors.Is(err, nsjail.ErrTimeout), isOverflow(err):
		return nil, fmt.Errorf("the scan was stopped: %w; scan a smaller directory, or raise the severity floor", err)
	case err != nil:
		return nil, err
	case result.Report.Signal != nil:
		return nil, fmt.Errorf("%s was ended by %s; scan a smaller directory", scannerName, *result.Report.Signal)
	case stdout.Len() == 0:
		first, _, _ := strings.Cut(stderr.String(), "\n")
		return nil, fmt.Errorf("the scan failed with status %d: %s", result.Report.ExitCode, strings.TrimPrefix(first, scannerName+": "))
	}
	return stdout.Bytes(), nil
}

// scanStep decides a scan. The step has its Command even beside an error.
func (g *Guard) scanStep(scan ScanRequest) (Step, error) {
	args := []string{"scan", "--format=json", "--absolute-paths", "--severity-floor=" + cmp.Or(scan.SeverityFloor, "LOW")}
	if scan.ReachableOnly {
		args = append(args, "--reachable-only")
	}
	if scan.All {
		args = append(args, "--all")
	}
	if scan.MaxFileSize != 0 {
		args = append(args, fmt.Sprint("--max-file-size=", scan.MaxFileSize))
	}
	for _, glob := range scan.Ignore {
		args = append(args, "--ignore="+glob)
	}
	step := Step{
		Command: Command{Program: scannerName, Args: append(args, "--", scan.Path)},
		Rule:    profiles.Command{Name: scannerName, Program: scannerName, Effect: profiles.Read},
	}
	if err := step.Command.check(true); err != nil {
		return step, err
	}
	real, err := g.readable(scan.Path)
	if err != nil {
		return step, err
	}
	step.Command.Args[len(step.Command.Args)-1] = real
	if step.Path, err = sibling.Find(scannerName); err != nil {
		return step, fmt.Errorf("program %w: %w", nsjail.ErrNotFound, err)
	}
	step.Path = hostpath.Real(step.Path)
	grant := g.policy.Grant(step.Rule)
	granted, err := g.resolve(grant, step.Rule, g.defaultDir)
	if err != nil {
		return step, err
	}
	// Of what the policy grants its commands, the scanner gets only sight of the files.
	step.Spec = nsjail.Spec{
		Dir: granted.Dir, NamedOnly: true, Hidden: granted.Hidden,
		ReadOnly:   append(slices.DeleteFunc(slices.Concat(g.policy.Roots, grant.ReadOnly, grant.Writable), func(path string) bool { return !hostpath.Exists(path) }), step.Path),
		SearchPath: []string{}, Env: []string{}, AllowExec: []string{}, AllowExecBestEffort: true,
		PreferredLimits: nsjail.Limits{
			Timeout: 5 * time.Minute, StdoutBytes: 64 << 20, StderrBytes: 1 << 20, Descriptors: 1024, MemoryBytes: 2 << 30,
		},
	}
	return step, nil
}
