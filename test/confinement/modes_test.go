package confinement

import (
	"bytes"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// A mode is one way to get a command confined.
type mode struct {
	name       string
	namespaces bool
	run        func(t *testing.T, w *world, spec nsjail.Spec, args ...string) outcome
}

type outcome struct {
	testbed.Result
	report nsjail.Report
}

// modes returns the pool with and without namespaces, and the launcher on the given hosts.
func modes(on []host) []mode {
	all := []mode{{"pool", true, hosts[0].runPooled}, {"pool-" + hosts[2].name, false, hosts[2].runPooled}}
	for _, h := range on {
		all = append(all, mode{h.name, h.cause == "", h.run})
	}
	return all
}

func flags(spec nsjail.Spec) (list []string) {
	for flag, values := range map[string][]string{"--ro": spec.ReadOnly, "--rw": spec.Writable, "--hide": spec.Hidden, "--socket": spec.Sockets, "--allow-exec": spec.AllowExec} {
		for _, value := range values {
			list = append(list, flag, value)
		}
	}
	if spec.HostNetwork {
		list = append(list, "--net", "host")
	}
	if spec.Limits.Descriptors != 0 {
		list = append(list, "--fds", strconv.Itoa(spec.Limits.Descriptors))
	}
	if spec.Limits.Timeout != 0 {
		list = append(list, "--timeout", spec.Limits.Timeout.String())
	}
	return list
}

func (h host) run(t *testing.T, w *world, spec nsjail.Spec, args ...string) (o outcome) {
	t.Helper()
	report := w.base + "/report.json"
	launcher := slices.Concat([]string{testbed.Program("spawnguard"), "run", "--report", report}, flags(spec), []string{"--", self}, args)
	o.Result = testbed.Run(t, w.leakInto(h.command(launcher...)))
	if text, err := os.ReadFile(report); err == nil {
		must(0, json.Unmarshal(text, &o.report))
	}
	return o
}

// runPooled counts only a run that was seen to use a sandbox built ahead. A
// mount on the host, or a slow moment, rightly makes the pool pass one over.
func (h host) runPooled(t *testing.T, w *world, spec nsjail.Spec, args ...string) outcome {
	t.Helper()
	for range 10 {
		var encoded bytes.Buffer
		must(0, gob.NewEncoder(&encoded).Encode(spec))
		caller := w.leakInto(h.command(append([]string{self, "pooled"}, args...)...))
		caller.Stdin = &encoded
		var answer pooledAnswer
		if got := testbed.Run(t, caller); json.Unmarshal([]byte(got.Stdout), &answer) != nil {
			t.Fatalf("%+v", got)
		}
		if !answer.PassedOver {
			return outcome{answer.Result, answer.Report}
		}
		w.writeFiles(t) // the action may have changed them
	}
	t.Fatal("the pool never supplied the sandbox")
	return outcome{}
}

type pooledAnswer struct {
	Result     testbed.Result
	Report     nsjail.Report
	PassedOver bool
}

// callPooled is this test binary as a program that uses the library.
func callPooled(args []string) (answer pooledAnswer) {
	var spec nsjail.Spec
	must(0, gob.NewDecoder(os.Stdin).Decode(&spec))
	pool := nsjail.NewPool()
	defer func() { _ = pool.Close() }()
	command := func(args ...string) *nsjail.Cmd {
		cmd := nsjail.Command(context.Background(), self, args...)
		cmd.Spec, cmd.Pool = spec, pool
		return cmd
	}
	first := command("probe", "nothing", "")
	first.Limits.Timeout = 0
	if err := first.Run(); err != nil {
		return pooledAnswer{Result: testbed.Result{Stderr: err.Error(), Status: 125}}
	}
	var waiting []int
	// A sandbox is ready once its init has a child.
	for deadline := time.Now().Add(time.Minute); len(waiting) < 2 && time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		waiting = slices.DeleteFunc(children(os.Getpid()), func(pid int) bool { return pid == first.Pid() || len(children(pid)) == 0 })
	}
	time.Sleep(5 * time.Millisecond) // and shelved just after

	var output strings.Builder
	cmd := command(args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	err := cmd.Run()
	if cmd.Report() == nil {
		panic(err)
	}
	answer = pooledAnswer{testbed.Result{Stdout: output.String(), Status: cmd.Report().ExitCode}, *cmd.Report(), !slices.Contains(waiting, cmd.Pid())}
	if errors.Is(err, nsjail.ErrTimeout) {
		answer.Result.Status = 124
	}
	return answer
}

func children(parent int) (pids []int) {
	for _, list := range must(filepath.Glob("/proc/" + strconv.Itoa(parent) + "/task/*/children")) {
		text, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(text)) {
			pids = append(pids, must(strconv.Atoi(field)))
		}
	}
	return pids
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}
