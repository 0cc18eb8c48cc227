package mcp

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	wire "github.com/mark3labs/mcp-go/mcp"

	"github.com/spawnguard/spawnguard/audit/scan/report"
	"github.com/spawnguard/spawnguard/guard"
	"github.com/spawnguard/spawnguard/internal/printable"
)

// auditTools are the guard set's tools for the source scanner.
func auditTools() []*tool {
	return []*tool{{
		name: "audit_source",
		description: "Scan JavaScript, TypeScript, Python and Go source inside the roots for shell injection. " +
			"A finding with reachable: true is one that an MCP tool's argument gets to, by its path.",
		input: objectOf(properties{
			"path":          aString("A file or directory. A relative path starts at the first root."),
			"ignoreGlobs":   stringList("Globs of files to leave out, relative to path, such as **/*.test.ts. At most 128."),
			"severityFloor": oneOf("Report only findings of this severity or above. Default: LOW.", "LOW", "MEDIUM", "HIGH", "CRITICAL"),
			"reachableOnly": aBool("Report only findings that a tool's argument reaches."),
			"all":           aBool("Include dist, build and node_modules, as for a published package."),
			"maxFileSize":   anInteger(1, "Skip files of more bytes than this. Default: 2097152."),
		}, "path"),
		hints: hints(true, false), run: with(auditSource), fail: failAsGuard,
	}, {
		name:        "audit_report",
		description: "Write a result of audit_source as Markdown, JSON or SARIF.",
		input: objectOf(properties{
			"findings": {Type: "object", Description: "A whole result of audit_source, with its findings, summary and errors."},
			"format":   oneOf("The format.", string(report.Markdown), string(report.JSON), string(report.SARIF)),
		}, "findings", "format"),
		hints: hints(true, false), run: with(auditReport), fail: failAsGuard,
	}}
}

type sourceToAudit struct {
	Path          string   `json:"path"`
	IgnoreGlobs   []string `json:"ignoreGlobs"`
	SeverityFloor string   `json:"severityFloor"`
	ReachableOnly bool     `json:"reachableOnly"`
	All           bool     `json:"all"`
	MaxFileSize   int64    `json:"maxFileSize"`
}

type audited struct {
	report.Result
	// OmittedFindings counts the least severe findings, which a reply had no room for.
	OmittedFindings int `json:"omittedFindings,omitempty"`
}

func auditSource(c *call, a sourceToAudit) (*wire.CallToolResult, error) {
	output, err := c.guard.Scan(c.ctx, guard.ScanRequest{
		Tool: c.tool.name, Path: a.Path, Ignore: a.IgnoreGlobs, SeverityFloor: a.SeverityFloor,
		ReachableOnly: a.ReachableOnly, All: a.All, MaxFileSize: a.MaxFileSize,
	})
	// A path that is not there is one of a scan's errors, as on the command line.
	if refusal, ok := errors.AsType[*guard.Refusal](err); ok && refusal.Reason == guard.BadDirectory {
		return jsonResult(report.Result{Findings: []report.Finding{}, Errors: []report.Problem{{File: printable.Clip(a.Path), Message: errorText(err)}}})
	} else if err != nil {
		return nil, err
	}
	var scanned audited
	if err := json.Unmarshal(output, &scanned); err != nil {
		return nil, fmt.Errorf("the scanner's report cannot be read: %w", err)
	}
	for {
		result, err := jsonResult(scanned)
		if err == nil || len(scanned.Findings) == 0 {
			return result, err
		}
		kept := len(scanned.Findings) / 2
		scanned.OmittedFindings += len(scanned.Findings) - kept
		scanned.Findings = scanned.Findings[:kept]
	}
}

type resultToWrite struct {
	Findings report.Result `json:"findings"`
	Format   report.Format `json:"format"`
}

func auditReport(c *call, a resultToWrite) (*wire.CallToolResult, error) {
	asked := guard.Command{Args: []string{string(a.Format)}}
	if a.Findings.Findings == nil {
		return nil, c.refuse(asked, errors.New(`invalid arguments: findings must be a whole result of audit_source, with a "findings" list in it`))
	}
	if err := c.guard.Record(c.tool.name, asked, nil); err != nil {
		return nil, err
	}
	var written strings.Builder
	if err := report.Write(&written, a.Findings, a.Format); err != nil {
		return nil, err
	}
	return jsonResult(struct {
		Report   string `json:"report"`
		MIMEType string `json:"mimeType"`
	}{written.String(), a.Format.MIMEType()})
}
