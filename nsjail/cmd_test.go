package nsjail

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func shell(t *testing.T, script string) *Cmd {
	cmd := Command(t.Context(), "sh", "-c", script)
	cmd.Dir = t.TempDir()
	return cmd
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

// startAndAwaitLine returns the command's output after its first line.
func startAndAwaitLine(cmd *Cmd) *bufio.Reader {
	r, w, _ := os.Pipe()
	cmd.Stdout = w
	must(0, errors.Join(cmd.Start(), w.Close()))
	out := bufio.NewReader(r)
	must(out.ReadString('\n'))
	return out
}

func TestStartErrors(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	redirected := shell(t, "true")
	redirected.Redirects = []Redirect{{FD: 1, Path: "/usr/new", Flag: os.O_WRONLY | os.O_CREATE}}
	for want, cmd := range map[error]*Cmd{
		ErrNotFound:      Command(t.Context(), "no-such-program"),
		ErrNotExecutable: Command(t.Context(), "/etc/passwd"),
		ErrRedirect:      redirected,
		context.Canceled: Command(cancelled, "true"),
		syscall.E2BIG:    Command(t.Context(), "true", strings.Repeat("x", 9<<20)),
		os.ErrNotExist:   {Path: "true", Spec: Spec{ReadOnly: []string{"/no/such/path"}}},
	} {
		if err := cmd.Start(); !errors.Is(err, want) || cmd.Report() != nil || cmd.Wait() == nil {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	if err := Command(t.Context(), "echo", "a\x00b").Run(); err == nil {
		t.Error("an argument was cut at a zero byte")
	}
}

func TestCancelEndsEveryDescendant(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cmd := shell(t, "(setsid sleep 300 &); echo; sleep 300")
	cmd.ctx = ctx
	out := startAndAwaitLine(cmd)
	cancel()
	if err := cmd.Wait(); !errors.Is(err, context.Canceled) || cmd.Report().TimedOut {
		t.Errorf("%v, %+v", err, cmd.Report())
	}
	must(io.ReadAll(out)) // a survivor would hold it open
	if err := cmd.Signal(syscall.SIGTERM); !errors.Is(err, os.ErrProcessDone) {
		t.Error(err)
	}
}

func TestKilledInitCountsAsKilled(t *testing.T) {
	cmd := shell(t, "echo; sleep 300")
	startAndAwaitLine(cmd)
	must(0, syscall.Kill(cmd.Pid(), syscall.SIGKILL))
	if err := cmd.Wait(); fmt.Sprint(err) != "ended by SIGKILL" {
		t.Error(err)
	}
}

func TestSignal(t *testing.T) {
	cmd := shell(t, "trap 'exit 4' TERM; echo; while :; do :; done")
	startAndAwaitLine(cmd)
	must(0, cmd.Signal(syscall.SIGTERM))
	if err := cmd.Wait(); fmt.Sprint(err) != "exit status 4" {
		t.Error(err)
	}
}

func TestOutputLimitIsExact(t *testing.T) {
	for limit, want := range map[int64]error{5: ErrStdoutLimit, 6: nil} {
		cmd := shell(t, "printf abcdef")
		cmd.Limits.StdoutBytes = limit
		if out, err := cmd.Output(); !errors.Is(err, want) || string(out) != "abcdef"[:limit] {
			t.Errorf("limit %d: %q, %v", limit, out, err)
		}
	}
	cmd := shell(t, "yes >&2")
	cmd.Limits.StderrBytes = 1000
	if err := cmd.Run(); !errors.Is(err, ErrStderrLimit) {
		t.Error(err)
	}
}

func TestStdin(t *testing.T) {
	never, _ := io.Pipe()
	defer never.Close()
	broken := errors.New("broken")
	for _, c := range []struct {
		script string
		stdin  io.Reader
		want   error
	}{
		{"true", never, nil},
		{"true", strings.NewReader(strings.Repeat("x", 1<<20)), nil},
		{"cat", iotest.ErrReader(broken), broken},
	} {
		cmd := shell(t, c.script)
		if cmd.Stdin = c.stdin; !errors.Is(cmd.Run(), c.want) {
			t.Errorf("%T: %v", c.stdin, cmd.call.err)
		}
	}
}

func TestRedirectsAndExtraFiles(t *testing.T) {
	cmd := shell(t, "cat; echo err >&2; cat <&5; ls /proc/self/fd")
	must(0, os.WriteFile(cmd.Dir+"/in", []byte("in\n"), 0o644))
	cmd.ExtraFiles = []*os.File{nil, nil, must(os.Open(cmd.Dir + "/in"))}
	cmd.Redirects = []Redirect{{FD: 0, Path: "in"}, {FD: 1, Path: "out", Flag: os.O_WRONLY | os.O_CREATE}, {FD: 2, CopyOf: 1}}
	must(0, cmd.Run())
	if got := string(must(os.ReadFile(cmd.Dir + "/out"))); got != "in\nerr\nin\n0\n1\n2\n3\n5\n" {
		t.Errorf("%q", got)
	}
}

// Init's own descriptors come after these, and so meet the numbers it reserves.
func TestAsManyExtraFilesAsAllowed(t *testing.T) {
	file := must(os.Create(t.TempDir() + "/file"))
	for count := 244; count <= 250; count++ {
		cmd := shell(t, "ls /proc/self/fd | wc -l")
		cmd.ExtraFiles = slices.Repeat([]*os.File{file}, count)
		if got, err := cmd.Output(); err != nil || string(got) != fmt.Sprintln(count+4) {
			t.Errorf("%d files: %q, %v", count, got, err)
		}
	}
}

func TestTimeoutCoversARedirectThatBlocks(t *testing.T) {
	cmd := shell(t, "true")
	must(0, syscall.Mkfifo(cmd.Dir+"/fifo", 0o644))
	cmd.Redirects, cmd.Limits.Timeout = []Redirect{{FD: 0, Path: "fifo"}}, 50*time.Millisecond
	if err := cmd.Run(); !errors.Is(err, ErrTimeout) {
		t.Error(err)
	}
}

func TestProtectedBeatsWritable(t *testing.T) {
	cmd := shell(t, "touch other && ! touch state/log/x && ! mv state moved")
	log := cmd.Dir + "/state/log"
	must(0, os.MkdirAll(log, 0o755))
	cmd.Protected, cmd.Writable = []string{log}, []string{log}
	if err := cmd.Run(); err != nil {
		t.Error(err)
	}
}

func TestPathInEnvSharesNothing(t *testing.T) {
	tools := t.TempDir()
	must(0, os.WriteFile(tools+"/tool", []byte("#!/bin/sh\n"), 0o755))
	cmd := &Cmd{Path: "tool", Spec: Spec{NamedOnly: true, Env: []string{"PATH=" + tools}}}
	if err := cmd.Run(); !errors.Is(err, ErrNotFound) || !strings.Contains(err.Error(), "Spec.ReadOnly") {
		t.Error(err)
	}
}

func childProcesses() (pids []string) {
	for _, list := range must(filepath.Glob("/proc/self/task/*/children")) {
		text, _ := os.ReadFile(list)
		pids = append(pids, strings.Fields(string(text))...)
	}
	return pids
}

func TestConcurrentCallsLeaveNothing(t *testing.T) {
	must(shell(t, "true").Output()) // opens what stays open
	eventually(t, "earlier sandboxes to go", func() bool { return len(childProcesses()) == 0 })
	descriptors := func() int { return len(must(os.ReadDir("/proc/self/fd"))) }
	fds, goroutines := descriptors(), runtime.NumGoroutine()

	pool, dir := NewPool(), t.TempDir()
	var group sync.WaitGroup
	for caller := range 8 {
		group.Go(func() {
			for i := range 10 {
				text := fmt.Sprint(caller, "-", i)
				cmd := Command(t.Context(), []string{"cat", "cat", "./absent"}[i%3])
				cmd.Dir, cmd.Stdin, cmd.Pool = dir, strings.NewReader(text), []*Pool{nil, pool}[caller%2]
				if out, err := cmd.Output(); string(out) != text && !errors.Is(err, ErrNotFound) {
					t.Errorf("got %q, %v; want %q", out, err, text)
				}
			}
		})
	}
	group.Wait()
	must(0, pool.Close())
	eventually(t, "everything to be released", func() bool {
		return len(childProcesses()) == 0 && descriptors() <= fds && runtime.NumGoroutine() <= goroutines
	})
}

// A re-executed program pays for every package that is initialised before the
// hook.
func TestInitHookRunsEarly(t *testing.T) {
	cmd := exec.Command("/proc/self/exe", "-test.run=^$")
	cmd.Env = []string{"GODEBUG=inittrace=1"}
	var order []string
	for line := range strings.Lines(string(must(cmd.CombinedOutput()))) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "init" {
			order = append(order, strings.TrimPrefix(fields[1], "github.com/spawnguard/spawnguard/nsjail/internal/"))
		}
	}
	hook := slices.Index(order, "early")
	for _, later := range []string{"os", "net", "testing", "cgroup", "proxy", "regexp/syntax"} {
		if i := slices.Index(order, later); hook < 0 || i >= 0 && i < hook {
			t.Errorf("%s is initialised before the hook: %v", later, order)
		}
	}
	if slices.Index(order, "nofile") > slices.Index(order, "syscall") {
		t.Errorf("syscall raises the descriptor limit before it is read: %v", order)
	}
}
