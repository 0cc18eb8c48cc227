package proxy

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"
)

// An upstream is a proxy that the host itself must use.
type upstream struct {
	address string
	socks   bool
	user    *url.Userinfo
}

type upstreams struct {
	plain, tunnel *upstream
	bypass        []string
}

func readUpstreams(getenv func(string) string) (upstreams, error) {
	get := func(name string) string { return cmp.Or(getenv(name), getenv(strings.ToUpper(name))) }
	read := func(name string) (*upstream, error) {
		if get(name) == "" {
			name = "all_proxy"
		}
		return parseUpstream(name, get(name))
	}
	plain, plainErr := read("http_proxy")
	tunnel, tunnelErr := read("https_proxy")
	bypass := strings.Fields(strings.ReplaceAll(get("no_proxy"), ",", " "))
	return upstreams{plain, tunnel, bypass}, cmp.Or(plainErr, tunnelErr)
}

// parseUpstream keeps the value out of its errors, as it may hold a password.
func parseUpstream(variable, value string) (*upstream, error) {
	if value == "" {
		return nil, nil
	}
	if !strings.Contains(value, "://") {
		value = "http://" + value
	}
	parsed, err := url.Parse(value)
	if err != nil || parsed.Hostname() == "" {
		return nil, fmt.Errorf("$%s is not a proxy's URL, such as http://proxy.example.com:3128", variable)
	}
	switch parsed.Scheme {
	case "http":
		return &upstream{net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), "80")), false, parsed.User}, nil
	case "socks5", "socks5h":
		return &upstream{net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), "1080")), true, parsed.User}, nil
	}
	return nil, fmt.Errorf("$%s names a proxy of kind %s://; only http:// and socks5:// can be used", variable, parsed.Scheme)
}

// choose returns the proxy for t, or nil to go directly.
func (u upstreams) choose(t target, plainHTTP bool) *upstream {
	for _, entry := range u.bypass {
		if bypasses(entry, t) {
			return nil
		}
	}
	// Node's fetch tunnels plain HTTP too.
	if plainHTTP || (t.port == 80 && u.tunnel == nil) {
		return u.plain
	}
	return u.tunnel
}

func bypasses(entry string, t target) bool {
	if prefix, err := netip.ParsePrefix(entry); err == nil {
		return prefix.Contains(t.addr)
	}
	listed, err := parseTarget(strings.TrimLeft(entry, "*."), t.port)
	return entry == "*" || (err == nil && listed.port == t.port && inDomain(t.host, listed.host))
}

func (u *upstream) authorize(header http.Header) {
	if u.user != nil {
		password, _ := u.user.Password()
		header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(u.user.Username()+":"+password)))
	}
}

func (p *Proxy) connectUpstream(ctx context.Context, via *upstream, t target, plainHTTP bool) (stream, *upstream, error) {
	dialing, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	raw, err := p.dial(dialing, via.address)
	if err != nil {
		return stream{}, nil, fmt.Errorf("the host's upstream proxy: %w", err)
	}
	closeWith(ctx, raw)
	conn := newStream(raw)
	if plainHTTP && !via.socks {
		return conn, via, nil
	}
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout))
	tunnel := via.tunnelHTTP
	if via.socks {
		tunnel = via.tunnelSOCKS
	}
	if err := tunnel(conn, t); err != nil {
		return stream{}, nil, fmt.Errorf("the host's upstream proxy: %w", err)
	}
	return conn, nil, conn.SetDeadline(time.Time{})
}

func (u *upstream) tunnelHTTP(conn stream, t target) error {
	request := head{"CONNECT " + t.String() + " HTTP/1.1", http.Header{"Host": {t.String()}}}
	u.authorize(request.header)
	if err := request.write(conn); err != nil {
		return err
	}
	response, _, err := readHead(conn.reader)
	if err == nil && !strings.HasPrefix(response.status(), "2") {
		err = fmt.Errorf("answered %q", response.start)
	}
	return err
}
