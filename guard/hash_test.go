package guard

import (
	"crypto/sha256"
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestCanonicalHash(t *testing.T) {
	const known = "e0c1ad13b0c5d62bbf07f97d195302ac12df8f58a244485a5e5362d15c258cb1"
	for _, arg := range []string{"hi", "ｈｉ", "h\u200bi\ufeff", "\u202ehi\u2028"} {
		if got := CanonicalHash("/bin/echo", []string{arg}, "", map[string]string{"OTHER": "x"}); got != known {
			t.Errorf("%q hashes to %s", arg, got)
		}
	}
	text := `{"executable":"a","args":["<&>\"\n\b\u0001é"],"cwd":"/d","env":[["HOME",""],["TZ","UTC"]]}`
	got := CanonicalHash("a", []string{"<&>\"\n\b\x01e\u0301"}, "/d", map[string]string{"TZ": "UTC", "HOME": ""})
	if want := fmt.Sprintf("%x", sha256.Sum256([]byte(text))); got != want {
		t.Errorf("got %s, want the hash of %s", got, text)
	}
}

func TestReplayWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := NewReplayWindow(2, time.Hour)
		first := time.Now()
		if w.Peek("a").IsReplay || w.Record("a").IsReplay || w.Record("b").WindowSize != 2 {
			t.Fatal("new hashes were taken for replays")
		}
		time.Sleep(40 * time.Minute)
		if s := w.Record("a"); !s.IsReplay || !s.LastSeen.Equal(first) {
			t.Fatalf("second sighting: %+v", s)
		}
		w.Record("c")
		if w.Peek("b").IsReplay {
			t.Error("the oldest hash outlived a full window")
		}
		time.Sleep(40 * time.Minute)
		if !w.Peek("a").IsReplay {
			t.Error("a hit did not refresh the hash")
		}
		time.Sleep(20 * time.Minute)
		if s := w.Peek("a"); s != (Sighting{}) {
			t.Errorf("after an hour: %+v", s)
		}
	})
}
