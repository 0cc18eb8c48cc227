package workspace

import (
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

// edits are commands on a tree from recheckScope. The search ends above deep/1/2/3.
var edits = []struct {
	script  string
	matters bool
}{
	{"touch note src/5/note", false},
	{"echo >src/6/new; mv src/6/new src/6/file", false},
	{"rm -f src/8/file", false},
	{"touch .git/index.lock; rm .git/index.lock", false},
	{"mkdir src/9/tmp; rmdir src/9/tmp", false},
	{"touch src/3/watch", true},
	{"ln -sfn deep/1/2/3 upstream", true},
	{"touch src/7/.envrc", true},
	{"mkdir -p src/7/new", true},
	{"mkdir src/2.new; rm -r src/2; mv src/2.new src/2", true},
	{"rm -r deep/1/2/3; mkdir -p deep/1/2/3/.git; printf '[core]\\nfsmonitor=x\\n' >deep/1/2/3/.git/config", true},
	{"ln -sfn /dev/null .git/logs/HEAD", true},
	{"rm -r .git/logs; mkdir .git/logs", true},
	{"echo x >>.git/hooks/pre-commit", true},
	{"cp .git/config .git/new; mv .git/new .git/config", true},
	{"ln -f .git/hooks/pre-commit src/1/alias", true},
	{"chmod 711 src/4", true},
	{"rm -r wide", true},
	{"touch src/3/watch; chmod 0 src/3", true},
	{"touch src/3/watch; chmod 0 src", true},
}

// recheckScope returns a scope with a cached survey, and a shell in its root.
func recheckScope(t *testing.T) (*Scope, func(script string)) {
	scope, _ := largeScope(t)
	run := func(script string) {
		cmd := exec.Command("sh", "-c", script)
		cmd.Dir = scope.Roots[0]
		_ = cmd.Run() // an earlier edit may have locked its directory
	}
	t.Cleanup(func() { run("chmod -R u+rwx .") })
	run("mkdir -p .git/logs .git/hooks deep/1/2/3 $(seq -f wide/%g 300); touch .git/hooks/pre-commit")
	run(`echo '[remote "upstream"] uploadpack = x' >>.git/config`)
	waitOutTheTick()
	Take(scope).save()
	return scope, run
}

func waitOutTheTick() { time.Sleep(2 * time.Duration(clockTick)) }

func TestOnlyWhatMattersCostsANewSurvey(t *testing.T) {
	for _, edit := range edits {
		t.Run(edit.script, func(t *testing.T) {
			scope, run := recheckScope(t)
			before := Take(scope)
			if before.items != nil || before.whole().searched[scope.Roots[0]+"/deep/1/2/3"] {
				t.Fatal("the cache was not used, or the search went too deep")
			}
			run(edit.script)
			if same := before.files.recheck(false).same; same == edit.matters {
				t.Errorf("the recheck found it the same: %v", same)
			}
		})
	}
}

func TestAPresumedSurveyServesOnlyIfItsMountsDo(t *testing.T) {
	for script, serves := range map[string]bool{
		"true":                           true,
		"touch src/5/note":               true,
		"mkdir src/7/new":                true,
		"echo x >>.git/hooks/pre-commit": true,
		"touch src/7/.envrc":             false,
		"rm -r .git/hooks":               false,
		"echo '# note' >>.git/config":    false,
		"cp .git/config .git/new; mv .git/new .git/config":                    false,
		"cp -a .git/hooks .git/new; rm -r .git/hooks; mv .git/new .git/hooks": false,
	} {
		t.Run(script, func(t *testing.T) {
			scope, run := recheckScope(t)
			presumed := Presume(scope)
			run(script)
			current, served := presumed.Confirm()
			if current == presumed || served != serves {
				t.Errorf("presumed %v, serves %v", current != presumed, served)
			}
			if fresh := take(scope, newReader(nil), nil); !current.equals(&fresh.Outcome) || gist(current.whole()) != gist(fresh) {
				t.Errorf("got\n%s\nwant\n%s", gist(current.whole()), gist(fresh))
			}
		})
	}
}

func TestAWorkspaceThatShrinksLosesItsCache(t *testing.T) {
	scope, run := recheckScope(t)
	run("rm -r src wide; touch .envrc")
	if _, serves := Presume(scope).Confirm(); serves {
		t.Error("the old outcome served")
	}
	if _, serves := Presume(scope).Confirm(); !serves {
		t.Error("the old outcome was presumed again")
	}
}

// A path that only the survey after a run looked at could change with no stamp to show it.
func TestALaunchLooksAtAllThatTheGateWill(t *testing.T) {
	scope, _ := recheckScope(t)
	before := take(scope, newReader(nil), nil)
	for _, file := range take(scope, newReader(nil), before).files.order {
		if old := before.files.records[file.name]; old == nil || old.how != file.how {
			t.Error(file.name)
		}
	}
}

// A split index is one: its stamp does not vouch for the file that it depends on.
func TestAFailedReadThatTheStampCannotExplainIsTriedAgain(t *testing.T) {
	scope, run := recheckScope(t)
	run("git init -q; mkdir node_modules; touch node_modules/.envrc; git -c core.fsmonitor= -c core.splitIndex=true add -f node_modules; " +
		"for f in .git/sharedindex.*; do cp $f $f.whole; : >$f; done")
	isGuarded := func() bool {
		waitOutTheTick()
		s := Take(scope)
		s.save()
		return slices.ContainsFunc(s.Guards, func(g Guard) bool { return strings.HasSuffix(g.Path, "node_modules/.envrc") })
	}
	if isGuarded() {
		t.Fatal("the index was read")
	}
	if run("for f in .git/sharedindex.*.whole; do cat $f >${f%.whole}; done"); !isGuarded() {
		t.Error("the mended index was not read")
	}
}

// Each shortcut is compared with a survey that reads every file anew.
func TestARecheckMissesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 12 {
		scope, run := recheckScope(t)
		var done []string
		edit := func() {
			for range random.IntN(3) {
				done = append(done, edits[random.IntN(1+random.IntN(len(edits)))].script)
				run(done[len(done)-1])
			}
			if random.IntN(2) == 0 {
				waitOutTheTick()
			}
		}
		for range 4 {
			edit()
			before := Take(scope)
			if fresh := take(scope, newReader(nil), nil); !reflect.DeepEqual(before.Outcome, fresh.Outcome) || gist(before.whole()) != gist(fresh) {
				t.Fatalf("after %q, a launch has\n%s\nwant\n%s", done, gist(before.whole()), gist(fresh))
			}
			edit()
			check, after := before.files.recheck(false), before.whole()
			if !check.same {
				after = take(scope, check.reader(after.files), before.whole())
			}
			if fresh := take(scope, newReader(nil), before.whole()); gist(after) != gist(fresh) {
				t.Fatalf("after %q, a run ends with\n%s\nwant\n%s", done, gist(after), gist(fresh))
			}
			for dir := range take(scope, newReader(nil), nil).searched {
				if !after.searched[dir] {
					t.Fatalf("after %q, only the next launch searches %s", done, dir)
				}
			}
			after.save()
		}
	}
}

// gist is what the gate would judge.
func gist(s *Survey) string {
	lines := slices.Concat(slices.Sorted(maps.Keys(s.named)), slices.Sorted(maps.Keys(s.repositories)))
	for _, name := range slices.Sorted(maps.Keys(s.items)) {
		c, _ := s.files.recall(name)
		lines = append(lines, name+" "+os.FileMode(c.mode).String()+" "+c.text)
	}
	return strings.Join(lines, "\n")
}
