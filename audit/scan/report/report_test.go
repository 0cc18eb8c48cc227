package report_test

import (
	"encoding/json"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

	"github.com/spawnguard/spawnguard/audit/scan/report"
)

func sample() report.Result {
	sink := report.Location{File: "src/run.js", Line: 2, Column: 2}
	return report.Result{
		Findings: []report.Finding{{
			ID: report.ExecDynamic, Severity: report.Critical, Location: report.Location{File: "src/a.js", Line: 7, Column: 8},
			Snippet: "\t\t'世界'; run(x);", SuggestedFix: "Do not.", Reachable: true, Sink: &sink,
			Path: []report.Step{{Location: report.Location{File: "src/a.js", Line: 5}, Message: "x comes from the tool call"}, {Location: sink, Message: "reaches exec"}},
		}, {
			ID: report.MissingTimeout, Severity: report.Low, Location: sink, Snippet: "  exec(c)", SuggestedFix: "Set timeout.", Note: "Why.",
		}},
		Summary: report.Summary{FilesScanned: 2},
		Errors:  []report.Problem{{File: "b.js", Message: "syntax error"}},
		Skipped: []report.Problem{{File: "c.js", Message: "too large"}},
	}
}

func written(t *testing.T, result report.Result, format report.Format) string {
	t.Helper()
	var out strings.Builder
	if err := report.Write(&out, result, format); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func validSARIF(t *testing.T, result report.Result) *sarif.Run {
	t.Helper()
	log, err := sarif.FromString(written(t, result, report.SARIF))
	if err == nil {
		err = log.Validate()
	}
	if err != nil {
		t.Fatal(err)
	}
	return log.Runs[0]
}

func TestText(t *testing.T) {
	const want = `src/a.js:7:9: CRITICAL A shell runs a command that is built at run time [exec_dynamic_string]
    7 | '世界'; run(x);
      |         ^
  reachable from a tool's arguments:
    src/a.js:5:1 x comes from the tool call
    src/run.js:2:3 reaches exec
  fix: Do not.

src/run.js:2:3: LOW The child process may run for ever [missing_timeout]
    2 | exec(c)
      | ^
  note: Why.
  fix: Set timeout.

c.js: skipped: too large
b.js: error: syntax error
2 findings in 2 files: 1 critical, 0 high, 0 medium, 1 low; 1 reachable from a tool's arguments.
`
	if got := written(t, sample(), report.Text); got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestSARIF(t *testing.T) {
	if run := validSARIF(t, report.Result{}); run.Results == nil {
		t.Error("a clean run must have an empty list of results")
	}
	run := validSARIF(t, sample())
	first, region := run.Results[0], run.Results[0].Locations[0].PhysicalLocation.Region
	steps := first.CodeFlows[0].ThreadFlows[0].Locations
	got := []any{
		*run.Tool.Driver.Name, len(run.Tool.Driver.Rules), first.Level, run.Results[1].Level, *first.Message.Text, *region.StartLine, *region.StartColumn,
		len(steps), *steps[1].Location.PhysicalLocation.ArtifactLocation.URI, len(run.Results[1].CodeFlows), len(run.Invocations[0].ToolExecutionNotifications),
	}
	if want := []any{"mcp-shellguard-audit", 2, "error", "note", "exec_dynamic_string: Do not.", 7, 9, 2, "src/run.js", 0, 2}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestSARIFRules(t *testing.T) {
	demoted := sample()
	demoted.Findings[0].Severity = report.Medium
	for score, result := range map[string]report.Result{"9.5": sample(), "5.5": demoted} {
		rule := validSARIF(t, result).Tool.Driver.Rules[0]
		if got := rule.Properties.Properties["security-severity"]; got != score || !strings.Contains(*rule.Help.Text, "without a shell") {
			t.Errorf("score %v, want %s; help %q", got, score, *rule.Help.Text)
		}
	}
}

func TestFingerprints(t *testing.T) {
	moved := sample()
	moved.Findings[0].Line, moved.Findings[0].Column, moved.Findings[0].Snippet = 90, 7, "'世界';  run(x);"
	moved.Findings[1] = moved.Findings[0]
	results := validSARIF(t, moved).Results
	original := validSARIF(t, sample()).Results[0].PartialFingerprints
	// Alerts are matched by this value, so a release must not change it.
	if want := map[string]string{"spawnguard/v1": "41c16c7ef17d3eff68090e920bd18119:1"}; !reflect.DeepEqual(original, want) {
		t.Errorf("got %v, want %v", original, want)
	}
	if !reflect.DeepEqual(results[0].PartialFingerprints, original) || reflect.DeepEqual(results[1].PartialFingerprints, original) {
		t.Errorf("a moved finding has %v and its twin %v", results[0].PartialFingerprints, results[1].PartialFingerprints)
	}
}

func TestSourceTextStaysText(t *testing.T) {
	const hostile = "a:b #?% `` ``` \x1b[2J\u009b\u202e\r\n# H <img src=x> [l](http://h) {0}"
	place := report.Location{File: hostile, Line: -1, Column: 1 << 40}
	result := report.Result{
		Findings: []report.Finding{{
			ID: hostile, Severity: hostile, Location: place, Snippet: hostile, SuggestedFix: hostile, Note: hostile,
			Reachable: true, Path: []report.Step{{Location: place, Message: hostile}},
		}},
		Errors: []report.Problem{{File: hostile, Message: hostile}}, Version: 1,
	}
	for _, format := range []report.Format{report.Text, report.Markdown, report.JSON, report.SARIF} {
		got := written(t, result, format)
		if strings.ContainsFunc(got, func(r rune) bool { return r != '\n' && !strconv.IsGraphic(r) }) || strings.Contains(got, "\n# H") {
			t.Errorf("%s lets control characters through:\n%q", format, got)
		}
	}
	for line := range strings.Lines(written(t, result, report.Markdown)) {
		for i, part := range strings.Split(line, "````") { // the odd parts are code spans
			if i%2 == 0 && !strings.HasPrefix(line, "    ") && (strings.Contains(part, " <img") || strings.Contains(part, " [l]") || strings.Contains(part, "http://")) {
				t.Errorf("markup in %q", line)
			}
		}
	}
	var decoded report.Result
	if err := json.Unmarshal([]byte(written(t, result, report.JSON)), &decoded); err != nil || !reflect.DeepEqual(decoded, result) {
		t.Errorf("JSON reads back as %+v, %v", decoded, err)
	}
	entry := validSARIF(t, result).Results[0]
	uri, err := url.Parse(*entry.Locations[0].PhysicalLocation.ArtifactLocation.URI)
	if err != nil || strings.TrimPrefix(uri.Path, "./") != hostile || !strings.Contains(*entry.Message.Text, `\[l\](http://h) {{0}}`) {
		t.Errorf("URI %v, %v; message %q", uri, err, *entry.Message.Text)
	}
}
