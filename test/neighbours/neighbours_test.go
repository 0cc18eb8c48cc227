//go:build guest

// Package neighbours_test checks, in the guest, that a guarded call which
// exhausts a resource stops at its limit and spares the calls beside it.
package neighbours_test

import (
	"context"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spawnguard/spawnguard/guard"
	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/profiles"
	"github.com/spawnguard/spawnguard/test/internal/mcptest"
)

func sh(script string) guard.Request {
	return guard.Request{Background: true, Commands: []guard.Command{{Program: "sh", Args: []string{"-c", script}}}}
}

func TestAHogSparesItsNeighbour(t *testing.T) {
	limits, err := profiles.Limits(profiles.Strict)
	mcptest.Must(t, err)
	// Without a cgroup, these calls would exhaust the machine.
	mcptest.Must(t, nsjail.CheckCgroup(limits))
	g, err := guard.New(&profiles.Policy{
		Roots: []string{t.TempDir()}, Commands: map[string]profiles.Command{"sh": {MayRunAny: true}},
		Grants: profiles.Grants{Profile: profiles.Strict},
	}, guard.Options{BackgroundTimeout: 2 * time.Minute}) // the guest is emulated, and slow
	mcptest.Must(t, err)
	defer func() {
		mcptest.Must(t, g.Close())
		mcptest.Must(t, filepath.WalkDir("/sys/fs/cgroup", func(path string, _ fs.DirEntry, err error) error {
			if strings.HasPrefix(filepath.Base(path), "spawnguard-run-") {
				t.Errorf("%s is left behind", path)
			}
			return err
		}))
	}()

	for _, hog := range []struct{ name, script, complaint string }{
		{"fork bomb", `b() { b & b & sleep 100; }; (b) & sleep 100`, "can't fork"},
		{"memory hog", `dd if=/dev/zero of=/dev/null bs=600M count=1`, ""},
		{"tmp filler", `cat /dev/zero > /tmp/filler`, "No space left"},
	} {
		t.Run(hog.name, func(t *testing.T) {
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			var stderr mcptest.Log
			request, ended := sh(hog.script), make(chan *guard.Result, 1)
			request.Stderr = &stderr
			go func() {
				result, _ := g.Run(ctx, request)
				ended <- result
			}()
			complained := func() bool { return hog.complaint != "" && strings.Contains(stderr.String(), hog.complaint) }
			for atLimit := false; !atLimit; {
				atLimit = complained() || len(ended) > 0
				out, err := g.Exec(t.Context(), sh("echo fine > /tmp/own && cat /tmp/own | cat"))
				if err != nil || string(out.Stdout) != "fine\n" {
					t.Fatalf("the neighbour: %+v, %v", out, err)
				}
			}
			stop()
			result := <-ended
			if result == nil || !slices.Contains(result.Report.Layers, nsjail.Cgroup) || !result.Report.OOMKilled && !complained() {
				t.Errorf("the hog did not meet its limit: %+v, %s", result, &stderr)
			}
		})
	}
}
