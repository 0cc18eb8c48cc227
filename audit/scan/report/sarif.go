package report

import (
	"fmt"
	"net/url"
	"path"
	"strings"

	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

	"github.com/spawnguard/spawnguard/internal/version"
)

func toSARIF(result Result) *sarif.Report {
	// Code scanning services match a tool's runs by this name.
	driver := sarif.NewToolComponent().WithName("mcp-shellguard-audit").WithFullName("spawnguard-scan").WithVersion(version.Number)
	run := sarif.NewRun().WithTool(sarif.NewTool().WithDriver(driver)).WithColumnKind("utf16CodeUnits")
	ruleIndex, occurrences := map[string]int{}, map[string]int{}
	for _, f := range result.Findings {
		if _, listed := ruleIndex[f.ID]; !listed {
			ruleIndex[f.ID] = len(driver.Rules)
			driver.AddRule(sarifRule(f))
		}
		f.Line = max(f.Line, 1)
		location := sarifLocation(f.Location)
		location.PhysicalLocation.Region.WithSnippet(sarif.NewArtifactContent().WithText(f.Snippet))
		entry := sarif.NewRuleResult(f.ID).WithRuleIndex(ruleIndex[f.ID]).WithLevel(sarifLevel(f.Severity)).
			WithMessage(sarifMessage(strings.TrimSpace(f.ID + ": " + f.SuggestedFix + " " + f.Note))).AddLocation(location).
			WithProperties(sarif.NewPropertyBag().Add("severity", f.Severity).Add("reachable", f.Reachable))

		hash := f.fingerprint()
		occurrences[hash]++
		entry.PartialFingerprints = map[string]string{fingerprintName: fmt.Sprintf("%s:%d", hash, occurrences[hash])}

		if f.Sink != nil {
			entry.AddRelatedLocation(sarifLocation(*f.Sink).WithMessage(sarifMessage("The command runs here.")))
		}
		if len(f.Path) > 0 {
			thread := sarif.NewThreadFlow()
			for _, step := range f.Path {
				thread.AddLocation(sarif.NewThreadFlowLocation().WithLocation(sarifLocation(step.Location).WithMessage(sarifMessage(step.Message))))
			}
			entry.AddCodeFlow(sarif.NewCodeFlow().AddThreadFlow(thread))
		}
		run.Results = append(run.Results, entry)
	}
	invocation := sarif.NewInvocation().WithExecutionSuccessful(len(result.Errors) == 0)
	notify := func(level string, problems []Problem) {
		for _, p := range problems {
			invocation.AddToolExecutionNotification(sarif.NewNotification().WithLevel(level).
				WithMessage(sarifMessage(p.Message)).AddLocation(sarifLocation(Location{File: p.File})))
		}
	}
	notify("error", result.Errors)
	notify("warning", result.Skipped)
	return sarif.NewReport().AddRun(run.AddInvocation(invocation))
}

// sarifRule describes the rule of its worst finding. GitHub grades alerts by their
// rule's score, so that follows the finding.
func sarifRule(f Finding) *sarif.ReportingDescriptor {
	rule := RuleOf(f.ID)
	plain := func(text string) *sarif.MultiformatMessageString {
		return sarif.NewMultiformatMessageString().WithText(text)
	}
	help := plain(strings.TrimSpace(rule.Summary + ". " + rule.Fix))
	described := sarif.NewReportingDescriptor().WithID(f.ID).WithName(f.ID).
		WithShortDescription(plain(rule.Summary)).WithFullDescription(help).WithHelp(help)
	if rule.CWE != 0 {
		described.WithHelpURI(fmt.Sprintf("https://cwe.mitre.org/data/definitions/%d.html", rule.CWE))
		score := map[Severity]string{Critical: "9.5", High: "8.0", Medium: "5.5", Low: "2.0"}[f.Severity]
		described.WithProperties(sarif.NewPropertyBag().AddTag("security").Add("security-severity", score))
	}
	return described
}

func sarifLevel(severity Severity) string {
	switch severity {
	case Critical, High:
		return "error"
	case Medium:
		return "warning"
	default:
		return "note"
	}
}

// sarifMessage escapes what SARIF would read as a link or a placeholder.
func sarifMessage(text string) *sarif.Message {
	return sarif.NewTextMessage(strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`, "{", "{{", "}", "}}").Replace(text))
}

func sarifLocation(l Location) *sarif.Location {
	uri := url.URL{Path: l.File}
	if path.IsAbs(l.File) {
		uri.Scheme = "file"
	}
	physical := sarif.NewPhysicalLocation().WithArtifactLocation(sarif.NewSimpleArtifactLocation(uri.String()))
	if l != (Location{File: l.File}) {
		physical.WithRegion(sarif.NewRegion().WithStartLine(max(l.Line, 1)).WithStartColumn(max(l.Column, 0) + 1))
	}
	return sarif.NewLocation().WithPhysicalLocation(physical)
}
