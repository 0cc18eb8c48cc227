// Command scanbench times spawnguard-scan on 20 MB of real JavaScript, beside
// parsing alone and beside ESLint with eslint-plugin-security. Run it from the
// top of the repository, after hack/deps.sh bench.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"
)

const corpusBytes = 20_000_000

// A cost is what one run of a program took.
type cost struct {
	wall, cpu time.Duration
	peakMiB   int64
}

func main() {
	runs := flag.Int("runs", 3, "runs of each program; the fastest counts")
	withESLint := flag.Bool("eslint", true, "also run ESLint")
	tenfold := flag.Bool("tenfold", true, "also scan ten copies of the corpus")
	flag.Parse()
	if err := bench(*runs, *withESLint, *tenfold); err != nil {
		log.Fatal(err)
	}
}

func bench(runs int, withESLint, tenfold bool) error {
	modules, err := filepath.Abs("hack/scanbench/node_modules")
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "scanbench-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	build := exec.Command("go", "build", "-o", dir, "./cmd/spawnguard-scan", "./audit/scan/internal/syntax/parseonly")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	files, err := copyCorpus(modules, filepath.Join(dir, "corpus/0"))
	if err != nil {
		return err
	}
	config := fmt.Sprintf("module.exports = [require(%q).configs.recommended];\n", filepath.Join(modules, "eslint-plugin-security"))
	if err := os.WriteFile(filepath.Join(dir, "eslint.config.cjs"), []byte(config), 0o644); err != nil {
		return err
	}
	scan := []string{"./spawnguard-scan", "scan", "--all", "--format", "json", "corpus"}
	names, commands := []string{"spawnguard-scan", "parsing alone"}, [][]string{scan, {"./parseonly", "corpus"}}
	if withESLint {
		names = append(names, "ESLint with eslint-plugin-security")
		commands = append(commands, []string{
			filepath.Join(modules, ".bin/eslint"), "--config", "eslint.config.cjs", "--no-inline-config",
			"--concurrency", strconv.Itoa(runtime.NumCPU()), "--format", "json", "corpus",
		})
	}
	costs, err := fastest(dir, runs, commands...)
	if err != nil {
		return err
	}
	if tenfold {
		for i := 1; i < 10; i++ {
			if _, err := copyCorpus(modules, filepath.Join(dir, "corpus", strconv.Itoa(i))); err != nil {
				return err
			}
		}
		large, err := fastest(dir, 1, scan)
		if err != nil {
			return err
		}
		names, costs = append(names, "spawnguard-scan, ten copies"), append(costs, large...)
	}
	fmt.Printf("%d files, %d MB, %d cores\n\n| Program | Wall | CPU | Peak memory | Wall ÷ scan's | CPU ÷ scan's |\n|-|-|-|-|-|-|\n",
		files, corpusBytes/1_000_000, runtime.NumCPU())
	for i, c := range costs {
		fmt.Printf("| %s | %.2f s | %.2f s | %d MiB | %.2f | %.2f |\n", names[i], c.wall.Seconds(), c.cpu.Seconds(), c.peakMiB,
			c.wall.Seconds()/costs[0].wall.Seconds(), c.cpu.Seconds()/costs[0].cpu.Seconds())
	}
	return nil
}

// copyCorpus copies the first corpusBytes of JavaScript under modules, taking
// the packages in reverse order of name so that webpack and three are in it.
func copyCorpus(modules, to string) (files int, err error) {
	var paths []string
	err = filepath.Walk(modules, func(path string, info fs.FileInfo, err error) error {
		switch {
		case err != nil:
			return err
		case path != modules && (info.Name() == "node_modules" || info.Name() == "coverage" || info.Name()[0] == '.'):
			if info.IsDir() { // one tool or the other would leave it out
				return filepath.SkipDir
			}
		case info.Mode().IsRegular() && info.Size() <= 2<<20 && slices.Contains([]string{".js", ".mjs", ".cjs"}, filepath.Ext(path)):
			paths = append(paths, path)
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	size := 0
	for _, path := range slices.Backward(paths) {
		source, err := os.ReadFile(path)
		copied := filepath.Join(to, path[len(modules):])
		if err := errors.Join(err, os.MkdirAll(filepath.Dir(copied), 0o755), os.WriteFile(copied, source, 0o644)); err != nil {
			return 0, err
		}
		files++
		if size += len(source); size >= corpusBytes {
			return files, nil
		}
	}
	return 0, fmt.Errorf("%s holds only %d bytes of JavaScript", modules, size)
}

// fastest runs the commands in turn, several times, and returns each one's best run.
func fastest(dir string, runs int, commands ...[]string) ([]cost, error) {
	costs := make([][]cost, len(commands))
	for range runs {
		for i, args := range commands {
			command := exec.Command(args[0], args[1:]...)
			command.Dir = dir
			started := time.Now()
			// Status 1 is findings.
			if out, err := command.CombinedOutput(); err != nil && command.ProcessState.ExitCode() != 1 {
				return nil, fmt.Errorf("%s: %w: %.500s", args[0], err, out)
			}
			state := command.ProcessState
			costs[i] = append(costs[i], cost{time.Since(started), state.UserTime() + state.SystemTime(), state.SysUsage().(*syscall.Rusage).Maxrss >> 10})
		}
	}
	best := make([]cost, len(commands))
	for i := range best {
		best[i] = slices.MinFunc(costs[i], func(a, b cost) int { return cmp.Compare(a.wall, b.wall) })
	}
	return best, nil
}
