// Command bench measures spawnguard beside its peers. Contenders take turns
// within one run, so that the ratios hold on a machine whose speed drifts.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

var (
	programs = flag.String("bin", "bin", "directory of the built programs")
	rounds   = flag.Int("rounds", 500, "runs of each contender")
	only     = flag.String("only", "", "comma-separated benchmarks to run, of those in the first column")
	chart    = flag.String("chart", "", "write an SVG chart of launch times to this file")
)

// A bench is where the benchmarks run: in a small git repository, so that
// protected paths are part of the work.
type bench struct {
	checkout, bin string
	temp, project string
	bars          []bar
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func main() {
	flag.Parse()
	b := &bench{checkout: must(os.Getwd()), bin: must(filepath.Abs(*programs)), temp: must(os.MkdirTemp("", "spawnguard-bench-"))}
	defer os.RemoveAll(b.temp)
	b.project = b.temp + "/project"
	check(exec.Command("git", "init", "-q", b.project).Run())
	check(os.Chdir(b.project))
	check(os.Setenv("XDG_CACHE_HOME", b.temp+"/cache"))
	check(os.Setenv("XDG_STATE_HOME", b.temp+"/state"))

	fmt.Println("| Benchmark | What | spawnguard | Beside | Peer | Ratio | Target |\n|-|-|-|-|-|-|-|")
	for _, benchmark := range []struct {
		name string
		run  func() []result
	}{
		{"pool", b.pooled}, {"mcp", b.roundTrip}, {"cold", b.cold}, {"run", b.launcher},
		{"rate", b.rate}, {"pipe", b.pipe}, {"memory", b.memory}, {"others", b.others},
	} {
		if *only == "" || strings.Contains(","+*only+",", ","+benchmark.name+",") {
			for _, r := range benchmark.run() {
				fmt.Printf("| %s | %s |\n", benchmark.name, r)
			}
		}
	}
	if *chart != "" {
		check(os.WriteFile(filepath.Join(b.checkout, *chart), drawChart(b.bars), 0o644))
	}
}
