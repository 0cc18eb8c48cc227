// Command buildbench times a build confined beside the same build unconfined.
package main

import (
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

// A build is a generated project and the command that rebuilds it.
type build struct {
	name    string
	command []string
	// files returns the sources, which differ in each round.
	files func(round int) map[string]string
}

func cProject(int) map[string]string {
	files := map[string]string{
		"Makefile": "app: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(CC) -o $@ $^\n",
		"main.c":   "int main(void) { return 0; }\n",
	}
	for i := range 40 {
		files[fmt.Sprintf("f%d.c", i)] = fmt.Sprintf("#include <stdio.h>\n#include <stdlib.h>\nint f%d(int n) { return printf(\"%%d\", abs(n)); }\n", i)
	}
	return files
}

func goProject(round int) map[string]string {
	files := map[string]string{"go.mod": "module app\ngo 1.21\n"}
	var imports strings.Builder
	for i := range 40 {
		files[fmt.Sprintf("p%d/p.go", i)] = fmt.Sprintf("package p\nimport \"fmt\"\nfunc init() { fmt.Println(%d, %d) }\n", i, round)
		fmt.Fprintf(&imports, "import _ \"app/p%d\"\n", i)
	}
	files["main.go"] = "package main\n" + imports.String() + "func main() {}\n"
	return files
}

func main() {
	program := flag.String("spawnguard", "bin/spawnguard", "the program to measure")
	rounds := flag.Int("rounds", 101, "interleaved runs of each build")
	flag.Parse()
	launcher, err := filepath.Abs(*program)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%-28s %12s %12s %7s %10s\n", "build", "unconfined", "confined", "ratio", "CPU ratio")
	for _, b := range []build{
		{"make with gcc, 41 files", []string{"make", "-sB"}, cProject},
		{"go build, 41 packages", []string{"go", "build"}, goProject},
	} {
		if err := b.compare(launcher, *rounds); err != nil {
			log.Fatal(err)
		}
	}
}

// compare prints the median times, and the median of each round's ratio.
func (b build) compare(launcher string, rounds int) error {
	scratch, err := os.MkdirTemp("", "buildbench-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	commands := [2][]string{b.command, append([]string{launcher, "run", "--"}, b.command...)}
	var times [2][]time.Duration
	var ratios, cpuRatios []float64
	// Round 0 fills the caches.
	for round := range rounds + 1 {
		var took, cpu [2]time.Duration
		for turn := range 2 {
			side := (round + turn) % 2
			if took[side], cpu[side], err = b.run(commands[side], filepath.Join(scratch, fmt.Sprint("project", side)), round); err != nil {
				return err
			}
		}
		if round > 0 {
			times[0], times[1] = append(times[0], took[0]), append(times[1], took[1])
			ratios = append(ratios, float64(took[1])/float64(took[0]))
			cpuRatios = append(cpuRatios, float64(cpu[1])/float64(cpu[0]))
		}
	}
	fmt.Printf("%-28s %12v %12v %6.3f× %9.3f×\n", b.name, median(times[0]).Round(time.Millisecond), median(times[1]).Round(time.Millisecond), median(ratios), median(cpuRatios))
	return nil
}

func (b build) run(command []string, dir string, round int) (took, cpu time.Duration, err error) {
	for name, text := range b.files(round) {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return 0, 0, err
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			return 0, 0, err
		}
	}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "XDG_CACHE_HOME="+dir+"-cache")
	start := time.Now()
	if out, err := cmd.CombinedOutput(); err != nil {
		return 0, 0, fmt.Errorf("%q: %w\n%s", command, err, out)
	}
	return time.Since(start), cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), nil
}

func median[T time.Duration | float64](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}
