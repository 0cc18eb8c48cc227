package report

import (
	"fmt"
	"strings"

	"github.com/spawnguard/spawnguard/internal/printable"
)

func writeMarkdown(out *strings.Builder, result Result) {
	fmt.Fprintf(out, "# Shell injection scan\n\n%s\n", headline(result))
	for _, f := range result.Findings {
		before, after := f.shownLine()
		fmt.Fprintf(out, "\n## %s: %s\n\n", prose(string(f.Severity)), prose(RuleOf(f.ID).Summary))
		// An indented block has no fence for the source to close.
		fmt.Fprintf(out, "%s at %s\n\n    %s\n\n", code(f.ID), code(f.place()), printable.Line(before+after))
		if f.Reachable {
			out.WriteString("**Reachable** from a tool's arguments:\n\n")
		} else if f.Sink != nil {
			fmt.Fprintf(out, "It runs at %s.\n\n", code(f.Sink.place()))
		}
		for i, step := range f.Path {
			fmt.Fprintf(out, "%d. %s %s\n", i+1, code(step.place()), prose(step.Message))
		}
		if len(f.Path) > 0 {
			out.WriteString("\n")
		}
		if f.Note != "" {
			fmt.Fprintf(out, "Note: %s\n\n", prose(f.Note))
		}
		fmt.Fprintf(out, "Fix: %s\n", prose(f.SuggestedFix))
	}
	writeProblems(out, "Skipped", result.Skipped)
	writeProblems(out, "Errors", result.Errors)
}

func writeProblems(out *strings.Builder, heading string, problems []Problem) {
	if len(problems) > 0 {
		fmt.Fprintf(out, "\n## %s\n\n", heading)
	}
	for _, p := range problems {
		fmt.Fprintf(out, "- %s: %s\n", code(p.File), prose(p.Message))
	}
}

// code returns a code span that text cannot close.
func code(text string) string {
	text = printable.Line(text)
	fence := "`"
	for strings.Contains(text, fence) {
		fence += fence
	}
	if len(fence) > 1 || text == "" {
		text = " " + text + " "
	}
	return fence + text + fence
}

// prose escapes what Markdown would read as markup, a link or a mention in the
// middle of a line.
func prose(text string) string {
	var out strings.Builder
	text = printable.Line(text)
	for i, r := range text {
		if strings.ContainsRune("\\`*_[]<>&|~$@#", r) || strings.HasPrefix(text[i:], "://") || r == '.' && strings.HasSuffix(text[:i], "www") {
			out.WriteByte('\\')
		}
		out.WriteRune(r)
	}
	return out.String()
}
