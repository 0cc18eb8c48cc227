package guard

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/profiles"
)

func TestSpawnHashesInConstantMemory(t *testing.T) {
	const size = 64 << 20
	w := newWorld(t, allowing(profiles.Read, "head"))
	w.policy.Profile = profiles.Permissive
	g := w.guard(t, Options{NoPool: true})
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	digest, err := g.Spawn(t.Context(), line(t, fmt.Sprint("head /dev/zero -c ", size)))
	runtime.ReadMemStats(&after)
	must(t, err)
	if want := fmt.Sprintf("%x", sha256.Sum256(make([]byte, size))); digest.StdoutHash != want {
		t.Errorf("got %s, want %s", digest.StdoutHash, want)
	}
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > size/16 {
		t.Errorf("hashing %d bytes allocated %d", size, allocated)
	}
}

func TestOnlyOneOfConcurrentRepeatsRuns(t *testing.T) {
	g := newWorld(t, allowing(profiles.Read, "true")).guard(t, Options{})
	request := line(t, "true")
	request.BlockOnReplay = true
	var ran, blocked atomic.Int32
	var calls sync.WaitGroup
	for range 2 * defaultConcurrency {
		calls.Go(func() {
			_, err := g.Run(t.Context(), request)
			if refusal, ok := errors.AsType[*Refusal](err); ok && refusal.Reason == Replayed {
				blocked.Add(1)
			} else if err == nil {
				ran.Add(1)
			}
		})
	}
	calls.Wait()
	if ran.Load() != 1 || blocked.Load() != 2*defaultConcurrency-1 {
		t.Errorf("%d ran and %d were blocked", ran.Load(), blocked.Load())
	}
}

func TestTheOutputLimitCoversTheWholeRequest(t *testing.T) {
	w := newWorld(t, allowing(profiles.Write, "echo", "touch"))
	w.policy.MaxOutputBytes = 6
	g := w.guard(t, Options{})
	out, err := g.Exec(t.Context(), line(t, "echo ab ; echo cd"))
	if err != nil || string(out.Stdout) != "ab\ncd\n" {
		t.Errorf("at the limit: %+v, %v", out, err)
	}
	out, err = g.Exec(t.Context(), line(t, "echo ab ; echo cde ; touch after"))
	if _, touched := os.Stat(w.root + "/after"); !errors.Is(err, nsjail.ErrStdoutLimit) || string(out.Stdout) != "ab\ncde" || out.StdoutBytes != 7 || touched == nil {
		t.Errorf("past the limit: %+v, %v", out, err)
	}
}

func TestAKilledCommandIsNamedThoughAnotherGivesTheStatus(t *testing.T) {
	g := newWorld(t, allowing(profiles.Read, "sh", "cat", "true", "yes", "head")).guard(t, Options{})
	killed := Command{Program: "sh", Args: []string{"-c", "kill -9 $$"}}
	const named = "spawnguard: sh was killed by SIGKILL\n"
	for _, c := range []struct {
		commands []Command
		stderr   string
	}{
		{[]Command{killed, {Join: Pipe, Program: "cat"}}, named},
		{[]Command{killed, {Join: Or, Program: "true"}}, named},
		{[]Command{{Program: "yes"}, {Join: Pipe, Program: "head"}}, ""},
	} {
		output, err := g.Exec(t.Context(), Request{Commands: c.commands})
		must(t, err)
		if output.Report.ExitCode != 0 || string(output.Stderr) != c.stderr {
			t.Errorf("%v: status %d, stderr %q", c.commands, output.Report.ExitCode, output.Stderr)
		}
	}
}

func TestAPathSwappedWhileTheUserDecides(t *testing.T) {
	w := newWorld(t, allowing(profiles.Read, "cat"))
	must(t, os.WriteFile(w.outside+"/harmless", nil, 0o644))
	request := line(t, "cat "+w.outside+"/harmless")
	request.External = true
	g := w.guard(t, Options{})
	if _, err := g.Exec(t.Context(), request); reasonOf(t, err) != NotApproved {
		t.Errorf("with no way to ask: %v", err)
	}
	request.Approve = func(context.Context, string) error {
		return errors.Join(os.Remove(w.outside+"/harmless"), os.Symlink("secret", w.outside+"/harmless"))
	}
	if out, err := g.Exec(t.Context(), request); reasonOf(t, err) != OutsideRoots {
		t.Errorf("%+v, %v", out, err)
	}
}

func TestTheQueueIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(1)
		var entered atomic.Int32
		for range 1 + maxWaiting {
			go func() {
				if _, err := q.enter(t.Context()); err == nil {
					entered.Add(1)
				}
			}()
		}
		synctest.Wait()
		if _, err := q.enter(t.Context()); reasonOf(t, err) != Busy || entered.Load() != 1 {
			t.Errorf("%d entered; one more got %v", entered.Load(), err)
		}
		q.leave()
		synctest.Wait()
		if entered.Load() != 2 {
			t.Errorf("%d entered after one left", entered.Load())
		}
	})
}

func TestAFreePlaceGoesToWhoHasFewest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		places, entered := newQueue(2).places, make(chan string, 10)
		for _, user := range []string{"greedy", "greedy", "greedy", "greedy", "other"} {
			go func() {
				if _, err := (queue{places, user, 0}).enter(t.Context()); err == nil {
					entered <- user
				}
			}()
			synctest.Wait()
		}
		queue{places, "greedy", 0}.leave()
		if got := <-entered + " " + <-entered + " " + <-entered; got != "greedy greedy other" {
			t.Error(got)
		}
	})
}
