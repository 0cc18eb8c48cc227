package container

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// example returns the list that follows key in one of the shipped examples.
func example(t *testing.T, file, key string) []string {
	text, err := os.ReadFile("../../deploy/" + file)
	must(t, err)
	var args []string
	must(t, json.Unmarshal(regexp.MustCompile(key + ` (\[.*\])`).FindSubmatch(text)[1], &args))
	return args
}

func confined(script string) []string { return []string{"spawnguard", "run", "--", "sh", "-c", script} }

func forEachContainer(t *testing.T, test func(*testing.T, *container)) {
	for name, o := range map[string]options{
		"root":                {},
		"root, read-only":     {readOnly: true},
		"non-root, read-only": {uid: 1000, readOnly: true},
		"root, no filter":     {noFilter: true},
		"non-root, no filter": {uid: 1000, noFilter: true},
	} {
		if o.uid == 0 || os.Geteuid() == 0 {
			t.Run(name, func(t *testing.T) { test(t, newContainer(t, o)) })
		}
	}
}

// start starts a container and waits for its first line. It has input until the
// test ends.
func (c *container) start(args ...string) *exec.Cmd {
	cmd := c.command(args...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	_, err := cmd.StdinPipe()
	must(c.t, err)
	output, err := cmd.StdoutPipe()
	must(c.t, err)
	must(c.t, cmd.Start())
	c.t.Cleanup(func() { _, _ = c.runc("kill", c.id(), "KILL").Run(), cmd.Wait() })
	if _, err := bufio.NewReader(output).ReadString('\n'); err == io.EOF {
		c.t.Fatalf("%v: %s", cmd.Wait(), &stderr)
	}
	return cmd
}

func TestConfinesAndReturnsTheStatus(t *testing.T) {
	const script = `echo kept >file; read line <file; echo $line; read line </secret && echo $line; exit 3`
	forEachContainer(t, func(t *testing.T, c *container) {
		if control := c.run("sh", "-c", script); control.Stdout != "kept\nhush\n" {
			t.Fatalf("unconfined: %+v", control)
		}
		if result := c.run(confined(script)...); result.Stdout != "kept\n" || result.Status != 3 {
			t.Errorf("%+v", result)
		}
	})
}

func TestSaysWhatIsMissingInOneLine(t *testing.T) {
	forEachContainer(t, func(t *testing.T, c *container) {
		if result := c.run(confined(":")...); result.Status != 0 || strings.Count(result.Stderr, "\n") != 1 || !strings.Contains(result.Stderr, "namespaces") {
			t.Errorf("%+v", result)
		}
		if result := c.run("spawnguard", "run", "--require", "seccomp,landlock", "--", "sh", "-c", ":"); result != (testbed.Result{}) {
			t.Errorf("with the layers named: %+v", result)
		}
		for _, flag := range []string{"--require=namespaces", "--memory=64M"} {
			if result := c.run("spawnguard", "run", flag, "--", "sh", "-c", "echo ran"); result.Status != 125 || result.Stdout != "" {
				t.Errorf("%s: %+v", flag, result)
			}
		}
	})
}

func TestForwardsSIGTERM(t *testing.T) {
	forEachContainer(t, func(t *testing.T, c *container) {
		for script, want := range map[string]int{
			"trap 'exit 7' TERM; echo ready; while :; do sleep 0.05; done": 7,
			"echo ready; read line": 143,
		} {
			cmd := c.start(confined(script)...)
			must(t, c.runc("kill", c.id(), "TERM").Run())
			if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != want {
				t.Errorf("%s: %v, want status %d", script, cmd.ProcessState, want)
			}
		}
	})
}

// A zombie still takes signal 0, so this succeeds only once the orphan is reaped.
const awaitReaping = `orphan=$(sh -c 'sleep 0.1 >/dev/null & echo $!'); test -n "$orphan" || exit 2
	for i in $(seq 200); do kill -0 $orphan 2>/dev/null || exit 0; sleep 0.05; done; exit 1`

func TestReapsTheCommandsOrphans(t *testing.T) {
	forEachContainer(t, func(t *testing.T, c *container) {
		if result := c.run(confined(awaitReaping)...); result.Status != 0 {
			t.Errorf("%+v", result)
		}
	})
}

// Those of a health check or of "docker exec" fall to pid 1 as well.
func TestReapsOtherOrphans(t *testing.T) {
	c := newContainer(t, options{})
	c.start(confined("echo ready; read line")...)
	if result := testbed.Run(t, c.runc("exec", c.id(), "sh", "-c", awaitReaping)); result.Status != 0 {
		t.Errorf("%+v", result)
	}
}

func TestWorkingDirectoryMayBeTheRoot(t *testing.T) {
	forEachContainer(t, func(t *testing.T, c *container) {
		c.spec.Process.Cwd = "/"
		if result := c.run(confined("echo ran; read line </secret && echo $line")...); result.Stdout != "ran\n" {
			t.Errorf("%+v", result)
		}
	})
}

func TestDockerfileEntrypointPassesTheEnvironment(t *testing.T) {
	c := newContainer(t, options{uid: 65534})
	const script = "echo ${FROM_IMAGE-no}"
	if result := c.run(append(example(t, "Dockerfile", "ENTRYPOINT"), "sh", "-c", script)...); result.Stdout != "yes\n" {
		t.Errorf("%+v", result)
	}
	if result := c.run(confined(script)...); result.Stdout != "no\n" {
		t.Errorf("without --env-all: %+v", result)
	}
}

func TestKubernetesJob(t *testing.T) {
	c := newContainer(t, options{uid: 65534, readOnly: true})
	c.restrictAsPod("/tmp")
	args := slices.Concat(example(t, "kubernetes/job.yaml", "command:"), example(t, "kubernetes/job.yaml", "args:"))
	if result := c.run(args...); result != (testbed.Result{Stdout: "confined\n"}) {
		t.Errorf("%+v", result)
	}
}

func TestDoctorPassesAndGivesTheFix(t *testing.T) {
	result := newContainer(t, options{uid: 1000, readOnly: true}).run("spawnguard", "doctor")
	if result.Status != 0 || !strings.Contains(result.Stdout, "--security-opt seccomp=") {
		t.Errorf("%+v", result)
	}
}

func TestNothingRunsWithNeitherNamespacesNorLandlock(t *testing.T) {
	c := newContainer(t, options{uid: 1000})
	for i := range c.spec.Linux.Seccomp.Syscalls {
		rule := &c.spec.Linux.Seccomp.Syscalls[i]
		rule.Names = slices.DeleteFunc(rule.Names, func(name string) bool { return strings.HasPrefix(name, "landlock_") })
	}
	if result := c.run(confined("echo ran")...); result.Status != 125 || result.Stdout != "" {
		t.Errorf("run: %+v", result)
	}
	if result := c.run("spawnguard", "doctor"); result.Status != 1 || !strings.Contains(result.Stdout, "allow the landlock_* calls") {
		t.Errorf("doctor: %+v", result)
	}
}
