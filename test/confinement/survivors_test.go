package confinement

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func TestControlDaemonSurvives(t *testing.T) {
	newWorld(t)
	must(0, exec.Command(self, "probe", "daemonize", "lock").Run())
	daemon := holder("lock")
	if daemon <= 0 {
		t.Fatal("the daemon does not survive even unconfined")
	}
	must(0, unix.Kill(daemon, unix.SIGKILL))
}

func TestNoDaemonSurvives(t *testing.T) {
	for _, m := range modes(hosts[:3]) {
		t.Run("exit/"+m.name, func(t *testing.T) {
			w := newWorld(t)
			if got := m.run(t, w, nsjail.Spec{}, "probe", "daemonize", "lock"); got.Status != 0 || holder("lock") != 0 {
				t.Errorf("daemon %d, after %+v", holder("lock"), got)
			}
		})
		t.Run("timeout/"+m.name, func(t *testing.T) {
			w := newWorld(t)
			for timeout := 100 * time.Millisecond; ; timeout *= 2 {
				got := m.run(t, w, nsjail.Spec{Limits: nsjail.Limits{Timeout: timeout}}, "probe", "daemonize-and-wait", "lock")
				if got.Status != 124 || !got.report.TimedOut || holder("lock") != 0 {
					t.Fatalf("daemon %d, after %+v", holder("lock"), got)
				}
				if _, err := os.Stat("lock"); err == nil {
					return // the daemon had had time to start
				}
			}
		})
	}
}

// Everything that the launcher starts inherits or is handed the pipe, or else
// holds the lock, so the two show when all of it has gone.
func TestNothingSurvivesAKilledLauncher(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, h := range []host{hosts[0], hosts[2]} {
		t.Run(h.name, func(t *testing.T) {
			w := newWorld(t)
			scratch := w.base + "/outside"
			t.Setenv("TMPDIR", scratch)
			var span time.Duration // from the start until the daemon runs
			for round := range 25 {
				var output strings.Builder
				cmd := h.command(testbed.Program("spawnguard"), "run", "--", self, "probe", "daemonize-and-wait", "lock")
				cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, time.Minute
				started := time.Now()
				must(0, cmd.Start())
				if round == 0 {
					eventually(t, "the daemon", func() bool { return holder("lock") != 0 })
					span = time.Since(started)
				} else {
					time.Sleep(time.Duration(random.Int64N(int64(span))))
				}
				must(0, cmd.Process.Kill())
				killed := time.Now()
				_ = cmd.Wait()
				if time.Since(killed) >= time.Minute {
					t.Fatalf("round %d: something still holds the launcher's output", round)
				}
				eventually(t, "the daemon to die", func() bool { return holder("lock") == 0 })
				if left := must(filepath.Glob(scratch + "/spawnguard-*")); len(left) > 0 {
					t.Fatalf("round %d left %v", round, left)
				}
			}
		})
	}
}

// The kernel frees them in the background, so a run may have to wait its turn.
func TestMountNamespacesAreFreed(t *testing.T) {
	newWorld(t)
	const script = `for run in $(seq 15); do
		tries=0
		until said=$("$0" run --require namespaces -- true 2>&1); do
			[ $((tries += 1)) -lt 300 ] || { echo "$said"; exit 1; }
			sleep 0.1
		done
	done`
	if got := testbed.Run(t, otherHosts[0].command("/bin/sh", "-c", script, testbed.Program("spawnguard"))); got.Status != 0 {
		t.Errorf("%+v", got)
	}
}

// The launcher starts an init before it knows that the command can run.
func TestTheLauncherLeavesNoOrphan(t *testing.T) {
	newWorld(t)
	status := func(line string) int {
		return testbed.Run(t, exec.Command(self, "probe", "leaves-no-orphan", line)).Status
	}
	if status("sleep 1 &") != statusRefused {
		t.Fatal("the control's orphan was not seen")
	}
	for _, args := range []string{"-- true", "-- missing", "--ro missing -- true", "--require cgroup -- true", "--timeout 1ms -- sleep 9", "--timeout 200ms -- sleep 9"} {
		if status(testbed.Program("spawnguard")+" run "+args) != 0 {
			t.Errorf("run %s left an orphan", args)
		}
	}
}
