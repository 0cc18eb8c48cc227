package journal

import (
	"bytes"
	"errors"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func newKey(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "key")
	must(t, GenerateKey(path))
	return path
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func session(t *testing.T, dir string, options Options, records int) {
	t.Helper()
	j := open(t, dir, options)
	appendCalls(t, j, records)
	must(t, j.Close())
}

func wantSigned(t *testing.T, dir, key string, unsigned uint64, signed ...Range) {
	t.Helper()
	got, err := VerifySigned(dir, key+".pub")
	if err != nil || !slices.Equal(got.Signed, signed) || got.Unsigned != unsigned {
		t.Errorf("got %+v, %v; want %v signed and %d unsigned", got, err, signed, unsigned)
	}
}

func wantAllSigned(t *testing.T, dir, key string) SignedSummary {
	t.Helper()
	got, err := VerifySigned(dir, key+".pub")
	if err != nil || got.Unsigned > 0 {
		t.Errorf("got %+v, %v; want every record signed", got, err)
	}
	return got
}

func wantSignedFault(t *testing.T, dir, key, want string) {
	t.Helper()
	_, err := VerifySigned(dir, key+".pub")
	if _, isFault := errors.AsType[*Fault](err); !isFault || !strings.Contains(err.Error(), want) {
		t.Errorf("VerifySigned: %v; want the fault %q", err, want)
	}
}

// forge replaces the records with a chain that holds.
func forge(t *testing.T, dir string, records int) {
	other := t.TempDir()
	j := open(t, other, Options{})
	for range records {
		add(t, j, call("forged"))
	}
	writeActive(t, dir, readActive(t, other))
	verify(t, dir)
}

func TestHeadIsSignedWithoutClosing(t *testing.T) {
	dir, key := t.TempDir(), newKey(t)
	j := open(t, dir, Options{KeyFile: key})
	for want := uint64(1); want <= 2; want++ {
		appendCalls(t, j, 1)
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
			got, err := VerifySigned(dir, key+".pub")
			if slices.Equal(got.Signed, []Range{{1, want}}) {
				break
			} else if time.Now().After(deadline) {
				t.Fatalf("%+v, %v", got, err)
			}
		}
	}
}

func TestSignatureSaysWhatItCovers(t *testing.T) {
	dir, key, next := t.TempDir(), newKey(t), newKey(t)
	must(t, os.CopyFS(dir, os.DirFS("testdata/version1")))
	wantSignedFault(t, dir, key, "none of its records is signed")
	session(t, dir, Options{KeyFile: key}, 2)
	wantSigned(t, dir, key, 3, Range{4, 5})
	wantSignedFault(t, dir, next, "none of its records is signed")
	session(t, dir, Options{}, 1)
	wantSigned(t, dir, key, 4, Range{4, 5})
	session(t, dir, Options{KeyFile: key}, 1)
	wantSigned(t, dir, key, 4, Range{4, 5}, Range{7, 7})
	session(t, dir, Options{KeyFile: next}, 1)
	wantSigned(t, dir, key, 5, Range{4, 5}, Range{7, 7})
	wantSigned(t, dir, next, 7, Range{8, 8})
}

func TestRewritingIsFoundAndNeverSigned(t *testing.T) {
	for records, want := range map[int]string{0: "cut off", 2: "cut off", 3: "rewritten", 9: "rewritten"} {
		dir, key := t.TempDir(), newKey(t)
		options := Options{KeyFile: key, Log: log.New(io.Discard, "", 0)}
		session(t, dir, options, 3)
		running := open(t, dir, options)
		forge(t, dir, records)
		wantSignedFault(t, dir, key, want)
		if _, err := Open(dir, options); err == nil || !strings.Contains(err.Error(), "no longer leads on from record 3") {
			t.Errorf("Open after %d forged records: %v", records, err)
		}
		must(t, os.RemoveAll(filepath.Join(dir, "heads")))
		appendCalls(t, running, 1)
		if err := running.Close(); err == nil {
			t.Errorf("a running writer signed %d forged records", records)
		}
		wantSignedFault(t, dir, key, "")
	}
}

// forgedLine is what anyone can write: a record which says that rotation has
// dropped all before oldest.
func forgedLine(t *testing.T, after Record, oldest uint64) string {
	record := call("forged")
	record.Version, record.At, record.Seq, record.Prev, record.Oldest = formatVersion, after.At, after.Seq+1, after.Hash, oldest
	var line bytes.Buffer
	must(t, record.encode(&line))
	return line.String()
}

func TestRemovalCannotPassForRotation(t *testing.T) {
	for name, kept := range map[string]int{"cut": 1, "replaced": 0, "split into files": 1} {
		t.Run(name, func(t *testing.T) {
			dir, key := t.TempDir(), newKey(t)
			options := Options{KeyFile: key, Log: log.New(io.Discard, "", 0)}
			session(t, dir, options, 10)
			for i := 0; name == "split into files" && i < 9; i++ {
				must(t, os.WriteFile(filepath.Join(dir, rotatedFile(i).name()), nil, 0o600))
			}
			running := open(t, dir, options)
			lines := slices.Collect(strings.Lines(readActive(t, dir)))
			writeActive(t, dir, strings.Join(lines[10-kept:], "")+forgedLine(t, readAll(t, dir)[9], uint64(11-kept)))
			verify(t, dir)
			const want = "not by rotation"
			wantSignedFault(t, dir, key, want)
			appendCalls(t, running, 1)
			_, reopened := Open(dir, options)
			for _, err := range []error{running.Close(), reopened} {
				if err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("a writer went on signing: %v", err)
				}
			}
			wantSignedFault(t, dir, key, want)
		})
	}
}

func TestPaddingCannotPassForAFullJournal(t *testing.T) {
	dir, key := t.TempDir(), newKey(t)
	options := Options{KeyFile: key, MaxBytes: 100_000}
	session(t, dir, options, 10)
	lines := slices.Collect(strings.Lines(readActive(t, dir)))
	writeActive(t, dir, lines[9]+forgedLine(t, readAll(t, dir)[9], 10))
	padding := filepath.Join(dir, rotatedFile(1).name())
	must(t, os.WriteFile(padding, make([]byte, options.MaxBytes), 0o600))
	wantSignedFault(t, dir, key, "not by rotation")
	session(t, dir, options, 1)
	must(t, os.Remove(padding))
	wantSignedFault(t, dir, key, "not by rotation")
}

func TestRemovedChainIsAFault(t *testing.T) {
	for _, name := range []string{overflowDir, activeName} {
		dir, key := t.TempDir(), newKey(t)
		options := Options{KeyFile: key, MaxBytes: 100_000}
		j := open(t, dir, options)
		for range 12 {
			add(t, j, refusal("a"))
		}
		must(t, j.Close())
		if got := wantAllSigned(t, dir, key); len(got.SignedOverflow) != 1 {
			t.Fatalf("%+v", got)
		}
		must(t, os.RemoveAll(filepath.Join(dir, name)))
		wantSignedFault(t, dir, key, "cut off")
		if _, err := Open(dir, options); err == nil {
			t.Errorf("opened without %s", name)
		}
	}
}

func TestForgedRecordsStayUnsigned(t *testing.T) {
	dir, key := t.TempDir(), newKey(t)
	var said strings.Builder
	options := Options{KeyFile: key, Log: log.New(&said, "", 0)}
	j := open(t, dir, options)
	appendCalls(t, j, 2)
	writeActive(t, dir, readActive(t, dir)+forgedLine(t, readAll(t, dir)[1], 0))
	appendCalls(t, j, 2)
	must(t, j.Close())
	wantSigned(t, dir, key, 1, Range{1, 2}, Range{4, 5})

	forge(t, dir, 5)
	must(t, os.RemoveAll(filepath.Join(dir, "heads")))
	wantSignedFault(t, dir, key, "none of its records is signed")
	session(t, dir, options, 1)
	wantSigned(t, dir, key, 5, Range{6, 6})
	if !strings.Contains(said.String(), "up to 5 stay unsigned") {
		t.Errorf("the log has %q", &said)
	}
}

func TestRotationWithoutTheKeyVerifies(t *testing.T) {
	dir, key := t.TempDir(), newKey(t)
	keyless, keyed := Options{MaxBytes: 40_000}, Options{MaxBytes: 40_000, KeyFile: key}
	session(t, dir, keyed, 200)
	before := wantAllSigned(t, dir, key)
	session(t, dir, keyless, 30)
	first := verify(t, dir).First
	if first == before.First {
		t.Fatal("nothing was rotated away")
	}
	wantSigned(t, dir, key, 30, Range{first, 200})
	session(t, dir, keyless, 200)
	wantSignedFault(t, dir, key, "none of its records is signed")
	session(t, dir, keyed, 1)
	wantSigned(t, dir, key, verify(t, dir).count()-1, Range{431, 431})
}

func TestBoundsOfASignedJournalCanChange(t *testing.T) {
	dir, key := t.TempDir(), newKey(t)
	for _, options := range []Options{{MaxBytes: 20_000}, {MaxBytes: 60_000}, {MaxBytes: 60_000, MaxFiles: 4}, {MaxBytes: 60_000, MaxFiles: 20}, {MaxBytes: 10_000, MaxFiles: 2}} {
		options.KeyFile = key
		for range 6 {
			session(t, dir, options, 40)
			wantAllSigned(t, dir, key)
		}
	}
	if _, err := Open(dir, Options{KeyFile: key, MaxFiles: 1}); err == nil || !strings.Contains(err.Error(), "at least two files") {
		t.Errorf("signing a journal of one file: %v", err)
	}
}

func TestChangedHeadIsAFault(t *testing.T) {
	dir, key := t.TempDir(), newKey(t)
	session(t, dir, Options{KeyFile: key}, 3)
	heads, _ := filepath.Glob(dir + "/heads/*")
	data, err := os.ReadFile(heads[0])
	must(t, err)
	must(t, os.WriteFile(heads[0], []byte(strings.Replace(string(data), `"seq":3`, `"seq":2`, 1)), 0o600))
	wantSignedFault(t, dir, key, "the signature does not hold")
}

func TestSignersShareARotatingJournal(t *testing.T) {
	dir, key := t.TempDir(), newKey(t)
	var writers sync.WaitGroup
	for range 3 {
		writers.Go(func() {
			for range 5 {
				j, err := Open(dir, Options{KeyFile: key, MaxBytes: 40_000})
				for i := 0; i < 20 && err == nil; i++ {
					_, err = j.Append(call("a"))
					_, refusalErr := j.Append(refusal("b"))
					err = errors.Join(err, refusalErr)
				}
				if err != nil || j.Close() != nil {
					t.Errorf("a writer failed: %v", err)
				}
			}
		})
	}
	writers.Wait()
	if got := wantAllSigned(t, dir, key); got.First == 1 || got.Overflow == 0 {
		t.Errorf("%+v", got)
	}
}

func TestKeyFiles(t *testing.T) {
	dir, key := t.TempDir(), newKey(t)
	if err := GenerateKey(key); !errors.Is(err, os.ErrExist) {
		t.Errorf("a second key in one file: %v", err)
	}
	if _, err := Open(dir, Options{KeyFile: key + ".pub"}); err == nil || !strings.Contains(err.Error(), "is not a private key") {
		t.Errorf("signing with the public half: %v", err)
	}
	if _, err := VerifySigned(dir, key); err == nil || !strings.Contains(err.Error(), "is the private key") {
		t.Errorf("verifying with the private half: %v", err)
	}
	for _, path := range []string{key, key + ".pub"} {
		data, _ := os.ReadFile(path)
		must(t, os.WriteFile(path, []byte("\ufeff"+strings.ReplaceAll(string(data), "\n", "\r\n")), 0o600))
	}
	session(t, dir, Options{KeyFile: key}, 1)
	wantSigned(t, dir, key, 0, Range{1, 1})
}
