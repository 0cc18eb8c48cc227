package main

import (
	"fmt"
	"os/exec"
	"slices"
	"time"
)

// A result is one row of the table.
type result struct {
	what, beside string
	ours, peer   float64
	unit, target string
}

func (r result) String() string {
	if r.beside == "" {
		return fmt.Sprintf("%s | %.4g %s | | | | %s", r.what, r.ours, r.unit, r.target)
	}
	return fmt.Sprintf("%s | %.4g %s | %s | %.4g %s | %.2f× | %s", r.what, r.ours, r.unit, r.beside, r.peer, r.unit, r.ours/r.peer, r.target)
}

// A sample holds milliseconds, sorted.
type sample []float64

func (s sample) median() float64 { return s[len(s)/2] }
func (s sample) p99() float64    { return s[len(s)*99/100] }

// interleave times the contenders in turn, with a pause before each run. The
// pause also keeps one contender's leftover work out of the next one's time.
func interleave(rounds int, pause time.Duration, contenders ...func()) []sample {
	samples := make([]sample, len(contenders))
	for round := -min(rounds/10+1, 10); round < rounds; round++ {
		for i, run := range contenders {
			time.Sleep(pause)
			start := time.Now()
			run()
			if round >= 0 { // the rest warm up
				samples[i] = append(samples[i], float64(time.Since(start).Microseconds())/1000)
			}
		}
	}
	for _, s := range samples {
		slices.Sort(s)
	}
	return samples
}

// program returns a contender that runs a program with no streams.
func program(args ...string) func() {
	path := must(exec.LookPath(args[0]))
	return func() { check(exec.Command(path, args[1:]...).Run()) }
}
