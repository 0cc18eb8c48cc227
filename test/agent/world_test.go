package agent

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// The tests have a network of their own, so that no agent can reach a real server.
// It has an address that counts as public, and one that does not.
const (
	public, private = "203.0.113.7", "10.1.2.3"
	hostsFile       = "127.0.0.1 localhost\n::1 localhost\n" + private + " intranet.test\n" +
		public + " api.test other.test git.test a.wild.test\n"
	stageVariable = "SPAWNGUARD_TEST_WORLD"
)

// queries are what reached the world's name server, which answers none.
var queries struct {
	sync.Mutex
	text strings.Builder
}

func TestMain(m *testing.M) {
	switch os.Getenv(stageVariable) {
	case "":
		os.Exit(enterWorld())
	case "entered":
		furnishWorld()
	}
	server := must(net.ListenPacket("udp", "127.0.0.9:53"))
	go func() {
		for query := make([]byte, 1500); ; {
			n, client, _ := server.ReadFrom(query)
			queries.Lock()
			queries.text.Write(query[:n])
			queries.Unlock()
			query[2], query[3] = 0x81, 0x83 // no such name
			_, _ = server.WriteTo(query[:n], client)
		}
	}()
	testbed.Main(m, "spawnguard", "spawnguard-mcp")
}

func enterWorld() int {
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), stageVariable+"=entered"), os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS, Pdeathsig: unix.SIGKILL}
	if uid, gid := os.Geteuid(), os.Getegid(); uid != 0 {
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		cmd.SysProcAttr.AmbientCaps = []uintptr{unix.CAP_NET_ADMIN, unix.CAP_SYS_ADMIN}
	}
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		log.Fatal(err)
	}
	return cmd.ProcessState.ExitCode()
}

// furnishWorld starts the tests again, with the user's own capabilities.
func furnishWorld() {
	runtime.LockOSThread()
	socket := must(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0))
	request := must(unix.NewIfreq("lo"))
	request.SetUint16(unix.IFF_UP)
	must(0, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request))
	for i, address := range []string{public, private} {
		request = must(unix.NewIfreq(fmt.Sprint("lo:", i)))
		must(0, request.SetInet4Addr(netip.MustParseAddr(address).AsSlice()))
		must(0, unix.IoctlIfreq(socket, unix.SIOCSIFADDR, request))
	}
	must(0, os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0))

	must(0, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	// On a tmpfs that is then unmounted, as nothing can be mounted on a deleted file.
	dir := must(os.MkdirTemp("", "world"))
	must(0, unix.Mount("tmpfs", dir, "tmpfs", 0, ""))
	for name, text := range map[string]string{"/hosts": hostsFile, "/resolv.conf": "nameserver 127.0.0.9\n"} {
		must(0, os.WriteFile(dir+name, []byte(text), 0o644))
		must(0, unix.Mount(dir+name, "/etc"+name, "", unix.MS_BIND, ""))
	}
	must(0, errors.Join(unix.Unmount(dir, 0), os.Remove(dir)))
	must(0, unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0))
	must(0, os.Setenv(stageVariable, "furnished"))
	log.Fatal(unix.Exec("/proc/self/exe", os.Args, os.Environ()))
}

func (u user) listen(address string) (listener net.Listener, port string) {
	listener = must(net.Listen("tcp", net.JoinHostPort(address, "0")))
	u.Cleanup(func() { listener.Close() })
	return listener, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// serve returns the port of a web server, which speaks TLS if given a certificate.
func (u user) serve(address string, certificate *tls.Certificate, handler http.HandlerFunc) string {
	listener, port := u.listen(address)
	server := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0), Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	u.Cleanup(func() { server.Close() })
	if certificate == nil {
		go func() { _ = server.Serve(listener) }()
	} else {
		server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{*certificate}}
		go func() { _ = server.ServeTLS(listener, "", "") }()
	}
	return port
}

// greeter returns the port of a server that speaks first, as ssh's does.
func (u user) greeter(address, greeting string) string {
	listener, port := u.listen(address)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.WriteString(conn, greeting)
				_, _ = conn.Read(make([]byte, 4096))
			}()
		}
	}()
	return port
}

// newCertificate returns one for the world's names, and its issuer as PEM.
func newCertificate() (*tls.Certificate, string) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	issuer := &x509.Certificate{
		Subject: pkix.Name{CommonName: "a company " + rand.Text()}, NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	issuer = must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, issuer, issuer, key.Public(), key))))
	leaf := &x509.Certificate{
		Subject: pkix.Name{CommonName: "a server"}, NotAfter: issuer.NotAfter,
		DNSNames: []string{"api.test", "other.test", "*.wild.test", "localhost"}, IPAddresses: []net.IP{net.ParseIP("127.0.0.1")},
	}
	signed := must(x509.CreateCertificate(rand.Reader, leaf, issuer, key.Public(), key))
	return &tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: key}, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Raw}))
}

// trusting returns the user with an authority of their company's, and its certificate.
func (u user) trusting() (user, *tls.Certificate) {
	certificate, issuer := newCertificate()
	testbed.WriteFile(u, u.home+"/company.pem", issuer, 0o644)
	return u.with("SSL_CERT_FILE=" + u.home + "/company.pem"), certificate
}
