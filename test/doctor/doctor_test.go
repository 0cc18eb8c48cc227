package doctor

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m, "spawnguard") }

type check struct {
	Name, Cause, Fix string
	OK               bool
}

// examine runs the doctor under wrapper, and returns its checks by name.
func examine(t *testing.T, wrapper ...string) map[string]check {
	t.Helper()
	cmd := exec.Command("env", append(wrapper, testbed.Program("spawnguard"), "doctor", "--json")...)
	cmd.Dir = t.TempDir()
	result := testbed.Run(t, cmd)
	var found struct {
		Confined bool
		Checks   []check
	}
	if err := json.Unmarshal([]byte(result.Stdout), &found); err != nil || result.Status != 0 || !found.Confined {
		t.Fatalf("%+v: %v", result, err)
	}
	checks := map[string]check{}
	for _, c := range found.Checks {
		if checks[c.Name] = c; c.OK != (c.Cause == "") {
			t.Errorf("a cause must come with a missing layer, and only then: %+v", c)
		}
	}
	return checks
}

func TestAgreesWithRun(t *testing.T) {
	checks := examine(t)
	for _, layer := range []string{"namespaces", "seccomp", "landlock", "cgroup"} {
		cmd := exec.Command(testbed.Program("spawnguard"), "run", "--require", layer, "--", "true")
		cmd.Dir = t.TempDir()
		if result, c := testbed.Run(t, cmd), checks[layer]; c.OK != (result.Status == 0) || c.OK != (c.Fix == "") {
			t.Errorf("the doctor says %+v, and run %+v", c, result)
		}
	}
}

func TestWithoutUserNamespaces(t *testing.T) {
	checks := examine(t, testbed.Tool(t, "bwrap"), "--unshare-user", "--disable-userns", "--bind", "/", "/", "--dev", "/dev", "--proc", "/proc")
	if c := checks["namespaces"]; c.OK || !strings.Contains(c.Fix, "user.max_") {
		t.Errorf("%+v", c)
	}
	if !checks["landlock"].OK || checks["cleanup"].Cause == "" {
		t.Errorf("%+v", checks)
	}
}
