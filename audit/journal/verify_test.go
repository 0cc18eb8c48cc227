package journal

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func wantFault(t *testing.T, dir, want string) {
	t.Helper()
	_, err := Verify(dir)
	if _, isFault := errors.AsType[*Fault](err); !isFault || !strings.Contains(err.Error(), want) {
		t.Errorf("Verify: %v; want the fault %q", err, want)
	}
}

func fiveLines(t testing.TB) (dir string, lines []string) {
	dir = t.TempDir()
	appendCalls(t, open(t, dir, Options{}), 5)
	return dir, slices.Collect(strings.Lines(readActive(t, dir)))
}

// reseal gives an edited line the hash that fits it.
func reseal(line string) string {
	body, _, _ := splitSeal([]byte(strings.TrimSuffix(line, "\n")))
	return string(body) + hashOpening + hashOf(body) + hashClosing + "\n"
}

func TestVerifyNamesTheFirstFault(t *testing.T) {
	dir, l := fiveLines(t)
	edit := func(line string) string { return strings.Replace(line, "echo", "true", 1) }
	for _, c := range []struct {
		want  string
		lines []string
	}{
		{"audit.jsonl:1: record 1 was altered", []string{edit(l[0]), l[1], l[2]}},
		{"audit.jsonl:2: record 2 was altered", []string{l[0], edit(l[1]), l[2], edit(l[3])}},
		{"audit.jsonl:3: record 3 was altered", []string{l[0], l[1], edit(l[2])}},
		{"audit.jsonl:3: record 2 was altered", []string{l[0], reseal(edit(l[1])), l[2]}},
		{"audit.jsonl:1: record 1 was removed", l[1:]},
		{"audit.jsonl:2: record 2 was removed", []string{l[0], l[3], l[4]}},
		{"audit.jsonl:2: record 2 was reordered: it is now at audit.jsonl:3", []string{l[0], l[2], l[1], l[3]}},
		{"audit.jsonl:1: record 1 was reordered: it is now at audit.jsonl:2", []string{l[1], l[0], l[2]}},
		{"audit.jsonl:1: record 1 was reordered: it is now at audit.jsonl:2", []string{l[4], l[0], l[1], l[2], l[3]}},
		{"audit.jsonl:3: record 2 appears a second time", []string{l[0], l[1], l[1], l[2]}},
		{"audit.jsonl:2: record 2 was cut short", []string{l[0], l[1][:40] + "\n", l[2]}},
		{"audit.jsonl:2: record 2 was cut short", []string{l[0], l[1][:40] + "\n"}},
		{"audit.jsonl:2: the line where record 2 belongs is no record", []string{l[0], `{"at":"2026-01-01T00:00:00Z","command":"ls"}` + "\n", l[1]}},
	} {
		writeActive(t, dir, strings.Join(c.lines, ""))
		wantFault(t, dir, c.want)
	}
}

func TestEveryChangedByteIsFound(t *testing.T) {
	dir, lines := fiveLines(t)
	whole := []byte(strings.Join(lines[:2], ""))
	for i := range whole {
		whole[i] ^= 1
		writeActive(t, dir, string(whole))
		whole[i] ^= 1
		if summary, err := Verify(dir); err == nil {
			t.Errorf("a change to byte %d (%q) passed: %+v", i, whole[i], summary)
		}
	}
}

func TestAppendingDoesNotHideDamage(t *testing.T) {
	dir, lines := fiveLines(t)
	writeActive(t, dir, lines[0]+strings.Replace(lines[1], "echo", "true", 1))
	appendCalls(t, open(t, dir, Options{}), 2)
	wantFault(t, dir, "record 2 was altered")
}

func TestRemovedFileIsNotTakenForRotation(t *testing.T) {
	for victim := range 3 {
		dir := t.TempDir()
		appendCalls(t, open(t, dir, Options{MaxFiles: 4, MaxBytes: 4000}), 50)
		first := verify(t, dir).First
		files, _ := rotatedFiles(dir)
		for _, file := range files[:victim] {
			data, _ := os.ReadFile(filepath.Join(dir, file.name()))
			first += uint64(strings.Count(string(data), "\n"))
		}
		if err := os.Remove(filepath.Join(dir, files[victim].name())); err != nil {
			t.Fatal(err)
		}
		wantFault(t, dir, fmt.Sprintf("record %d was removed", first))
	}
}

func TestVerifyErrorsThatAreNoFaults(t *testing.T) {
	dir, lines := fiveLines(t)
	writeActive(t, dir, reseal(strings.Replace(lines[0], `"version":1`, `"version":2`, 1)))
	for path, want := range map[string]string{
		dir:                            "has version 2",
		t.TempDir():                    "no journal",
		filepath.Join(dir, "absent"):   "no journal",
		filepath.Join(dir, activeName): "is not a directory",
	} {
		_, err := Verify(path)
		if _, isFault := errors.AsType[*Fault](err); isFault || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Verify(%s): %v, want %q", path, err, want)
		}
	}
}

// Whatever a journal holds, a writer can go on, and its record can be read.
func FuzzDamagedJournal(f *testing.F) {
	_, lines := fiveLines(f)
	f.Add(lines[0] + lines[1])
	f.Add(lines[0] + lines[1][:30])
	f.Add("\x00\n{}\n")
	f.Fuzz(func(t *testing.T, text string) {
		dir := t.TempDir()
		writeActive(t, dir, text)
		_, _ = Verify(dir)
		j := open(t, dir, Options{})
		appendCalls(t, j, 1)
		j.forget()
		if got := readAll(t, dir); len(got) == 0 || !slices.Equal(got[len(got)-1].Args, []string{"arg1"}) {
			t.Errorf("read %+v", got)
		}
	})
}
