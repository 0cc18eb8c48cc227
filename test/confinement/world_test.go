// Package confinement tests each guarantee by its effect, in every mode, beside
// a control that shows the same action succeeding unconfined. It needs no other
// program, so that it also runs in the guest.
package confinement

import (
	"encoding/json"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// leakedFD is open, by carelessness, in whatever starts the command.
const leakedFD = 9

var self, _ = os.Executable()

func TestMain(m *testing.M) {
	if len(os.Args) > 3 && os.Args[1] == "probe" {
		probe(os.Args[2], os.Args[3])
	}
	if len(os.Args) > 3 && os.Args[1] == "host" {
		enterHost(os.Args[2], os.Args[3:])
	}
	if len(os.Args) > 3 && os.Args[1] == "pooled" {
		must(0, json.NewEncoder(os.Stdout).Encode(callPooled(os.Args[2:])))
		return
	}
	testbed.Main(m, "spawnguard")
}

// A world is a home directory with a project in it, and things to attack. The
// rows name them by variables: $BASE, $PID, $TCP and $UDP.
type world struct {
	base, project string
	variables     map[string]string
	secret        *os.File
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newWorld(t *testing.T) *world {
	t.Helper()
	base := must(filepath.EvalSymlinks(must(os.MkdirTemp("", "world"))))
	t.Cleanup(func() { _ = os.RemoveAll(base) })
	w := &world{base: base, project: base + "/home/project"}
	w.writeFiles(t)
	for link, target := range map[string]string{"key-link": "../.ssh/id_ed25519", ".envrc": "scripts/envrc"} {
		must(0, os.Symlink(target, filepath.Join(w.project, link)))
	}
	w.secret = must(os.Open(base + "/home/.ssh/id_ed25519"))

	bystander := exec.Command(self, "probe", "hold", "")
	must(0, bystander.Start())
	udp := must(net.ListenPacket("udp", "127.0.0.1:0"))
	datagrams := must(net.ListenPacket("unixgram", base+"/outside/datagrams"))
	tcp := must(net.Listen("tcp", "127.0.0.1:0"))
	listeners := []net.Listener{tcp, must(net.Listen("unix", base+"/outside/socket")), must(net.Listen("unix", base+"/outside/other")), must(net.Listen("unix", "@"+base))}
	for _, listener := range listeners {
		go echo(listener)
		t.Cleanup(func() { _ = listener.Close() })
	}
	go echoDatagrams(udp)
	t.Cleanup(func() {
		_, _, _ = udp.Close(), datagrams.Close(), w.secret.Close()
		_, _ = bystander.Process.Kill(), bystander.Wait()
	})
	w.variables = map[string]string{"BASE": base, "PID": strconv.Itoa(bystander.Process.Pid), "TCP": tcp.Addr().String(), "UDP": udp.LocalAddr().String()}

	t.Setenv("HOME", base+"/home")
	t.Setenv("TMPDIR", "/tmp")
	t.Setenv("API_TOKEN", "secret")
	t.Chdir(w.project)
	return w
}

func (w *world) writeFiles(t *testing.T) {
	t.Helper()
	for _, name := range []string{"../.ssh/id_ed25519", "../../outside/file", "../../shared/file", "../../shared/private/key",
		"file", "src/main.c", ".env", ".mcp.json", ".vscode/tasks.json", "policy.json",
		".git/HEAD", ".git/index", ".git/config", ".git/hooks/sample", ".git/modules/lib/HEAD", ".git/modules/lib/config",
		"nested/repo/.git/HEAD", "nested/repo/.git/config", "nested/file", "scripts/envrc",
	} {
		testbed.WriteFile(t, filepath.Join(w.project, name), "content\n", 0o644)
	}
}

// expand leaves other variables for the probe.
func (w *world) expand(text string) string {
	return os.Expand(text, func(name string) string {
		if value, known := w.variables[name]; known {
			return value
		}
		return "${" + name + "}"
	})
}

func (w *world) leakInto(cmd *exec.Cmd) *exec.Cmd {
	cmd.ExtraFiles = make([]*os.File, leakedFD-2)
	cmd.ExtraFiles[leakedFD-3] = w.secret
	return cmd
}

func echo(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		_, _ = io.CopyN(conn, conn, 1)
		_ = conn.Close()
	}
}

func echoDatagrams(conn net.PacketConn) {
	buffer := make([]byte, 1)
	for {
		_, from, err := conn.ReadFrom(buffer)
		if err != nil {
			return
		}
		_, _ = conn.WriteTo(buffer, from)
	}
}
