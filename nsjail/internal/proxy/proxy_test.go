package proxy

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/denial"
)

var publicName = map[string][]string{"a.example": {"203.0.113.7"}}

func TestEachProtocolResolvesOnceAndDialsThatAddress(t *testing.T) {
	for name, get := range map[string]func(*harness, string) string{
		"http":   func(h *harness, host string) string { _, body := h.get("http", "http://"+host+"/x?y"); return body },
		"socks5": func(h *harness, host string) string { _, body := h.get("socks5", "http://"+host+"/x?y"); return body },
		"connect": func(h *harness, host string) string {
			return exchange(h.t, h.address, "CONNECT "+host+":80 HTTP/1.1\r\n\r\nGET /x?y HTTP/1.0\r\nHost: "+host+"\r\n\r\n")
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := start(t, setup{allow: []string{"a.example"}, names: publicName})
			if got := get(h, "a.example"); !strings.HasSuffix(got, "a.example/x?y") {
				t.Errorf("allowed host: %q", got)
			}
			if got := get(h, "b.example"); !strings.Contains(got, "not a") {
				t.Errorf("refused host: %q", got)
			}
			h.expect(&h.lookups, "a.example")
			h.expect(&h.dialed, "203.0.113.7:80")
			want := []Destination{
				{Address: "a.example:80", Allowed: true, Requests: 1},
				{"b.example:80", false, 1, "not an allowed host", denial.Want{Access: denial.Host, Value: "b.example:80"}, nil},
			}
			if got := h.Destinations(); !slices.Equal(got, want) {
				t.Errorf("destinations: %v", got)
			}
		})
	}
}

func TestInternalAddressesMustBeListedThemselves(t *testing.T) {
	for _, c := range []struct{ allow, resolves, ask, dialed, hint string }{
		{allow: "a.example", resolves: "127.0.0.1", hint: "127.0.0.1:80"},
		{allow: "a.example", resolves: "::ffff:10.0.0.1", hint: "10.0.0.1:80"},
		{allow: "a.example", resolves: "169.254.169.254 fe80::1", hint: "169.254.169.254:80"},
		{allow: "a.example 10.0.0.1:81", resolves: "10.0.0.1", hint: "10.0.0.1:80"},
		{allow: "10.0.0.1", resolves: "10.0.0.1", hint: "a.example:80"},
		{allow: "a.example 10.0.0.1", resolves: "10.0.0.1", dialed: "10.0.0.1:80"},
		{allow: "a.example", resolves: "10.0.0.1 203.0.113.7", dialed: "203.0.113.7:80"},
		{allow: "a.example", resolves: "2001:db8::dead 203.0.113.7", dialed: deadRoute + " 203.0.113.7:80"},
		{allow: "localhost", ask: "localhost", hint: "127.0.0.1:80"},
		{allow: "127.0.0.1:80", ask: "localhost", dialed: "127.0.0.1:80"},
		{allow: "127.0.0.1:80", ask: "127.0.0.2", hint: "127.0.0.2:80"},
		{allow: "127.0.0.1:80", ask: "0.0.0.0", hint: "0.0.0.0:80"},
	} {
		t.Run(c.allow+"/"+c.resolves+c.ask, func(t *testing.T) {
			h := start(t, setup{allow: strings.Fields(c.allow), names: map[string][]string{"a.example": strings.Fields(c.resolves)}})
			if c.ask == "" {
				c.ask = "a.example"
			}
			status, body := h.get("http", "http://"+c.ask)
			if refused := c.hint != ""; refused != (status == 403) || (refused && !strings.Contains(body, "; allow "+c.hint)) {
				t.Errorf("got %d %q", status, body)
			}
			h.expect(&h.dialed, strings.Fields(c.dialed)...)
		})
	}
}

func TestBodiesPassWhole(t *testing.T) {
	h := start(t, setup{allow: []string{"a.example"}, names: publicName, server: webServer(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	})})
	payload := bytes.Repeat([]byte("\x00\r\n0\r\n\r\n\xff"), 200_000)
	for _, body := range []io.Reader{bytes.NewReader(payload), io.MultiReader(bytes.NewReader(payload))} {
		request, _ := http.NewRequest(http.MethodPost, "http://a.example/", body)
		request.Header.Set("Expect", "100-continue")
		response, err := h.client("http").Do(request)
		if err != nil {
			t.Fatal(err)
		}
		got, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if !bytes.Equal(got, payload) {
			t.Errorf("%T: %d bytes came back of %d", body, len(got), len(payload))
		}
	}
}

func TestUpgradeBecomesATunnel(t *testing.T) {
	h := start(t, setup{allow: []string{"a.example"}, names: publicName, server: rawServer(t, "HTTP/1.1 101 Switching\r\n\r\n", echo)})
	if got := exchange(t, h.address, "GET http://a.example/ HTTP/1.1\r\nUpgrade: websocket\r\n\r\nframe"); !strings.HasSuffix(got, "Upgrade\r\nUpgrade: websocket\r\n\r\nframe") {
		t.Errorf("got %q", got)
	}
}

func TestOnlyWhatConcernsOneHopIsChanged(t *testing.T) {
	h := start(t, setup{allow: []string{"a.example"}, names: publicName,
		server: rawServer(t, "HTTP/1.1 200 Fine\r\nConnection: x-hop\r\nX-Hop: 1\r\nKeep-Alive: max=5\r\nX-End: 1\r\n\r\n", echo)})
	const response = "HTTP/1.1 200 Fine\r\nConnection: close\r\nX-End: 1\r\n\r\n"
	for _, c := range []struct{ sent, want string }{
		{
			"GET http://a.example//a|b%2F?c;d=% HTTP/1.0\r\nPragma: no-cache\r\n\r\n",
			"GET //a|b%2F?c;d=% HTTP/1.0\r\nHost: a.example\r\nConnection: close\r\nPragma: no-cache\r\n\r\n",
		},
		{
			"GET http://a.example?q HTTP/1.1\r\nConnection: a, B\r\nConnection: c\r\nA: 1\r\nb: 2\r\nC: 3\r\nD: 4\r\nProxy-Authorization: x\r\n\r\n",
			"GET /?q HTTP/1.1\r\nHost: a.example\r\nConnection: close\r\nD: 4\r\n\r\n",
		},
		{
			"GET http://a.example/ HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
			"GET / HTTP/1.1\r\nHost: a.example\r\nConnection: close, Upgrade\r\nUpgrade: websocket\r\n\r\n",
		},
		{
			"PUT http://a.example/ HTTP/1.1\r\nConnection: content-length, host\r\nContent-Length: 2\r\n\r\nhi",
			"PUT / HTTP/1.1\r\nHost: a.example\r\nConnection: close\r\nContent-Length: 2\r\n\r\nhi",
		},
		{
			"PUT http://a.example/ HTTP/1.1\r\nConnection: transfer-encoding\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n",
			"PUT / HTTP/1.1\r\nHost: a.example\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n",
		},
	} {
		if got := exchange(t, h.address, c.sent); got != response+c.want {
			t.Errorf("%q:\n got %q\nwant %q", c.sent, got, response+c.want)
		}
	}
}

func TestBodiesStreamBothWays(t *testing.T) {
	h := start(t, setup{allow: []string{"a.example"}, names: publicName, server: webServer(t, func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex()
		for lines := bufio.NewScanner(r.Body); lines.Scan(); _ = control.Flush() {
			fmt.Fprintln(w, "got", lines.Text())
		}
	})})
	for framing, piece := range map[string]string{"Content-Length: 100": "%d\n", "Transfer-Encoding: chunked": "2\r\n%d\n\r\n"} {
		conn, err := net.Dial("tcp", h.address)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
		fmt.Fprintf(conn, "POST http://a.example/ HTTP/1.1\r\n%s\r\n\r\n", framing)
		lines := bufio.NewScanner(conn)
		for i := range 3 {
			for fmt.Fprintf(conn, piece, i); lines.Text() != fmt.Sprint("got ", i); {
				if !lines.Scan() {
					t.Fatalf("%s: no answer to piece %d: %v", framing, i, lines.Err())
				}
			}
		}
	}
}

func TestUpstreamSeesOnlyTheCheckedRequest(t *testing.T) {
	const second = "GET http://b.example/ HTTP/1.1\r\n\r\n"
	h := start(t, setup{
		allow:  []string{"a.example"},
		env:    map[string]string{"HTTP_PROXY": "user:p%40ss@proxy.example:3128"},
		server: rawServer(t, "HTTP/1.1 200 OK\r\n\r\n", echo),
	})
	for _, rest := range []string{"\r\n", "Content-Length: 2\r\n\r\nhi", "Transfer-Encoding: chunked\r\n\r\n2;x\r\nhi\r\n0\r\nT: b.example\r\n\r\n", "Upgrade: h2c\r\n\r\n"} {
		got := exchange(t, h.address, "POST http://b.example@a.example/ HTTP/1.1\r\nHost: b.example\r\n"+rest+second)
		if strings.Contains(got, "b.example") || !strings.Contains(got, "POST http://a.example/ HTTP/1.1\r\nHost: a.example\r\n") ||
			!strings.Contains(got, "Proxy-Authorization: Basic dXNlcjpwQHNz") {
			t.Errorf("after %q the upstream proxy got %q", rest, got)
		}
	}
	h.expect(&h.dialed, slices.Repeat([]string{"proxy.example:3128"}, 4)...)
}

func TestUpstreamTunnels(t *testing.T) {
	for _, c := range []struct{ url, greeting, want string }{
		{"http://proxy.example", "HTTP/1.1 200 OK\r\n\r\n", "CONNECT a.example:443 HTTP/1.1\r\nHost: a.example:443\r\n\r\nhello"},
		{"http://proxy.example", "HTTP/1.1 407 Who\r\n\r\n", `upstream proxy: answered "HTTP/1.1 407 Who"`},
		{"socks5h://u:p@proxy.example", "\x05\x02\x01\x00\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00", "\x01\x01u\x01p\x05\x01\x00\x03\x09a.example\x01\xbbhello"},
	} {
		h := start(t, setup{allow: []string{"a.example"}, env: map[string]string{"ALL_PROXY": c.url}, server: rawServer(t, c.greeting, echo)})
		if got := exchange(t, h.address, "CONNECT a.example:443 HTTP/1.1\r\n\r\nhello"); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.url, got, c.want)
		}
	}
}

func TestUpstreamIsNoWayToInternalAddresses(t *testing.T) {
	h := start(t, setup{
		allow: []string{"*.example", "127.0.0.1", "10.0.0.1"},
		names: map[string][]string{"mixed.example": {"203.0.113.7", "192.168.0.1"}, "x.near.example": {"203.0.113.8"}},
		env:   map[string]string{"http_proxy": "proxy.example:3128", "NO_PROXY": ".near.example, 10.0.0.0/8"},
	})
	for host, want := range map[string]int{"mixed.example": 403, "x.near.example": 200, "127.0.0.1": 200, "10.0.0.1": 200} {
		if status, body := h.get("http", "http://"+host); status != want {
			t.Errorf("%s: %d %q", host, status, body)
		}
	}
	slices.Sort(h.dialed)
	h.expect(&h.dialed, "10.0.0.1:80", "127.0.0.1:80", "203.0.113.8:80")
}

func TestUnusableUpstreamIsAnErrorWithoutItsPassword(t *testing.T) {
	for _, value := range []string{"https://u:secret@proxy.example", "http://u:secret@:x"} {
		_, err := newProxy(Options{}, func(name string) string { return map[string]string{"HTTPS_PROXY": value}[name] })
		if err == nil || !strings.Contains(err.Error(), "$https_proxy") || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", value, err)
		}
	}
}

func TestBadRequestsAreRefused(t *testing.T) {
	h := start(t, setup{allow: []string{"a.example"}, names: publicName})
	const get = "GET http://a.example/ HTTP/1.1\r\n"
	for _, message := range []string{
		"nonsense\r\n\r\n", "GET / HTTP/1.1\r\n\r\n", "GET https://a.example/ HTTP/1.1\r\n\r\n", "CONNECT a.example:x HTTP/1.1\r\n\r\n",
		get + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", get + "Content-Length: +1\r\n\r\n",
		get + "Content-Length: 1\r\nContent-Length: 1\r\n\r\n", get + "Transfer-Encoding: gzip, chunked\r\n\r\n",
		"POST http://a.example/ HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", "GET http://a.example/ HTTP/2.0\r\n\r\n", "GET http:a.example HTTP/1.1\r\n\r\n",
		get + "Content-Length : 1\r\n\r\n", get + "A: b\rC: d\r\n\r\n", get + "A: " + strings.Repeat("b", 1<<20),
	} {
		if got := exchange(t, h.address, message); !strings.HasPrefix(got, "HTTP/1.1 400 ") {
			t.Errorf("%.60q: got %q", message, got)
		}
	}
	if got := exchange(t, h.address, "\x05\x01\x00\x05\x03\x00\x01\x00\x00\x00\x00\x00\x50"); !strings.HasPrefix(got, "\x05\x00\x05\x07") {
		t.Errorf("UDP over SOCKS: got %q", got)
	}
	h.expect(&h.dialed)
}

func TestRefusalsCannotCrowdOutAllowedDestinations(t *testing.T) {
	var log destinationLog
	for i := range 1000 {
		log.record(fmt.Sprintf("%d.example:80", i), "refused", denial.Want{})
	}
	log.record("a.example:80", "", denial.Want{})
	got := log.snapshot()
	if last := got[len(got)-1]; got[0].Address != "a.example:80" || last.Address != Others || last.Requests != 1000-maxDestinations {
		t.Errorf("got %v", got)
	}
}

func TestCloseEndsOpenTunnels(t *testing.T) {
	h := start(t, setup{allow: []string{"a.example"}, names: publicName})
	conn, err := net.Dial("tcp", h.address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, "CONNECT a.example:80 HTTP/1.1\r\n\r\n")
	reader := bufio.NewReader(conn)
	if response, _, err := readHead(reader); err != nil || response.status() != "200" {
		t.Fatal(response, err)
	}
	h.Close()
	if _, err := reader.ReadByte(); err == nil {
		t.Error("the tunnel is still open")
	}
}

func TestDialInsideWithEitherFamily(t *testing.T) {
	address := netip.MustParseAddrPort(rawServer(t, "hello", echo))
	for _, family := range []int{unix.AF_INET, unix.AF_INET6} {
		conn, err := dialInside(t.Context(), func() (*os.File, error) {
			fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
			if err != nil {
				t.Skip(err)
			}
			return os.NewFile(uintptr(fd), "socket"), nil
		}, address)
		if err != nil {
			t.Fatal(err)
		}
		conn.closeWrite()
		if got, _ := io.ReadAll(conn.reader); string(got) != "hello" {
			t.Errorf("family %d: got %q", family, got)
		}
	}
}

// What the proxy forwards must be one request to the checked host, as net/http reads it.
func FuzzRequest(f *testing.F) {
	f.Add("POST http://a.example/x HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\nGET")
	f.Add("GET http://u@a.example:81?q HTTP/1.0\nContent-Length: 1\n\nab")
	f.Add("PUT http://a.example/ HTTP/1.1\r\nConnection: content-length, host\r\nContent-Length: 2\r\n\r\nab")
	f.Add("\x05\x01\x00\x03\x01a\x00\x50")
	f.Fuzz(func(t *testing.T, message string) {
		_, _, _, _ = readSOCKSMessage(bufio.NewReader(strings.NewReader(message)))
		r, err := readRequest(bufio.NewReader(strings.NewReader(message)))
		if err != nil || r.parsed.Method == http.MethodConnect {
			return
		}
		var sent bytes.Buffer
		r.rewrite(&upstream{})
		_ = r.write(&sent)
		_ = r.copyBody(&sent)
		next := bufio.NewReader(&sent)
		seen, err := http.ReadRequest(next)
		if err != nil {
			return
		}
		_, err = io.ReadAll(seen.Body)
		if rest, _ := io.ReadAll(next); seen.URL.Hostname() != r.target.host || (err == nil && len(rest) > 0) {
			t.Errorf("checked %v, but the next hop reads %v and then %q", r.target, seen.URL, rest)
		}
	})
}
