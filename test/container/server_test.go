package container

import (
	"fmt"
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
	c.spec.Process.Env = append(c.spec.Process.Env, "SPAWNGUARD_AUDIT_DIR=/state", "HOME=/nonexistent", "SPAWNGUARD_TOKEN=alice: "+strings.Repeat("t", 32))
	// The container has no network, so the store is a socket in its image.
	testbed.StartRedis(t, "--port", "--unixsocket", c.bundle+"/rootfs/store", "--unixsocketperm", "777", "--requirepass", "sesame")
	c.spec.Process.Env = append(c.spec.Process.Env, "SPAWNGUARD_STATE=unix://:sesame@/store")
	const file = "kubernetes/mcp-server.yaml"
	cmd := c.start(slices.Concat([]string{"sh", "-c", `echo starting; exec "$@"`, "sh"}, example(t, file, "command:"), example(t, file, "args:"))...)

	// The client runs in the container too, on its private loopback.
	if result := testbed.Run(t, c.runc("exec", c.id(), "sh", "-c", "SPAWNGUARD_TOKEN=${SPAWNGUARD_TOKEN#* }; echo from-the-volume >/work/file\n"+testbed.CatOverHTTP)); !strings.Contains(result.Stdout, "from-the-volume") {
		t.Errorf("%+v", result)
	}
	must(t, c.runc("kill", c.id(), "TERM").Run())
	if err := cmd.Wait(); err != nil || !strings.Contains(fmt.Sprint(cmd.Stderr), `"user":"alice","client":"session 1 of replica `) {
		t.Errorf("%v: %s", err, cmd.Stderr)
	}
}
