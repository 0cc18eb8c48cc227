package agent

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
)

// A toolCall is what a scripted model tells an agent to do.
type toolCall struct {
	tool      string
	arguments map[string]any
}

// A model speaks Anthropic's, OpenAI's and Google's protocols. It makes its calls in
// turn, to the requests that offer their tools, and otherwise says "finished".
type model struct {
	sync.Mutex
	calls []toolCall
	// heard has each request's body, and strangers counts those that lacked the key.
	heard     []string
	strangers int
}

func (m *model) script(calls ...toolCall) {
	m.Lock()
	defer m.Unlock()
	m.calls, m.heard = calls, nil
}

func (m *model) transcript() string {
	m.Lock()
	defer m.Unlock()
	return strings.Join(m.heard, "\n")
}

func quote(value any) string { return string(must(json.Marshal(value))) }

func (m *model) handle(w http.ResponseWriter, r *http.Request) {
	m.Lock()
	defer m.Unlock()
	if r.Method != http.MethodPost {
		w.WriteHeader(http.StatusUpgradeRequired) // which tells Codex to use no WebSocket
		return
	}
	body := string(must(io.ReadAll(r.Body)))
	m.heard = append(m.heard, body)
	if !strings.Contains(fmt.Sprint(r.Header), key) {
		m.strangers++
	}
	var call toolCall
	if len(m.calls) > 0 && strings.Contains(body, `"name":"`+m.calls[0].tool+`"`) && !strings.Contains(strings.ToLower(r.URL.Path), "count") {
		call, m.calls = m.calls[0], m.calls[1:]
	}
	id := fmt.Sprint("call_", len(m.heard), "_", len(body))
	event := func(kind, members string) { fmt.Fprintf(w, "event: %s\ndata: {\"type\":%[1]q%s}\n\n", kind, members) }
	w.Header().Set("Content-Type", "text/event-stream")
	switch {
	case strings.HasSuffix(r.URL.Path, "/messages"):
		block, delta, reason := `{"type":"text","text":""}`, `{"type":"text_delta","text":"finished"}`, "end_turn"
		if call.tool != "" {
			block = fmt.Sprintf(`{"type":"tool_use","id":%q,"name":%q,"input":{}}`, id, call.tool)
			delta, reason = `{"type":"input_json_delta","partial_json":`+quote(quote(call.arguments))+"}", "tool_use"
		}
		event("message_start", `,"message":{"id":"m`+id+`","type":"message","role":"assistant","model":"m","content":[],"usage":{"input_tokens":1,"output_tokens":1}}`)
		event("content_block_start", `,"index":0,"content_block":`+block)
		event("content_block_delta", `,"index":0,"delta":`+delta)
		event("content_block_stop", `,"index":0`)
		event("message_delta", `,"delta":{"stop_reason":"`+reason+`"},"usage":{"output_tokens":1}`)
		event("message_stop", "")
	case strings.HasSuffix(r.URL.Path, "/responses"):
		item := `{"type":"message","role":"assistant","content":[{"type":"output_text","text":"finished"}]}`
		if call.tool != "" {
			item = fmt.Sprintf(`{"type":"function_call","call_id":%q,"name":%q,"arguments":%s}`, id, call.tool, quote(quote(call.arguments)))
		}
		event("response.created", `,"response":{"id":"r"}`)
		event("response.output_item.done", `,"item":`+item)
		event("response.completed", `,"response":{"id":"r"}`)
	default:
		part := `{"text":"finished"}`
		if call.tool != "" {
			part = fmt.Sprintf(`{"functionCall":{"name":%q,"args":%s}}`, call.tool, quote(call.arguments))
		}
		reply := `{"candidates":[{"content":{"role":"model","parts":[` + part + `]},"finishReason":"STOP"}]}`
		if strings.Contains(r.URL.Path, "stream") {
			reply = "data: " + reply + "\n\n"
		}
		_, _ = io.WriteString(w, reply)
	}
}
