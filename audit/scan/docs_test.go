package scan_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/audit/scan"
	"github.com/spawnguard/spawnguard/audit/scan/report"
)

func TestEveryRuleIsDocumentedWithTrueExamples(t *testing.T) {
	page, err := os.ReadFile("../../docs/scanner.md")
	must(t, err)
	example := regexp.MustCompile("(?s)```(js|py|go)\n(?://|#) (Bad|Good)(.*?)```")
	for _, rule := range report.Rules() {
		_, section, _ := strings.Cut(string(page), "### `"+rule.ID+"` ("+string(rule.Severity)+")\n")
		section, _, _ = strings.Cut(section, "\n##")
		shown := map[string]bool{}
		for _, block := range example.FindAllStringSubmatch(section, -1) {
			shown[block[2]] = true
			_, code, _ := strings.Cut(block[3], "\n")
			if block[1] == "go" {
				code = `package p; import "os/exec"; func f() {` + code + "}"
			}
			result := scanDir(t, write(t, files{"a." + block[1]: code}), scan.Options{})
			breaks := slices.ContainsFunc(result.Findings, func(f report.Finding) bool { return f.ID == rule.ID })
			serious := slices.ContainsFunc(result.Findings, func(f report.Finding) bool { return f.Severity != report.Low })
			if len(result.Errors) > 0 || breaks != (block[2] == "Bad") || serious && block[2] == "Good" {
				t.Errorf("%s, %s example: %v %v", rule.ID, block[2], brief(result), result.Errors)
			}
		}
		if len(shown) != 2 {
			t.Errorf("%s needs a section with a bad and a good example", rule.ID)
		}
	}
}
