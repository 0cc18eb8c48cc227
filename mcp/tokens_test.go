package mcp

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func TestTokenLines(t *testing.T) {
	const token, long = "0123456789abcdef", "a-user-with-a-long-name"
	for _, c := range []struct{ line, works, user, fails string }{
		{"alice: " + token + "  # a comment: two", token, "alice", "alice"},
		{"Alice Smith:\t" + token, token, "Alice Smith", "Alice Smith"},
		{"urn:user:7: " + token, token, "urn:user:7", "urn"},
		{"ci: " + token, "ci: " + token, "ci", "ci"},
		{"key:" + token, "key:" + token, "", token},
		{"my long secret passphrase-number-one", "my long secret passphrase-number-one", "", "passphrase-number-one"},
		{token + " #1", token + " #1", "", token},
		{token + " # for: someone@example.com", token + " # for: someone@example.com", "", "someone@example.com"},
		{long + ": # " + token, "", "", long + ": # " + token},
		{long + ": #" + token, "", "", "#" + token},
		{"bob:  # revoked, left", "", "", "bob:  # revoked, left"},
		{long + ":", "", "", long + ":"},
	} {
		var s Server
		if err := s.SetTokens([]string{c.line}); err != nil {
			t.Fatal(c.line, err)
		}
		who := s.tokens.find(c.works)
		if c.works == "" && len(s.tokens.known) > 0 || c.works != "" && (who == nil || c.user != "" && who.user != c.user) || s.tokens.find(c.fails) != nil {
			t.Errorf("%+v: got %+v of %d", c, who, len(s.tokens.known))
		}
	}
	for _, line := range []string{"carol: hunter2hunter2", "alice: " + token + " laptop", "bob: revoked by the administrator", "short"} {
		if err := new(Server).SetTokens([]string{token, line}); err == nil || !strings.HasPrefix(err.Error(), "token 2: ") {
			t.Errorf("%q: got %v", line, err)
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
