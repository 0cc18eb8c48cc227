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
	asCaller = flag.Bool("as-caller", false, "keep the caller's user, home and toolchains")
	client   = flag.String("client", "", "be the client of this server, for the network benchmark")
	chart    = flag.String("chart", "", "write an SVG chart of launch times to this file")
)

// A bench is where the benchmarks run.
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
	if flag.Parse(); *client != "" {
		actAsClient(*client)
		return
	}
	b := &bench{checkout: must(os.Getwd()), bin: must(filepath.Abs(*programs)), temp: must(os.MkdirTemp("", "spawnguard-bench-"))}
	defer os.RemoveAll(b.temp)
	var picture *os.File
	if *chart != "" {
		picture = must(os.Create(*chart))
	}
	b.install()
	if *asCaller {
		check(os.Setenv("XDG_CACHE_HOME", b.temp+"/cache"))
		check(os.Setenv("XDG_STATE_HOME", b.temp+"/state"))
	} else {
		b.becomeOrdinary()
	}
	b.makeProject()

	fmt.Println("| Benchmark | What | spawnguard | Beside | Peer | Ratio | Target |\n|-|-|-|-|-|-|-|")
	for _, benchmark := range []struct {
		name, peer string
		run        func() []result
	}{
		{"run", "bwrap", b.launcher}, {"cold", "bwrap", b.cold}, {"pool", trivial, b.pooled}, {"bwrap", "bwrap", b.standIn},
		{"mcp", "node", b.roundTrip}, {"rate", "bwrap", b.rate}, {"pipe", "dd", b.pipe}, {"memory", trivial, b.memory},
		{"runc", "runc", b.runc}, {"srt", b.sandboxRuntimePath(), b.sandboxRuntime}, {"repositories", "git", b.repositories},
		{"network", trivial, b.network},
	} {
		if *only != "" && !strings.Contains(","+*only+",", ","+benchmark.name+",") {
			continue
		}
		if _, err := exec.LookPath(benchmark.peer); err != nil {
			log.Printf("skipping %s: %v", benchmark.name, err)
			continue
		}
		for _, r := range benchmark.run() {
			fmt.Printf("| %s | %s |\n", benchmark.name, r)
		}
	}
	if picture != nil {
		must(picture.Write(drawChart(b.bars)))
		check(picture.Close())
	}
}
