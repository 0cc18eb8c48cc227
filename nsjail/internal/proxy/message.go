package proxy

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/textproto"
	"slices"
	"strings"
)

const maxHeadBytes = 64 << 10

// A head is an HTTP/1 start line with its header fields as they were sent.
// net/http's Request and Response leave out those that frame the body.
type head struct {
	start  string
	header http.Header
}

// readHead also returns the bytes that it read, which end where the body begins.
func readHead(reader *bufio.Reader) (h head, raw []byte, err error) {
	for !bytes.HasSuffix(raw, []byte("\n\r\n")) && !bytes.HasSuffix(raw, []byte("\n\n")) {
		line, err := reader.ReadSlice('\n')
		switch raw = append(raw, line...); {
		case err != nil && !errors.Is(err, bufio.ErrBufferFull):
			return head{}, nil, err
		case len(raw) > maxHeadBytes:
			return head{}, nil, fmt.Errorf("the header is larger than %d KiB", maxHeadBytes>>10)
		case bytes.ContainsFunc(bytes.TrimRight(line, "\r\n"), func(r rune) bool { return r < ' ' && r != '\t' }):
			return head{}, nil, errors.New("the header holds a control character")
		}
	}
	text := textproto.NewReader(bufio.NewReader(bytes.NewReader(raw)))
	h.start, _ = text.ReadLine()
	fields, err := text.ReadMIMEHeader()
	for name := range fields {
		// Package textproto lets "Content-Length : 1" pass, which hops read differently.
		if strings.Contains(name, " ") {
			err = errors.New("a header line is not NAME: VALUE")
		}
	}
	h.header = http.Header(fields)
	return h, raw, err
}

// setConnection replaces the fields that concern only one hop, but for those in keep.
func (h head) setConnection(value string, keep ...string) {
	// Without its framing, a body would be read as the next message.
	keep = append(keep, "Content-Length", "Transfer-Encoding")
	named := strings.Split(strings.Join(h.header["Connection"], ","), ",")
	for _, name := range append(named, "Keep-Alive", "Proxy-Connection", "Proxy-Authorization") {
		if name = http.CanonicalHeaderKey(strings.TrimSpace(name)); !slices.Contains(keep, name) {
			h.header.Del(name)
		}
	}
	h.header.Set("Connection", value)
}

// status returns a response's code.
func (h head) status() string {
	_, rest, _ := strings.Cut(h.start, " ")
	code, _, _ := strings.Cut(rest, " ")
	return code
}

func (h head) write(w io.Writer) error {
	text := bytes.NewBufferString(h.start + "\r\n")
	if host := h.header.Get("Host"); host != "" { // first, as RFC 9112 asks
		text.WriteString("Host: " + host + "\r\n")
	}
	_ = h.header.WriteSubset(text, map[string]bool{"Host": true})
	text.WriteString("\r\n")
	_, err := text.WriteTo(w)
	return err
}
