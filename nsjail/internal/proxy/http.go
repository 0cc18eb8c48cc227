package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
)

// lingerTimeout is how long a client has to read a reply and hang up. Closing
// on unread input would reset the connection and lose the reply.
const lingerTimeout = 2 * time.Second

// A request is what a client asks of the proxy.
type request struct {
	*head
	method, path, version string
	target                target
	length                int64
}

func parseRequest(h *head) (*request, error) {
	parts := strings.Split(h.start, " ")
	if len(parts) != 3 || !isToken(parts[0]) || strings.Contains(parts[1], "\t") || (parts[2] != "HTTP/1.1" && parts[2] != "HTTP/1.0") {
		return nil, errors.New("not an HTTP/1 request")
	}
	r := &request{head: h, method: parts[0], version: parts[2]}
	var err error
	if strings.EqualFold(r.method, "CONNECT") {
		r.method = "CONNECT"
		r.target, err = parseTarget(parts[1], 443)
		return r, err
	}
	scheme, rest, _ := strings.Cut(parts[1], "://")
	if !strings.EqualFold(scheme, "http") {
		return nil, errors.New("this is a proxy: ask for an http:// URL, or use CONNECT for anything else")
	}
	end := strings.IndexAny(rest+"/", "/?")
	r.path = "/" + strings.TrimPrefix(rest[end:], "/")
	authority := rest[strings.LastIndexByte(rest[:end], '@')+1 : end]
	if r.target, err = parseTarget(authority, 80); err != nil {
		return nil, err
	}
	r.length, err = h.bodyLength()
	return r, err
}

func (p *Proxy) serveHTTP(ctx context.Context, client stream) {
	h, err := readHead(client.reader)
	var r *request
	if err == nil {
		r, err = parseRequest(h)
	}
	if err != nil {
		replyError(client, "400 Bad Request", err)
		return
	}
	_ = client.SetReadDeadline(time.Time{})
	origin, via, err := p.connect(ctx, r.target, r.method != "CONNECT")
	switch {
	case errors.As(err, new(*refusal)):
		replyError(client, "403 Forbidden", err)
	case err != nil:
		replyError(client, "502 Bad Gateway", err)
	case r.method == "CONNECT":
		if _, err := io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n"); err == nil {
			splice(client, origin)
		}
	default:
		forward(client, origin, r, via)
	}
}

// rewrite makes r what the next hop gets: the checked host in every place that
// names one.
func (r *request) rewrite(via *upstream, connection string) {
	authority := strings.TrimSuffix(r.target.String(), ":80")
	r.remove("Host")
	r.fields = append([]field{{"Host", authority}}, r.fields...)
	r.setConnection(connection)
	location := r.path
	if via != nil {
		location = "http://" + authority + r.path
		via.authorize(r.head)
	}
	r.start = r.method + " " + location + " " + r.version
}

// forward passes on one request and its response. What the client sends after
// that request is dropped, since it could name another host.
func forward(client, origin stream, r *request, via *upstream) {
	upgrade := len(r.values("Upgrade")) > 0 && r.length == 0
	if upgrade {
		r.rewrite(via, "close, Upgrade")
	} else {
		r.rewrite(via, "close")
	}
	if err := r.write(origin); err != nil {
		replyError(client, "502 Bad Gateway", err)
		return
	}
	drained := make(chan struct{})
	send := func() {
		defer close(drained)
		if copyBody(origin, client.reader, r.length) != nil {
			origin.closeWrite()
		}
		_, _ = io.Copy(io.Discard, client.reader)
		origin.closeWrite()
	}
	if !upgrade {
		go send()
	}
	response, err := finalResponse(client, origin)
	if upgrade {
		if err == nil && response.status() == "101" && response.write(client) == nil {
			splice(client, origin)
			return
		}
		go send()
	}
	if err != nil {
		writeError(client, "502 Bad Gateway", fmt.Errorf("reading the response of %s: %w", r.target, err))
	} else if response.setConnection("close"); response.write(client) == nil {
		_, _ = origin.reader.WriteTo(client.Conn)
	}
	_ = origin.Close()
	client.finish()
	<-drained
}

// finalResponse passes on interim responses and returns the one after them.
func finalResponse(client, origin stream) (*head, error) {
	for {
		response, err := readHead(origin.reader)
		if err != nil || !strings.HasPrefix(response.status(), "1") || response.status() == "101" {
			return response, err
		}
		if err := response.write(client); err != nil {
			return nil, err
		}
	}
}

func writeError(client stream, status string, err error) {
	body := "spawnguard: " + err.Error() + "\n"
	_, _ = fmt.Fprintf(client, "HTTP/1.1 %s\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s", status, len(body), body)
}

func replyError(client stream, status string, err error) {
	writeError(client, status, err)
	client.finish()
	_, _ = io.Copy(io.Discard, client.reader)
}

func (s stream) finish() {
	s.closeWrite()
	_ = s.SetReadDeadline(time.Now().Add(lingerTimeout))
}
