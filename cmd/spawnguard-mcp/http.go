package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/spawnguard/spawnguard/mcp"
	"github.com/spawnguard/spawnguard/profiles"
)

const tokenVariable = "SPAWNGUARD_TOKEN"

type httpFlags struct {
	address, tokenFile, certFile, keyFile string
	options                               mcp.HTTPOptions
}

func (f *httpFlags) add(set *pflag.FlagSet) {
	set.StringVar(&f.address, "http", "", "serve streamable HTTP at `[HOST]:PORT` in place of stdio; with no HOST, on loopback")
	set.StringVar(&f.tokenFile, "token-file", "", "a `FILE` of bearer tokens, one a line (default: $"+tokenVariable+")")
	set.StringSliceVar(&f.options.Hosts, "http-host", nil, "`NAMES` by which clients may reach the server")
	set.StringSliceVar(&f.options.Origins, "http-origin", nil, "web `ORIGINS` that may call")
	set.StringVar(&f.certFile, "tls-cert", "", "a certificate chain `FILE` in PEM, to serve HTTPS")
	set.StringVar(&f.keyFile, "tls-key", "", "its key `FILE`")
	set.BoolVar(&f.options.PublicMetrics, "public-metrics", false, "serve /metrics without a token")
	set.DurationVar(&f.options.Grace, "grace", 25*time.Second, "how long calls may finish after SIGTERM")
}

func (f *httpFlags) checkUse(set *pflag.FlagSet) error {
	for _, name := range []string{"http", "token-file", "http-host", "http-origin", "tls-cert", "tls-key", "public-metrics", "grace"} {
		if set.Changed(name) && f.address == "" {
			return fmt.Errorf("--%s needs an address, such as --http :8080", name)
		}
	}
	if (f.certFile == "") != (f.keyFile == "") {
		return errors.New("--tls-cert and --tls-key go together")
	}
	return nil
}

// A sharedServer is ready to listen.
type sharedServer struct {
	address string
	tls     *tls.Config
	options mcp.HTTPOptions
}

// prepare reads the secrets, and has policy hide their files from commands.
func (f *httpFlags) prepare(policy *profiles.Policy) (*sharedServer, error) {
	shared := &sharedServer{address: f.address, options: f.options}
	if !strings.Contains(shared.address, ":") {
		shared.address = ":" + shared.address
	}
	if strings.HasPrefix(shared.address, ":") {
		shared.address = "127.0.0.1" + shared.address
	}
	var err error
	if shared.options.Tokens, err = f.readTokens(); err != nil {
		return nil, err
	}
	if f.certFile != "" {
		certificate, err := tls.LoadX509KeyPair(f.certFile, f.keyFile)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		shared.tls = &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	}
	for _, secret := range []string{f.tokenFile, f.keyFile} {
		// A pipe, as from <(...), has nothing left to hide.
		if info, err := os.Stat(secret); err != nil || !info.Mode().IsRegular() {
			continue
		}
		path, err := filepath.Abs(secret)
		if err != nil {
			return nil, err
		}
		policy.Hidden = append(policy.Hidden, path)
	}
	return shared, shared.options.Check()
}

func (f *httpFlags) readTokens() ([]string, error) {
	text := os.Getenv(tokenVariable)
	if err := os.Unsetenv(tokenVariable); err != nil { // so that no policy can pass it on
		return nil, err
	}
	if f.tokenFile != "" {
		const most = 1 << 20
		file, err := os.Open(f.tokenFile)
		if err != nil {
			return nil, fmt.Errorf("--token-file: %w", err)
		}
		defer func() { _ = file.Close() }()
		content, err := io.ReadAll(io.LimitReader(file, most+1))
		if err != nil {
			return nil, fmt.Errorf("--token-file: %w", err)
		} else if len(content) > most {
			return nil, fmt.Errorf("--token-file: %s is larger than 1 MiB", f.tokenFile)
		}
		text = strings.TrimPrefix(string(content), "\ufeff")
	}
	var tokens []string
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
			tokens = append(tokens, line)
		}
	}
	if len(tokens) == 0 {
		return nil, errors.New("--http needs a bearer token: put one in a file named with --token-file, or in " + tokenVariable)
	}
	return tokens, nil
}

func (s *sharedServer) serve(ctx context.Context, server *mcp.Server) error {
	listener, err := net.Listen("tcp", s.address)
	if err != nil {
		return fmt.Errorf("--http: %w", err)
	}
	scheme := "http"
	if s.tls != nil {
		scheme, listener = "https", tls.NewListener(listener, s.tls)
	} else if address, ok := listener.Addr().(*net.TCPAddr); ok && !address.IP.IsLoopback() {
		say("tokens cross the network in the clear; give --tls-cert and --tls-key, unless a proxy in front ends TLS")
	}
	say(fmt.Sprintf("listening on %s://%s/mcp", scheme, listener.Addr()))
	return server.Serve(ctx, listener, s.options)
}
