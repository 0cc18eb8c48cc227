package policy

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// Each hint's last words are pasted into a shell, and must cure the command.
func TestPastingAHintCuresTheCommand(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("served")) }))
	t.Cleanup(server.Close)
	for name, c := range map[string]struct{ before, run string }{
		"read":            {"", "cat ../other/file"},
		"an odd name":     {`echo >"../other/it; \$(a) b"`, "sh -c 'cat \"$0\"' ../other/it*"},
		"write":           {"git init -q; mkdir sub", "--chdir sub touch ../made"},
		"protected":       {"git init -q", "touch .git/hooks/x"},
		"host":            {"", "--allow-host example.com curl -fsS --noproxy '' " + server.URL},
		"saved read-only": {"spawnguard allow --ro ../other", "touch ../other/file"},
		"saved as hidden": {"spawnguard allow --hide '**/file'", "cat file"},
		"a saved list":    {"spawnguard allow --allow-exec ls", "sh -c '/bin/cat file'"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShell(t, "")
			s.sh(c.before + "\n")
			failure := s.sh("if spawnguard run " + c.run + "; then exit 1; fi")
			_, line, found := strings.Cut(failure, "for this project with: ")
			if !found || strings.Count(line, "\n") != 1 {
				t.Fatalf("it does not end with a line to paste: %s", failure)
			}
			s.sh(line + "spawnguard run " + c.run)
		})
	}
}

func TestNoHintOffersWhatWouldNotApply(t *testing.T) {
	s := newShell(t, `{"allowedRoots":["app"],"commands":{"sh":{"mayRun":"any"}}}`)
	for _, flags := range []string{"--no-saved", "--named-only", "--policy ../p.json"} {
		script := []string{"sh", "-c", "cat " + s.home + "/other/file"}
		if got := s.want(1, append(words("run "+flags), script...), "--ro ~/other/file"); strings.Contains(got.Stderr, "spawnguard allow") {
			t.Errorf("%s: %s", flags, got.Stderr)
		}
		s.want(0, append(words("run --ro ../other/file "+flags), script...))
	}
}

func TestATimeoutsHintNamesWhatHoldsIt(t *testing.T) {
	const run = "run --policy ../p.json --timeout 1m sleep 0.3"
	for keys, hint := range map[string]string{
		`"timeoutMs":50,"commands":{"sleep":{}}`:           `raise "timeoutMs" in ~/p.json`,
		`"commands":{"sleep":{"limits":{"timeoutMs":50}}}`: `raise "limits.timeoutMs" in ~/p.json`,
	} {
		t.Run(hint, func(t *testing.T) {
			s := newShell(t, `{"allowedRoots":["app"],`+keys+"}")
			if got := s.want(124, words(run), hint); strings.Contains(got.Stderr, "--timeout") {
				t.Errorf("it names a flag that only tightens: %s", got.Stderr)
			}
			s.sh("sed -i s/:50/:50000/ ../p.json")
			s.want(0, words(run))
			s.want(124, words("run --policy ../p.json --timeout 50ms sleep 0.3"), "raise --timeout")
		})
	}
}
