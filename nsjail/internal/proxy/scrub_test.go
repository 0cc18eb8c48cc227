package proxy

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"errors"
	"flag"
	"io"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

func newScrubber(value string) (s scrubber) {
	s.add(value, newPlaceholder(len(value)))
	return s
}

func TestASecretIsScrubbedHoweverAReplyIsCut(t *testing.T) {
	_, _ = flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")
	rapid.Check(t, func(r *rapid.T) {
		value := rapid.StringMatching(`[ab/+ ]{8,60}`).Draw(r, "value")
		filler := rapid.StringMatching(`[0-9\n]{0,9}`)
		before, after := filler.Draw(r, "before"), filler.Draw(r, "after")
		encoded := base64.StdEncoding.EncodeToString([]byte(before + value + after))
		reply := before + value + after + "\n" + url.QueryEscape(value) + "\n" + encoded + "\n" + value[:5]

		var pieces []io.Reader
		for rest := reply; rest != ""; {
			n := rapid.IntRange(1, len(rest)).Draw(r, "piece")
			pieces, rest = append(pieces, strings.NewReader(rest[:n])), rest[n:]
		}
		s := newScrubber(value)
		got, err := io.ReadAll(&scrubbedBody{from: io.MultiReader(pieces...), scrubber: s})
		decoded, _ := base64.StdEncoding.DecodeString(string(got[len(reply)-6-len(encoded):][:len(encoded)]))
		if err != nil || string(got) != s.text(reply) || len(got) != len(reply) || !bytes.HasPrefix(got, []byte(before)) || !bytes.HasSuffix(got, []byte(value[:5])) ||
			bytes.Contains(got, []byte(value)) || bytes.Contains(got, []byte(url.QueryEscape(value))) || len(decoded) == 0 || bytes.Contains(decoded, []byte(value)) {
			r.Fatalf("%q became %q: %v", reply, got, err)
		}
	})
}

func TestAReplyThatBreaksOffInASecretShowsNoneOfIt(t *testing.T) {
	broken := errors.New("broken")
	got, err := io.ReadAll(&scrubbedBody{from: io.MultiReader(strings.NewReader("key: top-secre"), iotest.ErrReader(broken)), scrubber: newScrubber("top-secret")})
	if string(got) != "key: " || !errors.Is(err, broken) {
		t.Errorf("got %q, %v", got, err)
	}
}

func FuzzWebSocketFrames(f *testing.F) {
	f.Add("\x01\x04top-\x89\x00\x80\x06secret")
	f.Add("\x82\x7e\x00\x0atop-secret\x81\x7f\xff\xff\xff\xff\xff\xff\xff\xff")
	f.Fuzz(func(t *testing.T, frames string) {
		pass := func(frames string) string {
			out, _ := io.ReadAll(&scrubbedSocket{from: bufio.NewReader(strings.NewReader(frames)), scrubber: newScrubber("\xf0op-secret")})
			return string(out)
		}
		// The first byte is one that no frame can start with.
		if out := pass(strings.ReplaceAll(frames, "top", "\xf0op")); strings.Contains(out, "\xf0op-secret") || pass(out) != out {
			t.Errorf("%q became %q", frames, out)
		}
	})
}

func FuzzQuery(f *testing.F) {
	f.Add([]byte("\x00\x01\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\x01a\x07example\x00\x00\x01\x00\x01"))
	f.Fuzz(func(t *testing.T, query []byte) {
		p, _ := newProxy(Options{Hosts: []string{"a.example"}}, func(string) string { return "" })
		p.answer(query)
		for host := range p.names.addresses {
			if host != "a.example" {
				t.Errorf("%q was given an address", host)
			}
		}
	})
}

func TestWhereAReplyIsCutTellsNothingOfTheSecret(t *testing.T) {
	first := func(guess string) int {
		body := &scrubbedBody{from: io.MultiReader(strings.NewReader("echo: "+guess), strings.NewReader(" more")), scrubber: newScrubber("sk-MadeUp7Key")}
		n, _ := body.Read(make([]byte, 99))
		return n
	}
	if right, wrong := first("sk-Mad"), first("sk-Mae"); right != wrong {
		t.Errorf("%d bytes after a right guess, and %d after a wrong one", right, wrong)
	}
}

func TestAReplyThatPausesInAWordIsPassedOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, server := io.Pipe()
		go func() {
			for _, part := range []string{"a word", " t", "op-", "secret"} {
				_, _ = io.WriteString(server, part)
				time.Sleep(time.Hour)
			}
			server.Close()
		}()
		began, body, first := time.Now(), &scrubbedBody{from: from, scrubber: newScrubber("top-secret")}, make([]byte, 6)
		if _, err := io.ReadFull(body, first); err != nil || time.Since(began) != pause {
			t.Errorf("got %q after %v: %v", first, time.Since(began), err)
		}
		if rest, _ := io.ReadAll(body); len(rest) != 11 || bytes.Contains(rest, []byte("op-")) {
			t.Errorf("then %q", rest)
		}
	})
}

func TestAPlainWordIsNoSecret(t *testing.T) {
	for value, scrubbed := range map[string]bool{"ollama": false, "x": false, "hunter2": true, "password": true} {
		if got := newScrubber(value).text("import " + value); (got != "import "+value) != scrubbed {
			t.Errorf("%s: %q", value, got)
		}
	}
}

func TestArgumentsAreConcealedByTheSameRule(t *testing.T) {
	for _, c := range []struct{ value, text, want string }{
		{"ollama", "--provider=ollama", "--provider=ollama"},
		{"hunter2", "hunter2", "P"},
		{"hunter2", "URL=http://u:hunter2@h/hunter2", "URL=http://u:P@h/P"},
		{"1234", "--port=12345", "--port=12345"},
		{"password", "-ppassword", "-pP"},
	} {
		p := &Proxy{vault: &vault{secrets: []*secret{{value: c.value, placeholder: "P"}}}}
		if got := p.Conceal([]string{c.text})[0]; got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
