package mcp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	wire "github.com/mark3labs/mcp-go/mcp"

	"github.com/spawnguard/spawnguard/guard"
	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/profiles"
)

func (b *toolbox) mayEdit() bool {
	return len(b.common.Writable) > 0 || len(b.policy.CommandPatterns) > 0 ||
		slices.ContainsFunc(b.policy.CommandNames(), func(name string) bool { return b.policy.Commands[name].Effect == profiles.Write })
}

func (b *toolbox) describeEditing() string {
	if b.mayEdit() {
		return ""
	}
	return " The policy grants no writing, so only read works."
}

func (b *toolbox) editHints() wire.ToolAnnotation {
	annotation := hints(!b.mayEdit(), b.mayEdit())
	annotation.OpenWorldHint = new(false)
	return annotation
}

type editArguments struct {
	Action    string  `json:"action"`
	Path      string  `json:"path"`
	Line      float64 `json:"line"`
	Lines     float64 `json:"lines"`
	Content   *string `json:"content"`
	Overwrite bool    `json:"overwrite"`
	OldText   string  `json:"oldText"`
	NewText   *string `json:"newText"`
	All       bool    `json:"all"`
	DryRun    bool    `json:"dryRun"`
}

type editOutput struct {
	Content      *string  `json:"content,omitempty"`
	TotalLines   *int     `json:"totalLines,omitempty"`
	NextLine     int      `json:"nextLine,omitempty"`
	Bytes        *int     `json:"bytes,omitempty"`
	Replacements int      `json:"replacements,omitempty"`
	Diff         *string  `json:"diff,omitempty"`
	Notices      []string `json:"notices,omitempty"`
}

func agentEdit(c *call, a editArguments) (*wire.CallToolResult, error) {
	takes := map[string][]string{"read": {"line", "lines"}, "create": {"content", "overwrite"}, "replace": {"oldText", "newText", "all"}}
	if err := c.takesOnly(a.Action, append(takes[a.Action], "path", "dryRun")...); err != nil {
		return nil, err
	}
	var output editOutput
	var shown string
	edit := guard.Edit{Tool: c.tool.name, Path: a.Path, DryRun: a.DryRun}
	switch {
	case a.Action == "create" && a.Content == nil:
		return nil, c.refuseArguments("content is required to create")
	case a.Action == "replace" && (a.OldText == "" || a.NewText == nil):
		return nil, c.refuseArguments("oldText, which cannot be empty, and newText are required to replace")
	case a.Action == "create":
		edit.Creates, edit.Change, shown = true, a.create(&output), describeText("Its content", *a.Content)
	case a.Action == "replace":
		edit.Change, shown = a.replace(&output), describeText("The text", a.OldText)+describeText("Its replacement", *a.NewText)
		if a.All {
			shown += "\nEvery occurrence is replaced."
		}
	}
	edit.Approve = func(_ context.Context, question string) error { return c.approve(question+shown, nil) }
	done, err := c.guard.Edit(c.ctx, edit)
	if err != nil {
		return nil, err
	}
	boundReport(done.Report)
	output.Notices = append(c.takeNotes(), denialLines(done.Report)...)
	var text string
	switch {
	case edit.Change == nil:
		if text, err = a.page(done.Stdout, &output); err != nil {
			return nil, err
		}
	case a.DryRun:
		output.Diff = new(captured(done.Diff).text())
		text = diffText(*output.Diff)
	case edit.Creates:
		text = fmt.Sprintf("[wrote %d bytes]", *output.Bytes)
	default:
		text = fmt.Sprintf("[replacements made: %d]", output.Replacements)
	}
	return &wire.CallToolResult{Content: textItems(text, noticeText(output.Notices)), StructuredContent: output}, nil
}

// describeText shows the user a text that a call brings.
func describeText(what, text string) string {
	if len(text) > shownBytes {
		return fmt.Sprintf("\n%s has %d bytes, of which only the first %d are shown: %q", what, len(text), shownBytes, text[:shownBytes])
	}
	return "\n" + what + ": " + strconv.Quote(text)
}

func (a *editArguments) create(output *editOutput) func([]byte) ([]byte, error) {
	return func(old []byte) ([]byte, error) {
		if old != nil && !a.Overwrite {
			return nil, fmt.Errorf("%s exists already; replace text in it, or pass overwrite", printable.Clip(a.Path))
		}
		output.Bytes = new(len(*a.Content))
		return []byte(*a.Content), nil
	}
}

func (a *editArguments) replace(output *editOutput) func([]byte) ([]byte, error) {
	return func(old []byte) ([]byte, error) {
		before, after := a.OldText, *a.NewText
		// Models write \n, whatever the file has.
		if lines := bytes.Count(old, []byte("\n")); lines > 0 && bytes.Count(old, []byte("\r\n")) == lines && !strings.Contains(before+after, "\r") {
			before, after = strings.ReplaceAll(before, "\n", "\r\n"), strings.ReplaceAll(after, "\n", "\r\n")
		}
		switch output.Replacements = bytes.Count(old, []byte(before)); {
		case output.Replacements == 0:
			return nil, fmt.Errorf("oldText is not in %s; read the file, and copy the text exactly", printable.Clip(a.Path))
		case output.Replacements > 1 && !a.All:
			return nil, fmt.Errorf("oldText occurs %d times in %s; give more of the text around it, or pass all", output.Replacements, printable.Clip(a.Path))
		case output.Replacements*len(after) > maxRequestBytes:
			return nil, errors.New("the file would become too large")
		}
		content := bytes.ReplaceAll(old, []byte(before), []byte(after))
		output.Bytes = new(len(content))
		return content, nil
	}
}

// page chooses the lines to show, and returns them with a mark where they stop.
func (a *editArguments) page(file []byte, output *editOutput) (string, error) {
	if bytes.IndexByte(file, 0) >= 0 {
		return "", fmt.Errorf("%s is not text; use a command on it", printable.Clip(a.Path))
	}
	var page []byte
	total := 0
	for line := range bytes.Lines(file) {
		total++
		switch shown := float64(total) - max(a.Line, 1); {
		case shown < 0 || output.NextLine > 0:
		case a.Lines > 0 && shown >= a.Lines, shown > 0 && len(page)+len(line) > pageBytes:
			output.NextLine = total
		case len(line) > pageBytes:
			page = wholeCharacters(line[:pageBytes])
			output.Notices = append(output.Notices, fmt.Sprintf("line %d is cut after %d of its %d bytes", total, len(page), len(line)))
		default:
			page = append(page, line...)
		}
	}
	output.Content, output.TotalLines = new(string(page)), &total
	switch {
	case output.NextLine > 0:
		return fmt.Sprintf("%s[… the file has %d lines; read on from line %d …]", page, total, output.NextLine), nil
	case len(page) == 0:
		return fmt.Sprintf("[the file has %d lines]", total), nil
	}
	return string(page), nil
}
