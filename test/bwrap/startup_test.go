package bwrap_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

func BenchmarkStartUp(b *testing.B) {
	const usual = system + "--unshare-all --die-with-parent --proc /proc --dev /dev --tmpfs /tmp /bin/true"
	var binds strings.Builder
	for i := range 200 {
		fmt.Fprintf(&binds, "--ro-bind /etc/passwd /files/%d ", i)
	}
	b.Run("usual", func(b *testing.B) { compareStartUp(b, words(usual)) })
	b.Run("200-binds", func(b *testing.B) { compareStartUp(b, words(binds.String()+usual)) })
}

// compareStartUp runs the two programs in turn, and compares their medians.
func compareStartUp(b *testing.B, args []string) {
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
