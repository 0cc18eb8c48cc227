package run

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// exitOf waits for a command that must end by itself.
func exitOf(t *testing.T, cmd *exec.Cmd) int {
	t.Helper()
	defer time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
	_ = cmd.Wait()
	return cmd.ProcessState.ExitCode()
}

func TestTimeoutHoldsThoughNobodyReads(t *testing.T) {
	project(t)
	for name, open := range map[string]func() (*os.File, *os.File, error){"pipe": os.Pipe, "terminal": pty.Open} {
		reader, writer, err := open()
		must(0, err)
		defer reader.Close()
		defer writer.Close()
		cmd := shell("yes >&2", "--timeout", "1s", "--report", "../report")
		cmd.Stdout, cmd.Stderr = writer, writer
		if name == "terminal" {
			cmd.Stdin = writer
		}
		before, _ := unix.IoctlGetTermios(int(writer.Fd()), unix.TCGETS)
		must(0, cmd.Start())
		if status := exitOf(t, cmd); status != 124 {
			t.Fatalf("%s: status %d", name, status)
		}
		if denials := readReport("../report").Denials; !slices.ContainsFunc(denials, func(d nsjail.Denial) bool { return strings.Contains(d.Hint, "dropped") }) {
			t.Errorf("%s: the lost output is not named: %+v", name, denials)
		}
		if after, _ := unix.IoctlGetTermios(int(writer.Fd()), unix.TCGETS); *after != *before {
			t.Errorf("%s: left as %+v", name, after)
		}
	}
}

func TestALateReaderLosesNothingOfACommandThatEndsInTime(t *testing.T) {
	project(t)
	want(t, outside(t, `$SG run --timeout 3s -- sh -c 'head -c 100000 /dev/zero >&2' 2>&1 | { sleep 4.5; wc -c; }`), "100000\n", 0)
}

// TestAsALibrarysCaller is the launcher of the next test.
func TestAsALibrarysCaller(t *testing.T) {
	if os.Getenv("AS_CALLER") == "" {
		t.Skip("another test runs this one")
	}
	cmd := nsjail.Command(context.Background(), "flock", "-o", "lock", "sh", "-c", "echo; sleep 300")
	cmd.Stdout, cmd.Limits.Timeout = os.Stdout, 3*time.Second
	fmt.Println("timed out:", errors.Is(cmd.Run(), nsjail.ErrTimeout))
}

func TestTimeoutHoldsWhileALibrarysCallerIsStopped(t *testing.T) {
	project(t)
	caller := exec.Command(must(os.Executable()), "-test.run=^TestAsALibrarysCaller$")
	caller.Env = append(os.Environ(), "AS_CALLER=1")
	out := started(t, caller)
	must(0, caller.Process.Signal(syscall.SIGSTOP))
	want(t, outside(t, "flock -w 60 lock echo free"), "free\n", 0)
	must(0, caller.Process.Signal(syscall.SIGCONT))
	if line := must(out.ReadString('\n')); line != "timed out: true\n" {
		t.Error(line)
	}
}

// tmux is the terminal here, and says what state it is in.
func TestTheScreenComesBackAfterAFullScreenCommand(t *testing.T) {
	project(t)
	testbed.Tool(t, "less")
	socket := t.TempDir() + "/s"
	tmux := func(args ...string) string {
		cmd := exec.Command(testbed.Tool(t, "tmux"), append([]string{"-S", socket, "-f", "/dev/null"}, args...)...)
		cmd.Env = append(os.Environ(), "SG="+testbed.Program("spawnguard"), "SHELL=/bin/sh")
		return testbed.Run(t, cmd).Stdout
	}
	defer tmux("kill-server")
	testbed.WriteFile(t, "page", `printf '\033[?25l\033[?1002h'; less /etc/passwd <&2 &
until [ -e end ]; do sleep 0.01; done; kill -9 $! $$`, 0o644)
	const usable, taken = "0 1 0 0\n", "1 0 1 1\n"
	for i, c := range []struct{ launcher, want string }{{"", taken}, {"$SG run --", usable}, {"$SG run --timeout 4s --", usable}} {
		name := fmt.Sprint("case", i)
		state := func() string {
			return tmux("display", "-p", "-t", name, "#{alternate_on} #{cursor_flag} #{mouse_any_flag} #{keypad_cursor_flag}")
		}
		_ = os.Remove("end")
		tmux("new", "-d", "-s", name, c.launcher+" sh page; echo ended; sleep 300")
		eventually(t, "a full screen", func() bool { return state() == taken })
		if !strings.Contains(c.launcher, "timeout") {
			testbed.WriteFile(t, "end", "", 0o644)
		}
		eventually(t, "the end", func() bool { return strings.Contains(tmux("capture-pane", "-p", "-t", name), "ended") })
		if got := state(); got != c.want {
			t.Errorf("%q: got %q, want %q", c.launcher, got, c.want)
		}
	}
}

func TestACommandThatSucceedsMayLeaveTheScreenChanged(t *testing.T) {
	c := newConsole(t)
	c.enter(`$SG run -- printf '\033[?25l'; echo done$((1+1))`).see("\x1b[?25ldone2")
}
