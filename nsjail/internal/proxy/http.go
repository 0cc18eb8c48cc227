package proxy

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// lingerTimeout is how long a client has to read a reply and hang up. Closing
// on unread input would reset the connection and lose the reply.
const lingerTimeout = 2 * time.Second

// serveHTTP serves one request. It is no http.Server, which takes a client that
// has finished sending for one that has gone, and hides an ambiguous length.
func (p *Proxy) serveHTTP(ctx context.Context, client stream) {
	r, err := readRequest(client.reader)
	if err != nil {
		replyError(client, "400 Bad Request", err)
		return
	}
	_ = client.SetReadDeadline(time.Time{})
	tunnel := r.parsed.Method == http.MethodConnect
	origin, via, err := p.connect(ctx, r.target, !tunnel)
	switch {
	case errors.As(err, new(*refusal)):
		replyError(client, "403 Forbidden", err)
	case err != nil:
		replyError(client, "502 Bad Gateway", err)
	case tunnel:
		if _, err := io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n"); err == nil {
			p.tunnel(ctx, client, origin, r.target)
		}
	case via == nil && p.secretsFor(r.target) != nil:
		client.reader = bufio.NewReader(io.MultiReader(bytes.NewReader(r.raw), client.reader))
		p.intercept(ctx, client, &interception{target: r.target, first: origin, proxied: true})
	default:
		forward(client, origin, r, via)
	}
}

// forward passes on one request and its response. What the client sends after
// that request is dropped, since it could name another host.
func forward(client, origin stream, r *request, via *upstream) {
	upgrade := r.upgrades()
	r.raw = nil // a second copy, which each open connection would hold
	r.rewrite(via)
	if err := r.write(origin); err != nil {
		replyError(client, "502 Bad Gateway", err)
		return
	}
	drained := make(chan struct{})
	send := func() {
		defer close(drained)
		if r.copyBody(origin) != nil {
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
func finalResponse(client, origin stream) (head, error) {
	for {
		response, _, err := readHead(origin.reader)
		if err != nil || !strings.HasPrefix(response.status(), "1") || response.status() == "101" {
			return response, err
		}
		if err := response.write(client); err != nil {
			return head{}, err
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
