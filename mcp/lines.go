package mcp

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	wire "github.com/mark3labs/mcp-go/mcp"
)

// maxRequestBytes bounds one message from a client.
const maxRequestBytes = 16 << 20

// readLine returns the next line without its end. Of a line longer than limit
// it keeps only the outline, so that the request can be refused by its id.
func readLine(input *bufio.Reader, limit int) (line []byte, tooLong bool, err error) {
	var summary outline
	for {
		chunk, err := input.ReadSlice('\n')
		chunk = bytes.TrimSuffix(chunk, []byte("\n"))
		if !tooLong && len(line)+len(chunk) > limit {
			summary.write(line)
			line, tooLong = nil, true
		}
		if tooLong {
			summary.write(chunk)
			line = summary.kept
		} else {
			line = append(line, chunk...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, tooLong, err
		}
	}
}

// An outline is a JSON object with its nested objects and arrays emptied.
type outline struct {
	kept              []byte
	depth             int
	inString, escaped bool
}

func (o *outline) write(text []byte) {
	const most = 4096
	for _, b := range text {
		before := o.depth
		switch {
		case o.escaped:
			o.escaped = false
		case o.inString:
			o.escaped, o.inString = b == '\\', b != '"'
		case b == '"':
			o.inString = true
		case b == '{' || b == '[':
			o.depth++
		case b == '}' || b == ']':
			o.depth--
		}
		if min(before, o.depth) <= 1 && len(o.kept) < most {
			o.kept = append(o.kept, b)
		}
	}
}

// An envelope is what the transport needs to know of a message.
type envelope struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Result json.RawMessage `json:"result"`
	Error  json.RawMessage `json:"error"`
}

func tooLarge(id json.RawMessage) reply {
	return errorReply(id, wire.INVALID_REQUEST, fmt.Sprintf("the request is larger than %d MiB; pass large input as a file", maxRequestBytes>>20))
}
