package bwrap_test

import (
	"os/exec"
	"slices"
	"testing"
	"time"
)

// BenchmarkStartUp runs the two programs in turn, and compares their medians.
func BenchmarkStartUp(b *testing.B) {
	args := words(system + "--unshare-all --die-with-parent --proc /proc --dev /dev --tmpfs /tmp /bin/true")
	programs := [2]string{theirs(b), ours(b)}
	var times [2][]float64
	for b.Loop() {
		for i, program := range programs {
			began := time.Now()
			check(exec.Command(program, args...).Run())
			times[i] = append(times[i], time.Since(began).Seconds()*1000)
		}
	}
	median := func(all []float64) float64 { return slices.Sorted(slices.Values(all))[len(all)/2] }
	b.ReportMetric(median(times[0]), "bubblewrap-ms")
	b.ReportMetric(median(times[1]), "spawnguard-ms")
	b.ReportMetric(median(times[1])/median(times[0]), "ratio")
}
