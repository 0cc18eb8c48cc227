package policy

import (
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/audit/journal"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

const journalFile = ".local/state/spawnguard/audit.jsonl"

func newShellWithJournal(t *testing.T) *shell {
	s := newShell(t, "")
	j, err := journal.Open(s.home+"/.local/state/spawnguard", journal.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = j.Close() }()
	fetch := journal.Record{Tool: "guard_exec", Command: "curl", Args: []string{"a b"}, Cwd: "/app", Decision: journal.Allowed}
	ended := fetch
	ended.Call, ended.Outcome = 1, &journal.Outcome{ExitCode: 7, DurationMs: 2, Destinations: []journal.Destination{{Address: "example.com:443"}}}
	for _, record := range []journal.Record{
		fetch,
		{Tool: "guard_exec", Command: "rm", Args: []string{"\x1b[2J\nforged"}, Decision: journal.Refused, Reason: "not\nallowed"},
		ended,
		{Tool: "guard_exec", Command: "sleep", Decision: journal.Allowed},
	} {
		if _, err := j.Append(record); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func TestLogShowsOneLineACall(t *testing.T) {
	s := newShellWithJournal(t)
	for args, want := range map[string][]string{
		"log": {
			`allowed  guard_exec  curl "a b"  in /app  (status 7, 2.0 ms, was refused example.com:443)`,
			`refused  guard_exec  rm "\x1b[2J\nforged"  (not\nallowed)`,
			`sleep  (no outcome recorded)`,
		},
		"log -n 1":             {"sleep"},
		"log --refused --json": {`"decision":"refused"`},
	} {
		if out := s.want(0, words(args), want...).Stdout; strings.Count(out, "\n") != len(want) {
			t.Errorf("%s:\n%s", args, out)
		}
	}
	s.want(125, words("log ."), "no journal")
}

func TestLogVerify(t *testing.T) {
	s := newShellWithJournal(t)
	verify := words("log verify ../.local/state/spawnguard")
	head := words(s.want(0, verify, "4 records").Stdout)
	anchored := append(verify, "--head", head[len(head)-1])
	s.want(0, anchored)

	lines := strings.SplitAfter(s.read(journalFile), "\n")
	rewrite := func(text string) { testbed.WriteFile(t, s.home+"/"+journalFile, text, 0o600) }
	rewrite(lines[0] + lines[1] + lines[2])
	s.want(0, verify)
	s.want(1, anchored, "cut off")
	rewrite(lines[0] + lines[2] + lines[3])
	s.want(1, verify, "audit.jsonl:2: record 2 was removed")
	rewrite(lines[0] + strings.Replace(lines[1], "refused", "allowed", 1))
	s.want(1, verify, "audit.jsonl:2: record 2 was altered")
}

func TestLogShowsRunsEventsAndRequests(t *testing.T) {
	s := newShell(t, "")
	run := journal.Record{Tool: "run", Command: "make", Cwd: "/app", Decision: journal.Allowed, User: "a b", Sandbox: "k3"}
	granted, ended := run, run
	granted.Call, granted.Event = 1, &journal.Event{Kind: "grant", Detail: "--ro /data"}
	ended.Call, ended.Outcome = 1, &journal.Outcome{Denials: []journal.Denial{{Kind: "filesystem", Target: "/etc/x"}}, Stage: "/held"}
	writeJournal(t, s.dir+"/j", journal.Options{}, run, granted, ended,
		journal.Record{Tool: "any", Command: "ls", Decision: journal.Allowed, Final: true},
		journal.Record{Tool: "register_allowlist", Command: "cat", Decision: journal.Allowed})
	for _, args := range []string{"log j", "log -n 4 j"} {
		s.want(0, words(args),
			`run  make  in /app  by "a b"  (status 0, 0.0 ms, was denied filesystem /etc/x, changes held in /held, sandbox k3)`,
			`run  make  in /app  by "a b"  (grant --ro /data, sandbox k3)`, "any  ls\n", "register_allowlist  cat\n")
	}
}

func TestLogVerifyWithAKey(t *testing.T) {
	s := newShell(t, "")
	s.want(0, words("log keygen key"), "key.pub")
	s.want(0, words("log keygen other"))
	s.want(125, words("log keygen key"), "exists")
	record := journal.Record{Tool: "run", Command: "make", Decision: journal.Allowed}
	writeJournal(t, s.dir+"/j", journal.Options{KeyFile: s.dir + "/key"}, record)
	s.want(0, words("log verify j --key key.pub"), "signed      1 to 1")
	s.want(1, words("log verify j --key other.pub"), "other.pub")
	s.want(125, words("log verify j --key="), "--key is empty")

	record.Command = "true"
	writeJournal(t, s.dir+"/forged", journal.Options{}, record)
	testbed.WriteFile(t, s.dir+"/j/audit.jsonl", s.read("app/forged/audit.jsonl"), 0o600)
	s.want(0, words("log verify j"))
	s.want(1, words("log verify j --key key.pub"), "rewritten")
}

func TestRunRotatesTheJournalByItsPolicy(t *testing.T) {
	s := newShell(t, "")
	dir := t.TempDir()
	testbed.WriteFile(t, s.dir+"/p.json", `{"auditLogDir": "`+dir+`", "maxAuditFiles": 2, "maxAuditBytes": 100000}`, 0o600)
	s.want(0, words("log keygen key"))
	record := journal.Record{Tool: "run", Command: "make", Args: []string{strings.Repeat("x", 40_000)}, Decision: journal.Allowed}
	writeJournal(t, dir, journal.Options{KeyFile: s.dir + "/key", MaxFiles: 2, MaxBytes: 100_000}, record, record)
	s.want(0, words("run --policy p.json --journal -- pwd"))
	s.want(0, words("log verify --policy p.json --key key.pub"), "3 records, 2 to 4", "signed      2 to 2", "unsigned    2 records")
}

func writeJournal(t *testing.T, dir string, options journal.Options, records ...journal.Record) {
	j, err := journal.Open(dir, options)
	for i := 0; err == nil && i < len(records); i++ {
		_, err = j.Append(records[i])
	}
	if err != nil || j.Close() != nil {
		t.Fatalf("cannot write the journal: %v", err)
	}
}
