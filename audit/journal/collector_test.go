package journal

import (
	"bufio"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func listen(t *testing.T, network, address string) net.Listener {
	listener, err := net.Listen(network, address)
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func accept(t *testing.T, listener net.Listener) net.Conn {
	conn, err := listener.Accept()
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	return conn
}

type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestCollectorGetsTheJournalsLines(t *testing.T) {
	dir, listener := t.TempDir(), listen(t, "tcp", "127.0.0.1:0")
	j := open(t, dir, Options{Collector: "tcp://" + listener.Addr().String()})
	appendCalls(t, j, 50)
	conn := accept(t, listener)
	must(t, j.Close())
	if got, err := io.ReadAll(conn); err != nil || string(got) != readActive(t, dir) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestRecordsWaitForACollectorThatIsDown(t *testing.T) {
	socket, logged := filepath.Join(t.TempDir(), "s"), make(logLines, 10)
	j := open(t, t.TempDir(), Options{Collector: "unix://" + socket, Log: log.New(logged, "", 0)})
	for range 2 {
		for range maxQueuedLines/2 + 7 {
			add(t, j, refusal("flood"))
		}
		add(t, j, call("real"))
		if line := <-logged; !strings.Contains(line, "cannot be reached") {
			t.Errorf("logged %q", line)
		}
		listener := listen(t, "unix", socket)
		conn := accept(t, listener)
		lines := bufio.NewScanner(conn)
		for range maxQueuedLines/2 + 1 {
			lines.Scan()
		}
		if line := <-logged; !strings.Contains(lines.Text(), `"real"`) || !strings.Contains(line, "missed 7 records") {
			t.Errorf("the last line is %q, and %q was logged", lines.Text(), line)
		}
		_, _ = listener.Close(), conn.Close()
	}
}

func TestBadCollectorIsRefused(t *testing.T) {
	for _, address := range []string{"127.0.0.1:9", "tcp://127.0.0.1", "tls://127.0.0.1:99999", "unix://", "udp://127.0.0.1:9"} {
		if _, err := Open(t.TempDir(), Options{Collector: address}); err == nil || !strings.Contains(err.Error(), "a collector is") {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestCollectorOverTLSMustBeTrusted(t *testing.T) {
	server := httptest.NewTLSServer(nil) // for its certificate, which names 127.0.0.1 and not localhost
	server.Close()
	authority := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	t.Setenv("SSL_CERT_FILE", authority)
	for host, trusted := range map[string]bool{"127.0.0.1": true, "localhost": false} {
		dir, listener := t.TempDir(), tls.NewListener(listen(t, "tcp", "127.0.0.1:0"), server.TLS)
		address := fmt.Sprintf("tls://%s:%d", host, listener.Addr().(*net.TCPAddr).Port)
		appendCalls(t, open(t, dir, Options{Collector: address, Log: log.New(io.Discard, "", 0)}), 1)
		if got, err := bufio.NewReader(accept(t, listener)).ReadString('\n'); (got == readActive(t, dir)) != trusted {
			t.Errorf("%s got %q, %v", address, got, err)
		}
	}
}
