package mcp_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/audit/journal"
	"github.com/spawnguard/spawnguard/audit/scan/report"
	"github.com/spawnguard/spawnguard/test/internal/mcptest"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

const injectable = "server.tool('ls', ({ dir }) => exec(`ls ${dir}`));\nexec(other);\n"

type audited struct {
	report.Result
	OmittedFindings int
}

func (c *client) audit(args object) (result audited) {
	c.t.Helper()
	reply := c.call("audit_source", args)
	if reply.IsError {
		c.t.Fatalf("audit_source %v: %v", args, reply)
	}
	must(c.t, json.Unmarshal(reply.StructuredContent, &result))
	return result
}

func TestAuditSourceAndReport(t *testing.T) {
	site := mcptest.NewSite(t)
	for _, name := range []string{"app/server.js", "app/server.test.js", "app/dist/server.js"} {
		testbed.WriteFile(t, filepath.Join(site.Root, name), injectable, 0o644)
	}
	c := connect(t, site.Server("--root", site.Root))
	got := c.audit(object{"path": "app", "ignoreGlobs": list{"**/*.test.js"}})
	if first := got.Findings[0]; got.Summary.BySeverity != (report.Counts{Low: 4, Critical: 2}) || got.Errors == nil ||
		first.File != site.Root+"/app/server.js" || !first.Reachable || len(first.Path) != 3 {
		t.Errorf("%+v", got)
	}
	equal(t, "above the floor", len(c.audit(object{"path": "app/server.js", "severityFloor": "HIGH"}).Findings), 2)
	equal(t, "reachable in all", len(c.audit(object{"path": site.Root, "all": true, "reachableOnly": true}).Findings), 3)
	equal(t, "skipped for size", c.audit(object{"path": "app", "maxFileSize": 10}).Summary.FilesSkipped, 2)
	equal(t, "errors of a missing path", len(c.audit(object{"path": "nowhere"}).Errors), 1)
	c.refused("audit_source", object{"path": ".", "ignoreGlobs": slices.Repeat(list{"a"}, 129)}, "limit of 128")

	for format, want := range map[string]list{
		"markdown": {"text/markdown", "**Reachable**"},
		"json":     {"application/json", `"bySeverity"`},
		"sarif":    {"application/sarif+json", `"threadFlows"`},
	} {
		var written struct{ Report, MIMEType string }
		must(t, json.Unmarshal(c.call("audit_report", object{"findings": got, "format": format}).StructuredContent, &written))
		equal(t, "media type", written.MIMEType, want[0])
		contains(t, written.Report, want[1], "exec_template_literal_with_input")
	}
	c.refused("audit_report", object{"findings": got.Findings[0], "format": "json"}, "whole result")
	c.refused("audit_report", object{"findings": got, "format": "html"}, "markdown, json, sarif")

	records := site.Records(t)
	if start, end := records[0], records[1]; start.Tool != "audit_source" || start.Decision != journal.Allowed ||
		!slices.Contains(start.Args, site.Root+"/app") || end.Outcome == nil || end.ExitCode != 1 {
		t.Errorf("journal: %+v", records[:2])
	}
	if !slices.ContainsFunc(records, func(r journal.Record) bool { return r.Tool == "audit_report" && r.Decision == journal.Allowed }) {
		t.Error("audit_report is not in the journal")
	}
}

func TestAuditSourceReadsOnlyInsideTheRoots(t *testing.T) {
	site := mcptest.NewSite(t)
	elsewhere, private := filepath.Join(filepath.Dir(site.Root), "elsewhere"), filepath.Join(site.Root, "private")
	for _, dir := range []string{elsewhere, private} {
		testbed.WriteFile(t, filepath.Join(dir, "a.js"), injectable, 0o644)
	}
	must(t, os.Symlink(elsewhere, filepath.Join(site.Root, "link")))
	equal(t, "files seen with nothing hidden", connect(t, site.Server("--root", site.Root)).audit(object{"path": "."}).Summary.FilesScanned, 1)

	c := connect(t, site.Server(site.Policy(t, object{"hidden": list{private}})))
	equal(t, "findings", len(c.audit(object{"path": "."}).Findings), 0)
	for _, path := range []string{elsewhere, "link", "../elsewhere/a.js"} {
		equal(t, "code", c.refused("audit_source", object{"path": path}, "outside the allowed roots").Code, "SHELLGUARD_DENIED")
	}
	c.refused("audit_source", object{"path": private}, "hidden")
}

func TestScannerFaultLeavesTheServerRunning(t *testing.T) {
	site := mcptest.NewSite(t)
	programs := t.TempDir()
	server := site.Server("--root", site.Root)
	testbed.WriteFile(t, filepath.Join(programs, "spawnguard-mcp"), read(t, server.Path), 0o755)
	server.Path = filepath.Join(programs, "spawnguard-mcp")
	server.Env = append(server.Env, "PATH=/usr/bin:/bin")
	c := connect(t, server)
	if _, err := os.Stat("/usr/bin/spawnguard-scan"); err != nil {
		c.refused("audit_source", object{"path": "."}, "put it in "+programs)
	}

	scanner := filepath.Join(programs, "spawnguard-scan")
	testbed.WriteFile(t, scanner, "#!/bin/sh\necho >written\nkill -SEGV $$\n", 0o755)
	c.refused("audit_source", object{"path": "."}, "SIGSEGV")
	absent(t, filepath.Join(site.Root, "written"))

	must(t, os.Remove(scanner))
	must(t, os.Symlink(testbed.Program("spawnguard-scan"), scanner))
	testbed.WriteFile(t, filepath.Join(site.Root, "a.js"), injectable, 0o644)
	equal(t, "findings afterwards", len(c.audit(object{"path": ".", "reachableOnly": true}).Findings), 1)
}

func TestAuditSourceCutsFindingsToFitAReply(t *testing.T) {
	const calls = 6000
	site := mcptest.NewSite(t)
	testbed.WriteFile(t, filepath.Join(site.Root, "a.js"), strings.Repeat("exec(x);\n", calls), 0o644)
	got := connect(t, site.Server("--root", site.Root)).audit(object{"path": "."})
	if got.OmittedFindings == 0 || len(got.Findings)+got.OmittedFindings != 3*calls || got.Summary.BySeverity.Critical != calls || got.Findings[0].Severity != report.Critical {
		t.Errorf("%d findings, %d omitted, summary %+v", len(got.Findings), got.OmittedFindings, got.Summary)
	}
}
