package guard

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/profiles"
)

func TestArgumentRules(t *testing.T) {
	w := newWorld(t, map[string]profiles.Command{
		"ls":   {AllowedArgs: []string{"-l", "-a", "--color"}},
		"head": {AllowedArgs: []string{"-n"}},
		"grep": {AllowedArgs: []string{"-i", "-A"}},
		"pwd":  {AllowedArgs: []string{}},
		"echo": {ArgsPatterns: []string{"^hi$", "^[0-9]+$"}},
		"rm":   {Permission: profiles.Deny},
	})
	for text, want := range map[string]Reason{
		"ls -la file -": "", "ls --color": "", "ls -lR": BadArgument, "ls -Rl": BadArgument, "ls --color=x": BadArgument,
		"ls -l5": BadArgument, "ls -- -R": BadArgument, "ls -lé": BadArgument,
		"head -n20": "", "head -c20": BadArgument, "head -n2x": BadArgument, "grep -A3 -i x": "", "grep -i3 x": BadArgument,
		"pwd": "", "pwd x": BadArgument,
		"echo": "", "echo 1 hi 22": "", "echo hi ho": BadArgument,
		"echo ｈｉ": BadArgument, "echo h\u200bi": BadArgument, // both normalise to hi
		"rm file": NotAllowed, "cat file": NotAllowed, "/bin/ls": NotAllowed, "ls && cat file": NotAllowed,
		"ls a\x00b": BadRequest, "ls " + strings.Repeat("a", 128<<10): BadRequest, strings.Repeat("ls ; ", 65): BadRequest,
		strings.Repeat("ls | ", 15) + "ls": "", strings.Repeat("ls | ", 16) + "ls": BadRequest,
	} {
		if _, err := Explain(w.policy, line(t, text)); reasonOf(t, err) != want {
			t.Errorf("%.40q: got %v, want reason %q", text, err, want)
		}
	}
}

func TestScope(t *testing.T) {
	w := newWorld(t, allowing(profiles.Write, "cat", "grep", "cut", "echo", "mv", "rm", "sort"))
	for text, want := range map[string]Reason{
		"cat file sub/../file missing /dev/null " + w.root + "/file": "",
		"cat ../outside/secret": OutsideRoots, "cat link/secret": OutsideRoots, "cat link": OutsideRoots, "cat ..": OutsideRoots,
		"cat link/../outside/secret": OutsideRoots, "cat /etc/passwd": OutsideRoots, "cat < link/secret": OutsideRoots,
		"sort --output=" + w.outside + "/secret": OutsideRoots, "sort -o" + w.outside + "/secret": OutsideRoots,
		"mv file ../outside/new": OutsideRoots, "echo x > link/new": OutsideRoots, "mv file sub/new": "",
		"grep -F /api/v1 file": "", "grep -A 2 /etc file": "", "grep -e /etc file": "", "grep -f file /etc": OutsideRoots,
		"grep x /etc": OutsideRoots, "cut -d / -f1 file": "", "cut -d/ -f1 file": "", "echo /etc": "",
		"rm link": "", "rm link/": OutsideRoots, "rm link/secret": OutsideRoots,
	} {
		if _, err := Explain(w.policy, line(t, text)); reasonOf(t, err) != want {
			t.Errorf("%s: got %v, want reason %q", text, err, want)
		}
	}
	for dir, want := range map[string]Reason{
		"sub": "", w.root + "/sub/..": "", "link": OutsideRoots, "..": OutsideRoots, "/": OutsideRoots, "missing": BadDirectory, "file": BadDirectory,
	} {
		request := line(t, "cat")
		request.Dir = dir
		if _, err := Explain(w.policy, request); reasonOf(t, err) != want {
			t.Errorf("in %s: got %v, want reason %q", dir, err, want)
		}
	}
}

func TestPathsThroughSymlinksOutside(t *testing.T) {
	w := newWorld(t, allowing(profiles.Read, "cat"))
	must(t, os.Symlink(w.outside, w.outside+"-alias"))
	w.policy.ReadOnly = []string{w.outside + "-alias"}
	_, err := Explain(w.policy, line(t, "cat "+w.outside+"-alias/secret"))
	must(t, err)
	must(t, os.Symlink(w.root, w.root+"-alias"))
	if _, err = Explain(w.policy, line(t, "cat "+w.root+"-alias/file")); err == nil || !strings.HasSuffix(err.Error(), "name it as "+w.root+"/file") {
		t.Errorf("got %v", err)
	}
}

func TestExternalAsksForJustThePathsNamed(t *testing.T) {
	w := newWorld(t, map[string]profiles.Command{"cat": {}, "touch": {Effect: profiles.Write}})
	g := w.guard(t, Options{NoPool: true})
	decide := func(args ...string) (*Decision, error) {
		return g.Decide(Request{External: true, Commands: []Command{{Program: args[0], Args: args[1:]}}})
	}
	decision, err := decide("cat", "link/secret", "a b\n\u202e")
	must(t, err)
	if stage := decision.Stages[0]; !slices.Equal(stage.Outside, []string{w.outside + "/secret"}) || slices.Contains(stage.Spec.Writable, w.outside+"/secret") {
		t.Errorf("outside %v, writable %v", stage.Outside, stage.Spec.Writable)
	}
	for _, want := range []string{`cat link/secret "a b\n\u202e"`, "read, outside the roots: " + w.outside + "/secret"} {
		if !strings.Contains(decision.Question, want) {
			t.Errorf("the question lacks %q:\n%s", want, decision.Question)
		}
	}
	decision, err = decide("cat", "file")
	must(t, err)
	if decision.Question != "" || slices.Contains(decision.Stages[0].Spec.ReadOnly, w.outside+"/secret") {
		t.Errorf("an earlier call's path carried over: %+v", decision)
	}
	for _, args := range [][]string{{"touch", w.policy.AuditLogDir + "/x"}, {"touch", ".."}, {"touch", "/usr/bin/ls"}, {"cat", "/proc/1/environ"}} {
		if _, err := decide(args...); reasonOf(t, err) != OutsideRoots {
			t.Errorf("%v: %v", args, err)
		}
	}
}

func TestHardLinksUnderMacShell(t *testing.T) {
	w := newWorld(t, allowing(profiles.Read, "cat"))
	must(t, os.Link(w.outside+"/secret", w.root+"/hard"))
	w.policy.Source = profiles.MacShell
	if _, err := Explain(w.policy, line(t, "cat hard")); reasonOf(t, err) != OutsideRoots {
		t.Errorf("got %v", err)
	}
}

func TestAProgramInTheRootsCannotHideAnother(t *testing.T) {
	w := newWorld(t, allowing(profiles.Write, "ls", "own", "absent"))
	w.policy.ProgramDirectories = []string{w.root + "/sub", "/usr/bin", "/bin"}
	must(t, os.WriteFile(w.root+"/sub/ls", nil, 0o755), os.WriteFile(w.root+"/sub/own", nil, 0o755))
	if _, err := Explain(w.policy, line(t, "ls")); reasonOf(t, err) != NotAllowed {
		t.Errorf("ls: %v", err)
	}
	if _, err := Explain(w.policy, line(t, "own")); err != nil {
		t.Errorf("own: %v", err)
	}
	if _, err := Explain(w.policy, line(t, "absent")); !errors.Is(err, nsjail.ErrNotFound) {
		t.Errorf("absent: %v", err)
	}
}

func TestACallOnlyTightens(t *testing.T) {
	w := newWorld(t, allowing(profiles.Read, "ls"))
	w.policy.Env = []string{"OPEN", "FIXED=1"}
	request := line(t, "ls")
	request.Timeout, request.Descriptors = time.Hour, 16
	decision, err := Explain(w.policy, request)
	must(t, err)
	if decision.Limits.Timeout != 30*time.Second || decision.Limits.Descriptors != 16 {
		t.Errorf("limits %+v", decision.Limits)
	}
	for name, want := range map[string]Reason{"TZ": "", "OPEN": "", "FIXED": BadVariable, "LD_PRELOAD": BadVariable} {
		request.Env = map[string]string{name: "x"}
		if _, err := Explain(w.policy, request); reasonOf(t, err) != want {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestRegistrationsNarrowThePolicy(t *testing.T) {
	w := newWorld(t, map[string]profiles.Command{"ls": {AllowedArgs: []string{"-l", "-a"}, Grants: profiles.Grants{Profile: profiles.Strict}}, "cat": {}})
	g := w.guard(t, Options{NoPool: true})
	must(t, g.Register(Registration{Name: "list", Executable: "/bin/ls", ArgsPatterns: []string{"^-[lR]$"}, CwdPattern: "**/sub", Profile: profiles.Permissive}))
	for _, c := range []struct {
		rule, program, arg, dir string
		want                    Reason
	}{
		{"list", "/bin/ls", "-l", "sub", ""},
		{"list", "/bin/ls", "-a", "sub", BadArgument},
		{"list", "/bin/ls", "-R", "sub", BadArgument},
		{"list", "/bin/ls", "-l", "", BadDirectory},
		{"list", "ls", "-l", "sub", NotAllowed},
		{"list", "/bin/ls\u00a0-l", "-l", "sub", BadProgramName},
		{"other", "ls", "-l", "", NotAllowed},
		{"ls", "/bin/ls", "-a", "", ""},
		{"ls", "cat", "-a", "", NotAllowed},
	} {
		_, err := g.Decide(Request{Dir: c.dir, Commands: []Command{{Rule: c.rule, Program: c.program, Args: []string{c.arg}}}})
		if reasonOf(t, err) != c.want {
			t.Errorf("%+v: %v", c, err)
		}
	}
	if profile, limits, _ := g.Limits("list"); profile != profiles.Strict || limits.Timeout != 5*time.Second {
		t.Errorf("%s: %+v", profile, limits)
	}
	if err := g.Register(Registration{Name: "x", Executable: "/bin/rm"}); reasonOf(t, err) != NotAllowed {
		t.Errorf("rm: %v", err)
	}
	if err := g.Register(Registration{Name: "x", Executable: "ls", ArgsPatterns: []string{"^(?!-)"}}); reasonOf(t, err) != BadPattern || !strings.Contains(err.Error(), "lookahead") {
		t.Errorf("lookahead: %v", err)
	}
	for name, want := range map[string]Tier{"list": Critical, "cat": Medium, "x": Low} {
		if got := g.Trust(name); got.Tier != want || (want == Critical) != (len(got.ImprovementHints) == 0) {
			t.Errorf("%s: %+v", name, got)
		}
	}
	if tier := w.guard(t, Options{NoPool: true, NoReplay: true}).Trust("ls").Tier; tier != High {
		t.Errorf("with no replay window: %s", tier)
	}
	if tier := g.ForClient("other").Trust("list").Tier; tier != Low {
		t.Errorf("another client sees the registration: %s", tier)
	}
	g.Unregister("list")
	if tier := g.Trust("list").Tier; tier != Low {
		t.Errorf("after Unregister: %s", tier)
	}
}
