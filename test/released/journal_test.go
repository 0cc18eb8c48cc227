package released_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/audit/journal"
	"github.com/spawnguard/spawnguard/test/internal/mcptest"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// journal copies the released journal, byte for byte, to where the policy with
// every key has it. It returns the head that the release's verify printed.
func (h *home) journal() (dir, head string) {
	dir = h.path("journal")
	must(h.t, os.CopyFS(dir, os.DirFS(fixtures+"journal")))
	return dir, strings.TrimSpace(read(h.t, fixtures+"journal-head"))
}

func lines(text string) []string { return slices.Collect(strings.Lines(text)) }

func TestJournalVerifies(t *testing.T) {
	h := newHome(t)
	dir, head := h.journal()
	expectContains(t, h.output("log", "verify", "--head", head, dir), head)
	rotated, _ := filepath.Glob(dir + "/audit-*.jsonl")
	summary, err := journal.Verify(dir)
	if err != nil || len(rotated) == 0 || summary.First <= 1 || summary.Torn+summary.Unchained > 0 {
		t.Fatalf("want a whole chain whose start was rotated away, got %+v, %v in %q", summary, err, rotated)
	}

	// The control: the old records are checked, and not merely passed over.
	testbed.WriteFile(t, rotated[0], strings.Replace(read(t, rotated[0]), "readme", "README", 1), 0o600)
	if got := h.spawnguard("log", "verify", dir); got.Status != 1 || !strings.Contains(got.Stderr, filepath.Base(rotated[0])) {
		t.Errorf("an altered record: %+v", got)
	}
}

func TestJournalLists(t *testing.T) {
	h := newHome(t)
	dir, _ := h.journal()
	released, today := lines(read(t, fixtures+"journal-calls.jsonl")), lines(h.output("log", "--json", dir))
	if len(today) != len(released) {
		t.Fatalf("got %d calls, and the release listed %d", len(today), len(released))
	}
	for i := range released {
		// Not as Records, which would hide a field that the type has lost.
		var want, got map[string]json.RawMessage
		must(t, json.Unmarshal([]byte(released[i]), &want))
		must(t, json.Unmarshal([]byte(today[i]), &got))
		for field := range want {
			if string(got[field]) != string(want[field]) {
				t.Errorf("call %d has the %s %s, want %s", i, field, got[field], want[field])
			}
		}
	}
	expectContains(t, h.output("log", dir), "status 0", "status 1", "dry run", "timed out", "output cut", "reached 127.0.0.1:61777")
	refused := lines(h.output("log", "--refused", dir))
	if len(refused) != 2 || !strings.Contains(refused[0], "rm readme") || !strings.Contains(refused[1], "echo goodbye") {
		t.Errorf("refused: %q", refused)
	}
}

func TestJournalContinues(t *testing.T) {
	h := newHome(t)
	dir, head := h.journal()
	released, err := journal.Verify(dir)
	must(t, err)
	server := h.serve()
	call := func() journal.Summary {
		result := server.Call("execute_command", mcptest.Object{"command": "echo", "args": []string{"hello"}})
		if result.Fields().Stdout != "hello\n" {
			t.Fatal(result)
		}
		summary, err := journal.Verify(dir)
		must(t, err)
		return summary
	}
	if got := call(); got.Last != released.Last+2 {
		t.Errorf("a decision and an outcome after record %d: %+v", released.Last, got)
	}
	h.output("log", "verify", "--head", head, dir)
	expectContains(t, h.output("log", "-n", "1", dir), "echo hello", "status 0")

	// Within the policy's bounds, rotation soon drops the release's files, and the
	// chain must hold at each step.
	for calls := 0; call().First <= released.Last; calls++ {
		if calls == 50 {
			t.Fatal("the release's records are never rotated away")
		}
	}
	if files, _ := filepath.Glob(dir + "/*.jsonl"); len(files) != 3 {
		t.Errorf("maxAuditFiles is 3: %q", files)
	}
}
