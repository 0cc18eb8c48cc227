package proxy

import (
	"bufio"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"
	"time"
)

const (
	tlsHandshake = 0x16
	// A server may drop a connection on which nothing has been said for longer.
	firstConnectionLasts = 5 * time.Second
)

// tunnel joins a client to its origin. For a credential's host it ends the client's
// TLS, or reads its plain HTTP. All else passes as it is, with placeholders.
func (p *Proxy) tunnel(ctx context.Context, client, origin stream, t target) {
	if p.secretsFor(t) != nil {
		switch opening := clientsOpening(client, origin); {
		case len(opening) > 0 && opening[0] == tlsHandshake:
			p.intercept(ctx, client, &interception{target: t, first: origin, secure: true})
			return
		case len(opening) > 0 && opensHTTP(client.reader):
			p.intercept(ctx, client, &interception{target: t, first: origin})
			return
		}
	}
	splice(client, origin)
}

// clientsOpening returns the client's first bytes, or none if the origin speaks first.
func clientsOpening(client, origin stream) []byte {
	var waiting sync.WaitGroup
	waiting.Go(func() {
		_, _ = origin.reader.Peek(1)
		_ = client.SetReadDeadline(time.Now())
	})
	_, _ = client.reader.Peek(1)
	_ = origin.SetReadDeadline(time.Now())
	waiting.Wait()
	_, _ = client.SetReadDeadline(time.Time{}), origin.SetReadDeadline(time.Time{})
	opening, _ := client.reader.Peek(client.reader.Buffered())
	return opening
}

// opensHTTP waits for as much of the first line as it takes to tell.
func opensHTTP(client *bufio.Reader) bool {
	const longestMethod = 32
	for length := 1; length < longestMethod; length++ {
		opening, err := client.Peek(length)
		if err != nil {
			return false
		}
		switch last := opening[length-1]; {
		case last == ' ' && length > 1:
			target, _ := client.Peek(length + 1)
			return len(target) > length && strings.ContainsRune("/*hH", rune(target[length]))
		case last < 'A' || last > 'Z':
			return false
		}
	}
	return false
}

// An interception is a client's connection whose requests are read.
type interception struct {
	*Proxy
	target target
	secure bool
	// proxied says that the client takes this for a proxy, so each request names a host.
	proxied bool

	transport http.Transport
	once      sync.Once
	first     stream // to the target, opened already
}

func (p *Proxy) intercept(ctx context.Context, client stream, i *interception) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	began := time.Now()
	i.Proxy = p
	i.transport = http.Transport{
		TLSClientConfig: &tls.Config{}, TLSHandshakeTimeout: handshakeTimeout, ExpectContinueTimeout: time.Second,
		DisableCompression: true, Protocols: protocols(i.secure, false),
		DialContext: func(_ context.Context, _, address string) (net.Conn, error) { return i.dial(ctx, address, began) },
	}
	defer i.transport.CloseIdleConnections()
	var conn net.Conn = closing{client, cancel}
	if i.secure {
		conn = tls.Server(conn, &tls.Config{NextProtos: []string{"h2", "http/1.1"}, GetCertificate: i.certificate})
	} else if opening, _ := client.reader.Peek(len("PRI ")); string(opening) == "PRI " { // HTTP/2 with no TLS, as gRPC speaks it
		i.transport.Protocols = protocols(false, true)
	}
	server := http.Server{Handler: i, ReadHeaderTimeout: handshakeTimeout, MaxHeaderBytes: maxHeadBytes, ErrorLog: unlogged(), Protocols: protocols(true, false)}
	server.Protocols.SetUnencryptedHTTP2(true)
	_ = server.Serve(&oneConnection{conn, client.LocalAddr(), ctx.Done()})
}

func protocols(http2, onlyPlainHTTP2 bool) *http.Protocols {
	var p http.Protocols
	p.SetHTTP1(!onlyPlainHTTP2)
	p.SetHTTP2(http2)
	p.SetUnencryptedHTTP2(onlyPlainHTTP2)
	return &p
}

// unlogged keeps net/http from writing over the command's screen.
func unlogged() *log.Logger { return log.New(io.Discard, "", 0) }

func (i *interception) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	t := i.target
	// A diverted client has resolved that name by itself.
	if t.isLoopback() && hello.ServerName == "localhost" {
		t, i.transport.TLSClientConfig.ServerName = target{host: "localhost"}, "localhost"
	}
	return i.vault.authority.certificate(t)
}

func (i *interception) dial(ctx context.Context, address string, began time.Time) (conn net.Conn, err error) {
	t, err := parseTarget(address, 0)
	if err != nil {
		return nil, err
	}
	i.once.Do(func() {
		if t == i.target && time.Since(began) < firstConnectionLasts {
			conn = i.first
		} else {
			_ = i.first.Close()
		}
	})
	if conn != nil {
		return conn, nil
	}
	origin, _, err := i.connect(ctx, t, false)
	if err != nil {
		return nil, err
	}
	return origin, nil
}

func (i *interception) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w = scrubbedWriter{w, i.vault.scrubber}
	defer i.vault.scrubber.header(w.Header()) // which by then has the trailers
	t, scheme, usualPort := i.target, "http", ":80"
	var err error
	switch {
	case i.secure:
		scheme, usualPort = "https", ":443"
	case i.proxied:
		t, err = parseTarget(r.URL.Host, 80)
	}
	if err != nil || r.Method == http.MethodConnect || r.URL.Opaque != "" || i.proxied && r.URL.Scheme != scheme {
		http.Error(w, "spawnguard: only plain requests can follow on this connection", http.StatusBadRequest)
		return
	}
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 always is
	w.Header()["Content-Type"] = nil                     // or one would be guessed
	forwarder := httputil.ReverseProxy{
		Transport: &i.transport, FlushInterval: -1, ErrorLog: unlogged(), ModifyResponse: i.scrubReply, ErrorHandler: i.replyError,
		Rewrite: func(request *httputil.ProxyRequest) {
			out := request.Out
			// A server of many sites goes by Host, so that is never the client's to choose.
			out.URL.Scheme, out.URL.Host, out.Host = scheme, t.String(), strings.TrimSuffix(t.String(), usualPort)
			out.URL.RawQuery = request.In.URL.RawQuery
			// What is compressed, or in another protocol, could not be scrubbed.
			out.Header.Set("Accept-Encoding", "identity")
			out.Header.Del("Sec-WebSocket-Extensions")
			if !strings.EqualFold(out.Header.Get("Upgrade"), "websocket") {
				out.Header.Del("Upgrade")
				out.Header.Del("Connection")
			}
			if i.secure || t.isLoopback() {
				reveal(out.Header, i.secretsFor(t))
			}
		},
	}
	forwarder.ServeHTTP(w, r)
}

func (i *interception) scrubReply(reply *http.Response) (err error) {
	scrubber := i.vault.scrubber
	if socket, upgraded := reply.Body.(io.ReadWriteCloser); reply.StatusCode == http.StatusSwitchingProtocols {
		if !upgraded || !strings.EqualFold(reply.Request.Header.Get("Upgrade"), "websocket") {
			return errors.New("the server switched to a protocol that cannot be scrubbed of credentials")
		}
		scrubber.header(reply.Header)
		reply.Status, reply.Body = "", &scrubbedSocket{WriteCloser: socket, from: bufio.NewReader(socket), scrubber: scrubber}
		return nil
	}
	body := &scrubbedBody{Closer: reply.Body, from: reply.Body, scrubber: scrubber}
	switch encoding := strings.ToLower(strings.Join(reply.Header["Content-Encoding"], ",")); {
	case encoding == "" || encoding == "identity" || reply.ContentLength == 0 || reply.Request.Method == http.MethodHead:
	case encoding == "gzip":
		body.from, err = gzip.NewReader(reply.Body)
		reply.Header.Del("Content-Encoding")
		reply.Header.Del("Content-Length")
	default:
		err = fmt.Errorf("the reply is encoded as %.40q, which was not asked for and cannot be scrubbed of credentials", encoding)
	}
	reply.Body = body
	return err
}

func (i *interception) replyError(w http.ResponseWriter, _ *http.Request, err error) {
	status := http.StatusBadGateway
	if errors.As(err, new(*refusal)) {
		status = http.StatusForbidden
	}
	http.Error(w, "spawnguard: "+i.vault.scrubber.text(err.Error()), status) // an error may quote the server
}

// A scrubbedWriter covers the headers of interim replies too.
type scrubbedWriter struct {
	http.ResponseWriter
	scrubber scrubber
}

func (w scrubbedWriter) WriteHeader(status int) {
	w.scrubber.header(w.Header())
	w.ResponseWriter.WriteHeader(status)
}

func (w scrubbedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// A closing connection says when it is closed.
type closing struct {
	net.Conn
	closed func()
}

func (c closing) Close() error {
	defer c.closed()
	return c.Conn.Close()
}

// A oneConnection is a listener that accepts once, and fails when that is done with.
type oneConnection struct {
	conn net.Conn
	addr net.Addr
	done <-chan struct{}
}

func (l *oneConnection) Accept() (conn net.Conn, err error) {
	if conn, l.conn = l.conn, nil; conn != nil {
		return conn, nil
	}
	<-l.done
	return nil, net.ErrClosed
}

func (l *oneConnection) Close() error   { return nil }
func (l *oneConnection) Addr() net.Addr { return l.addr }
