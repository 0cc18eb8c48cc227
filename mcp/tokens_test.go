package mcp

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"
)

func TestTokenLines(t *testing.T) {
	const token, long = "0123456789abcdef", "a-user-with-a-long-name"
	for _, c := range []struct{ line, works, user, fails string }{
		{"alice " + token + "  # a comment", token, "alice", "alice"},
		{"correct-horse battery-staple", "correct-horse battery-staple", "", "battery-staple"},
		{"my long secret passphrase-number-one", "my long secret passphrase-number-one", "my long secret", "my long secret"},
		{token + " #1", token + " #1", "", token},
		{"alice.smith@example.com  # " + token, "", "", "alice.smith@example.com"},
		{"alice.smith@example.com", "", "", "alice.smith@example.com"},
		{long + " # " + token, "", "", long + " # " + token},
		{long, "", "", long},
	} {
		var s Server
		for _, lines := range [][]string{{long + " " + token}, {c.line}} {
			if err := s.SetTokens(lines); err != nil {
				t.Fatal(err)
			}
		}
		who := s.tokens.find(c.works)
		if c.works == "" && len(s.tokens.known) > 0 || c.works != "" && (who == nil || c.user != "" && who.user != c.user) || s.tokens.find(c.fails) != nil {
			t.Errorf("%+v: got %+v of %d", c, who, len(s.tokens.known))
		}
	}
}

func TestTheProvidersKeysAreFetchedSparinglyAndOutlastIt(t *testing.T) {
	var asked atomic.Int32
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		asked.Add(1)
		_, _ = io.WriteString(w, "keys")
	}))
	fetcher := new(keyFetcher)
	for i := range 50 {
		if i == 49 {
			provider.Close()
			fetcher.asked = time.Time{}
		}
		reply, err := (&http.Client{Transport: fetcher}).Get(provider.URL)
		if err != nil {
			t.Fatal(err)
		}
		if keys, _ := io.ReadAll(reply.Body); reply.Body.Close() != nil || string(keys) != "keys" {
			t.Errorf("got %q", keys)
		}
	}
	if asked.Load() > 10 {
		t.Errorf("it was asked %d times", asked.Load())
	}
}
