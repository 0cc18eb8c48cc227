package journal

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func refusal(arg string) Record {
	record := call(arg)
	record.Decision, record.Reason = Refused, "not allowed"
	return record
}

func add(t testing.TB, j *Journal, record Record) uint64 {
	t.Helper()
	seq, err := j.Append(record)
	if err != nil {
		t.Fatal(err)
	}
	return seq
}

func readCalls(t testing.TB, dir string, query Query) (calls []Record) {
	t.Helper()
	for call, err := range Calls(dir, query) {
		if err != nil {
			t.Fatal(err)
		}
		calls = append(calls, call)
	}
	return calls
}

func TestRefusalsRotateNothingOut(t *testing.T) {
	for _, maxFiles := range []int{1, 3} {
		options := Options{MaxFiles: maxFiles, MaxBytes: 64 << 10}
		kept := func(flood int) (allowed []string, dir string) {
			dir = t.TempDir()
			writers := []*Journal{open(t, dir, options), open(t, dir, options)}
			for i := range 200 {
				add(t, writers[i%2], call(fmt.Sprint(i)))
				for k := range flood {
					add(t, writers[k%2], refusal(fmt.Sprint(i, "-", k)))
				}
			}
			for _, record := range readAll(t, dir) {
				if record.Decision == Allowed {
					allowed = append(allowed, record.Args[0])
				}
			}
			return allowed, dir
		}
		calm, _ := kept(0)
		_, dir := kept(10)
		before := slices.DeleteFunc(readAll(t, dir), func(r Record) bool { return r.Decision == Refused })
		j := open(t, dir, options)
		for i := range 3000 {
			add(t, j, refusal(fmt.Sprint("flood", i)))
		}
		all := readAll(t, dir)
		if last := all[len(all)-1]; last.Args[0] != "flood2999" || verify(t, dir).Overflow == 0 {
			t.Errorf("the newest refusal is not kept: %+v", last)
		}
		after := slices.DeleteFunc(all, func(r Record) bool { return r.Decision == Refused })
		if len(calm) == 200 || len(before) == 0 || !reflect.DeepEqual(before, after) {
			t.Errorf("%d allowed records with no refusals, %d before the flood and %d after", len(calm), len(before), len(after))
		}
		size := int64(0)
		_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, _ error) error {
			if !info.IsDir() {
				size += info.Size()
			}
			return nil
		})
		if overshoot := int64(2*maxFiles+4) * 400; size > options.MaxBytes+overshoot {
			t.Errorf("the journal takes %d bytes", size)
		}
	}
}

func TestOverflowIsVerified(t *testing.T) {
	dir := t.TempDir()
	j := open(t, dir, Options{MaxBytes: 100_000})
	for range 10 {
		add(t, j, refusal("x"))
	}
	overflow := filepath.Join(dir, overflowDir)
	writeActive(t, overflow, strings.Replace(readActive(t, overflow), "echo", "true", 1))
	wantFault(t, dir, "refused/audit.jsonl:1: record 1 was altered")
}

// Both readers must agree with a model that holds every call in memory.
func TestCallsAgreeWithAModel(t *testing.T) {
	for seed, maxBytes := range []int64{100 << 20, 2 << 20, 600 << 10} {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		dir := t.TempDir()
		j := open(t, dir, Options{MaxBytes: maxBytes})
		var running []Record
		for i := range 4 * patience {
			switch record, kind := call(fmt.Sprint(i, strings.Repeat("x", random.IntN(2)*random.IntN(2)*random.IntN(200)))), random.IntN(10); {
			case kind < 2:
				add(t, j, refusal(fmt.Sprint(i)))
			case kind < 6 || len(running) == 0:
				record.Call = add(t, j, record)
				running = append(running, record)
			case kind == 6:
				record = running[random.IntN(len(running))]
				record.Event = &Event{Kind: "grant"}
				add(t, j, record)
			default:
				k := []int{0, len(running) - 1}[min(1, random.IntN(20))]
				running[k].Outcome = &Outcome{ExitCode: i}
				add(t, j, running[k])
				running = slices.Delete(running, k, k+1)
			}
		}
		var want []Record
		for _, record := range readAll(t, dir) {
			i := slices.IndexFunc(want, func(r Record) bool { return r.Seq == record.Call && r.After == 0 })
			if record.Outcome != nil && i >= 0 {
				record.At = want[i].At
				want[i] = record
			} else {
				want = append(want, record)
			}
		}
		refused := slices.DeleteFunc(slices.Clone(want), func(r Record) bool { return r.Decision != Refused })
		for _, last := range []int{0, 1, 20, 700, 1 << 20} {
			for onlyRefused, all := range map[bool][]Record{false: want, true: refused} {
				if last > 0 {
					all = all[max(0, len(all)-last):]
				}
				if got := readCalls(t, dir, Query{last, onlyRefused}); !reflect.DeepEqual(got, all) {
					t.Errorf("in %d bytes, last %d, refused %v: got %d calls, which are not the model's %d", maxBytes, last, onlyRefused, len(got), len(all))
				}
			}
		}
	}
}

func TestLastCallsReadOnlyTheEnd(t *testing.T) {
	dir, lines := fiveLines(t)
	writeActive(t, dir, lines[0]+strings.Repeat("x", 2*maxLineBytes+1)+"\n"+lines[3]+lines[4])
	if got := readCalls(t, dir, Query{Last: 2}); len(got) != 2 || got[0].Seq != 4 {
		t.Errorf("got %+v", got)
	}
	var last error
	for _, last = range Calls(dir, Query{Last: 3}) {
	}
	if last == nil {
		t.Error("the control: the line before them can be read")
	}
}

func FuzzBackward(f *testing.F) {
	f.Add("a\n\nb\nc", 1)
	f.Add("\nab", 9000)
	f.Fuzz(func(t *testing.T, text string, repeats int) {
		text = strings.Repeat(text[:min(len(text), 100)], min(max(repeats, 1), 10_000))
		dir := t.TempDir()
		writeActive(t, dir, text)
		var got []string
		for line, err := range backward(dir) {
			if err != nil {
				t.Fatal(err)
			}
			got = append(got, string(line))
		}
		slices.Reverse(got)
		if want := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' }); !slices.Equal(got, want) {
			t.Errorf("got %d lines, want %d", len(got), len(want))
		}
	})
}

// BenchmarkMillion leaves its journal in $JOURNAL_BENCH_DIR, if that is set.
func BenchmarkMillion(b *testing.B) {
	dir := os.Getenv("JOURNAL_BENCH_DIR")
	if dir == "" {
		dir = b.TempDir()
	}
	j := open(b, dir, Options{MaxBytes: 1 << 30})
	add(b, j, call("never ends"))
	for i := range 500_000 {
		record := call(fmt.Sprint(i))
		record.Call = add(b, j, record)
		record.Outcome = &Outcome{DurationMs: 2.5}
		add(b, j, record)
	}
	for _, last := range []int{20, 0} {
		b.Run(fmt.Sprint("last=", last), func(b *testing.B) {
			for b.Loop() {
				for _, err := range Calls(dir, Query{Last: last}) {
					if err != nil {
						b.Fatal(err)
					}
				}
			}
		})
	}
}
