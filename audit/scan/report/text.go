package report

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"

	"golang.org/x/text/width"

	"github.com/spawnguard/spawnguard/internal/printable"
)

// Terminal styles.
const (
	bold   = "1"
	faint  = "2"
	red    = "1;31"
	green  = "32"
	yellow = "1;33"
	purple = "1;35"
	cyan   = "36"
)

func writeText(out *strings.Builder, result Result, colored bool) {
	paint := func(style, text string) string {
		if text = printable.Line(text); colored {
			return "\x1b[" + style + "m" + text + "\x1b[0m"
		}
		return text
	}
	for _, f := range result.Findings {
		style := map[Severity]string{Critical: red, High: purple, Medium: yellow}[f.Severity]
		if style == "" {
			style = cyan
		}
		fmt.Fprintf(out, "%s: %s %s %s\n", paint(bold, f.place()), paint(style, string(f.Severity)),
			printable.Line(RuleOf(f.ID).Summary), paint(faint, "["+f.ID+"]"))
		before, after := f.shownLine()
		before, after = printable.Line(before), printable.Line(after)
		gutter := fmt.Sprintf("%5d | ", f.Line)
		fmt.Fprintf(out, "%s%s%s\n", paint(faint, gutter), before, after)
		fmt.Fprintf(out, "%s%*s%s\n", paint(faint, fmt.Sprintf("%*s", len(gutter), "| ")), cells(before), "", paint(style, "^"))
		if f.Reachable {
			fmt.Fprintf(out, "  %s\n", paint(red, "reachable from a tool's arguments:"))
		} else if f.Sink != nil {
			fmt.Fprintf(out, "  runs at %s\n", printable.Line(f.Sink.place()))
		}
		for _, step := range f.Path {
			fmt.Fprintf(out, "    %s %s\n", paint(faint, step.place()), printable.Line(step.Message))
		}
		if f.Note != "" {
			fmt.Fprintf(out, "  note: %s\n", printable.Line(f.Note))
		}
		fmt.Fprintf(out, "  %s %s\n\n", paint(green, "fix:"), printable.Line(f.SuggestedFix))
	}
	for _, p := range result.Skipped {
		fmt.Fprintf(out, "%s: %s %s\n", paint(bold, p.File), paint(yellow, "skipped:"), printable.Line(p.Message))
	}
	for _, p := range result.Errors {
		fmt.Fprintf(out, "%s: %s %s\n", paint(bold, p.File), paint(red, "error:"), printable.Line(p.Message))
	}
	fmt.Fprintln(out, paint(bold, headline(result)))
}

// shownLine returns the finding's line, without its indentation, split at the call.
func (f Finding) shownLine() (before, after string) {
	if f.Excerpt != "" {
		before, after = "...", f.Excerpt
	} else {
		units := utf16.Encode([]rune(f.Snippet))
		column := min(max(f.Column, 0), len(units))
		before, after = string(utf16.Decode(units[:column])), string(utf16.Decode(units[column:]))
	}
	return strings.ReplaceAll(strings.TrimLeft(before, " \t"), "\t", " "), strings.ReplaceAll(after, "\t", " ")
}

// cells returns how many columns of a terminal text takes.
func cells(text string) (count int) {
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			count += 2
		case !unicode.Is(unicode.Mn, r):
			count++
		}
	}
	return count
}
