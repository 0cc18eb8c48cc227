// Package run tests that "spawnguard run" feels like running a command directly.
package run

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m, "spawnguard", "spawnguard-mcp") }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// project moves the test to an empty directory in a home of its own.
func project(t *testing.T) string {
	t.Helper()
	home := must(filepath.EvalSymlinks(t.TempDir()))
	t.Setenv("HOME", home)
	t.Setenv("XDG_CACHE_HOME", "")
	t.Setenv("PATH", "/usr/local/bin:/usr/bin:/bin")
	must(0, os.Mkdir(home+"/project", 0o755))
	t.Chdir(home + "/project")
	return home + "/project"
}

func launcher(args ...string) *exec.Cmd {
	return exec.Command(testbed.Program("spawnguard"), append([]string{"run"}, args...)...)
}

func shell(script string, flags ...string) *exec.Cmd {
	return launcher(append(flags, "--", "sh", "-c", script)...)
}

// outside runs a script unconfined, with the launcher as $SG.
func outside(t *testing.T, script string) testbed.Result {
	t.Helper()
	cmd := exec.Command(testbed.Tool(t, "bash"), "-c", script)
	cmd.Env = append(os.Environ(), "SG="+testbed.Program("spawnguard"))
	return testbed.Run(t, cmd)
}

func want(t *testing.T, got testbed.Result, stdout string, status int) {
	t.Helper()
	if got.Stdout != stdout || got.Status != status {
		t.Errorf("got %+v, want stdout %q and status %d", got, stdout, status)
	}
}

// started starts cmd, and returns once it has printed a line.
func started(t *testing.T, cmd *exec.Cmd) *bufio.Reader {
	t.Helper()
	out := bufio.NewReader(must(cmd.StdoutPipe()))
	if cmd.Stderr == nil {
		cmd.Stderr = io.Discard // so that Wait lasts until all is tidied
	}
	must(0, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	must(out.ReadString('\n'))
	return out
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

func readReport(path string) (report nsjail.Report) {
	must(0, json.Unmarshal(must(os.ReadFile(path)), &report))
	return report
}

func TestCleanRunIsSilent(t *testing.T) {
	dir := project(t)
	got := testbed.Run(t, shell("pwd; echo err >&2; echo kept > file"))
	if got != (testbed.Result{Stdout: dir + "\n", Stderr: "err\n"}) || string(must(os.ReadFile("file"))) != "kept\n" {
		t.Errorf("%+v", got)
	}
	if entries := must(os.ReadDir(".")); len(entries) != 1 {
		t.Errorf("left behind: %v", entries)
	}
}

func TestStreamsAreBinarySafe(t *testing.T) {
	project(t)
	data := make([]byte, 3<<20)
	must(rand.NewChaCha8([32]byte{}).Read(data))
	cmd := launcher("tee", "/dev/fd/2")
	cmd.Stdin = bytes.NewReader(data)
	if got := testbed.Run(t, cmd); got.Stdout != string(data) || got.Stderr != string(data) {
		t.Errorf("%d and %d bytes came out, changed", len(got.Stdout), len(got.Stderr))
	}
}

// Each script prints the same with $RUN empty as with the launcher in it.
func TestSameAsUnconfined(t *testing.T) {
	for name, script := range map[string]string{
		"status":               `$RUN sh -c 'exit 7'; echo $?`,
		"status 125":           `$RUN sh -c 'exit 125' 2>&1; echo $?`,
		"signal":               `$RUN sh -c 'kill -TERM $$'; echo $?`,
		"real-time signal":     `$RUN sh -c 'kill -35 $$'; echo $?`,
		"arguments":            `$RUN printf '[%s]' '' ' a ' $'\xff\n' --help`,
		"long arguments":       `$RUN echo $(seq 100000) | cksum`,
		"reader leaves":        `$RUN yes | head -n 1; echo ${PIPESTATUS[0]}`,
		"merged reader leaves": `$RUN yes 2>&1 | head -n 1; echo ${PIPESTATUS[0]}`,
		"merged order":         `$RUN sh -c 'for i in $(seq 200); do echo o$i; echo e$i >&2; done' 2>&1`,
		"unread stdin stays":   `printf 'a\nb\n' | { $RUN sh -c 'read x'; cat; }`,
		"reopened stdout":      `$RUN sh -c 'echo x > /dev/stdout' > ../out; cat ../out`,
		"reopened stdin":       `echo x > ../in; $RUN cat /dev/stdin < ../in`,
		"substitution":         `$RUN cat <(echo a) <(echo b)`,
		"descriptor limit":     `ulimit -Sn 500; $RUN sh -c 'ulimit -Sn; ulimit -Hn'`,
		"timer slack":          `$RUN cat /proc/self/timerslack_ns`,
		"umask":                `umask 027; $RUN sh -c umask`,
		"ids":                  `$RUN sh -c 'id -u; id -g'`,
		"signal dispositions":  `trap '' HUP; $RUN grep -E 'Sig(Ign|Blk)' /proc/self/status | grep -o '....$'`,
		"no shebang":           `echo 'echo $1' > plain; chmod +x plain; $RUN ./plain x`,
		"program elsewhere":    `cp /bin/echo ../tool; $RUN ../tool x`,
	} {
		t.Run(name, func(t *testing.T) {
			project(t)
			direct := outside(t, "RUN=env; "+script)
			if direct.Stdout == "" {
				t.Fatalf("the control printed nothing: %+v", direct)
			}
			want(t, outside(t, `RUN="$SG run --"; `+script), direct.Stdout, direct.Status)
		})
	}
}

func TestSignalsArriveOnce(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"INT": syscall.SIGINT, "TERM": syscall.SIGTERM, "HUP": syscall.SIGHUP} {
		t.Run(name, func(t *testing.T) {
			project(t)
			cmd := shell("trap 'echo got' " + name + "; trap 'exit 3' USR1; echo ready; while :; do :; done")
			cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			out := started(t, cmd)
			must(0, syscall.Kill(-cmd.Process.Pid, signal)) // to the whole job, as a terminal does
			first := must(out.ReadString('\n'))
			must(0, cmd.Process.Signal(syscall.SIGUSR1))
			if all := first + string(must(io.ReadAll(out))); cmd.Wait() == nil || cmd.ProcessState.ExitCode() != 3 || all != "got\n" {
				t.Errorf("output %q, %v", all, cmd.ProcessState)
			}
		})
	}
}

func TestKillZeroStaysInside(t *testing.T) {
	project(t)
	cmd := exec.Command("sh", "-c", `"$0" run -- sh -c 'kill 0'; echo $?`, testbed.Program("spawnguard"))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	want(t, testbed.Run(t, cmd), "143\n", 0)
}

func TestInitShrugsOffSignals(t *testing.T) {
	project(t)
	want(t, testbed.Run(t, shell(`for s in $(seq 64); do kill -$s 1; done 2>/dev/null; echo alive`)), "alive\n", 0)
}

func TestBadInputGetsOneLine(t *testing.T) {
	project(t)
	testbed.WriteFile(t, "orphan", "#!/no/such/shell\n", 0o755)
	testbed.WriteFile(t, "windows", "#!/bin/sh\r\n", 0o755)
	testbed.WriteFile(t, "plain", "text", 0o644)
	testbed.WriteFile(t, "garbage", "\x00\x01\x02", 0o755)
	must(0, os.Symlink("..", "planted"))
	for _, c := range []struct {
		args, mention string
		status        int
	}{
		{"no-such-program", "no-such-program", 127},
		{"./absent", "./absent", 127},
		{"./orphan", "/no/such/shell", 127},
		{"./windows", "line endings", 127},
		{"./plain", "chmod +x", 126},
		{"./garbage", "exec format", 126},
		{"/usr", "directory", 126},
		{"", "no command", 125},
		{"--ro absent true", "absent", 125},
		{"--rw absent true", "absent", 125},
		{"--hide absent true", "absent", 125},
		{"--ro= true", "read-only path", 125},
		{"--ro planted true", "symbolic link", 125},
		{"--socket plain true", "not a socket", 125},
		{"--chdir absent true", "absent", 125},
		{"--chdir plain true", "not a directory", 125},
		{"--memory lots true", "lots", 125},
		{"--memory 0 true", "--memory", 125},
		{"--timeout soon true", "soon", 125},
		{"--timeout -1s true", "-1s", 125},
		{"--cpus NaN true", "NaN", 125},
		{"--fds 0 true", "--fds", 125},
		{"--net wifi true", "wifi", 125},
		{"--profile loose true", "loose", 125},
		{"--require magic true", "magic", 125},
		{"--user bob true", "bob", 125},
		{"--env =x true", "--env", 125},
		{"--allow-exec no-such-program true", "no-such-program", 125},
		{"--seccomp-profile absent true", "absent", 125},
		{"--report absent/r.json true", "absent/r.json", 125},
		{"--frobnicate true", "frobnicate", 125},
		{"--ro a\x1b[2Jb true", `a\x1b[2Jb`, 125},
	} {
		got := testbed.Run(t, launcher(strings.Fields(c.args)...))
		if got.Status != c.status || strings.Count(got.Stderr, "\n") != 1 || !strings.Contains(got.Stderr, c.mention) || got.Stdout != "" {
			t.Errorf("run %s: %+v, want status %d and %q", c.args, got, c.status, c.mention)
		}
	}
}

func TestEnvironment(t *testing.T) {
	project(t)
	t.Setenv("TOKEN", "secret")
	const show = `echo "$TOKEN,$A"`
	want(t, testbed.Run(t, shell(show)), ",\n", 0)
	want(t, testbed.Run(t, shell(show, "--env", "TOKEN", "--env", "A=1", "--env", "A=x,y=z")), "secret,x,y=z\n", 0)
	want(t, testbed.Run(t, shell(show, "--env-all")), "secret,\n", 0)
}

func TestLimits(t *testing.T) {
	project(t)
	want(t, testbed.Run(t, shell("ulimit -Sn; ulimit -Hn", "--fds", "40")), "40\n40\n", 0)
	want(t, testbed.Run(t, shell("ulimit -n", "--profile", "standard", "--fds", "4000")), "256\n", 0)
	want(t, testbed.Run(t, shell("ulimit -n", "--profile", "standard", "--fds", "20")), "20\n", 0)
	if got := testbed.Run(t, launcher("--timeout", "50ms", "sleep", "300")); got.Status != 124 || !strings.Contains(got.Stderr, "--timeout") {
		t.Errorf("%+v", got)
	}
	if got := testbed.Run(t, launcher("--profile", "standard", "yes")); len(got.Stdout) != 10<<20 || got.Status != 137 || !strings.Contains(got.Stderr, "stdout") {
		t.Errorf("%d bytes, status %d, %q", len(got.Stdout), got.Status, got.Stderr)
	}
}

// Where there is a cgroup, test/cgroup shows that the limits hold.
func TestCgroupLimitsHoldOrRefuse(t *testing.T) {
	project(t)
	want(t, testbed.Run(t, launcher("--profile", "strict", "--report", "r.json", "true")), "", 0)
	report := readReport("r.json")
	enforced := slices.Contains(report.Layers, nsjail.Cgroup)
	if enforced == (report.Missing["cgroup"] != "") {
		t.Fatalf("%+v", report)
	}
	for _, flags := range []string{"--memory 64M", "--cpus 0.5", "--pids 9", "--require cgroup"} {
		got := testbed.Run(t, launcher(append(strings.Fields(flags), "true")...))
		if !enforced && (got.Status != 125 || !strings.Contains(got.Stderr, "cgroup")) || enforced && got.Status != 0 {
			t.Errorf("%s: %+v", flags, got)
		}
	}
}

func TestReport(t *testing.T) {
	project(t)
	testbed.WriteFile(t, "../victim", "intact", 0o644)
	want(t, testbed.Run(t, shell("ln -s ../victim r.json; kill -ABRT $$", "--report", "r.json")), "", 134)
	r := readReport("r.json")
	if r.ExitCode != -1 || *r.Signal != "SIGABRT" || r.TimedOut || r.DurationMs <= 0 || r.Usage.MaxRSSBytes <= 0 ||
		fmt.Sprint(r.Layers[:3]) != "[namespaces seccomp landlock]" || r.Denials == nil {
		t.Errorf("%+v", r)
	}
	if string(must(os.ReadFile("../victim"))) != "intact" {
		t.Error("the report followed the command's link")
	}
}

func TestUser(t *testing.T) {
	dir := project(t)
	const script = "id -u; id -G; touch file ~/file /tmp/file"
	got := testbed.Run(t, shell(script, "--user", "1234:99"))
	if os.Geteuid() != 0 {
		if got.Status != 125 || !strings.Contains(got.Stderr, "only root") {
			t.Errorf("%+v", got)
		}
		return
	}
	want(t, got, "1234\n99\n", 1) // the project is still root's
	must(0, os.Chown(dir, 1234, 99))
	want(t, testbed.Run(t, shell("touch file")), "", 1)
	want(t, testbed.Run(t, shell(script, "--user", "1234:99")), "1234\n99\n", 0)
	if owner := must(os.Stat("file")).Sys().(*syscall.Stat_t); owner.Uid != 1234 || owner.Gid != 99 {
		t.Errorf("the file belongs to %d:%d", owner.Uid, owner.Gid)
	}
}

func TestHelpHasExamples(t *testing.T) {
	if got := testbed.Run(t, launcher("--help")); got.Status != 0 || !strings.Contains(got.Stdout, "spawnguard run -- make test") {
		t.Errorf("%+v", got)
	}
}

// The server's JSON Schema packages take longer to initialise than a launch does.
func TestServerBecomesInitBeforeItsSlowPackages(t *testing.T) {
	cmd := exec.Command(testbed.Program("spawnguard-mcp"), "--help")
	cmd.Env = []string{"GODEBUG=inittrace=1"}
	trace := testbed.Run(t, cmd).Stderr
	if hook := strings.Index(trace, "nsjail/internal/early"); hook < 0 || hook > strings.Index(trace, "jsonschema") {
		t.Error(trace)
	}
}

func TestAMistypedCommandGetsOneLine(t *testing.T) {
	got := testbed.Run(t, exec.Command(testbed.Program("spawnguard"), "rnu"))
	if got.Status != 125 || got.Stderr != "spawnguard: unknown command \"rnu\" for \"spawnguard\". Did you mean this? run\n" {
		t.Errorf("%+v", got)
	}
}
