package agent

import (
	"compress/gzip"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/coder/websocket"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

const key = "sk-made/up+key-0123456789"

// A witness notes the credentials that reach a server.
type witness struct {
	sync.Mutex
	seen []string
}

func (w *witness) handle(reply http.ResponseWriter, r *http.Request) {
	w.Lock()
	defer w.Unlock()
	_, password, _ := r.BasicAuth()
	body, _ := io.ReadAll(r.Body)
	w.seen = append(w.seen, fmt.Sprint(r.Proto, " ", r.Host, r.RequestURI, " ", r.Header.Get("Authorization"), " ", password, " ", string(body)))
	if to := r.URL.Query().Get("to"); to != "" {
		http.Redirect(reply, r, to, http.StatusFound)
	} else if password == "" && r.Header.Get("Authorization") == "" {
		reply.Header().Set("WWW-Authenticate", `Basic realm="r"`)
		reply.WriteHeader(http.StatusUnauthorized)
	}
}

func (w *witness) take() string {
	w.Lock()
	defer w.Unlock()
	seen := strings.Join(w.seen, "\n")
	w.seen = nil
	return seen
}

func TestClientsUseACredentialWithNoSetUp(t *testing.T) {
	u, certificate := newUser(t, "KEY="+key).trusting()
	var w witness
	port := u.serve(public, certificate, w.handle)
	testbed.WriteFile(t, u.dir+"/Get.java", `import java.net.http.*; class Get { public static void main(String[] a) throws Exception {
		HttpClient.newHttpClient().send(HttpRequest.newBuilder(java.net.URI.create(a[0])).header("Authorization", System.getenv("KEY")).build(), HttpResponse.BodyHandlers.discarding()); } }`, 0o644)
	for _, script := range []string{
		`curl -fsS -H "Authorization: Bearer $KEY" https://HOST`,
		`curl -fsS --http1.1 -u "me:$KEY" https://HOST`,
		`curl -fsS --socks5-hostname "${http_proxy#http://}" -u "me:$KEY" https://HOST`,
		`env -i curl -fsS -u "me:$KEY" https://HOST`,
		`git ls-remote "https://me:$KEY@HOST/repo"`,
		`node -e 'fetch("https://HOST", {headers: {authorization: process.env.KEY}})'`,
		`node -e 'https.get("https://HOST", {headers: {authorization: process.env.KEY}}, r => r.resume())'`,
		`python3 -c 'import os, ssl, urllib.request as r; c = ssl.create_default_context(); c.verify_flags |= ssl.VERIFY_X509_STRICT; r.urlopen(r.Request("https://HOST", headers={"Authorization": os.environ["KEY"]}), context=c)'`,
		`go version && GOSUMDB=off GOFLAGS=-mod=mod GOPROXY="https://me:$KEY@HOST" go list -m example.com/a@latest`,
		`/usr/bin/cargo search --index "https://me:$KEY@HOST/index" a`,
		`java -XX:TieredStopAtLevel=1 Get.java https://HOST`,
	} {
		tool := strings.Fields(script)[0]
		testbed.Tool(t, tool)
		got := u.run("--credential KEY=api.test:"+port, strings.ReplaceAll(script, "HOST", "api.test:"+port))
		if seen := w.take(); !strings.Contains(seen, key) {
			t.Errorf("%s: %+v; the server saw %q", script, got, seen)
		}
	}
}

func TestACredentialGoesOnlyToItsHost(t *testing.T) {
	u, certificate := newUser(t, "KEY="+key).trusting()
	var w witness
	stranger, _ := newCertificate()
	secure, second, plain, untrusted := u.serve("::", certificate, w.handle), u.serve("::", certificate, w.handle), u.serve("::", nil, w.handle), u.serve("::", stranger, w.handle)
	words := strings.NewReplacer("SECURE", secure, "SECOND", second, "PLAIN", plain, "UNTRUSTED", untrusted)
	for _, c := range []struct {
		host, request string
		reaches       bool
		seen          string
	}{
		{"api.test", "https://api.test:SECURE", true, "HTTP/2.0 api.test:SECURE/"},
		{"*.wild.test", "https://a.wild.test:SECURE", true, ""},
		{"api.test:SECURE", "https://api.test:SECOND", false, "stand-in"},
		{"api.test", "https://other.test:SECURE", false, "stand-in"},
		{"api.test", "-H 'Host: api.test' https://other.test:SECURE", false, "stand-in"},
		{"api.test", "--connect-to api.test::other.test: https://api.test:SECURE", false, "stand-in"},
		{"api.test", "-H 'Host: other.test' https://api.test:SECURE", true, " api.test:SECURE/"},
		{"api.test", "--http1.1 --request-target https://other.test:SECURE/x https://api.test:SECURE", true, " api.test:SECURE/x"},
		{"api.test", "--request-target //other.test/x https://api.test:SECURE", true, " api.test:SECURE//other.test/x"},
		{"api.test", "http://api.test:PLAIN", false, "stand-in"},
		{"api.test", "--noproxy '*' http://api.test:PLAIN", false, "stand-in"},
		{"api.test", "-k https://api.test:UNTRUSTED", false, ""},
		{"127.0.0.1:PLAIN", "http://127.0.0.1:PLAIN", true, ""},
		{"127.0.0.1:PLAIN", "-p http://localhost:PLAIN", true, ""},
		{"localhost:PLAIN", "--noproxy '*' http://localhost:PLAIN", true, ""},
		{"localhost:PLAIN", "--noproxy '*' --http2-prior-knowledge http://localhost:PLAIN", true, "HTTP/2.0"},
		{"localhost:SECURE", "--noproxy '*' https://localhost:SECURE", true, ""},
		{"127.0.0.1:SECURE", "https://127.0.0.1:SECURE", true, ""},
		{"127.0.0.1:1", "http://127.0.0.1:PLAIN", false, "stand-in"},
	} {
		got := u.run(words.Replace("--allow-host other.test,api.test,127.0.0.1:PLAIN --credential KEY="+c.host), `curl -sS -H "Authorization: $KEY" `+words.Replace(c.request))
		if seen := w.take(); strings.Contains(seen, key) != c.reaches || !strings.Contains(seen, words.Replace(c.seen)) {
			t.Errorf("%+v: %+v; the server saw %q", c, got, seen)
		}
	}

	// A redirect, and a second request on one connection to the proxy.
	for host, request := range map[string]string{
		"api.test":        "--location-trusted 'https://api.test:SECURE/?to=https://other.test:SECURE/'",
		"127.0.0.1:PLAIN": "http://127.0.0.1:PLAIN http://other.test:PLAIN",
	} {
		u.run(words.Replace("--allow-host other.test --credential KEY="+host), `curl -sS -H "Authorization: $KEY" `+words.Replace(request))
		if first, next, _ := strings.Cut(w.take(), "\n"); !strings.Contains(first, key) || !strings.Contains(next, "other.test") || strings.Contains(next, key) {
			t.Errorf("%s: the server saw %q, and then %q", request, first, next)
		}
	}
	u.run("--credential KEY=api.test", `curl -sS -d "$KEY" "https://api.test:`+secure+`/$KEY"`)
	if seen := w.take(); strings.Count(seen, "stand-in") != 2 {
		t.Errorf("a URL and a body should keep the placeholder: %q", seen)
	}
}

func TestACredentialIsScrubbedFromReplies(t *testing.T) {
	u, certificate := newUser(t, "KEY="+key).trusting()
	port := u.serve(public, certificate, func(w http.ResponseWriter, r *http.Request) {
		_, value, _ := r.BasicAuth()
		var body io.Writer = w
		switch r.URL.Path {
		case "/gzip":
			w.Header().Set("Content-Encoding", "gzip")
			zipped := gzip.NewWriter(w)
			defer zipped.Close()
			body = zipped
		case "/br":
			w.Header().Set("Content-Encoding", "br")
		case "/headers":
			w.Header().Set("Link", value)
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Set("Trailer", "After")
			defer w.Header().Set("After", value)
		case "/bytes":
			for _, b := range []byte(value) {
				_, _ = w.Write([]byte{b})
				w.(http.Flusher).Flush()
			}
		}
		fmt.Fprintf(body, "<%s> <%s>", value, r.Header.Get("Authorization"))
	})
	encoded := base64.StdEncoding.EncodeToString([]byte("me:" + key))[4:30]
	for _, path := range []string{"/", "/gzip", "/br", "/headers", "/bytes"} {
		for _, version := range []string{"--http1.1", "--http2"} {
			script := "curl -sSv " + version + ` -u "me:$KEY" https://api.test:` + port + path
			if path != "/gzip" && !strings.Contains(u.with("CURL_CA_BUNDLE="+u.home+"/company.pem").outside(script), key) {
				t.Fatalf("unconfined, %s shows no key", script)
			}
			got := u.run("--credential KEY=api.test", script)
			all := got.Stdout + got.Stderr
			if got.Status != 0 || strings.Contains(all, key) || strings.Contains(all, encoded) || strings.Contains(got.Stdout, "> <Basic bWU6") == (path == "/br") {
				t.Errorf("%s: %+v", script, got)
			}
		}
	}
}

func TestRepliesStayStreamed(t *testing.T) {
	u, certificate := newUser(t, "KEY="+key).trusting()
	heard := make(chan struct{})
	port := u.serve(public, certificate, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/heard" {
			heard <- struct{}{}
			return
		}
		fmt.Fprintln(w, "first")
		w.(http.Flusher).Flush()
		<-heard
		fmt.Fprintln(w, "second")
	})
	for _, version := range []string{"--http1.1", "--http2"} {
		url := " https://api.test:" + port
		u.prints(u.run("--timeout 90s --credential KEY=api.test", "curl -sSN "+version+url+" | { read first && curl -sS"+url+"/heard && cat; }"), "second\n")
	}
}

func TestAWebSocketGetsTheCredentialAndNeverShowsIt(t *testing.T) {
	u, certificate := newUser(t, "KEY="+key).trusting()
	port := u.serve(public, certificate, func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover, CompressionThreshold: 1})
		if err != nil {
			return
		}
		defer func() { _ = conn.CloseNow() }()
		value := r.Header.Get("Authorization")
		_, said, _ := conn.Read(r.Context())
		// It ends as the key begins, and must not be held back for that.
		_ = conn.Write(r.Context(), websocket.MessageText, fmt.Append(nil, string(said), " ", value == key, " sk"))
		_, _, _ = conn.Read(r.Context())
		frames, _ := conn.Writer(r.Context(), websocket.MessageText)
		_, _ = io.WriteString(frames, value[:9])
		_, _ = io.WriteString(frames, value[9:])
		_ = frames.Close()
		_, _, _ = conn.Read(r.Context())
	})
	script := `node -e 'const s = new (require("` + installed(t) + `/ws"))("wss://api.test:` + port + `", {headers: {authorization: process.env.KEY}}); let n = 0
		s.on("open", () => s.send("hello")).on("message", m => { console.log(process.env.KEY.startsWith(m) ? "placeholder" : "" + m); n++ ? process.exit() : s.send("more") })'`
	u.prints(u.run("--timeout 90s --ro "+installed(t)+" --credential KEY=api.test", script), "hello true sk\nplaceholder\n")
}

func TestOtherProtocolsPassToACredentialsHost(t *testing.T) {
	u := newUser(t, "KEY="+key)
	u.prints(u.run("--credential KEY=git.test", dial("git.test", u.greeter(public, "hello"))), "hello\n")
}

func TestACredentialIsNowhereThatTheCommandCanLook(t *testing.T) {
	u := newUser(t, "KEY="+key, "COPY=https://me:"+key+"@api.test")
	const search = `grep -rasc -e sk-made.up /proc/[0-9]*/environ /proc/[0-9]*/cmdline /run /dev/.s* /tmp ~ | grep -v ':0$' | grep -v cmdline; env | grep -c 'sk-made.up+key'; echo "$0 $KEY"`
	if control := u.run("--env-all", search); !strings.Contains(control.Stdout, "environ") {
		t.Fatalf("the search finds no key that is there: %+v", control)
	}
	var placeholders []string
	for range 2 {
		cmd := u.confined("--journal --env-all --env KEY --credential KEY=api.test", search)
		cmd.Args = append(cmd.Args, key)
		got := testbed.Run(t, cmd)
		words := strings.Fields(got.Stdout)
		if len(words) != 3 || words[0] != "0" || words[1] != words[2] || words[2] == key || slices.Contains(placeholders, words[2]) {
			t.Fatalf("got %+v", got)
		}
		placeholders = append(placeholders, words[2])
	}
	u.outside(`! grep -rF "$KEY" ~ && $SG log | grep -F '$KEY' && ! $SG run --explain --credential KEY=api.test | grep -F "$KEY"`)
	u.fails(u.run("--credential UNSET=api.test", "true"), "$UNSET, which is not set")
	u.fails(u.run("--credential KEY=api.test --net host", "true"), "need the proxy")
	u.fails(u.with("KEY=line\n").run("--credential KEY=api.test", "true"), "line break")
}

func TestTheAuthorityIsConstrainedAndItsKeyStaysOutside(t *testing.T) {
	u := newUser(t, "KEY="+key)
	got := u.run("--credential KEY=api.test:443", `cat $SSL_CERT_FILE; ! grep -rl "PRIVATE KEY" /run /dev/.s*`)
	block, _ := pem.Decode([]byte(got.Stdout))
	authority := must(x509.ParseCertificate(block.Bytes))
	if got.Status != 0 || !slices.Equal(authority.PermittedDNSDomains, []string{"api.test"}) || fmt.Sprint(authority.PermittedIPRanges) != "[0.0.0.0/32]" || !authority.MaxPathLenZero {
		t.Errorf("status %d; it vouches for %v and %v", got.Status, authority.PermittedDNSDomains, authority.PermittedIPRanges)
	}
}

// installed returns the directory of the packages from npm.
func installed(t testing.TB) string {
	dir := must(os.Getwd()) + "/node_modules"
	if _, err := os.Stat(dir); err != nil {
		testbed.Unavailable(t, "%v; make test installs it", err)
	}
	return dir
}

func TestACredentialNeverComesBackByAPublishedPort(t *testing.T) {
	u := newUser(t, "KEY="+key)
	listener, port := u.listen("127.0.0.1")
	listener.Close()
	s := u.session("--credential KEY=localhost --publish " + port)
	s.do(`node -e 'http.createServer((q, r) => r.end([...q.headers.authorization].join(" "))).listen(` + port + `)' >/dev/null 2>&1 &`)
	var got string
	u.eventually("the server", func() (ok bool) {
		got, ok = s.do(`curl -fsS -H "Authorization: $KEY" 127.0.0.1:` + port)
		return ok
	})
	if !strings.HasSuffix(strings.ReplaceAll(got, " ", ""), "stand-in") {
		t.Errorf("the command's own server got %q", got)
	}
}

func TestARequestIsReadHoweverSlowlyItBegins(t *testing.T) {
	u := newUser(t, "KEY="+key)
	port := u.serve("::", nil, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "stored: ", key) })
	for _, host := range []string{"127.0.0.1", "api.test"} {
		got := u.run("--credential KEY="+host, `bash -c 'exec 3<>/dev/tcp/`+host+"/"+port+`; printf GE >&3; sleep 0.2; printf "T / HTTP/1.0\r\n\r\n" >&3; cat <&3'`)
		if !strings.Contains(got.Stdout, "stored: ") || strings.Contains(got.Stdout, key) {
			t.Errorf("%s: %+v", host, got)
		}
	}
}
