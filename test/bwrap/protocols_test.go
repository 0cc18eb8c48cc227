package bwrap_test

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// A running sandbox has pipes for its standard input and output, for descriptor
// 3, which it writes, and for descriptor 4, which it reads.
type running struct {
	*exec.Cmd
	input, to4    *os.File
	output, from3 *bufio.Reader
}

func start(t *testing.T, program string, args ...string) running {
	var kept, given []*os.File
	for _, sandboxReads := range []bool{true, false, false, true} {
		ours, its, err := os.Pipe()
		check(err)
		if sandboxReads {
			ours, its = its, ours
		}
		check(ours.SetDeadline(time.Now().Add(patience)))
		defer its.Close()
		kept, given = append(kept, ours), append(given, its)
	}
	cmd := command(t, program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = given[0], given[1], given[1], given[2:]
	check(cmd.Start())
	t.Cleanup(func() {
		for _, file := range kept {
			_ = file.Close()
		}
		_ = cmd.Wait()
	})
	return running{cmd, kept[0], kept[3], bufio.NewReader(kept[1]), bufio.NewReader(kept[2])}
}

func shell(options, script string) []string {
	return append(words("--ro-bind / / --dev /dev "+options), "sh", "-c", script)
}

func (r running) status() int {
	_ = r.Wait()
	return r.ProcessState.ExitCode()
}

func expectLine(t *testing.T, from *bufio.Reader, want string) {
	t.Helper()
	if line, err := from.ReadString('\n'); line != want+"\n" {
		t.Fatalf("read %q, %v; want %q", line, err, want)
	}
}

func expectEnd(t *testing.T, from *bufio.Reader) {
	t.Helper()
	if rest, err := io.ReadAll(from); len(rest) > 0 || err != nil {
		t.Fatalf("read %q, %v; want the end", rest, err)
	}
}

// childPid reads --info-fd to its end, as its users do.
func childPid(r running) int {
	var info struct {
		Pid int `json:"child-pid"`
	}
	check(json.Unmarshal(must(io.ReadAll(r.from3)), &info))
	return info.Pid
}

func TestBlockFDHoldsTheCommandBack(t *testing.T) {
	underBoth(t, func(t *testing.T, bwrap string) {
		marker := filepath.Join(t.TempDir(), "marker")
		r := start(t, bwrap, shell("--unshare-all --info-fd 3 --block-fd 4", "cat "+marker+"; readlink /proc/self/ns/net")...)
		pid := childPid(r)
		if status := string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))); !strings.Contains(status, fmt.Sprintf("PPid:\t%d\n", r.Process.Pid)) {
			t.Errorf("process %d is not bwrap's child:\n%s", pid, status)
		}
		network := must(os.Readlink(fmt.Sprintf("/proc/%d/ns/net", pid)))
		testbed.WriteFile(t, marker, "written meanwhile\n", 0o644)
		must(r.to4.WriteString("x"))
		expectLine(t, r.output, "written meanwhile")
		expectLine(t, r.output, network)
	})
}

func TestKillingABlockedSandbox(t *testing.T) {
	underBoth(t, func(t *testing.T, bwrap string) {
		r := start(t, bwrap, shell("--unshare-pid --info-fd 3 --block-fd 4", "echo ran")...)
		check(unix.Kill(childPid(r), unix.SIGKILL))
		expectEnd(t, r.output)
		if status := r.status(); status != 137 {
			t.Errorf("status %d, want 137", status)
		}
	})
}

func TestCallerWritesTheIDMaps(t *testing.T) {
	underBoth(t, func(t *testing.T, bwrap string) {
		r := start(t, bwrap, append(words(system+"--unshare-user --unshare-pid --proc /proc --info-fd 3 --userns-block-fd 4 sh -c"), "echo $(id -u) $(id -g) /proc/$$/fd/?")...)
		dir := fmt.Sprintf("/proc/%d/", childPid(r))
		check(os.WriteFile(dir+"setgroups", []byte("deny"), 0))
		check(os.WriteFile(dir+"uid_map", fmt.Appendf(nil, "12 %d 1", os.Getuid()), 0))
		check(os.WriteFile(dir+"gid_map", fmt.Appendf(nil, "34 %d 1", os.Getgid()), 0))
		must(r.to4.WriteString("x"))
		expectLine(t, r.output, "12 34 /proc/2/fd/0 /proc/2/fd/1 /proc/2/fd/2 /proc/2/fd/3 /proc/2/fd/4")
	})
}

func TestJoiningUserNamespaces(t *testing.T) {
	underBoth(t, func(t *testing.T, bwrap string) {
		// An outer namespace, and in it one where the caller is uid 9.
		holder := start(t, testbed.Tool(t, "unshare"), "-Ur", "sh", "-c", "unshare -U --map-user 9 --map-group 9 sh -c 'echo $$; read x'; exit")
		inner := strings.TrimSpace(must(holder.output.ReadString('\n')))
		for options, want := range map[string]string{"--userns 3 --uid 0 --gid 0": "0\n", "--userns 3 --uid 0 --gid 0 --userns2 4 --unshare-pid": "9\n"} {
			cmd := command(t, bwrap, words(system+options+" id -u")...)
			for _, pid := range []string{fmt.Sprint(holder.Process.Pid), inner} {
				file := must(os.Open("/proc/" + pid + "/ns/user"))
				defer file.Close()
				cmd.ExtraFiles = append(cmd.ExtraFiles, file)
			}
			if result := testbed.Run(t, cmd); result.Stdout != want {
				t.Errorf("%s: got %+v, want uid %s", options, result, want)
			}
		}
	})
}

func TestJoiningAPIDNamespace(t *testing.T) {
	underBoth(t, func(t *testing.T, bwrap string) {
		holder := start(t, testbed.Tool(t, "unshare"), "-Urpf", "--kill-child", "sh", "-c", "echo ready; exec cat")
		expectLine(t, holder.output, "ready")
		names := fmt.Sprintf("/proc/%d/ns/", holder.Process.Pid)
		joined := must(os.Readlink(names + "pid_for_children"))
		const report = `cat /proc/1/comm; [ $(readlink /proc/self/ns/pid) = $0 ] && echo joined; exit 7`
		for options, want := range map[string]string{"": "cat\njoined\n", "--unshare-pid": "bwrap\n"} {
			cmd := command(t, bwrap, append(words(system+"--userns 3 --pidns 4 --proc /proc "+options), "sh", "-c", report, joined)...)
			for _, name := range []string{"user", "pid_for_children"} {
				file := must(os.Open(names + name))
				defer file.Close()
				cmd.ExtraFiles = append(cmd.ExtraFiles, file)
			}
			if result := testbed.Run(t, cmd); result.Stdout != want || result.Status != 7 {
				t.Errorf("%q: got %+v, want %q and status 7", options, result, want)
			}
		}
	})
}

func isLocked(name string) bool {
	file := must(os.Open(name))
	defer file.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	check(unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock))
	return lock.Type == unix.F_RDLCK
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never saw " + what)
		}
	}
}

func TestSandboxOutlivesItsCommand(t *testing.T) {
	underBoth(t, func(t *testing.T, bwrap string) {
		lock := filepath.Join(t.TempDir(), "lock")
		testbed.WriteFile(t, lock, "", 0o644)
		r := start(t, bwrap, shell("--unshare-pid --sync-fd 3 --lock-file "+lock, "(read x <&4; echo survived; read x <&4) & exit 7")...)
		if status := r.status(); status != 7 {
			t.Errorf("status %d, want 7", status)
		}
		must(r.to4.WriteString("\n"))
		expectLine(t, r.output, "survived")
		eventually(t, "the lock", func() bool { return isLocked(lock) })
		check(r.to4.Close())
		expectEnd(t, r.from3)
		eventually(t, "the lock released", func() bool { return !isLocked(lock) })
	})
}

func TestDeathOfBwrap(t *testing.T) {
	underBoth(t, func(t *testing.T, bwrap string) {
		for _, options := range []string{"", "--unshare-pid", "--unshare-pid --as-pid-1", "--sync-fd 3"} {
			for _, signal := range []unix.Signal{unix.SIGKILL, unix.SIGTERM, unix.SIGUSR1} {
				r := start(t, bwrap, shell(options, "echo ready; read x; echo survived")...)
				expectLine(t, r.output, "ready")
				check(r.Process.Signal(signal))
				if r.status(); r.ProcessState.Sys().(syscall.WaitStatus).Signal() != signal {
					t.Errorf("%s: %v, want death by %v", options, r.ProcessState, signal)
				}
				must(r.input.WriteString("\n"))
				expectLine(t, r.output, "survived")
			}
		}
	})
}

// Bubblewrap is no control here: its reaper asks to die with its parent only
// after the command has started.
func TestDieWithParent(t *testing.T) {
	for _, options := range []string{"", "--unshare-pid", "--unshare-pid --as-pid-1", "--sync-fd 3", "--unshare-user --uid 7 --cap-add ALL"} {
		args := shell("--die-with-parent "+options, "echo ready; read x <&4; echo survived")
		for _, line := range [][]string{append([]string{ours(t)}, args...), append([]string{"sh", "-c", `"$@"; exit`, "parent", ours(t)}, args...)} {
			r := start(t, line[0], line[1:]...)
			expectLine(t, r.output, "ready")
			check(r.Process.Kill())
			expectEnd(t, r.output)
		}
	}
}

func TestBwrapKeepsNoDescriptorOfTheCommands(t *testing.T) {
	underBoth(t, func(t *testing.T, bwrap string) {
		r := start(t, bwrap, shell("--unshare-pid", "echo through >&3; exec 3>&-; read x")...)
		expectLine(t, r.from3, "through")
		expectEnd(t, r.from3)
	})
}

// The command can open whatever its reaper holds, and use what that may.
func TestReaperHoldsNothing(t *testing.T) {
	options := "--unshare-all --unshare-user --disable-userns --proc /proc --cap-add ALL --seccomp 4"
	r := start(t, ours(t), shell(options, "grep -E '^(Threads|CapPrm|Seccomp):' /proc/1/status; readlink /proc/1/cwd /proc/1/root /proc/1/fd/* | grep -v -e ^pipe: -e ^socket:")...)
	must(r.to4.WriteString(denyFilter(unix.SYS_UNAME, unix.EPERM)))
	check(r.to4.Close())
	for _, want := range []string{"Threads:\t1", "CapPrm:\t0000000000000000", "Seccomp:\t2", must(unix.Getwd()), "/"} {
		expectLine(t, r.output, want)
	}
	expectEnd(t, r.output)
}

func TestInheritedState(t *testing.T) {
	const prepare = `trap '' HUP INT TSTP; ulimit -S -n 321; umask 027; exec "$@"`
	const report = `grep SigIgn /proc/self/status; ulimit -S -n; umask`
	outside := testbed.Run(t, command(t, "sh", "-c", prepare, "sh", "sh", "-c", report))
	underBoth(t, func(t *testing.T, bwrap string) {
		if inside := testbed.Run(t, command(t, "sh", append([]string{"-c", prepare, "sh", bwrap}, shell("--unshare-all", report)...)...)); inside != outside {
			t.Errorf("got %+v, want %+v", inside, outside)
		}
	})
}

func TestTerminal(t *testing.T) {
	underBoth(t, func(t *testing.T, bwrap string) {
		for options, want := range map[string]string{"": "console\r\ncontrolling\r\n", "--new-session": "console\r\n"} {
			cmd := command(t, bwrap, shell("--unshare-all "+options, "exec 2>/dev/null; echo console >/dev/console; echo controlling >/dev/tty")...)
			terminal := must(pty.Start(cmd))
			got, err := io.ReadAll(terminal)
			if _ = errors.Join(cmd.Wait(), terminal.Close()); string(got) != want {
				t.Errorf("%s: the terminal showed %q (%v), want %q", options, got, err, want)
			}
		}
	})
}

// The test's own mount namespace stands in for a host whose mounts are shared.
func TestMountsPropagateInwardsOnly(t *testing.T) {
	const host = `
mount --make-rshared / && mkdir late inner && mkfifo ready go && before=$(cat /proc/self/mountinfo) || exit
"$1" --bind / / --tmpfs "$PWD/inner" sh -c 'echo >ready; read x <go; cat late/file' &
read x <ready
[ "$before" = "$(cat /proc/self/mountinfo)" ] && echo "nothing left the sandbox"
mount -t tmpfs tmpfs late && echo arrived >late/file
echo >go; wait`
	underBoth(t, func(t *testing.T, bwrap string) {
		cmd := command(t, testbed.Tool(t, "unshare"), "-Urm", "sh", "-c", host, "sh", bwrap)
		cmd.Dir = t.TempDir()
		if result := testbed.Run(t, cmd); result.Stdout != "nothing left the sandbox\narrived\n" {
			t.Errorf("got %+v", result)
		}
	})
}

func TestLinksStayInTheNewRoot(t *testing.T) {
	underBoth(t, func(t *testing.T, bwrap string) {
		shared, outside := t.TempDir(), t.TempDir()
		for name, text := range map[string]string{"absolute": outside, "relative": "../../../.." + outside, "old": "/oldroot" + outside, "proc": "/proc/self/root/oldroot" + outside} {
			check(os.Symlink(text, filepath.Join(shared, name)))
			for _, prepare := range []string{"", "--proc /proc --dir " + outside} {
				result := testbed.Run(t, command(t, bwrap, words(system+prepare+" --bind "+shared+" /a --dir /a/"+name+"/made ls "+outside)...))
				if inRoot := prepare != "" && (name == "absolute" || name == "relative"); inRoot != (result.Stdout == "made\n") {
					t.Errorf("%s link after %q: got %+v", name, prepare, result)
				}
			}
		}
		if made := must(os.ReadDir(outside)); len(made) > 0 {
			t.Errorf("created on the host: %v", made)
		}
	})
}

func TestNesting(t *testing.T) {
	underBoth(t, func(t *testing.T, bwrap string) {
		outer := words("--bind / / --unshare-all --unshare-user --uid 7 --dev /dev " + bwrap)
		if result := testbed.Run(t, command(t, bwrap, append(outer, shell("--uid 8 --unshare-net", "id -u")...)...)); result.Stdout != "8\n" {
			t.Errorf("got %+v", result)
		}
	})
}

func TestNestingAsItsOwnProgram(t *testing.T) {
	for _, bwrap := range [][]string{{theirs(t)}, {ours(t)}, {testbed.Program("spawnguard"), "bwrap"}} {
		outer := words("--unshare-all --bind / / --proc /proc /proc/self/exe")
		if result := testbed.Run(t, command(t, bwrap[0], slices.Concat(bwrap[1:], outer, shell("--unshare-user --uid 8", "id -u"))...)); result.Stdout != "8\n" {
			t.Errorf("%v: got %+v", bwrap, result)
		}
	}
}

// Bubblewrap keeps every capability when root adds one that it lacks.
func TestAddingWhatIsNotHeldStillDrops(t *testing.T) {
	restricted := words("--bind / / --unshare-user --uid 0 --gid 0 --cap-add ALL --cap-drop CAP_MKNOD " + ours(t))
	inner := words("--bind / / --cap-drop ALL --cap-add CAP_MKNOD --cap-add CAP_CHOWN grep CapEff /proc/self/status")
	if result := testbed.Run(t, command(t, ours(t), append(restricted, inner...)...)); result.Stdout != "CapEff:\t0000000000000001\n" {
		t.Errorf("got %+v, want only CAP_CHOWN", result)
	}
}
