package mcp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/mark3labs/mcp-go/server"
	"github.com/spawnguard/spawnguard/internal/printable"
)

const metadataPath = "/.well-known/oauth-protected-resource"

// OIDC makes a server an OAuth resource server, which accepts the access tokens of
// an OpenID Connect provider. They must be signed JWTs.
type OIDC struct {
	// Issuer is the provider's URL, and Audience what a token must be meant for.
	Issuer, Audience string
	// Scopes must all be granted to a token.
	Scopes []string
	// UserClaim and GroupsClaim default to sub and groups.
	UserClaim, GroupsClaim string
}

func (o OIDC) check() error {
	issuer, err := url.Parse(o.Issuer)
	switch {
	case o.Issuer == "" && o.Audience == "":
		return nil
	case o.Issuer == "" || o.Audience == "":
		return errors.New("an OIDC issuer and an audience go together")
	case err != nil || issuer.Host == "" || issuer.Scheme != "https" && (issuer.Scheme != "http" || !isLoopback(issuer.Hostname())):
		return fmt.Errorf("the OIDC issuer %q must be an https URL, unless it is on loopback", o.Issuer)
	}
	return nil
}

// A provider vouches for users.
type provider struct {
	OIDC
	newVerifier func() *oidc.IDTokenVerifier

	mu       sync.Mutex
	verifier *oidc.IDTokenVerifier
	made     time.Time
}

// keysLast bounds how long a key is trusted that the provider has withdrawn. A verifier
// fetches the keys again only for a token that none of them has signed.
const keysLast = 10 * time.Minute

func (p *provider) currentVerifier() *oidc.IDTokenVerifier {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.made) > keysLast {
		p.verifier, p.made = p.newVerifier(), time.Now()
	}
	return p.verifier
}

// A keyFetcher keeps strangers' tokens from making a request each to the provider, and
// gives its last answer while the provider is down.
type keyFetcher struct {
	mu    sync.Mutex
	keys  []byte
	asked time.Time
}

func (f *keyFetcher) RoundTrip(r *http.Request) (*http.Response, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.asked) > time.Second {
		if reply, err := http.DefaultClient.Do(r); err == nil {
			if keys, err := io.ReadAll(io.LimitReader(reply.Body, 1<<20)); err == nil && reply.StatusCode == http.StatusOK {
				f.keys = keys
			}
			_ = reply.Body.Close()
		}
		f.asked = time.Now()
	}
	if f.keys == nil {
		return nil, errors.New("the provider gave no keys")
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(f.keys))}, nil
}

func (o OIDC) discover(ctx context.Context) (*provider, error) {
	found, err := oidc.NewProvider(oidc.ClientContext(ctx, &http.Client{Timeout: 10 * time.Second}), o.Issuer)
	if err != nil {
		return nil, fmt.Errorf("the OIDC issuer %s: %s", o.Issuer, printable.Clip(err.Error()))
	}
	fetching := oidc.ClientContext(context.WithoutCancel(ctx), &http.Client{Timeout: 10 * time.Second, Transport: new(keyFetcher)})
	return &provider{OIDC: o, newVerifier: func() *oidc.IDTokenVerifier {
		return found.VerifierContext(fetching, &oidc.Config{ClientID: o.Audience})
	}}, nil
}

var errScope = errors.New("the token lacks a scope")

func (p *provider) identify(ctx context.Context, token string) (*identity, error) {
	verified, err := p.currentVerifier().Verify(ctx, token)
	if err != nil {
		return nil, err
	}
	var claims map[string]json.RawMessage
	if err := verified.Claims(&claims); err != nil {
		return nil, err
	}
	who, userClaim := &identity{valid: context.Background(), groups: texts(claims[cmp.Or(p.GroupsClaim, "groups")])}, cmp.Or(p.UserClaim, "sub")
	if json.Unmarshal(claims[userClaim], &who.user) != nil || who.user == "" {
		return nil, fmt.Errorf("the token has no %s claim", userClaim)
	}
	if userClaim == "email" && strings.Contains(string(claims["email_verified"]), "false") {
		return nil, errors.New("the token's email address is not verified")
	}
	granted := strings.Fields(strings.Join(slices.Concat(texts(claims["scope"]), texts(claims["scp"])), " "))
	if slices.ContainsFunc(p.Scopes, func(scope string) bool { return !slices.Contains(granted, scope) }) {
		return nil, errScope
	}
	return who, nil
}

// texts reads a claim that is a string or a list of them.
func texts(claim json.RawMessage) (list []string) {
	var single string
	if json.Unmarshal(claim, &single) == nil && single != "" {
		return []string{single}
	} else if json.Unmarshal(claim, &list) != nil {
		return nil
	}
	return list
}

// publicURL is the audience, if that is the server's URL as MCP recommends, or nil.
func (o OIDC) publicURL() *url.URL {
	if u, err := url.Parse(o.Audience); err == nil && (u.Scheme == "https" || u.Scheme == "http") && u.Host != "" {
		return u
	}
	return nil
}

// resource is the URL by which clients know the server.
func (p *provider) resource(r *http.Request) *url.URL {
	if u := p.publicURL(); u != nil {
		return u
	}
	u := &url.URL{Scheme: "http", Host: r.Host, Path: "/mcp"}
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		u.Scheme = "https"
	}
	return u
}

func (p *provider) serveMetadata(w http.ResponseWriter, r *http.Request) {
	server.NewProtectedResourceMetadataHandler(server.ProtectedResourceMetadataConfig{
		Resource: p.resource(r).String(), AuthorizationServers: []string{p.Issuer}, ScopesSupported: p.Scopes,
		BearerMethodsSupported: []string{"header"}, ResourceName: "spawnguard",
	}).ServeHTTP(w, r)
}

// challenge has the parameters that tell a client where to get a token.
func (p *provider) challenge(r *http.Request) []string {
	resource := p.resource(r)
	parameters := []string{fmt.Sprintf("resource_metadata=%q", resource.Scheme+"://"+resource.Host+metadataPath+strings.TrimSuffix(resource.EscapedPath(), "/"))}
	if len(p.Scopes) > 0 {
		parameters = append(parameters, fmt.Sprintf("scope=%q", strings.Join(p.Scopes, " ")))
	}
	return parameters
}
