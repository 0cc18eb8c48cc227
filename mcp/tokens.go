package mcp

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync"
)

const minTokenBytes = 16

// An identity is who has sent a request.
type identity struct {
	user   string
	groups []string
	// label is set for a token without a name, which goes by its place in the list.
	label string
	// valid ends when the token is revoked, and with it the calls and jobs that it began.
	valid  context.Context
	revoke context.CancelFunc
}

// digests are looked up, not tokens, so that timing tells nothing of one.
type digest = [sha256.Size]byte

// readTokens takes lines of the forms TOKEN and NAME TOKEN. Three or more words are
// one token, a phrase, unless the last is long enough alone.
func readTokens(lines []string) (map[digest]*identity, error) {
	known := map[digest]*identity{}
	for i, token := range lines {
		who := &identity{}
		if fields := strings.Fields(token); len(fields) == 2 || len(fields) > 2 && len(fields[len(fields)-1]) >= minTokenBytes {
			who.user, token = strings.TrimSuffix(strings.Join(fields[:len(fields)-1], " "), ":"), fields[len(fields)-1]
		}
		if len(token) < minTokenBytes {
			return nil, fmt.Errorf("token %d: a bearer token must have at least %d characters; make one with: openssl rand -hex 32", i+1, minTokenBytes)
		}
		sum := sha256.Sum256([]byte(token))
		if who.user == "" {
			who.user, who.label = fmt.Sprintf("token-%x", sum[:8]), fmt.Sprint("token ", i+1)
		}
		if earlier := known[sum]; earlier != nil && earlier.user != who.user {
			return nil, errors.New(earlier.user + " and " + who.user + " have the same token; give each their own")
		}
		known[sum] = who
	}
	return known, nil
}

// A tokenTable has the static tokens that are in force.
type tokenTable struct {
	mu    sync.RWMutex
	known map[digest]*identity
}

func (t *tokenTable) find(token string) *identity {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.known[sha256.Sum256([]byte(token))]
}

// SetTokens replaces [HTTPOptions.Tokens] while the server runs. A token that is
// left out is refused from then on, and its running calls and jobs are ended.
func (s *Server) SetTokens(tokens []string) error {
	known, err := readTokens(tokens)
	if err != nil {
		return err
	}
	s.tokens.mu.Lock()
	defer s.tokens.mu.Unlock()
	for sum, who := range known {
		if before := s.tokens.known[sum]; before != nil {
			who.valid, who.revoke = before.valid, before.revoke
		} else {
			who.valid, who.revoke = context.WithCancel(context.Background())
		}
	}
	for sum, before := range s.tokens.known {
		if known[sum] == nil {
			before.revoke()
		}
	}
	s.tokens.known = known
	return nil
}
