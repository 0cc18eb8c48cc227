package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/spawnguard/spawnguard/audit/scan"
	"github.com/spawnguard/spawnguard/audit/scan/report"
	"github.com/spawnguard/spawnguard/internal/printable"
)

type scanFlags struct {
	scan.Options
	floor, format, output, maxFileSize, baseline string
	absolute, allowEmpty                         bool
}

func newScanCommand(status *int) *cobra.Command {
	var flags scanFlags
	command := &cobra.Command{
		Use:   "scan PATH...",
		Short: "Scan JavaScript, TypeScript, Python and Go for injection flaws",
		Long: `Scan JavaScript, TypeScript, Python and Go for shell and argument injection, path
traversal and unchecked URLs, and say whether an MCP tool's argument can reach
them. The paths are scanned as one project.

The exit status is 1 if there are findings; otherwise 2 if a file could not be
scanned, no file was scanned or a flag is wrong; otherwise 0.`,
		Example: `  spawnguard-scan scan src
  spawnguard-scan scan --reachable-only node_modules/some-mcp-server
  spawnguard-scan scan . --baseline scan-baseline.json
  spawnguard-scan scan . --severity-floor high --format sarif --output scan.sarif`,
		RunE: func(command *cobra.Command, paths []string) error {
			result, err := flags.run(command, paths)
			switch {
			case len(result.Findings) > 0:
				*status = statusFindings
			case len(result.Errors) > 0:
				*status = statusErrors
			case err == nil && result.Summary.FilesScanned == 0 && !flags.allowEmpty:
				return fmt.Errorf("no file was scanned: %s. If that is expected, add --allow-empty", flags.whyEmpty(result))
			}
			return err
		},
	}
	set := command.Flags()
	set.StringVar(&flags.floor, "severity-floor", "LOW", "report only findings of this `LEVEL` or above: LOW, MEDIUM, HIGH or CRITICAL")
	set.BoolVar(&flags.ReachableOnly, "reachable-only", false, "report only findings that a tool's argument reaches")
	set.StringVar(&flags.format, "format", "", "write the report in this `FORMAT`: text, markdown, json or sarif (default text on a terminal, else markdown)")
	set.StringVar(&flags.output, "output", "", "write the report to `FILE`")
	set.StringArrayVar(&flags.Ignore, "ignore", nil, "leave out what matches each `GLOB` up to the next flag")
	set.StringVar(&flags.IgnoreFile, "ignore-file", "", "leave out what `FILE` lists, written as in .gitignore")
	set.BoolVar(&flags.All, "all", false, "include node_modules, and dist and build even beside their source")
	set.StringVar(&flags.maxFileSize, "max-file-size", "2M", "skip files larger than `SIZE`")
	set.BoolVar(&flags.NoPragmas, "no-pragmas", false, "disregard shellguard:ignore comments, as for source that you do not trust")
	set.BoolVar(&flags.absolute, "absolute-paths", false, "report absolute paths, not ones relative to the working directory")
	set.StringVar(&flags.baseline, "baseline", "", "leave out the findings that `FILE`, an earlier JSON report, has")
	set.BoolVar(&flags.allowEmpty, "allow-empty", false, "succeed even if there is no file to scan")
	return command
}

func (f *scanFlags) whyEmpty(result report.Result) string {
	if len(result.Skipped) > 0 {
		return fmt.Sprintf("%s was skipped, as %s", result.Skipped[0].File, result.Skipped[0].Message)
	}
	leftOut := "dot entries"
	if !f.All {
		leftOut += " and node_modules (which --all includes)"
	}
	if len(f.Ignore) > 0 || f.IgnoreFile != "" {
		leftOut = "what you ignore, " + leftOut
	}
	return "there is no JavaScript, TypeScript, Python or Go outside " + leftOut
}

func (f *scanFlags) readBaseline() (baseline report.Result, err error) {
	if f.baseline == "" {
		return baseline, nil
	}
	file, err := os.Open(f.baseline)
	if err == nil {
		defer func() { _ = file.Close() }()
		baseline, err = report.Read(file)
	}
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	if err != nil {
		return baseline, fmt.Errorf("baseline %s: %w; to write one, scan with --format json --output FILE and without --baseline", f.baseline, err)
	}
	read, _ := file.Stat()
	if written, err := os.Stat(f.output); err == nil && os.SameFile(read, written) {
		return baseline, errors.New("--output would replace the baseline with just the new findings; to renew it, leave out --baseline")
	}
	return baseline, nil
}

func (f *scanFlags) run(command *cobra.Command, paths []string) (result report.Result, err error) {
	if len(paths) == 0 && len(f.Ignore) > 1 { // scan --ignore GLOB PATH
		f.Ignore, paths = f.Ignore[:len(f.Ignore)-1], f.Ignore[len(f.Ignore)-1:]
	}
	if len(paths) == 0 {
		return result, errors.New("name a file or directory to scan, as in: spawnguard-scan scan src")
	}
	format, err := f.chosenFormat()
	if err != nil {
		return result, err
	}
	f.SeverityFloor = report.Severity(f.floor)
	if f.MaxFileSize, err = units.RAMInBytes(f.maxFileSize); err != nil || f.MaxFileSize <= 0 {
		return result, fmt.Errorf("--max-file-size %q is not a size such as 500K or 10M", f.maxFileSize)
	}
	if !f.absolute {
		if f.RelativeTo, err = os.Getwd(); err != nil {
			return result, err
		}
	}
	baseline, err := f.readBaseline()
	if err != nil {
		return result, err
	}
	progress := startProgress(os.Stderr)
	f.Progress, f.Listed = progress.update, putOffCollection()
	result, err = scan.Scan(command.Context(), paths, f.Options)
	progress.stop()
	if err != nil {
		return result, err
	}
	if result = result.Without(baseline); f.output == "" {
		return result, report.Write(os.Stdout, result, format)
	}
	var rendered bytes.Buffer
	if err := report.Write(&rendered, result, format); err != nil {
		return result, err
	}
	if err := os.WriteFile(f.output, rendered.Bytes(), 0o666); err != nil {
		return result, err
	}
	fmt.Println("wrote", printable.Line(f.output))
	return result, nil
}

func (f *scanFlags) chosenFormat() (report.Format, error) {
	toTerminal := f.output == "" && term.IsTerminal(int(os.Stdout.Fd()))
	format := report.Format(strings.ToLower(f.format))
	switch {
	case format == "" && !toTerminal:
		return report.Markdown, nil
	case format == "" || format == report.Text:
		if os.Getenv("NO_COLOR") == "" && (toTerminal && os.Getenv("TERM") != "dumb" || os.Getenv("FORCE_COLOR") != "") {
			return report.ColoredText, nil
		}
		return report.Text, nil
	case slices.Contains([]report.Format{report.Markdown, report.JSON, report.SARIF}, format):
		return format, nil
	}
	return "", fmt.Errorf("unknown format %q: use text, markdown, json or sarif", f.format)
}

// repeatIgnoreFlag turns --ignore a b into --ignore a --ignore b.
func repeatIgnoreFlag(args []string) []string {
	repeated, listing := []string{}, false
	for i, arg := range args {
		switch {
		case arg == "--":
			return append(repeated, args[i:]...)
		case strings.HasPrefix(arg, "-"):
			listing = arg == "--ignore"
		case listing && args[i-1] != "--ignore":
			repeated = append(repeated, "--ignore")
		}
		repeated = append(repeated, arg)
	}
	return repeated
}
