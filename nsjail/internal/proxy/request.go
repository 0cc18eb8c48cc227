package proxy

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"strings"
)

// A request is what a client asks of the proxy. Its head is what is passed on:
// net/http would write another version of HTTP, and escape the path anew.
type request struct {
	head
	raw    []byte // the head as it came
	parsed *http.Request
	target target
}

// readRequest takes no more than the head from reader, until the body is read.
func readRequest(reader *bufio.Reader) (*request, error) {
	h, raw, err := readHead(reader)
	if err != nil {
		return nil, err
	}
	parsed, err := http.ReadRequest(bufio.NewReader(io.MultiReader(bytes.NewReader(raw), reader)))
	if err != nil {
		return nil, err
	}
	parsed.Header = nil // a second copy, which each open connection would hold
	r := &request{head: h, raw: raw, parsed: parsed}
	switch encodings := len(h.header["Transfer-Encoding"]); {
	case parsed.Proto != "HTTP/1.1" && parsed.Proto != "HTTP/1.0":
		err = errors.New("not an HTTP/1 request")
	case parsed.Method == http.MethodConnect:
		r.target, err = parseTarget(parsed.RequestURI, 443)
	case parsed.URL.Scheme != "http":
		err = errors.New("this is a proxy: ask for an http:// URL, or use CONNECT for anything else")
	case encodings+len(h.header["Content-Length"]) > 1 || encodings != len(parsed.TransferEncoding):
		// The next hop might take part of the body for a request that was never checked.
		err = errors.New("the length of the body is ambiguous")
	default:
		r.target, err = parseTarget(parsed.URL.Host, 80)
	}
	return r, err
}

func (r *request) upgrades() bool { return r.header["Upgrade"] != nil && r.parsed.ContentLength == 0 }

// rewrite makes r what the next hop gets: the checked host in every place that
// names one.
func (r *request) rewrite(via *upstream) {
	if r.upgrades() {
		r.setConnection("close, Upgrade", "Upgrade")
	} else {
		r.setConnection("close")
	}
	authority := strings.TrimSuffix(r.target.String(), ":80")
	r.header.Set("Host", authority)
	_, rest, _ := strings.Cut(r.parsed.RequestURI, "://")
	location := "/" + strings.TrimPrefix(rest[strings.IndexAny(rest+"/", "/?"):], "/")
	if via != nil {
		location = "http://" + authority + location
		via.authorize(r.header)
	}
	r.start = r.parsed.Method + " " + location + " " + r.parsed.Proto
}

// copyBody frames chunks anew, without extensions and trailers.
func (r *request) copyBody(dst io.Writer) error {
	chunked := len(r.parsed.TransferEncoding) > 0
	body := dst
	if chunked {
		body = httputil.NewChunkedWriter(dst)
	}
	_, err := io.Copy(body, r.parsed.Body)
	if err == nil && chunked {
		_, err = io.WriteString(dst, "0\r\n\r\n")
	}
	return err
}
