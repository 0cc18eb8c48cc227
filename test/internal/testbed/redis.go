package testbed

import (
	"net"
	"os/exec"
	"strconv"
	"testing"
	"time"
)

// A Redis is a real server on a free loopback port, which stores nothing on disk.
type Redis struct {
	Address string
	t       testing.TB
	args    []string
	cmd     *exec.Cmd
}

// StartRedis runs one until the test ends. The port is given to portFlag, such as --port.
func StartRedis(t testing.TB, portFlag string, args ...string) *Redis {
	t.Helper()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	_ = free.Close()
	port := strconv.Itoa(free.Addr().(*net.TCPAddr).Port)
	r := &Redis{Address: free.Addr().String(), t: t, args: append([]string{"--bind", "127.0.0.1", "--save", "", "--dir", t.TempDir(), "--port", "0", portFlag, port}, args...)}
	r.Start()
	t.Cleanup(r.Kill)
	return r
}

// Start starts it again, empty.
func (r *Redis) Start() {
	r.t.Helper()
	r.cmd = exec.Command(Tool(r.t, "redis-server"), r.args...)
	if err := r.cmd.Start(); err != nil {
		r.t.Fatal(err)
	}
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		if connection, err := net.Dial("tcp", r.Address); err == nil {
			_ = connection.Close()
			return
		} else if time.Now().After(deadline) {
			r.t.Fatalf("redis-server does not listen: %v", err)
		}
	}
}

// Kill ends it at once.
func (r *Redis) Kill() {
	_ = r.cmd.Process.Kill()
	_ = r.cmd.Wait()
}
