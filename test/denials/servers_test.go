package denials_test

import (
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"os"
)

// withServers gives the host a database and a web server on sockets in @/run,
// and a variable.
func (h host) withServers() host {
	if err := os.Mkdir(h.expand("@/run"), 0o755); err != nil {
		h.t.Fatal(err)
	}
	go serveHTTP(h.listen("unix", "@/run/http"))
	go serveEach(h.listen("unix", "@/run/.s.PGSQL.5432"), speakPostgres)
	h.env = append(h.env, "DEPLOY_TARGET=test", "PATH="+systemFirst())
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

// serveHTTP has the answer of a Docker engine with no containers.
func serveHTTP(listener net.Listener) {
	_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "[]") }))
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
