// Package scan_test runs spawnguard-scan as its users do.
package scan_test

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

	"github.com/spawnguard/spawnguard/audit/scan/report"
	"github.com/spawnguard/spawnguard/internal/version"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m, "spawnguard-scan", "spawnguard") }

func scanner(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command(testbed.Program("spawnguard-scan"), args...)
	cmd.Dir, cmd.Env = dir, []string{"TERM=xterm"}
	return cmd
}

func project(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range map[string]string{
		"src/server.js":    "server.tool('ls', ({ dir }) => exec(`ls ${dir}`));\n",
		"src/build.js":     "execSync(process.env.CC);\n",
		"low/a.js":         "exec('ls');\n",
		"clean/a.py":       "print(1)\n",
		"broken/a.ts":      "const = ;\n",
		"pkg/dist/a.cjs":   "eval(x)\n",
		"pkg/package.json": "{}",
		"none/README":      "",
		"quiet/a.js":       "// shellguard:ignore-file\neval(x)\n",
		"skip.txt":         "server.js\nbuild.js\n",
	} {
		testbed.WriteFile(t, filepath.Join(dir, name), text, 0o644)
	}
	return dir
}

func TestCommandLine(t *testing.T) {
	dir := project(t)
	for _, c := range []struct {
		args   string
		status int
		says   string
	}{
		{"scan clean", 0, "# Shell injection scan\n\nNo findings in 1 file."},
		{"scan src", 1, "`exec_template_literal_with_input` at `src/server.js:1:32`"},
		{"scan " + dir + "/src/build.js", 1, "at `src/build.js:1:1`"},
		{"scan src --absolute-paths", 1, "at `" + dir + "/src/build.js:1:1`"},
		{"scan low", 1, "missing_timeout"},
		{"scan low --severity-floor medium", 0, "No findings"},
		{"scan src --reachable-only", 1, "1 finding in 2 files"},
		{"scan src --format text", 1, "      |                                ^\n"},
		{"scan clean --format json", 0, `"findings": [],`},
		{"scan broken clean", 2, "syntax error at line 1"},
		{"scan broken src", 1, "syntax error at line 1"},
		{"scan nowhere", 2, "no such file or directory"},
		{"scan quiet", 2, "no file was scanned: quiet/a.js was skipped"},
		{"scan quiet clean", 0, "`quiet/a.js`: it has the comment"},
		{"scan quiet --no-pragmas", 1, "quiet/a.js:2:1"},
		{"scan pkg", 1, "pkg/dist/a.cjs"},
		{"scan none", 2, "no file was scanned: there is no JavaScript"},
		{"scan none --format json", 2, `"filesScanned": 0`},
		{"scan none --allow-empty", 0, "No findings in 0 files"},
		{"scan nowhere --allow-empty", 2, "no such file or directory"},
		{"scan pkg --all", 1, "pkg/dist/a.cjs"},
		{"scan src --ignore server.js **/build.js --all", 2, "outside what you ignore"},
		{"scan --ignore src/*.js src --allow-empty", 0, "in 0 files"},
		{"scan src --ignore-file skip.txt --allow-empty", 0, "in 0 files"},
		{"scan src --max-file-size 30", 1, "`src/server.js`: its 51 bytes are over the limit of 30"},
		{"scan src --ignore-file nothing.txt", 2, "ignore file nothing.txt: no such file"},
		{"scan src --severity-floor bad", 2, `unknown severity "bad"`},
		{"scan src --format xml", 2, `unknown format "xml"`},
		{"scan src --max-file-size lots", 2, "is not a size"},
		{"scan src --output no/such/dir", 2, "no/such/dir"},
		{"scan src --baseline nothing.json", 2, "baseline nothing.json: no such file"},
		{"scan src --baseline skip.txt", 2, "it is not JSON"},
		{"scan src --baseline src", 2, "is a directory"},
		{"scan src --what", 2, "unknown flag"},
		{"scan", 2, "name a file or directory"},
		{"version", 0, version.Number},
		{"--version", 0, version.Number},
	} {
		got := testbed.Run(t, scanner(dir, strings.Fields(c.args)...))
		if output := got.Stdout + got.Stderr; got.Status != c.status || !strings.Contains(output, c.says) || strings.Contains(output, "\x1b") {
			t.Errorf("%s: status %d, want %d and %q in:\n%s", c.args, got.Status, c.status, c.says, output)
		}
	}
}

func TestBaseline(t *testing.T) {
	dir := project(t)
	check := func(args string, status int, says string) {
		t.Helper()
		if got := testbed.Run(t, scanner(dir, strings.Fields(args)...)); got.Status != status || !strings.Contains(got.Stdout+got.Stderr, says) {
			t.Errorf("%s: want status %d and %q, got %+v", args, status, says, got)
		}
	}
	const gate = "scan src --severity-floor high --baseline known.json"
	check("scan src --format json --output known.json", 1, "wrote known.json")
	moved := "\n\n  server.tool('ls', ({ dir }) => exec(`ls ${dir}`));\n"
	testbed.WriteFile(t, filepath.Join(dir, "src/server.js"), moved, 0o644)
	check(gate, 0, "No findings in 2 files. Left out: 1 in the baseline.")
	check(gate+" --output ./known.json", 2, "would replace the baseline")
	testbed.WriteFile(t, filepath.Join(dir, "src/server.js"), moved+"server.tool('du', ({ dir }) => exec(`du ${dir}`));", 0o644)
	check(gate, 1, "src/server.js:4:32")
}

func TestPreCommitHookGates(t *testing.T) {
	definition, err := os.ReadFile("../../.pre-commit-hooks.yaml")
	if err != nil {
		t.Fatal(err)
	}
	_, entry, _ := strings.Cut(string(definition), "entry: spawnguard-scan ")
	entry, _, _ = strings.Cut(entry, "\n")
	for dir, status := range map[string]int{"src": 1, "low": 0} {
		if got := testbed.Run(t, scanner(filepath.Join(project(t), dir), strings.Fields(entry)...)); got.Status != status {
			t.Errorf("in %s: %+v", dir, got)
		}
	}
}

func TestSARIFFileThroughSpawnguard(t *testing.T) {
	dir := project(t)
	cmd := exec.Command(testbed.Program("spawnguard"), "scan", "src", "broken", "--format", "sarif", "--output", "out.sarif")
	cmd.Dir = dir
	if got := testbed.Run(t, cmd); got.Status != 1 || got.Stdout != "wrote out.sarif\n" {
		t.Fatalf("%+v", got)
	}
	log, err := sarif.Open(filepath.Join(dir, "out.sarif"), sarif.WithStrictValidation())
	if err != nil {
		t.Fatal(err)
	}
	if results := log.Runs[0].Results; len(results) != 6 || len(results[0].CodeFlows) != 1 {
		t.Errorf("%d results", len(results))
	}
}

func TestTerminalGetsColouredText(t *testing.T) {
	for variable, coloured := range map[string]bool{"A=": true, "NO_COLOR=1": false} {
		cmd := scanner(project(t), "scan", "src")
		cmd.Env = append(cmd.Env, variable)
		terminal, err := pty.Start(cmd)
		if err != nil {
			t.Fatal(err)
		}
		shown, _ := io.ReadAll(terminal) // it ends with EIO
		_, _ = cmd.Wait(), terminal.Close()
		if strings.Contains(string(shown), "\x1b[1;31mCRITICAL") != coloured || !strings.Contains(string(shown), "fix:") {
			t.Errorf("with %s: %q", variable, shown)
		}
	}
}

func TestReferenceServersAreClean(t *testing.T) {
	for _, name := range []string{"server-filesystem", "server-memory"} {
		dir := filepath.Join("node_modules/@modelcontextprotocol", name)
		if _, err := os.Stat(dir); err != nil {
			testbed.Unavailable(t, "%s is not installed; make test installs it", name)
		}
		got := testbed.Run(t, scanner("", "scan", "--all", "--severity-floor", "high", "--format", "json", filepath.Join(dir, "dist")))
		var result report.Result
		if err := json.Unmarshal([]byte(got.Stdout), &result); err != nil || got.Status != 0 || result.Summary.FilesScanned == 0 {
			t.Errorf("%s: %v, %+v", name, err, got)
		}
	}
}
