package container

import (
	"slices"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func TestKubernetesServer(t *testing.T) {
	c := newContainer(t, options{uid: 65534, readOnly: true})
	c.restrictAsPod("/state", "/tmp")
	c.install("spawnguard-mcp", testbed.Program("spawnguard-mcp"))
	c.install("cat", testbed.Tool(t, "busybox"))
	c.spec.Process.Env = append(c.spec.Process.Env, "SPAWNGUARD_AUDIT_DIR=/state", "HOME=/nonexistent", "SPAWNGUARD_TOKEN="+strings.Repeat("t", 32))
	const file = "kubernetes/mcp-server.yaml"
	cmd := c.start(slices.Concat([]string{"sh", "-c", `echo starting; exec "$@"`, "sh"}, example(t, file, "command:"), example(t, file, "args:"))...)

	// The client runs in the container too, on its private loopback.
	if result := testbed.Run(t, c.runc("exec", c.id(), "sh", "-c", "echo from-the-volume >/work/file\n"+testbed.CatOverHTTP)); !strings.Contains(result.Stdout, "from-the-volume") {
		t.Errorf("%+v", result)
	}
	must(t, c.runc("kill", c.id(), "TERM").Run())
	if err := cmd.Wait(); err != nil {
		t.Errorf("%v: %s", err, cmd.Stderr)
	}
}
