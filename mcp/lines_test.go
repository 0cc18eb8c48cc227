package mcp

import (
	"bufio"
	"encoding/json"
	"strings"
	"testing"
)

// A request that is too long keeps its id, and the line after it is intact.
func FuzzReadLine(f *testing.F) {
	f.Add(`{"id":5,"a":["}\"]\\",{"id":6}]}`, "x", uint8(10))
	f.Add(`[[],"\\"]`, `"id"\`, uint8(200))
	f.Fuzz(func(t *testing.T, params, id string, limit uint8) {
		if strings.Contains(params, "\n") || len(params)+len(id) > 500 {
			return
		}
		wantID, _ := json.Marshal(id)
		sent := `{"params":` + params + `,"id":` + string(wantID) + "}"
		input := bufio.NewReaderSize(strings.NewReader(sent+"\nnext\n"), 16)
		line, tooLong, err := readLine(input, int(limit))
		if err != nil || tooLong != (len(sent) > int(limit)) || !tooLong && string(line) != sent {
			t.Fatalf("%q, %v, %v", line, tooLong, err)
		}
		var message envelope
		if err := json.Unmarshal(line, &message); json.Valid([]byte(params)) && (err != nil || string(message.ID) != string(wantID)) {
			t.Fatalf("%s has the outline %s (%v)", sent, line, err)
		}
		if next, _, _ := readLine(input, 100); string(next) != "next" {
			t.Fatalf("the next line is %q", next)
		}
	})
}
