package mcp

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"testing"
	"time"

	"github.com/spawnguard/spawnguard/guard"
	"github.com/spawnguard/spawnguard/profiles"
)

// BenchmarkRoundTrip is for profiling the path of one call. The pause, which is
// not timed, lets the pool build the next sandbox.
func BenchmarkRoundTrip(b *testing.B) {
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	b.Setenv("SPAWNGUARD_AUDIT_DIR", b.TempDir())
	policy, err := profiles.Load(profiles.Options{Roots: []string{b.TempDir()}, Allow: []string{"true"}})
	check(err)
	g, err := guard.New(policy, guard.Options{})
	check(err)
	defer g.Close()
	s, err := New(g, Options{})
	check(err)
	input, requests, err := os.Pipe()
	check(err)
	replies, output, err := os.Pipe()
	check(err)
	served := make(chan error)
	go func() { served <- s.ServeStdio(b.Context(), input, output) }()
	reader := bufio.NewReader(replies)
	for b.Loop() {
		_, err := io.WriteString(requests, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"guard_exec","arguments":{"toolName":"true","command":"true","args":[]}}}`+"\n")
		check(err)
		if reply, err := reader.ReadSlice('\n'); err != nil || !bytes.Contains(reply, []byte(`"exitCode":0`)) {
			b.Fatalf("%s, %v", reply, err)
		}
		b.StopTimer()
		time.Sleep(20 * time.Millisecond)
		b.StartTimer()
	}
	check(requests.Close())
	check(<-served)
}
