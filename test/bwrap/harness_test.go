// Package bwrap_test compares spawnguard's bwrap with bubblewrap's own.
package bwrap_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m, "spawnguard") }

// patience is how long something that must happen may take on a loaded machine.
const patience = 30 * time.Second

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// ours returns spawnguard under the name bwrap.
func ours(t testing.TB) string {
	name := filepath.Join(t.TempDir(), "bwrap")
	check(os.Symlink(testbed.Program("spawnguard"), name))
	return name
}

func theirs(t testing.TB) string {
	name := testbed.Tool(t, "bwrap")
	if version := testbed.Run(t, exec.Command(name, "--version")).Stdout; !strings.HasPrefix(version, "bubblewrap 0.12.") {
		testbed.Unavailable(t, "the comparison is with bubblewrap 0.12, not %s", version)
	}
	return name
}

// underBoth runs a test with each program, so that bubblewrap is its control.
func underBoth(t *testing.T, test func(t *testing.T, bwrap string)) {
	t.Run("bubblewrap", func(t *testing.T) { test(t, theirs(t)) })
	t.Run("spawnguard", func(t *testing.T) { test(t, ours(t)) })
}

func command(t testing.TB, program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.WaitDelay = patience
	return cmd
}

// words splits a command line at spaces. A pair of single quotes is an empty word.
func words(line string) []string {
	args := strings.Fields(line)
	for i := range args {
		args[i] = strings.Trim(args[i], "'")
	}
	return args
}

// system is enough of a root to run the probe in.
const system = "--ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/lib /lib --symlink usr/lib64 /lib64 "

// probe prints all that a command can tell about its sandbox. It finds its proc
// filesystem at /p.
const probe = `
cd -P . && echo "name $0 in $PWD"
while read -r line; do echo "mount $line"; done </p/self/mountinfo
while read -r line; do
	case $line in Umask*|[UG]id*|Groups*|Cap*|NoNew*|Seccomp*|SigIgn*|SigBlk*) echo $line;; esac
done </p/self/status
read -r _ _ _ _ _ session _ </p/self/stat
echo "first processes: $(($$ < 3 ? $$ : 0)); own session: $((session == $$ || session == 1)); files: $(ulimit -n)"
echo descriptors /p/self/fd/*
cat /p/self/uid_map /p/self/gid_map /p/self/setgroups /p/sys/kernel/hostname /p/$$/environ 2>&1; echo
readlink /p/self/ns/cgroup /p/self/ns/ipc /p/self/ns/mnt /p/self/ns/net /p/self/ns/pid /p/self/ns/user /p/self/ns/uts
# The root of a proc filesystem is inode 1, with a link for each process.
find / \( -path /usr -o -path /p -o -inum 1 -links +9 \) -prune -printf '%p %y %m\n' \
	-o -type f -printf '%p %m %U:%G %s\n' -o -printf '%p %y %m %U:%G %l\n' 2>&1
exit 0
`

// probeRan reports whether the probe got as far as listing the files.
func probeRan(result testbed.Result) bool {
	return result.Status == 0 && strings.Contains(result.Stdout, "\nCapEff") && strings.Contains(result.Stdout, "\n/usr d 755\n")
}

// denyFilter is a seccomp filter that fails one system call.
func denyFilter(call uint32, errno unix.Errno) string {
	return string(must(binary.Append(nil, binary.NativeEndian, []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(errno)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	})))
}

// A trial is a command line, run in a directory that populate fills.
type trial struct {
	args []string
	// argsFile is the content of descriptor 6, with spaces for NULs.
	argsFile string
}

func populate(t testing.TB, dir, argsFile string) {
	for name, content := range map[string]string{
		"file": "content\n", "dir/inner": "inner\n", "dir/sub/deep": "deep\n", "low/a": "low\n", "low/b": "low\n", "high/a": "higher\n",
		"fd/3": "three\n", "fd/4": "number four\n", "fd/6": strings.ReplaceAll(argsFile, " ", "\x00"),
		"fd/7": denyFilter(unix.SYS_UNAME, unix.EPERM), "fd/8": denyFilter(unix.SYS_UNAME, unix.EDOM), "fd/9": "",
	} {
		testbed.WriteFile(t, filepath.Join(dir, name), content, 0o644)
	}
	testbed.WriteFile(t, filepath.Join(dir, "dir/script"), "echo no interpreter named \"$@\"\n", 0o755)
	for name, text := range map[string]string{"link": "dir", "dir/up": "..", "dir/out": dir + "/outside", "dangling": "nothing"} {
		check(os.Symlink(text, filepath.Join(dir, name)))
	}
	for _, name := range []string{"upper", "work", "outside"} {
		check(os.Mkdir(filepath.Join(dir, name), 0o755))
	}
}

// observe runs a trial and returns its status, its output, what it wrote to
// descriptor 9 and what it left on the host.
func (c trial) observe(t testing.TB, bwrap, dir string) (lines []string, result testbed.Result) {
	populate(t, dir, c.argsFile)
	cmd := command(t, bwrap, c.args...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=/usr/bin", "HOME=/usr/share", "KEPT=1", "PWD=/stale"}
	for _, name := range []string{"fd/3", "fd/4", "dir", "fd/6", "fd/7", "fd/8"} {
		cmd.ExtraFiles = append(cmd.ExtraFiles, must(os.Open(filepath.Join(dir, name))))
	}
	cmd.ExtraFiles = append(cmd.ExtraFiles, must(os.Create(filepath.Join(dir, "fd/9"))))
	// After some failures bubblewrap leaves a process that waits for ever.
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, 3*time.Second
	result = testbed.Run(t, cmd)
	_ = unix.Kill(-cmd.Process.Pid, unix.SIGKILL)
	for _, file := range cmd.ExtraFiles {
		check(file.Close())
	}

	lines = append(lines, fmt.Sprint("status ", result.Status), "stderr "+normalizeComplaint(result.Stderr, bwrap))
	for line := range strings.Lines(result.Stdout) {
		lines = append(lines, normalize(strings.TrimSuffix(line, "\n")))
	}
	lines = append(lines, "descriptor 9: "+longNumber.ReplaceAllString(string(must(os.ReadFile(dir+"/fd/9"))), "N"))
	check(filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		check(err)
		// A failed set-up may stop at different points.
		if result.Status != 1 {
			lines = append(lines, fmt.Sprint("host ", name, " ", must(entry.Info()).Mode()))
		}
		if entry.IsDir() {
			return os.Chmod(name, 0o700)
		}
		return nil
	}))
	check(os.RemoveAll(dir))
	// Directories list their entries in no promised order.
	slices.SortStableFunc(lines, func(a, b string) int { return strings.Compare(listed(a), listed(b)) })
	return lines, result
}

func listed(line string) string {
	if strings.HasPrefix(line, "/") || strings.HasPrefix(line, "find:") {
		return line
	}
	return ""
}

// A comparison runs trials under both programs.
type comparison struct{ theirs, ours, scratch string }

func newComparison(t testing.TB) comparison { return comparison{theirs(t), ours(t), t.TempDir()} }

// run returns bubblewrap's result.
func (c comparison) run(t testing.TB, trial trial) testbed.Result {
	t.Helper()
	dir := filepath.Join(c.scratch, "trial")
	want, theirResult := trial.observe(t, c.theirs, dir)
	got, ourResult := trial.observe(t, c.ours, dir)
	if slices.Equal(got, want) {
		return theirResult
	}
	var report strings.Builder
	for _, side := range []struct {
		name         string
		lines, other []string
		stderr       string
	}{{"bubblewrap", want, got, theirResult.Stderr}, {"spawnguard", got, want, ourResult.Stderr}} {
		only := slices.DeleteFunc(slices.Clone(side.lines), func(line string) bool { return slices.Contains(side.other, line) })
		fmt.Fprintf(&report, "\nonly %s (stderr %q), of %d lines:\n\t%s", side.name, side.stderr, len(side.lines), strings.Join(only[:min(len(only), 6)], "\n\t"))
	}
	t.Errorf("%s%s", strings.Replace(strings.Join(trial.args, " "), probe, "PROBE", 1), &report)
	return theirResult
}
