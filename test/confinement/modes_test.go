package confinement

import (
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

// modes returns the pool, and the launcher on the given hosts.
func modes(on []host) []mode {
	all := []mode{{"pool", true, runPooled}}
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
func runPooled(t *testing.T, w *world, spec nsjail.Spec, args ...string) outcome {
	t.Helper()
	for range 10 {
		if o, pooled := tryPooled(t, spec, args); pooled {
			return o
		}
		w.writeFiles(t) // the action may have changed them
	}
	t.Fatal("the pool never supplied the sandbox")
	return outcome{}
}

func tryPooled(t *testing.T, spec nsjail.Spec, args []string) (o outcome, pooled bool) {
	t.Helper()
	pool := nsjail.NewPool()
	defer func() { _ = pool.Close() }()
	command := func(args ...string) *nsjail.Cmd {
		cmd := nsjail.Command(t.Context(), self, args...)
		cmd.Spec, cmd.Pool = spec, pool
		return cmd
	}
	first := command("probe", "nothing", "")
	first.Limits.Timeout = 0
	if err := first.Run(); err != nil {
		t.Fatal(err)
	}
	var waiting []int
	eventually(t, "the pool to fill", func() bool {
		// A sandbox is ready once its init has a child.
		waiting = slices.DeleteFunc(children(os.Getpid()), func(pid int) bool { return pid == first.Pid() || len(children(pid)) == 0 })
		return len(waiting) >= 2
	})
	time.Sleep(5 * time.Millisecond) // and shelved just after

	var output strings.Builder
	cmd := command(args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	err := cmd.Run()
	if cmd.Report() == nil {
		t.Fatal(err)
	}
	if !slices.Contains(waiting, cmd.Pid()) {
		return o, false
	}
	o.Stdout, o.Status, o.report = output.String(), cmd.Report().ExitCode, *cmd.Report()
	if errors.Is(err, nsjail.ErrTimeout) {
		o.Status = 124
	}
	return o, true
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
