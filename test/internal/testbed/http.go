package testbed

// CatOverHTTP is a busybox script for containers and guests. It waits for an MCP
// server on port 8080, has it run "cat file", and prints the answer.
const CatOverHTTP = `for i in $(seq 600); do wget -q -O /dev/null http://127.0.0.1:8080/healthz && break; sleep 0.1; done
post() {
	wget -S -O - --header "Authorization: Bearer $SPAWNGUARD_TOKEN" --header 'Content-Type: application/json' \
		--header 'Accept: application/json, text/event-stream' "$@" http://127.0.0.1:8080/mcp 2>&1
}
session=$(post --post-data '{"jsonrpc":"2.0","id":1,"method":"initialize",
	"params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}' | grep -io 'mcp-session-id: .*')
post --header "$session" --post-data '{"jsonrpc":"2.0","id":2,"method":"tools/call",
	"params":{"name":"execute_command","arguments":{"command":"cat","args":["file"]}}}'`
