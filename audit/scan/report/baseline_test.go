package report_test

import (
	"bytes"
	"flag"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/spawnguard/spawnguard/audit/scan/report"
)

// Runs repeat, unless -rapid.seed is given.
func init() { _ = flag.Set("rapid.seed", "1") }

var anyFinding = rapid.Custom(func(t *rapid.T) report.Finding {
	return report.Finding{
		ID:        rapid.SampledFrom([]string{report.ExecDynamic, report.Eval}).Draw(t, "rule"),
		Severity:  rapid.SampledFrom([]report.Severity{report.Low, report.Critical}).Draw(t, "severity"),
		Location:  report.Location{File: rapid.SampledFrom([]string{"a.js", "b.js"}).Draw(t, "file"), Line: rapid.IntRange(1, 99).Draw(t, "line")},
		Snippet:   rapid.SampledFrom([]string{"run(a)", "run(b)"}).Draw(t, "text"),
		Reachable: rapid.Bool().Draw(t, "reachable"),
	}
})

func TestBaselineLeavesJustWhatWasAdded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		old, added := rapid.SliceOf(anyFinding).Draw(t, "old"), rapid.SliceOf(anyFinding).Draw(t, "added")
		moved := slices.Clone(old)
		for i := range moved {
			moved[i].Line += rapid.IntRange(0, 9).Draw(t, "shift")
			moved[i].Snippet, moved[i].Column = "\t "+moved[i].Snippet, 2
		}
		now := rapid.Permutation(slices.Concat(moved, added)).Draw(t, "order")
		got := report.Result{Findings: now}.Without(report.Result{Findings: old})
		if got.Summary.BySeverity != report.Count(added) || len(got.Findings) != len(added) || got.Summary.InBaseline != len(old) {
			t.Fatalf("got %+v", got)
		}
	})
}

func TestBaselineDoesNotCoverWhatGotWorse(t *testing.T) {
	one := func(severity report.Severity, reachable bool) report.Result {
		return report.Result{Findings: []report.Finding{{Severity: severity, Reachable: reachable}}}
	}
	for _, c := range []struct {
		now  report.Result
		left int
	}{{one(report.Critical, false), 1}, {one(report.High, true), 1}, {one(report.Low, false), 0}} {
		if got := c.now.Without(one(report.High, false)); len(got.Findings) != c.left {
			t.Errorf("of %+v, %d are left", c.now.Findings, len(got.Findings))
		}
	}
}

func TestRead(t *testing.T) {
	want := sample()
	want.Version = 1
	if got, err := report.Read(strings.NewReader("\ufeff" + written(t, sample(), report.JSON))); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	for text, says := range map[string]string{
		`{"findings": []}`:                    "",
		`{"version": 2, "findings": {}}`:      "version 2",
		"":                                    "not JSON",
		"// accepted\r\n{\"findings\": [],}":  "",
		"null":                                "not a scan's JSON report",
		written(t, sample(), report.SARIF):    "not a scan's JSON report",
		written(t, sample(), report.Markdown): "not JSON",
	} {
		if _, err := report.Read(strings.NewReader(text)); (err == nil) != (says == "") || err != nil && !strings.Contains(err.Error(), says) {
			t.Errorf("%.30q: got %v, want %q", text, err, says)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(`{"findings": [{"id": "a", "snippet": "b", "column": -1}], "version": 1}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		if result, err := report.Read(bytes.NewReader(text)); err == nil && len(result.Without(result).Findings) > 0 {
			t.Error("a report is not its own baseline")
		}
	})
}
