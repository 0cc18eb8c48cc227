package scan

import (
	"cmp"
	"slices"

	"github.com/spawnguard/spawnguard/audit/scan/internal/flow"
	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
	"github.com/spawnguard/spawnguard/audit/scan/report"
)

// maxPathSteps is how much of a path is reported: its two ends.
const maxPathSteps = 40

// describe places findings in their files, drops those that a pragma covers, and
// sorts the rest.
func describe(found []flow.Finding, sources map[*ir.File]*source) []report.Finding {
	locate := func(n *ir.Node) report.Location { return sources[n.In.File].locate(n.Pos) }
	silenced := func(n *ir.Node) bool {
		s := sources[n.In.File]
		return s.ignoreFile || s.ignoredLines[locate(n).Line]
	}
	findings := []report.Finding{}
	for _, f := range found {
		if silenced(f.Call) || silenced(f.Sink) {
			continue
		}
		rule := report.RuleOf(f.Rule)
		finding := report.Finding{
			ID: rule.ID, Severity: f.Severity, Note: f.Note, Location: locate(f.Call),
			SuggestedFix: fixFor(rule, f.Call.In.File.Language), Reachable: f.Path != nil,
		}
		finding.Snippet, finding.Excerpt = sources[f.Call.In.File].quote(f.Call.Pos)
		if f.Sink != f.Call {
			finding.Sink = new(locate(f.Sink))
		}
		if len(f.Path) > maxPathSteps {
			f.Path = slices.Delete(f.Path, maxPathSteps/2, len(f.Path)-maxPathSteps/2)
		}
		for _, step := range f.Path {
			finding.Path = append(finding.Path, report.Step{Location: locate(step.At), Message: shorten(step.Message)})
		}
		finding.Path = slices.Compact(finding.Path)
		findings = append(findings, finding)
	}
	slices.SortStableFunc(findings, func(a, b report.Finding) int {
		return cmp.Or(cmp.Compare(b.Severity.Rank(), a.Severity.Rank()), cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line),
			cmp.Compare(a.Column, b.Column), cmp.Compare(a.ID, b.ID), cmp.Compare(min(len(b.Path), 1), min(len(a.Path), 1)))
	})
	// A wrapper with two ways to run its command has its caller reported once.
	return slices.CompactFunc(findings, func(a, b report.Finding) bool { return a.ID == b.ID && a.Location == b.Location })
}

func fixFor(rule report.Rule, language ir.Language) string {
	if language == ir.Python && (rule.ID == report.ExecTemplate || rule.ID == report.ExecDynamic) {
		return "Pass a list of arguments to subprocess.run without shell=True, or put each value through shlex.quote."
	}
	return rule.Fix
}
