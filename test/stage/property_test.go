package stage_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// randomScript edits a small set of awkward names, so that the steps collide.
func randomScript(random *rand.Rand, steps int, modes ...string) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	name := func() string { return pick("a", "b", `'c d'`, "'é\"\n\xff'") }
	place := func() string { return pick("", "", name()+"/", name()+"/"+name()+"/") + name() }
	var script strings.Builder
	for range steps {
		p := place()
		step := pick(
			"mkdir -p "+p, "mkdir -p "+p, "rm -rf "+p, "rm -rf "+p+"; mkdir "+p, "rm -rf "+p+"; seq 40 >"+p, ": >"+p,
			fmt.Sprintf("seq %d 30 >>%s", random.IntN(30), p), `printf 'no end\r' >>`+p, `printf '\0\377%0200d' 7 >>`+p,
			"sed -i '5d;20s/$/x/' "+p, "rm -rf "+p+"; ln -s /nowhere/"+name()+" "+p, "chmod "+pick(modes...)+" "+p,
			"test -f "+p+" && mv -T "+p+" "+place())
		fmt.Fprintf(&script, "(%s) 2>/dev/null || true\n", step)
	}
	return script.String()
}

func TestStagingThenApplyingEqualsRunningDirectly(t *testing.T) {
	testbed.Tool(t, "git")
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			setup := randomScript(random, 25, "755", "700")
			direct, p, patched := newProject(t, setup), newProject(t, setup), newProject(t, setup)
			for range 2 {
				before := p.list()
				for range 2 {
					script := randomScript(random, 10, "755", "700", "u+rwx,o+w")
					direct.outside(script)
					p.staged(script)
				}
				if lines := p.list().differences(before); lines != nil {
					t.Fatalf("staged runs changed the tree: %q", lines)
				}
				patch := p.diff()
				patched.outside("find . -mindepth 1 -type d -empty -delete") // git knows no empty directories
				git := patched.command("git", "apply", "--allow-empty")
				git.Stdin = strings.NewReader(patch)
				result := testbed.Run(t, git)
				if lines := patched.list().asGitSees().differences(direct.list().asGitSees()); lines != nil {
					t.Fatalf("git apply: %s%q\n%s", result.Stderr, lines, patch)
				}
				p.must(p.apply())
				if lines := p.list().differences(direct.list()); lines != nil || p.diff() != "" {
					t.Fatalf("apply: %q\n%s", lines, p.diff())
				}
			}
		})
	}
}

const (
	crashSetup  = "mkdir locked; for i in $(seq 30); do mkdir d$i; echo $i | tee e$i f$i d$i/x locked/$i; done; ln e1 twin; chmod 555 locked"
	crashScript = `chmod 755 locked; rm -r locked/1* d* f* twin
		for i in $(seq 30); do echo new >>e$i; echo file >d$i; mkdir -p f$i/sub; echo deep >f$i/sub/x; done
		chmod 555 locked f*/sub; chmod 0 f2/sub/x f3`
)

func TestApplyCanBeKilledAtAnyMoment(t *testing.T) {
	direct := newProject(t, crashSetup)
	direct.outside(crashScript)
	for round := range 3 {
		p := newProject(t, crashSetup)
		p.staged(crashScript)
		// Each attempt lives longer, until one gets to the end.
		for delay := time.Duration(round+2) * time.Millisecond; ; delay += delay / 8 {
			apply := p.command(testbed.Program("spawnguard"), "apply", p.stage)
			var stderr strings.Builder
			apply.Stderr = &stderr
			if err := apply.Start(); err != nil {
				t.Fatal(err)
			}
			timer := time.AfterFunc(delay, func() { _ = apply.Process.Kill() })
			_ = apply.Wait()
			timer.Stop()
			if apply.ProcessState.Success() {
				break
			} else if apply.ProcessState.Exited() {
				t.Fatalf("after a crash: %s", &stderr)
			}
		}
		if lines := p.list().differences(direct.list()); lines != nil || p.diff() != "" {
			t.Fatalf("%q\n%s", lines, p.diff())
		}
	}
}
