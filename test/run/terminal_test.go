package run

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// A console is a user's interactive shell on a terminal.
type console struct {
	t      *testing.T
	master *os.File
	mu     sync.Mutex
	screen string // not yet matched
}

func newConsole(t *testing.T) *console {
	t.Helper()
	project(t)
	bash := exec.Command(testbed.Tool(t, "bash"), "--norc", "--noediting", "-i")
	bash.Env = append(os.Environ(), "PS1=outer> ", "SG="+testbed.Program("spawnguard"), "TERM=dumb")
	c := &console{t: t, master: must(pty.StartWithSize(bash, &pty.Winsize{Rows: 24, Cols: 80}))}
	go func() { _, _ = io.Copy(c, c.master) }()
	t.Cleanup(func() {
		if t.Failed() {
			c.mu.Lock()
			t.Logf("on the screen: %q", c.screen)
			c.mu.Unlock()
		}
		_ = bash.Process.Signal(unix.SIGHUP)
		_, _ = bash.Wait(), c.master.Close()
	})
	return c.see("outer> ")
}

func (c *console) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.screen += string(data)
	return len(data), nil
}

func (c *console) press(keys string) *console {
	must(c.master.WriteString(keys))
	return c
}

func (c *console) enter(line string) *console { return c.press(line + "\r") }

func (c *console) see(text string) *console {
	c.t.Helper()
	eventually(c.t, text, func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		_, rest, found := strings.Cut(c.screen, text)
		if found {
			c.screen = rest
		}
		return found
	})
	return c
}

func (c *console) awaitRaw() *console {
	c.t.Helper()
	eventually(c.t, "a raw terminal", func() bool { return must(unix.IoctlGetTermios(int(c.master.Fd()), unix.TCGETS)).Lflag&unix.ICANON == 0 })
	return c
}

// The scripts print sums, so that the echo of what was typed does not match.

func TestTerminalIsPrivateAndRestored(t *testing.T) {
	c := newConsole(t)
	c.enter(`before=$(stty -g); $SG run -- sh -c 'tty; stty size; stty raw -echo'`).see("/dev/pts/0\r\n24 80\r\n").see("outer> ")
	c.enter(`[ $before = $(stty -g) ] && echo same$((1+1))`).see("same2")
}

func TestCtrlCArrivesOnce(t *testing.T) {
	for _, pipeline := range []string{"", " | (trap '' INT; cat)"} {
		c := newConsole(t)
		c.enter(`$SG run -- sh -c 'n=0; trap "n=\$((n+1))" INT; echo up$((1+1)); until [ $n != 0 ]; do :; done; sleep 0.2; echo count$n'` + pipeline)
		c.see("up2").press("\x03").see("count1\r\n").see("outer> ")
	}
}

func TestCtrlCEndsACommand(t *testing.T) {
	c := newConsole(t)
	c.enter(`$SG run -- sh -c 'echo up$((1+1)); exec sleep 300'`).see("up2").press("\x03").see("outer> ").enter("echo status$?").see("status130")
}

func TestCtrlZAndFg(t *testing.T) {
	c := newConsole(t)
	c.enter(`$SG run -- sh -c 'echo up$((1+1)); read x; echo got$x'`).see("up2").press("\x1a").see("Stopped").see("outer> ")
	c.enter("echo shell$((1+1))").see("shell2").see("outer> ").enter("fg").awaitRaw().enter("it").see("gotit").see("outer> ")
}

func TestCtrlZStopsACommandWithNoTerminal(t *testing.T) {
	c := newConsole(t)
	size := func() int { text, _ := os.ReadFile("log"); return len(text) }
	c.enter(`$SG run -- sh -c 'until [ -e end ]; do echo; sleep 0.01; done; exit 9' </dev/null >log 2>&1`)
	eventually(t, "output", func() bool { return size() > 0 })
	c.press("\x1a").see("Stopped").see("outer> ").enter(`sleep 0.3; a=$(wc -c <log); sleep 0.3; echo grew$(($(wc -c <log)-a))`).see("grew0")
	c.enter("touch end; fg; echo status$?").see("status9")
}

func TestJobControlInside(t *testing.T) {
	c := newConsole(t)
	c.enter(`$SG run --env 'PS1=in''ner> ' -- bash --norc --noediting -i`).see("inner> ")
	c.enter(`sh -c 'echo up$((1+1)); exec sleep 300'`).see("up2").press("\x1a").see("Stopped").see("inner> ")
	c.enter("kill -9 %1; while kill -0 %1; do sleep 0.01; done 2>/dev/null; jobs; exit 5").see("outer> ").enter("echo status$?").see("status5")
}

func TestWindowSizeFollows(t *testing.T) {
	c := newConsole(t)
	c.enter(`$SG run -- sh -c 'trap "stty size; exit" WINCH; echo up$((1+1)); while :; do sleep 0.01; done'`).see("up2")
	must(0, pty.Setsize(c.master, &pty.Winsize{Rows: 50, Cols: 132}))
	c.see("50 132")
}

func TestPipelineGetsTheKeyboardWhenItAsks(t *testing.T) {
	c := newConsole(t)
	c.enter(`$SG run -- sh -c 'read x; echo got$x' | tr a-z A-Z`).awaitRaw().enter("it").see("GOTIT\r\n").see("outer> ")
	c.enter(`echo piped | $SG run -- sh -c 'read x </dev/tty; echo $x$(cat)'`).awaitRaw().enter("it").see("itpiped\r\n").see("outer> ")
	// The keyboard stays with the other end of the pipe while the command runs.
	c.enter(`$SG run -- sh -c 'echo; until [ -e end ]; do sleep 0.01; done' | (read; echo up$((1+1)); read x </dev/tty; echo pager$x; touch end)`)
	c.see("up2").enter("key").see("pagerkey").see("outer> ")
}

func TestBackgroundJobStopsForInput(t *testing.T) {
	c := newConsole(t)
	c.enter(`set -b; $SG run -- sh -c 'echo up$((1+1)); read x; echo got$x' &`).see("up2").see("Stopped")
	c.enter("fg").awaitRaw().enter("it").see("gotit")
}

func TestCommandCannotTypeIntoATerminal(t *testing.T) {
	c := newConsole(t)
	const inject = `perl -e '$c = "\n"; print "errno", ioctl(STDIN, 0x5412, $c) ? 0 : $!+0, "\n"'`
	if setting, _ := os.ReadFile("/proc/sys/dev/tty/legacy_tiocsti"); string(setting) != "0\n" {
		c.enter(inject).see("errno0").see("outer> ")
	}
	c.enter("$SG run -- " + inject).see("errno1\r\n")
}

func TestScriptWithoutShebangGetsTheKeyboard(t *testing.T) {
	c := newConsole(t)
	testbed.WriteFile(t, "plain", "echo up$((1+1)); read x; echo got$x", 0o755)
	c.enter("$SG run -- ./plain").see("up2").enter("it").see("gotit")
}

func TestTimeoutHoldsWhileTheLauncherIsStopped(t *testing.T) {
	c := newConsole(t)
	c.enter(`$SG run --timeout 3s -- flock -o lock sh -c 'kill -TSTP 0; sleep 300'`).see("Stopped").see("outer> ")
	c.enter("flock lock echo free$((1+1))").see("free2").enter("fg; echo status$?").see("status124")
}
