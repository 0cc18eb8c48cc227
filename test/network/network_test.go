// Package network_test runs real clients through --allow-host and --publish.
// Names end in .invalid, which is never asked of DNS: they reach the test's
// servers through an upstream proxy that the test also runs.
package network_test

import (
	"archive/zip"
	"bufio"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m, "spawnguard") }

const commit = "1111111111111111111111111111111111111111"

// site answers as a web server, a git remote, an npm registry and a Go proxy.
func site(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/repo/info/refs":
		fmt.Fprintf(w, "%s\trefs/heads/served\n", commit)
	case "/repo/HEAD":
		fmt.Fprintln(w, "ref: refs/heads/served")
	case "/thing":
		fmt.Fprint(w, `{"name":"thing","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"thing","version":"1.0.0","description":"served"}}}`)
	case "/example.com/thing/@v/v1.0.0-served.info":
		fmt.Fprint(w, `{"Version":"v1.0.0-served"}`)
	case "/example.com/thing/@v/v1.0.0-served.mod":
		fmt.Fprintln(w, "module example.com/thing")
	case "/example.com/thing/@v/v1.0.0-served.zip":
		zip.NewWriter(w).Close()
	default:
		fmt.Fprint(w, "served")
	}
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// serveTLS serves the site as site.invalid, and writes its certificate to dir.
func serveTLS(t *testing.T, dir string) string {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{DNSNames: []string{"site.invalid"}, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	template.Subject.CommonName = "site.invalid"
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	testbed.WriteFile(t, filepath.Join(dir, "ca.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})), 0o644)
	server := httptest.NewUnstartedServer(http.HandlerFunc(site))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// serveUpstream is the host's proxy, behind which every name is the site.
func serveUpstream(t *testing.T, dir string) string {
	byPort := map[string]string{"80": serve(t, site), "443": serveTLS(t, dir)}
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			site(w, r)
			return
		}
		origin, err := net.Dial("tcp", byPort[r.URL.Port()])
		if err != nil {
			t.Error(err)
			return
		}
		client, buffered, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(origin, buffered); origin.Close() }()
		_, _ = io.Copy(client, origin)
		client.Close()
	})
}

func command(t *testing.T, dir string, flags []string, script string) *exec.Cmd {
	cmd := exec.Command(testbed.Program("spawnguard"), slices.Concat([]string{"run", "--report", dir + ".json"}, flags, []string{"--", "sh", "-c", script})...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir()}
	return cmd
}

func run(t *testing.T, cmd *exec.Cmd) (testbed.Result, nsjail.Report) {
	t.Helper()
	result := testbed.Run(t, cmd)
	var report nsjail.Report
	data, _ := os.ReadFile(cmd.Dir + ".json")
	if err := json.Unmarshal(data, &report); err != nil {
		t.Fatalf("no report: %v: %s", err, result.Stderr)
	}
	return result, report
}

const nodeFetch = `node -e 'fetch(process.argv[1]).then(r => r.text()).then(console.log)' `

func TestClientsNeedNoSetUp(t *testing.T) {
	const trust = `export CURL_CA_BUNDLE=$PWD/ca.pem GIT_SSL_CAINFO=$PWD/ca.pem SSL_CERT_FILE=$PWD/ca.pem NODE_EXTRA_CA_CERTS=$PWD/ca.pem; `
	for _, script := range []string{
		"curl -fsS URL",
		`curl -fsS --socks5-hostname "${http_proxy#http://}" URL`,
		"git ls-remote URL/repo",
		"npm view --no-update-notifier --fetch-retries 0 --cafile ca.pem --registry URL thing description",
		"go version && GOSUMDB=off GOPROXY=URL go list -m example.com/thing@v1.0.0-served",
		`python3 -c 'import urllib.request as r; print(r.urlopen("URL").read())'`,
		nodeFetch + "URL",
	} {
		tool := strings.Fields(script)[0]
		for scheme, address := range map[string]string{"http": "site.invalid:80", "https": "site.invalid:443"} {
			t.Run(tool+"/"+scheme, func(t *testing.T) {
				testbed.Tool(t, tool)
				dir := t.TempDir()
				upstream := serveUpstream(t, dir)
				for host, allowed := range map[string]bool{"site.invalid": true, "other.invalid": false} {
					cmd := command(t, dir, []string{"--allow-host", host}, trust+strings.ReplaceAll(script, "URL", scheme+"://site.invalid"))
					cmd.Env = append(cmd.Env, "ALL_PROXY=http://"+upstream)
					result, report := run(t, cmd)
					if (result.Status == 0 && strings.Contains(result.Stdout, "served")) != allowed {
						t.Errorf("with %s allowed: %+v", host, result)
					}
					if d := report.Destinations; len(d) != 1 || d[0].Address != address || d[0].Allowed != allowed {
						t.Errorf("with %s allowed: destinations %+v", host, d)
					}
					if !allowed && !strings.Contains(result.Stderr, "--allow-host "+address) {
						t.Errorf("no hint in %q", result.Stderr)
					}
				}
			})
		}
	}
}

func TestOnlyTheListedLoopbackPortIsReached(t *testing.T) {
	testbed.Tool(t, "curl")
	listed, unlisted := serve(t, site), serve(t, site)
	for script, reaches := range map[string]bool{
		"curl -fsS " + listed:                 true,
		nodeFetch + "http://" + listed:        true,
		"curl -fsS " + unlisted:               false,
		"curl -fsS --noproxy '*' " + listed:   true,
		"curl -fsS --noproxy '*' " + unlisted: false,
	} {
		if control := testbed.Run(t, exec.Command("env", "no_proxy=*", "sh", "-c", script)); !strings.Contains(control.Stdout, "served") {
			t.Fatalf("unconfined %s: %+v", script, control)
		}
		result, _ := run(t, command(t, t.TempDir(), []string{"--allow-host", listed}, script))
		if strings.Contains(result.Stdout, "served") != reaches {
			t.Errorf("%s: %+v", script, result)
		}
	}
}

func TestGoReachesTheHostsLoopbackByADottedName(t *testing.T) {
	testbed.Tool(t, "go")
	listed := serve(t, site)
	script := "GOSUMDB=off GOPROXY=http://" + strings.Replace(listed, "127.0.0.1", "localhost.", 1) + " go list -m example.com/thing@v1.0.0-served"
	if result, _ := run(t, command(t, t.TempDir(), []string{"--allow-host", listed}, script)); !strings.Contains(result.Stdout, "served") {
		t.Errorf("%+v", result)
	}
}

func TestTheCommandsOwnServerStaysReachable(t *testing.T) {
	const script = `node -e '
		const server = require("http").createServer((_, response) => response.end("own ")).listen(0, "127.0.0.1", async () => {
			const url = "http://localhost:" + server.address().port;
			process.stdout.write(await (await fetch(url)).text());
			require("child_process").spawn("curl", ["-fsS", url], {stdio: "inherit"}).on("exit", process.exit);
		})'`
	testbed.Tool(t, "node")
	for _, host := range []string{"site.invalid", serve(t, site)} {
		result, report := run(t, command(t, t.TempDir(), []string{"--allow-host", host}, script))
		if result.Stdout != "own own " || len(report.Destinations) > 0 {
			t.Errorf("with %s allowed: %+v, %v", host, result, report.Destinations)
		}
	}
}

func TestNodeKeepsTheUsersOptions(t *testing.T) {
	testbed.Tool(t, "node")
	flags := []string{"--allow-host", "site.invalid", "--env", "NODE_OPTIONS=--title=mine"}
	if result, _ := run(t, command(t, t.TempDir(), flags, "node -p process.title")); result.Stdout != "mine\n" {
		t.Errorf("%+v", result)
	}
}

func TestPublish(t *testing.T) {
	testbed.Tool(t, "node")
	for _, inside := range []string{"127.0.0.1", "::1"} {
		taken, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		_, port, _ := net.SplitHostPort(taken.Addr().String())
		script := `exec node -e 'require("net").createServer(c => c.pipe(c)).listen(` + port + `, "` + inside + `", () => console.log("ready"))
			process.stdin.resume().on("end", process.exit)'`
		if result := testbed.Run(t, command(t, t.TempDir(), []string{"--publish", port}, script)); result.Status != 125 || !strings.Contains(result.Stderr, port) {
			t.Errorf("a port in use: %+v", result)
		}
		taken.Close()

		cmd := command(t, t.TempDir(), []string{"--publish", port}, script)
		stdin, _ := cmd.StdinPipe()
		stdout, _ := cmd.StdoutPipe()
		cmd.Stderr = os.Stderr
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		_, _ = bufio.NewReader(stdout).ReadString('\n')
		for range 3 {
			if got := echo(taken.Addr().String(), "ping"); got != "ping" {
				t.Errorf("server on %s: got %q", inside, got)
			}
		}
		stdin.Close()
		if err := cmd.Wait(); err != nil {
			t.Error(err)
		}
	}
}

func echo(address, message string) string {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err.Error()
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, message)
	_ = conn.(*net.TCPConn).CloseWrite()
	reply, _ := io.ReadAll(conn)
	return string(reply)
}
