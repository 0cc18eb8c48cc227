package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spawnguard/spawnguard/nsjail"
)

const (
	trivial = "/bin/true"
	callGap = 20 * time.Millisecond
	settle  = 3 * time.Millisecond
)

func call(pool *nsjail.Pool) func() {
	return func() {
		cmd := nsjail.Command(context.Background(), trivial)
		cmd.Pool = pool
		check(cmd.Run())
	}
}

// bwrapLike returns a bwrap command line with the mounts in a sandbox's
// mountinfo. /dev and /proc are bwrap's own.
func bwrapLike(mountinfo []byte) []string {
	args := []string{"bwrap", "--unshare-all", "--proc", "/proc", "--dev", "/dev"}
	for _, name := range []string{"/bin", "/sbin", "/lib", "/lib64"} {
		if target, err := os.Readlink(name); err == nil {
			args = append(args, "--symlink", target, name)
		}
	}
	var mounts [][]string
	for line := range strings.Lines(string(mountinfo)) {
		fields := strings.Fields(line)
		source, target := fields[3], fields[4]
		switch {
		case target == "/" || strings.HasPrefix(target, "/dev") || strings.HasPrefix(target, "/proc"):
		case source == "/null":
			mounts = append(mounts, []string{"--ro-bind", "/dev/null", target})
		case source == "/" && strings.Contains(line, " - tmpfs "):
			mounts = append(mounts, []string{"--tmpfs", target})
		case strings.HasPrefix(fields[5], "ro"):
			mounts = append(mounts, []string{"--ro-bind", target, target})
		default:
			mounts = append(mounts, []string{"--bind", target, target})
		}
	}
	slices.SortStableFunc(mounts, func(a, b []string) int { return strings.Compare(a[len(a)-1], b[len(b)-1]) })
	return slices.Concat(args, slices.Concat(slices.CompactFunc(mounts, slices.Equal)...), []string{trivial})
}

func bwrapLikeLibrary() func() {
	return program(bwrapLike(must(nsjail.Command(context.Background(), "cat", "/proc/self/mountinfo").Output()))...)
}

func (b *bench) pooled() []result {
	pool := nsjail.NewPool()
	defer pool.Close()
	s := interleave(*rounds, callGap, call(pool), program(trivial))
	b.bars = append(b.bars, bar{"os/exec, unconfined", s[1].median(), false}, bar{"spawnguard from Go, pooled", s[0].median(), true})
	return []result{
		{"pooled call from Go", "os/exec", s[0].median(), s[1].median(), "ms", "≤ 1.15×"},
		{"the same, 99th percentile", "os/exec", s[0].p99(), s[1].p99(), "ms", "≤ 3×"},
	}
}

func (b *bench) cold() []result {
	s := interleave(*rounds, settle, call(nil), bwrapLikeLibrary())
	b.bars = append(b.bars, bar{"spawnguard from Go, cold", s[0].median(), true})
	return []result{{"cold call from Go", "bwrap from Go", s[0].median(), s[1].median(), "ms", "≤ 0.7×"}}
}

func (b *bench) run(args ...string) []string {
	return append([]string{b.bin + "/spawnguard", "run", "--"}, args...)
}

func (b *bench) launcher() []result {
	inspect := b.run("cat", "/proc/self/mountinfo")
	same := bwrapLike(must(exec.Command(inspect[0], inspect[1:]...).Output()))
	fewest := []string{"bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", trivial}
	s := interleave(*rounds, settle, program(b.run(trivial)...), program(same...), program(fewest...))
	b.bars = append(b.bars, bar{"spawnguard run", s[0].median(), true}, bar{"bwrap", s[1].median(), false})
	return []result{
		{"`spawnguard run`", "bwrap, same mounts", s[0].median(), s[1].median(), "ms", "≤ 1.0×"},
		{"`spawnguard run`", "bwrap, only `--ro-bind / /`", s[0].median(), s[2].median(), "ms", ""},
	}
}

func (b *bench) standIn() []result {
	usual := strings.Fields("--ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/lib /lib --symlink usr/lib64 /lib64 " +
		"--unshare-all --die-with-parent --proc /proc --dev /dev --tmpfs /tmp")
	many := slices.Clone(usual)
	for i := range 200 {
		many = append(many, "--ro-bind", trivial, fmt.Sprint("/files/", i))
	}
	compare := func(what string, rounds int, options []string, target string) result {
		line := slices.Concat([]string{b.bin + "/spawnguard", "bwrap"}, options, []string{trivial})
		s := interleave(rounds, settle, program(line...), program(line[1:]...))
		return result{"`spawnguard bwrap`, " + what, "bwrap", s[0].median(), s[1].median(), "ms", target}
	}
	return []result{compare("a usual line", *rounds, usual, "≤ 1.1×"), compare("200 more mounts", *rounds/25+1, many, "")}
}

func (b *bench) rate() []result {
	const callsEach = 100
	callers := runtime.NumCPU()
	burst := func(run func()) func() {
		return func() {
			var group sync.WaitGroup
			for range callers {
				group.Go(func() {
					for range callsEach {
						run()
					}
				})
			}
			group.Wait()
		}
	}
	pool := nsjail.NewPool()
	defer pool.Close()
	// The kernel frees namespaces for some time after a burst.
	s := interleave(*rounds/50+1, 300*time.Millisecond, burst(call(pool)), burst(call(nil)), burst(bwrapLikeLibrary()))
	perSecond := func(s sample) float64 { return float64(callers*callsEach) / s.median() * 1000 }
	return []result{
		{"calls on all cores, pooled", "bwrap", perSecond(s[0]), perSecond(s[2]), "/s", "≥ 1.25×"},
		{"calls on all cores, cold", "bwrap", perSecond(s[1]), perSecond(s[2]), "/s", ""},
	}
}

func (b *bench) pipe() []result {
	source := []string{"dd", "if=/dev/zero", "bs=64K", "count=16384", "status=none"}
	drain := func(args []string) func() {
		return func() {
			cmd := exec.Command(args[0], args[1:]...)
			cmd.Stdout = struct{ io.Writer }{io.Discard}
			check(cmd.Run())
		}
	}
	s := interleave(*rounds/50+1, 0, drain(b.run(source...)), drain(source))
	return []result{{"1 GiB through stdout", "unconfined pipe", s[0].median(), s[1].median(), "ms", "≤ 1.1×"}}
}
