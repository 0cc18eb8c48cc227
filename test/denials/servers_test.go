package denials_test

import (
	"crypto/ed25519"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// withServers gives the host variables, and servers on sockets in @/run and on
// the ports %web, %database and %ssh.
func (h host) withServers() host {
	if err := os.Mkdir(h.expand("@/run"), 0o755); err != nil {
		h.t.Fatal(err)
	}
	onPort := func(name string) net.Listener {
		listener := h.listen("tcp", "127.0.0.1:0")
		h.ports = append(h.ports, name, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
		return listener
	}
	go serveHTTP(onPort("%web"), h.expand("@/www"))
	go serveEach(onPort("%database"), speakPostgres)
	go serveEach(onPort("%ssh"), speakSSH)
	go serveHTTP(h.listen("unix", "@/run/http"), "")
	go serveEach(h.listen("unix", "@/run/.s.PGSQL.5432"), speakPostgres)
	go serveEach(h.listen("unix", "@/run/agent"), func(conn net.Conn) { _ = agent.ServeAgent(agent.NewKeyring(), conn) })
	h.env = append(h.env, h.expand("SSH_AUTH_SOCK=@/run/agent"), "DEPLOY_TARGET=test", "PATH="+systemFirst())
	return h
}

// systemFirst passes over version managers, which need the real home.
func systemFirst() string { return "/usr/bin:" + os.Getenv("PATH") }

func (h host) listen(network, address string) net.Listener {
	listener, err := net.Listen(network, h.expand(address))
	if err != nil {
		h.t.Fatal(err)
	}
	h.t.Cleanup(func() { listener.Close() })
	return listener
}

// serveHTTP serves the files in dir, and for all else has the answer of a Docker
// engine with no containers.
func serveHTTP(listener net.Listener, dir string) {
	_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if name, isFile := strings.CutPrefix(r.URL.Path, "/files"); isFile {
			http.ServeFile(w, r, dir+name)
		} else {
			_, _ = io.WriteString(w, "[]")
		}
	}))
}

// speakSSH lets anyone in, and says of every command that it succeeded.
func speakSSH(conn net.Conn) {
	signer, _ := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(signer)
	_, sessions, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for offer := range sessions {
		session, requests, _ := offer.Accept()
		for request := range requests {
			if _ = request.Reply(true, nil); request.Type == "exec" {
				_, _ = session.SendRequest("exit-status", false, make([]byte, 4))
				session.Close()
			}
		}
	}
}

func serveEach(listener net.Listener, speak func(net.Conn)) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			speak(conn)
		}()
	}
}

// speakPostgres lets anyone in, and takes every query for an empty one.
func speakPostgres(conn net.Conn) {
	const (
		accepted, empty, ready = "R\x00\x00\x00\x08\x00\x00\x00\x00", "I\x00\x00\x00\x04", "Z\x00\x00\x00\x05I"
		encryptionRequestSize  = 8
	)
	skip := func() (size uint32) {
		if binary.Read(conn, binary.BigEndian, &size) == nil {
			_, _ = io.CopyN(io.Discard, conn, int64(size)-4)
		}
		return size
	}
	for skip() == encryptionRequestSize {
		_, _ = io.WriteString(conn, "N")
	}
	_, _ = io.WriteString(conn, accepted+ready)
	for kind := []byte{0}; ; {
		if _, err := conn.Read(kind); err != nil || kind[0] != 'Q' {
			return
		}
		skip()
		_, _ = io.WriteString(conn, empty+ready)
	}
}
