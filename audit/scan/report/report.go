// Package report holds the result of a source scan, and writes it as text,
// Markdown, JSON or SARIF. Unlike package scan, it needs no cgo.
package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// A Severity says how bad a finding is.
type Severity string

// The severities, from least to most severe.
const (
	Low      Severity = "LOW"
	Medium   Severity = "MEDIUM"
	High     Severity = "HIGH"
	Critical Severity = "CRITICAL"
)

// Rank orders severities: it is 0 for Low, 3 for Critical and -1 for any other text.
func (s Severity) Rank() int { return slices.Index([]Severity{Low, Medium, High, Critical}, s) }

// ParseSeverity reads a severity's name, in any case.
func ParseSeverity(name string) (Severity, error) {
	if severity := Severity(strings.ToUpper(name)); severity.Rank() >= 0 {
		return severity, nil
	}
	return "", fmt.Errorf("unknown severity %q: use LOW, MEDIUM, HIGH or CRITICAL", name)
}

// A Result is what a scan found.
type Result struct {
	Findings []Finding `json:"findings"` // most severe first, then by file and line
	Summary  Summary   `json:"summary"`
	Errors   []Problem `json:"errors"`
	Skipped  []Problem `json:"skipped,omitempty"`
	// Version is that of this format. Zero stands for 1.
	Version int `json:"version,omitempty"`
}

// formatVersion changes when an older program would misread a Result.
const formatVersion = 1

// A Location is a place in a source file.
type Location struct {
	File   string `json:"file"`
	Line   int    `json:"line"`   // from 1
	Column int    `json:"column"` // from 0, in UTF-16 code units
}

// A Finding is a call that breaks a rule.
type Finding struct {
	ID       string   `json:"id"`
	Severity Severity `json:"severity"`
	Location
	Snippet      string `json:"snippet"`           // the line, cut to 200 characters
	Excerpt      string `json:"excerpt,omitempty"` // the line from Column on, if Snippet shows little or none of that
	SuggestedFix string `json:"suggestedFix"`
	// Note says why the severity is below the rule's, or else what is at stake.
	Note string `json:"note,omitempty"`
	// Reachable says that a tool's argument gets to the call, by way of Path.
	Reachable bool   `json:"reachable"`
	Path      []Step `json:"path,omitempty"`
	// Sink is where the program is started, if the call is one of a wrapper.
	Sink *Location `json:"sink,omitempty"`
}

// A Step is a place that a tool's argument passes.
type Step struct {
	Location
	Message string `json:"message"`
}

// A Summary counts what a scan did.
type Summary struct {
	FilesScanned int     `json:"filesScanned"`
	FilesSkipped int     `json:"filesSkipped"`
	BySeverity   Counts  `json:"bySeverity"`
	DurationMs   float64 `json:"durationMs"`
	// InBaseline counts the findings that are left out because a baseline has them.
	InBaseline int `json:"inBaseline,omitempty"`
}

// Counts are numbers of findings.
type Counts struct {
	Low      int `json:"LOW"`
	Medium   int `json:"MEDIUM"`
	High     int `json:"HIGH"`
	Critical int `json:"CRITICAL"`
}

// Count counts findings by severity.
func Count(findings []Finding) Counts {
	of := map[Severity]int{}
	for _, finding := range findings {
		of[finding.Severity]++
	}
	return Counts{of[Low], of[Medium], of[High], of[Critical]}
}

// A Problem says why a file was not scanned, or not all of it.
type Problem struct {
	File    string `json:"file"`
	Message string `json:"message"`
}

// A Format is a way to write a Result.
type Format string

// The formats.
const (
	Text        Format = "text"
	ColoredText Format = "colored-text" // Text for a terminal
	Markdown    Format = "markdown"
	JSON        Format = "json"
	SARIF       Format = "sarif"
)

// MIMEType returns the format's media type.
func (f Format) MIMEType() string {
	switch f {
	case Markdown:
		return "text/markdown"
	case JSON:
		return "application/json"
	case SARIF:
		return "application/sarif+json"
	default:
		return "text/plain"
	}
}

// Write writes a result. Text from the scanned source is escaped as the format
// needs, so that it can neither drive a terminal nor become markup.
func Write(w io.Writer, result Result, format Format) error {
	var out strings.Builder
	switch format {
	case Text, ColoredText:
		writeText(&out, result, format == ColoredText)
	case Markdown:
		writeMarkdown(&out, result)
	case JSON:
		result.Version = cmp.Or(result.Version, formatVersion)
		result.Findings = append([]Finding{}, result.Findings...)
		result.Errors = append([]Problem{}, result.Errors...)
		return writeJSON(w, result)
	case SARIF:
		return writeJSON(w, toSARIF(result))
	default:
		return fmt.Errorf("unknown format %q: use text, markdown, json or sarif", format)
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// writeJSON also escapes what JSON allows bare but a terminal would act on, such
// as C1 controls and direction overrides.
func writeJSON(w io.Writer, value any) error {
	var encoded, out strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range encoded.String() {
		if r >= 0x7f && r <= 0xffff && !strconv.IsGraphic(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}

func (l Location) place() string { return fmt.Sprintf("%s:%d:%d", l.File, l.Line, l.Column+1) }

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// headline sums a result up in a sentence.
func headline(result Result) string {
	files := counted(result.Summary.FilesScanned, "file")
	known := ""
	if result.Summary.InBaseline > 0 {
		known = fmt.Sprintf(" Left out: %d in the baseline.", result.Summary.InBaseline)
	}
	if len(result.Findings) == 0 {
		return "No findings in " + files + "." + known
	}
	reachable := 0
	for _, finding := range result.Findings {
		if finding.Reachable {
			reachable++
		}
	}
	counts := Count(result.Findings)
	return fmt.Sprintf("%s in %s: %d critical, %d high, %d medium, %d low; %d reachable from a tool's arguments.",
		counted(len(result.Findings), "finding"), files, counts.Critical, counts.High, counts.Medium, counts.Low, reachable) + known
}
