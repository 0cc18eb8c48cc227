package scan_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/spawnguard/spawnguard/audit/scan"
	"github.com/spawnguard/spawnguard/audit/scan/report"
)

type files = map[string]string

func write(t testing.TB, contents files) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range contents {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func scanDir(t testing.TB, dir string, options scan.Options) report.Result {
	t.Helper()
	options.RelativeTo = dir
	result, err := scan.Scan(t.Context(), []string{dir}, options)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func scanFiles(t testing.TB, contents files) report.Result {
	t.Helper()
	return scanDir(t, write(t, contents), scan.Options{SeverityFloor: report.Medium})
}

// brief lists findings as "file:line rule". A ! follows those that are reachable, and
// a ? those that are graded below their rule.
func brief(result report.Result) (lines []string) {
	for _, f := range result.Findings {
		line := fmt.Sprintf("%s:%d %s", f.File, f.Line, f.ID)
		if f.Reachable {
			line += "!"
		}
		if f.Severity != report.RuleOf(f.ID).Severity {
			line += "?"
		}
		lines = append(lines, line)
	}
	return lines
}

func expect(t testing.TB, result report.Result, want ...string) {
	t.Helper()
	got := brief(result)
	for _, finding := range want {
		if !slices.Contains(got, finding) {
			t.Errorf("missed %s", finding)
		}
	}
	for _, finding := range got {
		if !slices.Contains(want, finding) {
			t.Errorf("false alarm %s", finding)
		}
	}
}

// fixtures returns each project under testdata, by name.
func fixtures(t testing.TB) map[string]files {
	t.Helper()
	paths, _ := filepath.Glob("testdata/*.txtar")
	if len(paths) == 0 {
		t.Fatal("no fixtures")
	}
	projects := map[string]files{}
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			t.Fatal(err)
		}
		project := files{}
		for _, file := range archive.Files {
			project[file.Name] = string(file.Data)
		}
		projects[filepath.Base(path)] = project
	}
	return projects
}

// A fixture's comments say "want RULE..." on each line that has findings above LOW.
func TestFixtures(t *testing.T) {
	spellings := map[string]func(string) string{
		"plain":        func(text string) string { return text },
		"BOM and CRLF": func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") },
	}
	for name, project := range fixtures(t) {
		for spelling, respell := range spellings {
			t.Run(name+"/"+spelling, func(t *testing.T) {
				var want []string
				saved := files{}
				for file, text := range project {
					saved[file] = respell(text)
					for i, line := range strings.Split(text, "\n") {
						_, rules, _ := strings.Cut(line, " want ")
						for rule := range strings.FieldsSeq(rules) {
							want = append(want, fmt.Sprintf("%s:%d %s", file, i+1, rule))
						}
					}
				}
				result := scanFiles(t, saved)
				expect(t, result, want...)
				if len(result.Errors) > 0 {
					t.Errorf("errors: %v", result.Errors)
				}
			})
		}
	}
}
