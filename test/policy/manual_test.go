package policy

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// A held stage is named after its paths, which have the home in them.
var heldName = regexp.MustCompile(`held/\w{12}`)

// Each page's console blocks are typed into one shell, in a new home.
func TestTheManualsSessionsGoAsPrinted(t *testing.T) {
	for _, page := range []string{"tutorial.md", "setups.md", "grants.md", "run.md", "denials.md", "workspace.md", "agents.md"} {
		t.Run(page, func(t *testing.T) {
			text, err := os.ReadFile("../../docs/" + page)
			if err != nil {
				t.Fatal(err)
			}
			script, printed := consoleSession(string(text))
			if script == "" {
				t.Fatal("it has no console block")
			}
			s := newShell(t, "")
			got := s.sh("set +e; exec 2>&1; rm -r ~/*; cd\n" + script + "true")
			got = heldName.ReplaceAllString(got, "held/5f3a9c1e07b2")
			if got = strings.ReplaceAll(got, s.home, "/home/me"); got != printed {
				t.Errorf("the page says:\n%s\nbut it went:\n%s", printed, got)
			}
		})
	}
}

// consoleSession returns a script that echoes and runs each "$ " line, and all
// that the page shows.
func consoleSession(page string) (script, printed string) {
	for _, block := range strings.Split(page, "```console\n")[1:] {
		block, _, _ = strings.Cut(block, "```")
		printed += block
		for line := range strings.Lines(block) {
			if command, typed := strings.CutPrefix(line, "$ "); typed {
				script += "cat <<'TYPED'\n" + line + "TYPED\n" + command
			}
		}
	}
	return script, printed
}
