// Package denials_test checks what spawnguard says after a failure, and --learn.
package denials_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m, "spawnguard") }

// A host is a project with files around it. In scripts and flags, @ is its top.
type host struct {
	t   *testing.T
	top string
	env []string
	// ports has pairs of a name in scripts, such as %web, and its number.
	ports []string
}

func newHost(t *testing.T) host {
	top, err := os.MkdirTemp("", "denials")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(top) })
	for name, content := range map[string]string{
		"project/README": "readme", "project/private/key": "private", "project/.envrc": "",
		"data/input": "input", "data/other": "other", "data/with space": "space", "data/.env": "SECRET", "out/old": "",
		"home/notes/todo": "todo", "home/.ssh/id_ed25519": "SECRET", "home/.config/tool/settings": "settings",
	} {
		testbed.WriteFile(t, filepath.Join(top, name), content+"\n", 0o644)
	}
	testbed.WriteFile(t, filepath.Join(top, "tools/greet"), "#!/bin/sh\necho hello\n", 0o755)
	return host{t: t, top: top}
}

func (h host) expand(text string) string {
	return strings.NewReplacer(append([]string{"@", h.top}, h.ports...)...).Replace(text)
}

func (h host) run(program string, args ...string) testbed.Result {
	h.t.Helper()
	cmd := exec.Command(program)
	for _, arg := range args {
		cmd.Args = append(cmd.Args, h.expand(arg))
	}
	cmd.Dir = h.expand("@/project")
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), h.expand("HOME=@/home")}, h.env...)
	return testbed.Run(h.t, cmd)
}

func (h host) confined(flags string, command ...string) (testbed.Result, []nsjail.Denial) {
	h.t.Helper()
	result := h.run(testbed.Program("spawnguard"), slices.Concat([]string{"run", "--report", "@/report"}, strings.Fields(flags), []string{"--"}, command)...)
	var report nsjail.Report
	data, _ := os.ReadFile(h.expand("@/report"))
	if err := json.Unmarshal(data, &report); err != nil {
		h.t.Fatalf("no report: %+v", result)
	}
	return result, report.Denials
}

func sh(script string) []string { return []string{"sh", "-c", script} }
