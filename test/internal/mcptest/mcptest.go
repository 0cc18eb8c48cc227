// Package mcptest is what the tests of spawnguard-mcp share: a place to run it,
// the shape of its results, and a client that writes JSON-RPC by itself.
package mcptest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/spawnguard/spawnguard/audit/journal"
	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// An Object is JSON for a test to send.
type Object = map[string]any

// A Site is a user's machine: a home, a project, and a directory beside them.
type Site struct {
	Home, Root, Outside, Journal string
	// Env is the server's whole environment.
	Env []string
}

// NewSite makes a site whose project has the files f and routes.txt, and whose
// outside has the file secret.
func NewSite(t testing.TB) *Site {
	t.Helper()
	base, err := filepath.EvalSymlinks(t.TempDir())
	Must(t, err)
	s := &Site{Home: base + "/home", Root: base + "/project", Outside: base + "/outside", Journal: base + "/journal"}
	Must(t, os.Mkdir(s.Home, 0o755))
	testbed.WriteFile(t, s.Root+"/f", "kept\n", 0o644)
	testbed.WriteFile(t, s.Root+"/routes.txt", "GET /api/v1/users\nGET /api/v2/users\n", 0o644)
	testbed.WriteFile(t, s.Outside+"/secret", "the secret\n", 0o644)
	s.Env = []string{"HOME=" + s.Home, "PATH=/usr/bin:/bin", "SPAWNGUARD_AUDIT_DIR=" + s.Journal}
	return s
}

// Server returns the command that starts the server in the project.
func (s *Site) Server(args ...string) *exec.Cmd {
	cmd := exec.Command(testbed.Program("spawnguard-mcp"), args...)
	cmd.Dir, cmd.Env = s.Root, s.Env
	return cmd
}

// Policy writes a policy for the project with these further keys, and returns the
// flag that names it.
func (s *Site) Policy(t testing.TB, keys Object) string {
	t.Helper()
	if keys["version"], keys["auditLogDir"] = 1, s.Journal; keys["allowedRoots"] == nil {
		keys["allowedRoots"] = []string{s.Root}
	}
	path := s.Home + "/policy.json"
	testbed.WriteFile(t, path, string(Encode(t, keys)), 0o644)
	return "--policy=" + path
}

// Records returns the journal, having verified it.
func (s *Site) Records(t testing.TB) []journal.Record {
	t.Helper()
	_, err := journal.Verify(s.Journal)
	Must(t, err)
	var records []journal.Record
	for record, err := range journal.Records(s.Journal) {
		Must(t, err)
		records = append(records, record)
	}
	return records
}

// A Result is a tool's result, or in Error the JSON-RPC error in its place.
type Result struct {
	Content           []struct{ Text string }
	StructuredContent json.RawMessage
	IsError           bool
	ResultType        string
	RequestState      string
	InputRequests     map[string]struct{ Params struct{ Message string } }
	Error             *Error
}

// An Error is a JSON-RPC error.
type Error struct {
	Code    int
	Message string
}

// Fields are the members of structuredContent that tests look at.
type Fields struct {
	Stdout, Stderr, Diff, Error, Code      string
	StdoutHash, CanonicalHash, TrustTier   string
	ExitCode, Status, FDBudget, Pid        int
	Signal                                 *string
	TimedOut, Truncated, IsReplay, More    bool
	OmittedBytes, NextOffset, SkippedBytes int64
	ID, State, Content                     string
	Notices                                []string
	NextLine, Replacements                 int
	Processes                              []struct{ ID, Command, State string }
	Meta                                   json.RawMessage
	Sandbox                                nsjail.Report
}

// Fields decodes structuredContent.
func (r Result) Fields() Fields {
	var fields Fields
	_ = json.Unmarshal(r.StructuredContent, &fields) // a test then fails on the zero value
	return fields
}

// Text joins the text items with newlines.
func (r Result) Text() string {
	texts := make([]string, len(r.Content))
	for i, item := range r.Content {
		texts[i] = item.Text
	}
	return strings.Join(texts, "\n")
}

func (r Result) String() string {
	return fmt.Sprintf("{isError %v, error %v, text %.400q, structured %.1200s}", r.IsError, r.Error, r.Text(), r.StructuredContent)
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Encode returns value as JSON.
func Encode(t testing.TB, value any) []byte {
	t.Helper()
	text, err := json.Marshal(value)
	Must(t, err)
	return text
}

// Eventually waits for a condition, for far longer than it should take.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// A Sleep is an argument for a long sleep by which its process can be found.
type Sleep string

// NewSleep returns a Sleep that no other test has.
func NewSleep() Sleep { return Sleep(fmt.Sprintf("300.%09d", rand.IntN(1e9))) }

// Pids returns the host's ids of the processes that sleep so.
func (s Sleep) Pids() []int {
	var pids []int
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if line, _ := os.ReadFile(file); bytes.HasSuffix(line, []byte("sleep\x00"+s+"\x00")) && bytes.Count(line, []byte{0}) == 2 {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			pids = append(pids, pid)
		}
	}
	return pids
}

// Running reports whether any process sleeps so.
func (s Sleep) Running() bool { return len(s.Pids()) > 0 }

// Ended is the opposite of Running.
func (s Sleep) Ended() bool { return !s.Running() }

// A Log collects a process's stderr while a test reads it.
type Log struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
