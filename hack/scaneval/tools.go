package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spawnguard/spawnguard/audit/scan/report"
)

// A kind is what a flaw lets a caller choose.
type kind string

const (
	command kind = "command" // or code
	path    kind = "path"
	url     kind = "url"
)

// An alarm is a finding, at the call that runs, opens or fetches. That is where all
// three tools can be compared.
type alarm struct {
	kind  kind
	place string // file:line
}

func alarmAt(k kind, dir, file string, line int) alarm {
	return alarm{k, fmt.Sprintf("%s:%d", strings.TrimPrefix(file, dir+"/"), line)}
}

// A tool finds flaws in packages from some registries.
type tool struct {
	registries []string
	run        func(dir string) ([]alarm, error)
}

func toolNamed(name, scanner, cache string) (tool, error) {
	switch name {
	case "spawnguard-scan":
		scanner, err := filepath.Abs(scanner)
		return tool{[]string{"npm", "go", "conda"}, func(dir string) ([]alarm, error) { return runScanner(scanner, dir) }}, err
	case "eslint":
		modules, err := filepath.Abs("hack/scanbench/node_modules")
		return tool{[]string{"npm"}, func(dir string) ([]alarm, error) { return runESLint(modules, cache, dir) }}, err
	case "gosec":
		return tool{[]string{"go"}, runGosec}, nil
	}
	return tool{}, fmt.Errorf("unknown tool %q: use spawnguard-scan, eslint or gosec", name)
}

// runOn returns an entry for each release that the tool can read.
func (t tool) runOn(releases []release, cache string) (map[release][]alarm, error) {
	found := map[release][]alarm{}
	for _, r := range releases {
		if _, done := found[r]; done || !slices.Contains(t.registries, r.registry) {
			continue
		}
		dir, err := r.fetch(cache)
		if err != nil {
			return nil, err
		}
		alarms, err := t.run(dir)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", r, err)
		}
		slices.SortFunc(alarms, func(a, b alarm) int { return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.place, b.place)) })
		found[r] = slices.Compact(alarms)
	}
	return found, nil
}

// runScanner takes what fails a gate at HIGH, and the rules for paths and URLs.
func runScanner(scanner, dir string) (alarms []alarm, err error) {
	printed, failure := output(dir, scanner, "scan", ".", "--format", "json", "--no-pragmas", "--max-file-size", "32M")
	result, err := report.Read(bytes.NewReader(printed))
	if err != nil {
		return nil, cmp.Or(failure, err)
	}
	for _, f := range result.Findings {
		at := cmp.Or(f.Sink, &f.Location)
		switch {
		case f.ID == report.PathTraversal:
			alarms = append(alarms, alarmAt(path, dir, at.File, at.Line))
		case f.ID == report.UncheckedURL:
			alarms = append(alarms, alarmAt(url, dir, at.File, at.Line))
		case f.Severity.Rank() >= report.High.Rank():
			alarms = append(alarms, alarmAt(command, dir, at.File, at.Line))
		}
	}
	return alarms, nil
}

// runESLint names its own configuration, since a package's would be run.
func runESLint(modules, cache, dir string) (alarms []alarm, err error) {
	kinds := map[string]kind{"security/detect-child-process": command, "security/detect-eval-with-expression": command, "security/detect-non-literal-fs-filename": path}
	var rules strings.Builder
	for rule := range kinds {
		fmt.Fprintf(&rules, "%q: 1, ", rule)
	}
	config := filepath.Join(cache, "eslint.config.cjs")
	text := fmt.Appendf(nil, "module.exports = [{plugins: {security: require(%q)}, rules: {%s}}];\n", filepath.Join(modules, "eslint-plugin-security"), &rules)
	if err := os.WriteFile(config, text, 0o644); err != nil {
		return nil, err
	}
	printed, failure := output(dir, filepath.Join(modules, ".bin/eslint"), "--config", config, "--no-inline-config", "--no-error-on-unmatched-pattern", "--format", "json", ".")
	var files []struct {
		FilePath string
		Messages []struct {
			RuleID string
			Line   int
		}
	}
	if err := json.Unmarshal(printed, &files); err != nil {
		return nil, cmp.Or(failure, err)
	}
	for _, file := range files {
		for _, message := range file.Messages {
			if k := kinds[message.RuleID]; k != "" {
				alarms = append(alarms, alarmAt(k, dir, file.FilePath, message.Line))
			}
		}
	}
	return alarms, nil
}

func runGosec(dir string) (alarms []alarm, err error) {
	kinds := map[string]kind{"G204": command, "G702": command, "G304": path, "G703": path, "G107": url, "G704": url}
	printed, failure := output(dir, "env", "CGO_ENABLED=0", "GOTOOLCHAIN=local", "GOWORK=off",
		"gosec", "-fmt", "json", "-nosec", "-include", strings.Join(slices.Sorted(maps.Keys(kinds)), ","), "./...")
	var result struct {
		Issues []struct {
			Rule       string `json:"rule_id"`
			File, Line string
		}
		Errors map[string]json.RawMessage `json:"Golang errors"`
	}
	if err := json.Unmarshal(printed, &result); err != nil {
		return nil, cmp.Or(failure, err)
	}
	if len(result.Errors) > 0 {
		log.Printf("gosec: %s: %d files or packages did not build", filepath.Base(dir), len(result.Errors))
	}
	for _, issue := range result.Issues {
		first, _, _ := strings.Cut(issue.Line, "-")
		line, _ := strconv.Atoi(first)
		alarms = append(alarms, alarmAt(kinds[issue.Rule], dir, issue.File, line))
	}
	return alarms, nil
}
