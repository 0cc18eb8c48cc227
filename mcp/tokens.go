package mcp

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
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

// namedLine is NAME: [TOKEN] [# COMMENT]. The colon tells a name whose token was taken
// away from a token, which may hold spaces.
var namedLine = regexp.MustCompile(`^([^#]+?):(?:\s+(.*?))??(?:\s+#.*)?$`)

// readTokens takes any line that has no name for a token as a whole.
func readTokens(lines []string) (map[digest]*identity, error) {
	known := map[digest]*identity{}
	for i, line := range lines {
		sum := sha256.Sum256([]byte(line))
		token, who := line, identity{user: fmt.Sprintf("token-%x", sum[:8]), label: fmt.Sprint("token ", i+1)}
		if parts := namedLine.FindStringSubmatch(line); parts != nil {
			token, who = parts[2], identity{user: parts[1]}
			if token == "" {
				continue
			} else if len(strings.Fields(token)) > 1 {
				return nil, fmt.Errorf("token %d: after a name, a token is one word; a comment starts with #", i+1)
			}
		}
		if len(token) < minTokenBytes {
			return nil, fmt.Errorf("token %d: a bearer token must have at least %d characters; make one with: openssl rand -hex 32", i+1, minTokenBytes)
		}
		// A client may have been given the whole of a line that looks named.
		for _, sum := range []digest{sum, sha256.Sum256([]byte(token))} {
			if earlier := known[sum]; earlier != nil && earlier.user != who.user {
				return nil, errors.New(earlier.user + " and " + who.user + " have the same token; give each their own")
			}
			known[sum] = new(who)
		}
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
	s.tokens.mu.Lock()
	defer s.tokens.mu.Unlock()
	known, err := readTokens(tokens)
	if err != nil {
		return err
	}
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
