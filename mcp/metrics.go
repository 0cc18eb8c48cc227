package mcp

import (
	"errors"
	"io"
	"runtime"
	runtimemetrics "runtime/metrics"
	"slices"
	"sync/atomic"
	"time"

	wire "github.com/mark3labs/mcp-go/mcp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"github.com/spawnguard/spawnguard/guard"
)

// metrics count calls. Their labels are the server's own words, never a client's.
type metrics struct {
	active    atomic.Int64
	calls     *prometheus.CounterVec
	durations *prometheus.HistogramVec
}

func newMetrics() *metrics {
	return &metrics{
		calls: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "spawnguard_calls_total", Help: "Tool calls by outcome: ok, refused, asked or error.",
		}, []string{"tool", "outcome"}),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "spawnguard_call_duration_seconds", Help: "How long tool calls took.",
			Buckets: []float64{0.002, 0.005, 0.01, 0.05, 0.25, 1, 5, 30, 300},
		}, []string{"tool"}),
	}
}

func (m *metrics) begin() time.Time {
	m.active.Add(1)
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
	m.calls.WithLabelValues(tool, outcome).Inc()
	m.durations.WithLabelValues(tool).Observe(time.Since(began).Seconds())
	m.active.Add(-1)
}

// write gives the figures of this moment, in Prometheus's text format.
func (m *metrics) write(w io.Writer, sessions, runningJobs int, stateUp bool) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.calls, m.durations)
	gauge := func(name, help string, value float64) {
		registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return value }))
	}
	live := []runtimemetrics.Sample{{Name: "/gc/heap/live:bytes"}}
	runtimemetrics.Read(live)
	gauge("go_gc_heap_live_bytes", "Heap memory in use after the last collection.", float64(live[0].Value.Uint64()))
	gauge("go_goroutines", "Goroutines.", float64(runtime.NumGoroutine()))
	gauge("spawnguard_sessions", "Open sessions.", float64(sessions))
	gauge("spawnguard_state_up", "Whether the shared state can be reached.", map[bool]float64{true: 1}[stateUp])
	gauge("spawnguard_jobs_running", "Jobs that are running.", float64(runningJobs))
	gauge("spawnguard_calls_active", "Tool calls that are running or waiting.", float64(m.active.Load()))
	families, err := registry.Gather()
	for _, family := range families {
		for _, metric := range family.Metric {
			// The library sorts labels, but scripts match {tool="…",outcome="…"} as text.
			metric.Label = slices.Clone(metric.Label)
			slices.Reverse(metric.Label)
		}
		if _, err := expfmt.MetricFamilyToText(w, family); err != nil {
			return err
		}
	}
	return err
}
