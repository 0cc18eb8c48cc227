// Command repobench times a launch in large repositories beside one in a
// repository of one file.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A row is a launch in a generated repository.
type row struct {
	key, name string
	fill      func(dir string) error
	staged    bool
	target    string
}

var rows = []row{
	{"50k", "50,000 files in 5,000 directories", tree(50_000, 10), false, "1.5×"},
	{"500k", "500,000 files in 50,000 directories", tree(500_000, 10), false, "2×"},
	{"flat", "200,000 files in one directory", tree(200_000, 200_000), false, "2×"},
	{"submodules", "500 submodules", submodules(500), false, "2×"},
	{"stage", "a new stage, 100,000 files", tree(100_000, 10), true, ""},
}

func main() {
	program := flag.String("spawnguard", "bin/spawnguard", "the program to measure")
	rounds := flag.Int("rounds", 201, "interleaved launches in each repository")
	only := flag.String("only", "", "the rows to measure, of 50k,500k,flat,submodules,stage")
	keep := flag.String("keep", "", "a directory in which to keep the repositories for the next time")
	flag.Parse()
	if err := measure(*program, *keep, *only, *rounds); err != nil {
		log.Fatal(err)
	}
}

func measure(program, scratch, only string, rounds int) (err error) {
	if scratch == "" {
		if scratch, err = os.MkdirTemp("", "repobench-"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	}
	if program, err = filepath.Abs(program); err != nil {
		return err
	}
	if scratch, err = filepath.Abs(scratch); err != nil {
		return err
	}
	small := filepath.Join(scratch, "small")
	if err := generate(small, tree(1, 1)); err != nil {
		return err
	}
	fmt.Printf("%-36s %10s %10s %7s %10s %7s\n", "repository", "launch", "one file", "ratio", "CPU ratio", "target")
	for _, r := range rows {
		if only != "" && !slices.Contains(strings.Split(only, ","), r.key) {
			continue
		}
		large := filepath.Join(scratch, r.key)
		if err := generate(large, r.fill); err != nil {
			return err
		}
		if err := r.compare(program, scratch, [2]string{large, small}, rounds); err != nil {
			return err
		}
	}
	return nil
}

// compare prints the median times, and the median of each round's ratio.
func (r row) compare(program, scratch string, dirs [2]string, rounds int) (err error) {
	var times [2][]time.Duration
	var ratios, cpuRatios []float64
	// Round 0 is the first launch, which has no cache.
	for round := range rounds + 1 {
		var took, cpu [2]time.Duration
		for turn := range 2 {
			side := (round + turn) % 2
			if took[side], cpu[side], err = r.launch(program, scratch, dirs[side]); err != nil {
				return err
			}
		}
		if round > 0 {
			times[0], times[1] = append(times[0], took[0]), append(times[1], took[1])
			ratios = append(ratios, float64(took[0])/float64(took[1]))
			cpuRatios = append(cpuRatios, float64(cpu[0])/float64(cpu[1]))
		}
	}
	const unit = 10 * time.Microsecond
	fmt.Printf("%-36s %10v %10v %6.2f× %9.2f× %7s\n", r.name, median(times[0]).Round(unit), median(times[1]).Round(unit), median(ratios), median(cpuRatios), r.target)
	return nil
}

func (r row) launch(program, scratch, dir string) (took, cpu time.Duration, err error) {
	args := []string{"run"}
	if stage := filepath.Join(scratch, "new-stage"); r.staged {
		args = append(args, "--stage", stage)
		defer func() { err = errors.Join(err, os.RemoveAll(stage)) }()
	}
	cmd := exec.Command(program, append(args, "--", "/bin/true")...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "XDG_STATE_HOME="+filepath.Join(scratch, "state"))
	// The kernel's clean-up after one launch must not count towards the next.
	time.Sleep(3 * time.Millisecond)
	start := time.Now()
	if out, err := cmd.CombinedOutput(); err != nil {
		return 0, 0, fmt.Errorf("%v in %s: %w\n%s", cmd, dir, err, out)
	}
	return time.Since(start), cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), nil
}

func median[T cmp.Ordered](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}
