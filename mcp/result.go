package mcp

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	wire "github.com/mark3labs/mcp-go/mcp"

	"github.com/spawnguard/spawnguard/guard"
	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/nsjail"
)

// jsonResult shows value as structuredContent, and as indented JSON text.
func jsonResult[Value any](value Value) (*wire.CallToolResult, error) {
	var compact bytes.Buffer
	encoder := json.NewEncoder(&compact)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	structured := bytes.TrimSpace(compact.Bytes())
	text := indented(structured)
	result := &wire.CallToolResult{Content: textItems(text), RawStructuredContent: structured}
	if len(text)*worstCost > maxReplyBytes-envelopeBytes {
		if encoded, err := json.Marshal(result); err != nil || len(encoded) > maxReplyBytes-envelopeBytes {
			return nil, fmt.Errorf("the result is larger than the %d MiB that a reply may take; ask for less", maxReplyBytes>>20)
		}
	}
	return result, nil
}

// textItems makes an item of each text that is not empty.
func textItems(texts ...string) []wire.Content {
	items := make([]wire.Content, 0, len(texts))
	for _, text := range texts {
		if text != "" {
			items = append(items, wire.NewTextContent(text))
		}
	}
	return items
}

func plainFailure(err error) *wire.CallToolResult {
	failure := struct {
		Error  string       `json:"error"`
		Reason guard.Reason `json:"reason,omitempty"`
	}{Error: errorText(err)}
	if refusal, ok := errors.AsType[*guard.Refusal](err); ok {
		failure.Reason = refusal.Reason
	}
	return &wire.CallToolResult{IsError: true, Content: textItems(failure.Error), StructuredContent: failure}
}

func failPlainly(_ *call, err error) *wire.CallToolResult { return plainFailure(err) }

// errorText bounds a message, which may repeat what the client sent.
func errorText(err error) string {
	text := err.Error()
	if len(text) > maxTextBytes/4 {
		text = strings.ToValidUTF8(text[:maxTextBytes/4], "") + "…"
	}
	return printable.Line(text)
}

// A finished request has run, to its end or until it was stopped.
type finished struct {
	*guard.Result
	// stopped is nil if the commands ended by themselves.
	stopped              error
	stdout, stderr, diff *capture
	// omitted counts the bytes of output that were seen and are not in the reply.
	omitted int64
}

// execute runs a request and captures its output. The error means nothing ran.
func (c *call) execute(request guard.Request) (*finished, error) {
	f := &finished{stdout: new(capture), stderr: new(capture)}
	request.Stdout, request.Stderr = f.stdout, f.stderr
	if f.Result, f.stopped = c.guard.Run(c.ctx, request); f.Result == nil {
		return nil, f.stopped
	}
	if f.stopped != nil {
		f.stdout.dropPartialCharacter()
		f.stderr.dropPartialCharacter()
	}
	f.omitted = f.StdoutBytes - f.stdout.total + f.StderrBytes - f.stderr.total
	f.diff = captured(f.Diff)
	boundReport(f.Report)
	return f, nil
}

// streams are the parts of a result that may be cut.
type streams struct {
	Stdout string `json:"stdout"`
	Stderr string `json:"stderr"`
	// Diff is set after a dry run.
	Diff         *string `json:"diff,omitempty"`
	Truncated    bool    `json:"truncated"`
	OmittedBytes int64   `json:"omittedBytes"`
}

// reportBytes is kept free in a reply for all but the streams and their texts.
const reportBytes = 256 << 10

// fit returns what a reply has room for beside texts.
func (f *finished) fit(e encoding, dryRun bool, texts ...string) streams {
	budget := maxReplyBytes - envelopeBytes - reportBytes
	for _, text := range texts {
		_, cost := structuredOnly.prefix([]byte(text), budget)
		budget -= cost
	}
	kept, cut := e.fit(budget, f.stdout, f.stderr, f.diff)
	fitted := streams{Stdout: kept[0], Stderr: kept[1], OmittedBytes: f.omitted + cut}
	fitted.Truncated = fitted.OmittedBytes > 0
	if dryRun {
		fitted.Diff = &kept[2]
	}
	return fitted
}

// boundReport keeps a report within reportBytes: a command chooses its hosts and
// paths. The journal has the destinations too.
func boundReport(report *nsjail.Report) {
	const mostDenials, mostDestinations = 12, 32
	if extra := len(report.Denials) - mostDenials; extra > 0 {
		// The last ones say why the request was stopped.
		report.Denials = append(report.Denials[:mostDenials-2], report.Denials[mostDenials-2+extra:]...)
	}
	for i, denial := range report.Denials {
		report.Denials[i].Target, report.Denials[i].Hint, report.Denials[i].Want.Value = printable.Clip(denial.Target), printable.Clip(denial.Hint), printable.Clip(denial.Want.Value)
	}
	report.Destinations = report.Destinations[:min(len(report.Destinations), mostDestinations)]
}

// status is the request's exit status as a shell and timeout(1) would give it.
func status(report *nsjail.Report) int {
	switch {
	case report.TimedOut:
		return 124
	case report.Signal != nil:
		return kernel.SignalStatus(*report.Signal)
	}
	return report.ExitCode
}

func exitText(status int) string { return fmt.Sprintf("[exit status %d]", status) }

// diffText is a dry run's outcome for a model to read.
func diffText(diff string) string {
	if diff == "" {
		return "[dry run: no file would change]"
	}
	return "[dry run: no file has changed; this would be the effect]\n" + diff
}

func (f *finished) diffText(dryRun bool) string {
	if !dryRun {
		return ""
	}
	return diffText(f.diff.text())
}

// denialLines tell a model what the sandbox refused, and what would allow it.
func denialLines(report *nsjail.Report) (lines []string) {
	for _, denial := range report.Denials {
		guess := ""
		if denial.Guess {
			guess = " (a guess)"
		}
		lines = append(lines, printable.Line(fmt.Sprintf("sandbox: %s %s%s: %s", denial.Kind, denial.Target, guess, denial.Hint)))
	}
	return lines
}

func noticeText(notices []string) string {
	if len(notices) == 0 {
		return ""
	}
	return "[" + strings.Join(notices, "]\n[") + "]"
}

// A toolResult is a [wire.CallToolResult] as plain data. That type encodes itself by
// way of a map, which takes two more passes over a command's output.
type toolResult struct {
	Meta              *wire.Meta      `json:"_meta,omitempty"`
	ResultType        wire.ResultType `json:"resultType,omitempty"`
	Content           []textItem      `json:"content"`
	IsError           bool            `json:"isError,omitempty"`
	StructuredContent json.RawMessage `json:"structuredContent,omitempty"`
}

type textItem struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

func flatten(result *wire.CallToolResult) *toolResult {
	flat := &toolResult{Content: make([]textItem, len(result.Content)), IsError: result.IsError, StructuredContent: structuredIn(result)}
	for i, item := range result.Content {
		flat.Content[i] = textItem{wire.ContentTypeText, item.(wire.TextContent).Text}
	}
	return flat
}

func structuredIn(result *wire.CallToolResult) json.RawMessage {
	if result.RawStructuredContent != nil {
		return result.RawStructuredContent
	}
	encoded, _ := json.Marshal(result.StructuredContent) // it is made of strings and numbers
	return encoded
}

// addNotices puts them in both forms of a result. A text that is JSON stays JSON.
func addNotices(result *wire.CallToolResult, notices []string) {
	if len(notices) == 0 {
		return
	}
	listed, _ := json.Marshal(notices)
	members := bytes.TrimSuffix(structuredIn(result), []byte("}"))
	structured := json.RawMessage(fmt.Appendf(nil, `%s,"notices":%s}`, members, listed))
	if result.RawStructuredContent != nil {
		result.Content = textItems(indented(structured))
	} else {
		result.Content = append(result.Content, textItems(noticeText(notices))...)
	}
	result.StructuredContent, result.RawStructuredContent = nil, structured
}

func indented(valid json.RawMessage) string {
	var text bytes.Buffer
	_ = json.Indent(&text, valid, "", "  ")
	return text.String()
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
