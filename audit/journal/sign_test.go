package journal

import (
	"errors"
	"io"
	"log"
	"os"
	"path/filepath"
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

func wantSigned(t *testing.T, dir, key string, first, last, unsigned uint64) {
	t.Helper()
	got, err := VerifySigned(dir, key+".pub")
	if err != nil || got.SignedFirst != first || got.SignedLast != last || got.Unsigned != unsigned {
		t.Errorf("got %+v, %v; want %d to %d signed and %d unsigned", got, err, first, last, unsigned)
	}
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
			if got.SignedLast == want {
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
	wantSigned(t, dir, key, 4, 5, 3)
	wantSignedFault(t, dir, next, "none of its records is signed")
	session(t, dir, Options{}, 1)
	wantSigned(t, dir, key, 4, 5, 4)
	session(t, dir, Options{KeyFile: key}, 1)
	wantSigned(t, dir, key, 4, 7, 3)
	session(t, dir, Options{KeyFile: next}, 1)
	wantSigned(t, dir, key, 4, 7, 4)
	wantSigned(t, dir, next, 8, 8, 7)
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
		if err := running.Close(); records > 0 && err == nil {
			t.Errorf("a running writer signed %d forged records", records)
		}
		wantSignedFault(t, dir, key, "")
	}
}

func TestChangedHeadIsAFault(t *testing.T) {
	dir, key := t.TempDir(), newKey(t)
	session(t, dir, Options{KeyFile: key}, 3)
	heads, _ := filepath.Glob(dir + "/heads/*")
	data, err := os.ReadFile(heads[0])
	must(t, err)
	must(t, os.WriteFile(heads[0], []byte(strings.Replace(string(data), "seq 3", "seq 2", 1)), 0o600))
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
	if got, err := VerifySigned(dir, key+".pub"); err != nil || got.SignedLast != got.Last || got.First == 1 || got.Overflow == 0 {
		t.Errorf("%+v, %v", got, err)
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
	wantSigned(t, dir, key, 1, 1, 0)
}
