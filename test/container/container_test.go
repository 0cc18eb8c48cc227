package container

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	docker "github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func TestMain(m *testing.M) {
	// The image has no C library.
	if err := os.Setenv("CGO_ENABLED", "0"); err != nil {
		panic(err)
	}
	testbed.Main(m, "spawnguard", "spawnguard-mcp")
}

// A container is a runc bundle. Its image holds spawnguard, a static busybox as
// /bin/sh, and a file /secret; /work is a volume.
type container struct {
	t      *testing.T
	bundle string
	spec   specs.Spec
}

type options struct {
	uid                uint32
	readOnly, noFilter bool
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newContainer(t *testing.T, o options) *container {
	c := &container{t: t, bundle: t.TempDir()}
	c.install("spawnguard", testbed.Program("spawnguard"))
	c.install("sh", testbed.Tool(t, "busybox"))
	testbed.WriteFile(t, filepath.Join(c.bundle, "rootfs/secret"), "hush\n", 0o644)

	generate := c.runc("spec")
	if os.Geteuid() != 0 {
		// A rootless container has the one identity, and runc wants it to be 0.
		generate, o.uid = c.runc("spec", "--rootless"), 0
	}
	must(t, generate.Run())
	text, err := os.ReadFile(filepath.Join(c.bundle, "config.json"))
	must(t, err)
	must(t, json.Unmarshal(text, &c.spec))
	c.configureAsDocker(o)
	t.Cleanup(func() { _ = c.runc("delete", "--force", c.id()).Run() })
	return c
}

func (c *container) configureAsDocker(o options) {
	capabilities := []string{
		"CAP_AUDIT_WRITE", "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL", "CAP_MKNOD",
		"CAP_NET_BIND_SERVICE", "CAP_NET_RAW", "CAP_SETFCAP", "CAP_SETGID", "CAP_SETPCAP", "CAP_SETUID", "CAP_SYS_CHROOT",
	}
	c.spec.Process = &specs.Process{
		User:         specs.User{UID: o.uid, GID: o.uid},
		Cwd:          "/work",
		Env:          []string{"PATH=/bin", "FROM_IMAGE=yes"},
		Capabilities: &specs.LinuxCapabilities{Bounding: capabilities},
	}
	if o.uid == 0 {
		c.spec.Process.Capabilities.Effective, c.spec.Process.Capabilities.Permitted = capabilities, capabilities
	}
	c.spec.Root.Readonly = o.readOnly
	c.spec.Linux.Resources = nil
	c.spec.Mounts = slices.DeleteFunc(c.spec.Mounts, func(m specs.Mount) bool { return m.Type == "cgroup" })
	c.addVolume("/work")
	if !o.noFilter {
		var err error
		c.spec.Linux.Seccomp, err = docker.GetDefaultProfile(&c.spec)
		must(c.t, err)
	}
}

// restrictAsPod applies what the Kubernetes examples add.
func (c *container) restrictAsPod(volumes ...string) {
	c.spec.Process.Capabilities.Bounding, c.spec.Process.NoNewPrivileges = nil, true
	for _, path := range volumes {
		c.addVolume(path)
	}
}

func (c *container) addVolume(path string) {
	owner := "uid=" + strconv.Itoa(int(c.spec.Process.User.UID))
	c.spec.Mounts = append(c.spec.Mounts, specs.Mount{Destination: path, Type: "tmpfs", Source: "tmpfs", Options: []string{owner}})
}

func (c *container) install(name, from string) {
	program, err := os.ReadFile(from)
	must(c.t, err)
	testbed.WriteFile(c.t, filepath.Join(c.bundle, "rootfs/bin", name), string(program), 0o755)
}

func (c *container) id() string {
	return "spawnguard-test-" + strconv.Itoa(os.Getpid()) + "-" + filepath.Base(c.bundle)
}

func (c *container) runc(args ...string) *exec.Cmd {
	cmd := exec.Command(testbed.Tool(c.t, "runc"), append([]string{"--root", filepath.Join(c.bundle, "state")}, args...)...)
	cmd.Dir = c.bundle
	return cmd
}

// command returns the command that runs the container, with args as its pid 1.
func (c *container) command(args ...string) *exec.Cmd {
	c.spec.Process.Args = args
	text, err := json.Marshal(c.spec)
	must(c.t, err)
	testbed.WriteFile(c.t, filepath.Join(c.bundle, "config.json"), string(text), 0o644)
	return c.runc("run", c.id())
}

func (c *container) run(args ...string) testbed.Result {
	c.t.Helper()
	return testbed.Run(c.t, c.command(args...))
}
