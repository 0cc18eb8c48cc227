package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/mcp"
)

const tokenVariable, stateVariable = "SPAWNGUARD_TOKEN", "SPAWNGUARD_STATE"

type httpFlags struct {
	address, tokenFile, certFile, keyFile string
	options                               mcp.HTTPOptions
	own                                   pflag.FlagSet
}

func (f *httpFlags) add(all *pflag.FlagSet) {
	set := &f.own
	defer all.AddFlagSet(set)
	set.StringVar(&f.address, "http", "", "serve streamable HTTP at `[HOST]:PORT` in place of stdio; with no HOST, on loopback")
	set.StringVar(&f.tokenFile, "token-file", "", "a `FILE` of bearer tokens, one a line, as TOKEN or NAME: TOKEN (default: $"+tokenVariable+")")
	set.StringVar(&f.options.OIDC.Issuer, "oidc-issuer", "", "accept the access tokens of the OpenID Connect provider at `URL`")
	set.StringVar(&f.options.OIDC.Audience, "oidc-audience", "", "the `AUD` that they must be meant for; best the server's URL")
	set.StringSliceVar(&f.options.OIDC.Scopes, "oidc-scope", nil, "`SCOPES` that they must have")
	set.StringVar(&f.options.OIDC.UserClaim, "oidc-user-claim", "sub", "the `CLAIM` that names the user")
	set.StringVar(&f.options.OIDC.GroupsClaim, "oidc-groups-claim", "groups", "the `CLAIM` that lists the user's groups")
	set.StringVar(&f.options.State, "state", "", "act as one with other replicas, through Redis or Valkey at `URL` (default: $"+stateVariable+")")
	set.StringSliceVar(&f.options.Hosts, "http-host", nil, "`NAMES` by which clients may reach the server")
	set.StringSliceVar(&f.options.Origins, "http-origin", nil, "web `ORIGINS` that may call")
	set.StringVar(&f.certFile, "tls-cert", "", "a certificate chain `FILE` in PEM, to serve HTTPS")
	set.StringVar(&f.keyFile, "tls-key", "", "its key `FILE`")
	set.BoolVar(&f.options.PublicMetrics, "public-metrics", false, "serve /metrics without a token")
	set.DurationVar(&f.options.Grace, "grace", 25*time.Second, "how long calls may finish after SIGTERM")
}

func (f *httpFlags) checkUse(set *pflag.FlagSet) (err error) {
	set.Visit(func(flag *pflag.Flag) {
		if f.own.Lookup(flag.Name) != nil && f.address == "" {
			err = fmt.Errorf("--%s needs an address, such as --http :8080", flag.Name)
		} else if oidc := f.options.OIDC; strings.HasPrefix(flag.Name, "oidc-") && (oidc.Issuer == "" || oidc.Audience == "") {
			err = errors.New("--oidc-issuer and --oidc-audience go together, and the other --oidc flags need them")
		}
	})
	if err != nil {
		return err
	}
	if (f.certFile == "") != (f.keyFile == "") {
		return errors.New("--tls-cert and --tls-key go together")
	}
	return nil
}

// A sharedServer is ready to listen.
type sharedServer struct {
	address     string
	options     mcp.HTTPOptions
	certificate atomic.Pointer[tls.Certificate]
	// hasTokenFile says that the tokens can be read again, as from a pipe they cannot.
	hasTokenFile bool
	hasTokens    bool
}

// prepare reads the secrets.
func (f *httpFlags) prepare() (*sharedServer, error) {
	shared := &sharedServer{address: f.address, options: f.options, hasTokenFile: isRegular(f.tokenFile)}
	if !strings.Contains(shared.address, ":") {
		shared.address = ":" + shared.address
	}
	if strings.HasPrefix(shared.address, ":") {
		shared.address = "127.0.0.1" + shared.address
	}
	text := takeVariable(tokenVariable)
	if shared.options.State = cmp.Or(f.options.State, takeVariable(stateVariable)); f.tokenFile != "" {
		var err error
		if text, err = f.tokenText(); err != nil {
			return nil, err
		}
	}
	shared.options.Tokens = tokenLines(text)
	if shared.hasTokens = len(shared.options.Tokens) > 0; !shared.hasTokens && f.options.OIDC.Issuer == "" {
		return nil, errors.New("--http needs a bearer token: put one in a file named with --token-file, or in " + tokenVariable + "; or use --oidc-issuer")
	}
	if f.certFile != "" {
		if err := f.readCertificate(shared); err != nil {
			return nil, err
		}
	}
	return shared, shared.options.Check()
}

// takeVariable removes a secret from the environment, so that no policy can pass it on.
func takeVariable(name string) string {
	defer func() { _ = os.Unsetenv(name) }()
	return os.Getenv(name)
}

func (f *httpFlags) readCertificate(shared *sharedServer) error {
	certificate, err := tls.LoadX509KeyPair(f.certFile, f.keyFile)
	if err != nil {
		return fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	shared.certificate.Store(&certificate)
	return nil
}

func (f *httpFlags) tokenText() (string, error) {
	const most = 1 << 20
	content, err := hostpath.ReadAtMost(f.tokenFile, most+1)
	if err != nil {
		return "", fmt.Errorf("--token-file: %w", err)
	} else if len(content) > most {
		return "", fmt.Errorf("--token-file: %s is larger than 1 MiB", f.tokenFile)
	} else if bytes.IndexByte(content, 0) >= 0 {
		return "", fmt.Errorf("--token-file: %s is not UTF-8 text", f.tokenFile)
	}
	return strings.TrimPrefix(string(content), "\ufeff"), nil
}

func tokenLines(text string) (tokens []string) {
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
			tokens = append(tokens, line)
			if words := strings.Fields(line); len(words) > 1 && !slices.ContainsFunc(words, func(word string) bool { return strings.HasSuffix(word, ":") }) {
				say(fmt.Sprintf("token %d has spaces, and is the whole of its line; to name a user, write NAME: TOKEN", len(tokens)))
			}
		}
	}
	return tokens
}

func (s *sharedServer) serve(ctx context.Context, server *mcp.Server, ready func()) error {
	listener, err := net.Listen("tcp", s.address)
	if err != nil {
		return fmt.Errorf("--http: %w", err)
	}
	scheme := "http"
	if s.certificate.Load() != nil {
		current := func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.certificate.Load(), nil }
		scheme, listener = "https", tls.NewListener(listener, &tls.Config{GetCertificate: current, MinVersion: tls.VersionTLS12})
	} else if address, ok := listener.Addr().(*net.TCPAddr); ok && !address.IP.IsLoopback() {
		say("tokens cross the network in the clear; give --tls-cert and --tls-key, unless a proxy in front ends TLS")
	}
	s.options.Ready = func() {
		say(fmt.Sprintf("listening on %s://%s/mcp", scheme, listener.Addr()))
		ready()
	}
	return server.Serve(ctx, listener, s.options)
}
