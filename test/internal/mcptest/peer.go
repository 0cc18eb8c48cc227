package mcptest

import (
	"bufio"
	"encoding/json"
	"io"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A Peer is a process that speaks JSON-RPC on stdio, a message a line. It is safe
// for concurrent use.
type Peer struct {
	Cmd    *exec.Cmd
	Stderr Log
	// Unasked gets the messages that answer no request that is awaited.
	Unasked chan Message

	stdin   io.WriteCloser
	writing sync.Mutex
	lastID  atomic.Int64
	awaited sync.Map // id → chan Message
	ended   chan struct{}
	// Close ends the process's input and waits for it.
	Close func() error
}

// A Message is one line from a [Peer].
type Message struct {
	ID     int64
	Method string
	Params json.RawMessage
	Result json.RawMessage
	Error  *Error
	// Bytes is the length of the line.
	Bytes int `json:"-"`
}

// StartPeer starts cmd.
func StartPeer(cmd *exec.Cmd) (*Peer, error) {
	p := &Peer{Cmd: cmd, Unasked: make(chan Message, 1024), ended: make(chan struct{})}
	cmd.Stderr = &p.Stderr
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if p.stdin, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go p.read(bufio.NewReader(stdout))
	p.Close = sync.OnceValue(func() error {
		_ = p.stdin.Close()
		defer time.AfterFunc(30*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		<-p.ended
		return cmd.Wait()
	})
	return p, nil
}

// Start starts a server that must end cleanly with the test.
func Start(t testing.TB, cmd *exec.Cmd) *Peer {
	t.Helper()
	p, err := StartPeer(cmd)
	Must(t, err)
	t.Cleanup(func() {
		if err := p.Close(); err != nil {
			t.Errorf("the server ended with %v: %s", err, &p.Stderr)
		}
	})
	return p
}

func (p *Peer) read(output *bufio.Reader) {
	defer close(p.ended)
	for {
		line, err := output.ReadBytes('\n')
		if err != nil {
			return
		}
		message := Message{Bytes: len(line)}
		if err := json.Unmarshal(line, &message); err != nil {
			message.Error = &Error{Message: "not JSON: " + err.Error()}
		}
		if message.Method == "" {
			if reply, awaited := p.awaited.LoadAndDelete(message.ID); awaited {
				reply.(chan Message) <- message
				continue
			}
		}
		select {
		case p.Unasked <- message:
		default:
		}
	}
}

// WriteLine sends a line as it is.
func (p *Peer) WriteLine(line []byte) {
	p.writing.Lock()
	defer p.writing.Unlock()
	_, _ = p.stdin.Write(append(line, '\n')) // the reply that then fails to come says so
}

// Send sends a request or, with the id 0, a notification.
func (p *Peer) Send(id int64, method string, params Object) {
	// The id comes last, as the TypeScript SDK writes it.
	line, _ := json.Marshal(struct {
		Method  string `json:"method"`
		Params  Object `json:"params"`
		JSONRPC string `json:"jsonrpc"`
		ID      int64  `json:"id,omitempty"`
	}{method, params, "2.0", id})
	p.WriteLine(line)
}

// Begin sends a request, and returns its id and a function that awaits its reply.
func (p *Peer) Begin(method string, params Object) (id int64, await func() Message) {
	id = p.lastID.Add(1)
	reply := make(chan Message, 1)
	p.awaited.Store(id, reply)
	p.Send(id, method, params)
	return id, func() Message {
		select {
		case message := <-reply:
			return message
		case <-p.ended:
			if len(reply) > 0 {
				return <-reply
			}
			return Message{Error: &Error{Message: "the process ended: " + p.Stderr.String()}}
		case <-time.After(2 * time.Minute):
			return Message{Error: &Error{Message: "no reply"}}
		}
	}
}

// Request sends a request and awaits its reply.
func (p *Peer) Request(method string, params Object) Message {
	_, await := p.Begin(method, params)
	return await()
}

// Initialize shakes hands in a protocol version.
func (p *Peer) Initialize(t testing.TB, version string, capabilities Object) *Peer {
	t.Helper()
	reply := p.Request("initialize", Object{"protocolVersion": version, "capabilities": capabilities, "clientInfo": Object{"name": "test", "version": "1"}})
	if reply.Error != nil {
		t.Fatalf("initialize: %v", reply.Error)
	}
	p.Send(0, "notifications/initialized", Object{})
	return p
}

// Call calls a tool.
func (p *Peer) Call(tool string, arguments Object) Result {
	return p.Request("tools/call", Object{"name": tool, "arguments": arguments}).ToolResult()
}

// ToolResult decodes the reply to a tool call.
func (m Message) ToolResult() Result {
	result := Result{Error: m.Error}
	if m.Error == nil {
		if err := json.Unmarshal(m.Result, &result); err != nil {
			result.Error = &Error{Message: err.Error()}
		}
	}
	return result
}
