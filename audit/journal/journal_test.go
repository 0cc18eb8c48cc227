package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// writerVariable makes the test binary a process that appends to that directory.
const writerVariable = "JOURNAL_TEST_WRITER"

const recordsPerWriter = 300

func TestMain(m *testing.M) {
	dir := os.Getenv(writerVariable)
	if dir == "" {
		os.Exit(m.Run())
	}
	j, err := Open(dir, Options{MaxFiles: 1000, MaxBytes: 1000 * 16 << 10})
	for i := 0; err == nil && i < recordsPerWriter; i++ {
		_, err = j.Append(call(fmt.Sprint(os.Getpid(), "-", i)))
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func call(arg string) Record {
	return Record{Tool: "guard_exec", Command: "echo", Args: []string{arg}, Cwd: "/work", Decision: Allowed, Effect: "read", Scope: "in-root"}
}

func open(t testing.TB, dir string, options Options) *Journal {
	t.Helper()
	j, err := Open(dir, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = j.Close() })
	return j
}

func appendCalls(t testing.TB, j *Journal, count int) {
	t.Helper()
	for i := range count {
		if _, err := j.Append(call(fmt.Sprint("arg", i+1))); err != nil {
			t.Fatal(err)
		}
	}
}

func readAll(t testing.TB, dir string) (records []Record) {
	t.Helper()
	for record, err := range Records(dir) {
		if err != nil {
			t.Fatal(err)
		}
		records = append(records, record)
	}
	return records
}

func verify(t testing.TB, dir string) Summary {
	t.Helper()
	summary, err := Verify(dir)
	if err != nil {
		t.Fatal(err)
	}
	return summary
}

func readActive(t testing.TB, dir string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, activeName))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func writeActive(t testing.TB, dir, text string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, activeName), []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestCallAndOutcomeComeBack(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "journal")
	j := open(t, dir, Options{})
	record := call("line\nbreak \"<€>\" " + hashOpening)
	seq, err := j.Append(record)
	if err != nil {
		t.Fatal(err)
	}
	record.Call, record.Outcome = seq, &Outcome{ExitCode: 3, DurationMs: 1.5, Destinations: []Destination{{"example.com:443", false, 2}}}
	if _, err := j.Append(record); err != nil {
		t.Fatal(err)
	}
	got := readAll(t, dir)
	if len(got) != 2 || got[0].Outcome != nil || got[1].Call != 1 || got[1].Prev != got[0].Hash ||
		!slices.Equal(got[1].Args, record.Args) || !reflect.DeepEqual(got[1].Outcome, record.Outcome) {
		t.Errorf("read back %+v", got)
	}
	if summary := verify(t, dir); summary != (Summary{First: 1, Last: 2, Head: got[1].Hash}) {
		t.Errorf("summary = %+v", summary)
	}
	for path, want := range map[string]fs.FileMode{dir: 0o700, filepath.Join(dir, activeName): 0o600} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: %v, %v; want mode %v", path, info, err, want)
		}
	}
}

func TestVersion1StillOpens(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/version1")); err != nil {
		t.Fatal(err)
	}
	if got := readAll(t, dir); len(got) != 3 || got[1].ExitCode != 2 || got[2].Reason != "Command not allowed: rm" {
		t.Fatalf("read %+v", got)
	}
	appendCalls(t, open(t, dir, Options{}), 1)
	if summary := verify(t, dir); summary.Last != 4 {
		t.Errorf("summary = %+v", summary)
	}
}

func TestRotationKeepsTheChainAndTheBounds(t *testing.T) {
	for _, maxFiles := range []int{1, 2, 5} {
		dir := t.TempDir()
		for range 3 {
			appendCalls(t, open(t, dir, Options{MaxFiles: maxFiles, MaxBytes: 10_000}), 70)
		}
		entries, _ := os.ReadDir(dir)
		summary := verify(t, dir)
		if kept := len(readAll(t, dir)); len(entries) != maxFiles || summary.Last != 210 || kept != int(211-summary.First) || kept > 40 {
			t.Errorf("with MaxFiles %d: %d files, %d records, %+v", maxFiles, len(entries), kept, summary)
		}
	}
}

func TestProcessesShareADirectory(t *testing.T) {
	const writers = 4
	dir := t.TempDir()
	j := open(t, dir, Options{MaxFiles: 1000, MaxBytes: 1000 * 16 << 10})
	var running sync.WaitGroup
	for range writers {
		running.Go(func() {
			writer := exec.Command(os.Args[0])
			writer.Env = append(os.Environ(), writerVariable+"="+dir)
			if out, err := writer.CombinedOutput(); err != nil {
				t.Errorf("%v: %s", err, out)
			}
		})
		running.Go(func() {
			for range recordsPerWriter {
				if _, err := j.Append(call("here")); err != nil {
					t.Error(err)
				}
			}
			if _, err := Verify(dir); err != nil {
				t.Errorf("while others write: %v", err)
			}
		})
	}
	running.Wait()
	if summary := verify(t, dir); summary.First != 1 || summary.Last != 2*writers*recordsPerWriter || summary.Torn != 0 {
		t.Errorf("summary = %+v", summary)
	}
}

func TestTornLineLosesNothingElse(t *testing.T) {
	dir := t.TempDir()
	appendCalls(t, open(t, dir, Options{}), 3)
	whole := readActive(t, dir)
	for end := strings.LastIndex(whole[:len(whole)-1], "\n") + 2; end < len(whole); end++ {
		want := Summary{First: 1, Last: 2, Torn: 1}
		if end == len(whole)-1 {
			want = Summary{First: 1, Last: 3} // only the newline is missing
		}
		writeActive(t, dir, whole[:end])
		for range 2 {
			got := verify(t, dir)
			if got.Head = ""; got != want {
				t.Fatalf("cut after %q: %+v, want %+v", whole[end-10:end], got, want)
			}
			j := open(t, dir, Options{})
			appendCalls(t, j, 1)
			j.forget()
			want.Last++
		}
	}
}

func TestZerosAfterALossOfPowerAreTorn(t *testing.T) {
	dir := t.TempDir()
	appendCalls(t, open(t, dir, Options{}), 2)
	writeActive(t, dir, readActive(t, dir)+strings.Repeat("\x00", 10_000))
	appendCalls(t, open(t, dir, Options{}), 1)
	if summary := verify(t, dir); summary.Last != 3 || summary.Torn != 1 {
		t.Errorf("summary = %+v", summary)
	}
}

// A limit on file size makes the kernel cut a write short, as a full disk does.
func TestFailedWriteIsReportedAndLaterOnesRecover(t *testing.T) {
	dir := t.TempDir()
	j := open(t, dir, Options{})
	// The limit is the whole process's, so it has to lie above go test's own files.
	for range 100 {
		if _, err := j.Append(call(strings.Repeat("x", 60<<10))); err != nil {
			t.Fatal(err)
		}
	}
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: uint64(j.size) + 50, Max: limit.Max}); err != nil {
		t.Fatal(err)
	}
	_, err := j.Append(call("does not fit"))
	if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit); err != nil {
		t.Fatal(err)
	}
	if !errors.Is(err, syscall.EFBIG) || !strings.Contains(err.Error(), "cannot write the journal in "+dir) {
		t.Fatalf("error = %v", err)
	}
	appendCalls(t, j, 1)
	if summary := verify(t, dir); summary.Last != 101 || summary.Torn != 0 {
		t.Errorf("summary = %+v", summary)
	}
}

func TestDeletionUnderARunningWriterShows(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "journal")
	j := open(t, dir, Options{})
	appendCalls(t, j, 2)
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
	appendCalls(t, j, 1)
	if got := readAll(t, dir); len(got) != 1 || got[0].Seq != 3 {
		t.Errorf("read %+v", got)
	}
	wantFault(t, dir, "record 1 was removed")
}

func TestMacShellJournalIsContinued(t *testing.T) {
	dir := t.TempDir()
	writeActive(t, dir, `{"at":"2026-08-13T10:00:00.000Z","tool":"execute_command","command":"ls","args":[],"cwd":"/p","decision":"allowed","exitCode":0}`+"\n")
	appendCalls(t, open(t, dir, Options{}), 1)
	if summary := verify(t, dir); summary.Unchained != 1 || summary.Last != 1 {
		t.Errorf("summary = %+v", summary)
	}
	if got := readAll(t, dir); len(got) != 2 || got[0].Command != "ls" {
		t.Errorf("read %+v", got)
	}
	if info, _ := os.Stat(filepath.Join(dir, activeName)); info.Mode().Perm() != 0o600 {
		t.Errorf("mode = %v", info.Mode())
	}
}

func TestHugeCallIsClippedWithoutHidingArguments(t *testing.T) {
	dir := t.TempDir()
	record := call(strings.Repeat("€", 1<<20))
	record.Args = append(record.Args, "--force")
	if _, err := open(t, dir, Options{}).Append(record); err != nil {
		t.Fatal(err)
	}
	got := readAll(t, dir)[0]
	if !got.Clipped || !strings.HasSuffix(got.Args[0], "€…") || got.Args[1] != "--force" || len(readActive(t, dir)) > maxArgsBytes {
		t.Errorf("clipped %v, %d bytes, last argument %q", got.Clipped, len(got.Args[0]), got.Args[1])
	}
	if len(record.Args[0]) != 3<<20 {
		t.Error("the caller's arguments were changed")
	}
}

func TestOpenRefusesWhatIsNoFile(t *testing.T) {
	for want, plant := range map[string]func(string) error{
		"is a symlink":          func(path string) error { return os.Symlink(path+".elsewhere", path) },
		"is not a regular file": func(path string) error { return syscall.Mkfifo(path, 0o600) },
	} {
		dir := t.TempDir()
		if err := plant(filepath.Join(dir, activeName)); err != nil {
			t.Fatal(err)
		}
		if _, err := Open(dir, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q", err, want)
		}
	}
}

func TestAppendAfterClose(t *testing.T) {
	j := open(t, t.TempDir(), Options{})
	if err := j.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := j.Append(call("late")); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("error = %v", err)
	}
}

func BenchmarkAppend(b *testing.B) {
	j := open(b, b.TempDir(), Options{})
	record := call("hello")
	for b.Loop() {
		if _, err := j.Append(record); err != nil {
			b.Fatal(err)
		}
	}
}
