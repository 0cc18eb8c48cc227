package mcp

import (
	"errors"
	"fmt"
	"maps"
	"runtime"
	runtimemetrics "runtime/metrics"
	"slices"
	"strings"
	"sync"
	"time"

	wire "github.com/mark3labs/mcp-go/mcp"

	"github.com/spawnguard/spawnguard/guard"
)

// durationBuckets are the histogram's upper bounds, in seconds.
var durationBuckets = [...]float64{0.002, 0.005, 0.01, 0.05, 0.25, 1, 5, 30, 300}

// metrics count calls. Their labels are the server's own words, never a client's.
type metrics struct {
	mu     sync.Mutex
	active int
	tools  map[string]*toolMetrics
}

type toolMetrics struct {
	outcomes map[string]uint64
	buckets  [len(durationBuckets)]uint64
	count    uint64
	seconds  float64
}

func (m *metrics) begin() time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.active++
	return time.Now()
}

func (m *metrics) end(tool string, began time.Time, result *wire.CallToolResult, err error) {
	outcome := "ok"
	if _, refused := errors.AsType[*guard.Refusal](err); refused {
		outcome = "refused"
	} else if _, asked := errors.AsType[*inputRequired](err); asked {
		outcome = "asked"
	} else if err != nil || result.IsError {
		outcome = "error"
	}
	seconds := time.Since(began).Seconds()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.active--
	if m.tools == nil {
		m.tools = map[string]*toolMetrics{}
	}
	t := m.tools[tool]
	if t == nil {
		t = &toolMetrics{outcomes: map[string]uint64{}}
		m.tools[tool] = t
	}
	t.outcomes[outcome]++
	t.count, t.seconds = t.count+1, t.seconds+seconds
	for i, bound := range durationBuckets {
		if seconds <= bound {
			t.buckets[i]++
		}
	}
}

// text returns Prometheus's text format.
func (m *metrics) text(sessions, runningJobs int) string {
	var out strings.Builder
	family := func(name, kind, help string) {
		fmt.Fprintf(&out, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
	}
	gauge := func(name, help string, value int) {
		family(name, "gauge", help)
		fmt.Fprintln(&out, name, value)
	}
	live := []runtimemetrics.Sample{{Name: "/gc/heap/live:bytes"}}
	runtimemetrics.Read(live)
	gauge("go_gc_heap_live_bytes", "Heap memory in use after the last collection.", int(live[0].Value.Uint64()))
	gauge("go_goroutines", "Goroutines.", runtime.NumGoroutine())
	gauge("spawnguard_sessions", "Open sessions.", sessions)
	gauge("spawnguard_jobs_running", "Jobs that are running.", runningJobs)

	m.mu.Lock()
	defer m.mu.Unlock()
	gauge("spawnguard_calls_active", "Tool calls that are running or waiting.", m.active)
	names := slices.Sorted(maps.Keys(m.tools))
	family("spawnguard_calls_total", "counter", "Tool calls by outcome: ok, refused, asked or error.")
	for _, name := range names {
		for _, outcome := range slices.Sorted(maps.Keys(m.tools[name].outcomes)) {
			fmt.Fprintf(&out, "spawnguard_calls_total{tool=%q,outcome=%q} %d\n", name, outcome, m.tools[name].outcomes[outcome])
		}
	}
	const histogram = "spawnguard_call_duration_seconds"
	family(histogram, "histogram", "How long tool calls took.")
	for _, name := range names {
		t := m.tools[name]
		for i, bound := range durationBuckets {
			fmt.Fprintf(&out, "%s_bucket{tool=%q,le=\"%v\"} %d\n", histogram, name, bound, t.buckets[i])
		}
		fmt.Fprintf(&out, "%s_bucket{tool=%q,le=\"+Inf\"} %d\n%[1]s_sum{tool=%[2]q} %[4]v\n%[1]s_count{tool=%[2]q} %[3]d\n", histogram, name, t.count, t.seconds)
	}
	return out.String()
}

func (m *metrics) activeCalls() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.active
}
