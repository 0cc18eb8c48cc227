package mcp

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"
)

// What is kept of a stream is a start of it, in whole characters, and takes no
// more of the encoded reply than its budget.
func FuzzFit(f *testing.F) {
	for _, seed := range []string{"plain", "€€€€€€€€", "\x00\x01\b\f\x7f", "\xff\xe2\x82", `"\"\`, "<>&\u2028\u2029\ufffd", "\n\r\t"} {
		f.Add(strings.Repeat(seed, 9), "e", uint8(100))
	}
	size := func(t *testing.T, stdout, stderr string) int {
		result, err := jsonResult(streams{Stdout: stdout, Stderr: stderr})
		if err != nil {
			t.Fatal(err)
		}
		encoded, err := json.Marshal(result)
		if err != nil {
			t.Fatal(err)
		}
		return len(encoded)
	}
	f.Fuzz(func(t *testing.T, stdout, stderr string, budget uint8) {
		kept, omitted := alsoInJSONText.fit(int(budget), captured(stdout), captured(stderr))
		if !strings.HasPrefix(stdout, kept[0]) || !strings.HasPrefix(stderr, kept[1]) || int(omitted) != len(stdout+stderr)-len(kept[0]+kept[1]) {
			t.Fatalf("kept %q, omitted %d", kept, omitted)
		}
		if utf8.ValidString(stdout) && !utf8.ValidString(kept[0]) {
			t.Fatalf("cut in a character: %q", kept[0])
		}
		if spent := size(t, kept[0], kept[1]) - size(t, "", ""); spent > int(budget) {
			t.Fatalf("%q takes %d bytes of %d", kept, spent, budget)
		}
	})
}

func TestTextShowsTheTrueEndOfALongStream(t *testing.T) {
	for _, length := range []int{maxTextBytes, maxReplyBytes - 5, maxReplyBytes + 5, maxReplyBytes + 10*maxTextBytes} {
		stream := "first" + strings.Repeat("€", length/3) + "last"
		var c capture
		for rest := []byte(stream); len(rest) > 0; rest = rest[min(len(rest), 40_000):] {
			_, _ = c.Write(rest[:min(len(rest), 40_000)])
		}
		if text := c.text(); !strings.HasPrefix(text, "first€") || !strings.HasSuffix(text, "€last") || !utf8.ValidString(text) || len(text) > maxTextBytes+64 {
			t.Errorf("%d bytes: a text of %d, %.20q … %q", len(stream), len(text), text, text[len(text)-20:])
		}
	}
}
