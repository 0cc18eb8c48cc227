package main

import (
	"bufio"
	_ "embed"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strings"
)

//go:embed server.mjs
var nodeServer string

// A server is an MCP server on stdio, and just enough of a client.
type server struct {
	cmd     *exec.Cmd
	in      io.WriteCloser
	replies *bufio.Reader
	lastID  int
}

func startServer(args ...string) *server {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stderr = os.Stderr
	s := &server{cmd: cmd, in: must(cmd.StdinPipe()), replies: bufio.NewReader(must(cmd.StdoutPipe()))}
	check(cmd.Start())
	s.request("initialize", `{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}`)
	must(fmt.Fprintln(s.in, `{"jsonrpc":"2.0","method":"notifications/initialized"}`))
	return s
}

func (s *server) request(method, params string) string {
	s.lastID++
	must(fmt.Fprintf(s.in, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`+"\n", s.lastID, method, params))
	return must(s.replies.ReadString('\n'))
}

func (s *server) runTrivial() {
	reply := s.request("tools/call", `{"name":"guard_exec","arguments":{"toolName":"true","command":"true","args":[]}}`)
	if !strings.Contains(reply, `"exitCode":0`) {
		log.Panic(reply)
	}
}

func (s *server) stop() {
	check(s.in.Close())
	check(s.cmd.Wait())
}

func (b *bench) startGuard() *server {
	return startServer(b.bin+"/spawnguard-mcp", "--root", b.project, "--allow", "true")
}

func (b *bench) roundTrip() []result {
	ours, node := b.startGuard(), startServer("node", "--input-type=module", "--eval", nodeServer)
	defer ours.stop()
	defer node.stop()
	s := interleave(*rounds, callGap, ours.runTrivial, node.runTrivial)
	return []result{{"`guard_exec` round trip, journal on", "Node `execFile` server, unconfined", s[0].median(), s[1].median(), "ms", "≤ 0.8×"}}
}
