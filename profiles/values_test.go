package profiles

import (
	"testing"
	"time"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{
		"4096": 4096, "512M": 512 << 20, "512mb": 512 << 20, "2GiB": 2 << 30, "1.5Gi": 3 << 29, "1k": 1024,
		"": 0, "M": 0, "-1M": 0, "0": 0, "1e3": 0, "InfM": 0, "1MM": 0, "1I": 0, "9999999T": 0,
	} {
		if got, err := parseSize(text); got != want || (err == nil) != (want != 0) {
			t.Errorf("%q: %d, %v", text, got, err)
		}
	}
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{"5": 5 * time.Second, "0.5": 500 * time.Millisecond, "1m30s": 90 * time.Second, "0": 0, "-5": 0, "5x": 0} {
		if got, err := parseDuration(text); got != want || (err == nil) != (want != 0) {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
}

// Zero would mean no limit, so nothing that is accepted may come out as that.
func FuzzLimits(f *testing.F) {
	f.Add("0.5M")
	f.Fuzz(func(t *testing.T, text string) {
		size, sizeErr := parseSize(text)
		duration, durationErr := parseDuration(text)
		cpus, cpusErr := parseCPUs(text)
		if sizeErr == nil && size <= 0 || durationErr == nil && duration <= 0 || cpusErr == nil && !(cpus > 0) {
			t.Errorf("%q: %d, %v, %v", text, size, duration, cpus)
		}
	})
}
