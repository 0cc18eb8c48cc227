// Package soak_test puts spawnguard-mcp under load and through faults. With
// SPAWNGUARD_SOAK=full, as under make soak, each transport gets 20,000 calls.
package soak_test

import (
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spawnguard/spawnguard/audit/journal"
	"github.com/spawnguard/spawnguard/test/internal/mcptest"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

type object = mcptest.Object

var must = mcptest.Must

func TestMain(m *testing.M) { testbed.Main(m, "spawnguard-mcp") }

const (
	callers = 32
	// rounds split the calls, and memory is measured after each.
	rounds = 4
	// killEvery is the number of calls for each sandbox that is killed.
	killEvery = 25
)

func TestLoad(t *testing.T) {
	if os.Getenv("SPAWNGUARD_SOAK") == "full" {
		t.Run("stdio", func(t *testing.T) { soak(t, startStdio, 20_000, holdings{}) })
		t.Run("http", func(t *testing.T) { soak(t, startHTTP, 20_000, holdings{}) })
		return
	}
	// An idle pool takes two minutes to empty. The short form allows for a full one
	// on one transport, and does without on the other.
	t.Run("stdio", func(t *testing.T) { soak(t, startStdio, 400, holdings{children: 8, cgroups: 8, descriptors: 64}) })
	t.Run("http", func(t *testing.T) { soak(t, startHTTP, 400, holdings{}, "--no-pool") })
}

// A load is the calls of one test, with what became of them.
type load struct {
	t      *testing.T
	server *server
	next   atomic.Int64
	// kills counts the sandboxes killed; casualties, the calls that said so.
	kills, casualties atomic.Int64
	// answered has the tag of each call that got a reply.
	answered sync.Map
}

func soak(t *testing.T, start func(*testing.T, *mcptest.Site, ...string) *server, calls int, pooled holdings, args ...string) {
	site, reads := mcptest.NewSite(t), object{"effect": "read"}
	scratch := site.Outside + "/scratch"
	must(t, os.Mkdir(scratch, 0o755))
	site.Env = append(site.Env, "TMPDIR="+scratch)
	s := start(t, site, append(args, "--tools=guard,shell,scoped,jobs", site.Policy(t, object{"maxOutputBytes": floodBytes, "commands": object{
		"echo": reads, "cat": reads, "yes": reads, "sleep": reads, "sh": reads, "tee": object{"effect": "write"},
	}}))...)
	s.call("sandbox_status", object{}, 0)
	mcptest.Eventually(t, "the server's trial sandbox has gone", func() bool { return len(s.children()) == 0 })
	idle := s.holdings(t)

	l := &load{t: t, server: s}
	began := time.Now()
	var resident []int
	for round := 1; round <= rounds; round++ {
		var running sync.WaitGroup
		for range callers {
			running.Go(func() { l.callUntil(int64(calls * round / rounds)) })
		}
		running.Wait()
		resident = append(resident, s.residentKiB(t))
	}
	t.Logf("%d calls in %v; %d sandboxes killed, which %d calls reported; resident KiB after each quarter: %v",
		l.next.Load(), time.Since(began).Round(time.Millisecond), l.kills.Load(), l.casualties.Load(), resident)
	if l.kills.Load() == 0 || l.casualties.Load() > l.kills.Load() {
		t.Errorf("%d calls failed, for %d sandboxes killed", l.casualties.Load(), l.kills.Load())
	}
	// A heap that is collected at twice its live size moves by this much.
	if grown := slices.Min(resident[rounds/2:]) - slices.Max(resident[:rounds/2]); grown > 16<<10 {
		t.Errorf("memory grew by %d KiB", grown)
	}

	// The sandboxes that were kept ready go when the server is idle.
	after := s.holdings(t)
	for deadline := time.Now().Add(3 * time.Minute); after.exceed(idle, pooled) && time.Now().Before(deadline); after = s.holdings(t) {
		time.Sleep(200 * time.Millisecond)
	}
	if t.Logf("before: %+v; after: %+v", idle, after); after.exceed(idle, pooled) {
		t.Error("the server holds more than it began with")
	}
	if left, _ := os.ReadDir(scratch); len(left) > 0 || longSleep.Running() {
		t.Errorf("left behind: files %v, processes %v", left, longSleep.Pids())
	}
	l.checkJournal(site.Records(t))
}

func (l *load) callUntil(last int64) {
	for !l.t.Failed() {
		n := l.next.Add(1)
		if n > last {
			l.next.Add(-1)
			return
		}
		random := rand.New(rand.NewPCG(1, uint64(n)))
		if n%killEvery == 0 && l.server.killSandbox(random) {
			l.kills.Add(1)
		}
		l.mixedCall(n, random)
	}
}

func (l *load) checkJournal(records []journal.Record) {
	recorded, open := map[string]bool{}, map[uint64]bool{}
	for _, record := range records {
		for _, arg := range record.Args {
			if strings.HasPrefix(arg, tagPrefix) {
				recorded[arg] = true
			}
		}
		if record.Outcome != nil {
			delete(open, record.Call)
		} else if record.Effect != "" {
			open[record.Seq] = true
		}
	}
	if len(open) > 0 {
		l.t.Errorf("calls with no outcome in the journal: %v", open)
	}
	for tag := range l.answered.Range {
		if !recorded[tag.(string)] {
			l.t.Errorf("%s is not in the journal", tag)
		}
	}
	l.t.Logf("the journal verifies, with %d records of %d calls", len(records), len(recorded))
}
