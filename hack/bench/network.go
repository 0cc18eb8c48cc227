package main

import (
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	transferBytes = 1 << 30
	blockBytes    = 128 << 10
)

// actAsClient prints the milliseconds that a transfer takes, or the median request.
func actAsClient(server string) {
	if strings.HasPrefix(server, "https://") {
		request := must(http.NewRequest(http.MethodGet, server, nil))
		request.Header.Set("Authorization", "Bearer "+os.Getenv("KEY"))
		fmt.Print(interleave(200, time.Millisecond, func() {
			reply, err := http.DefaultClient.Do(request)
			check(err)
			must(io.Copy(io.Discard, reply.Body))
			check(reply.Body.Close())
		})[0].median())
		return
	}
	address, sends := strings.CutPrefix(server, "to:")
	start, conn := time.Now(), must(net.Dial("tcp", address))
	transfer(conn, sends)
	_, _ = conn.Read(make([]byte, 1)) // until the server closes
	fmt.Print(time.Since(start).Seconds() * 1000)
}

func transfer(conn net.Conn, sends bool) {
	move := conn.Read
	if sends {
		move = conn.Write
	}
	for block, left := make([]byte, blockBytes), transferBytes; left > 0; {
		left -= must(move(block))
	}
}

// bulk times a transfer that a confined client sends or receives.
func (b *bench) bulk(what string, clientSends bool) result {
	server := must(net.Listen("tcp", "127.0.0.1:0"))
	defer server.Close()
	go func() {
		for conn, err := server.Accept(); err == nil; conn, err = server.Accept() {
			transfer(conn, !clientSends)
			check(conn.Close())
		}
	}()
	address, prefix := server.Addr().String(), ""
	if clientSends {
		prefix = "to:"
	}
	diverted, direct := b.asClient(prefix+address, "--allow-host", address)
	return result{what, "unconfined", diverted, direct, "ms", "1.5×"}
}

// asClient returns the medians of what this program prints as a client, confined and not.
func (b *bench) asClient(server string, flags ...string) (confined, direct float64) {
	client := []string{b.bin + "/bench", "-client", server}
	var samples [2]sample
	for range *rounds/50 + 1 {
		for i, args := range [][]string{slices.Concat([]string{b.bin + "/spawnguard", "run"}, flags, []string{"--"}, client), client} {
			samples[i] = append(samples[i], must(strconv.ParseFloat(string(must(exec.Command(args[0], args[1:]...).Output())), 64)))
			slices.Sort(samples[i])
		}
	}
	return samples[0].median(), samples[1].median()
}

func (b *bench) network() []result {
	site := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { must(w.Write(make([]byte, 4096))) }))
	site.EnableHTTP2 = true
	site.StartTLS()
	defer site.Close()
	check(os.WriteFile(b.temp+"/site.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: site.Certificate().Raw}), 0o644))
	check(os.Setenv("SSL_CERT_FILE", b.temp+"/site.pem"))
	check(os.Setenv("KEY", strings.Repeat("made-up-key-", 9)))
	credential := "KEY=" + site.Listener.Addr().String()
	intercepted, plain := b.asClient(site.URL, "--credential", credential)

	launch := func(flags ...string) func() {
		return program(slices.Concat([]string{b.bin + "/spawnguard", "run"}, flags, []string{"--", trivial})...)
	}
	s := interleave(*rounds/5+1, settle, launch(), launch("--allow-host", "example.invalid"), launch("--credential", credential))
	return []result{
		b.bulk("1 GiB from an allowed port", false),
		b.bulk("1 GiB to an allowed port", true),
		{"a request with a credential, on a kept connection", "unconfined", intercepted, plain, "ms", "1 ms more"},
		{"`run --allow-host`", "`run`", s[1].median(), s[0].median(), "ms", ""},
		{"`run --credential`", "`run`", s[2].median(), s[0].median(), "ms", ""},
	}
}
