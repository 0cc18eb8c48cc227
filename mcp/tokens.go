package mcp

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/mail"
	"slices"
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

// readTokens takes lines of the forms TOKEN and NAME TOKEN [# COMMENT]. Any line is a
// token as a whole too, as a token may hold spaces. A name whose token is missing or
// commented out is passed over, where it can be told from a token.
func readTokens(lines []string, isName func(string) bool) (map[digest]*identity, error) {
	known := map[digest]*identity{}
	for i, line := range lines {
		who, tokens := &identity{}, []string{line}
		words := strings.Fields(line)
		if comment := slices.IndexFunc(words, func(word string) bool { return word[0] == '#' }); comment > 0 {
			words = words[:comment]
		}
		switch last := len(words) - 1; {
		case last > 0 && len(words[last]) >= minTokenBytes:
			who.user, tokens = strings.TrimSuffix(strings.Join(words[:last], " "), ":"), append(tokens, words[last])
		case last == 0 && (isAddress(words[0]) || isName(strings.TrimSuffix(words[0], ":"))):
			continue
		case len(line) < minTokenBytes || last > 0 && (isAddress(words[0]) || isName(words[0])):
			return nil, fmt.Errorf("token %d: a bearer token must have at least %d characters; make one with: openssl rand -hex 32", i+1, minTokenBytes)
		default:
			sum := sha256.Sum256([]byte(line))
			who.user, who.label = fmt.Sprintf("token-%x", sum[:8]), fmt.Sprint("token ", i+1)
		}
		for _, token := range tokens {
			sum := sha256.Sum256([]byte(token))
			if earlier := known[sum]; earlier != nil && earlier.user != who.user {
				return nil, errors.New(earlier.user + " and " + who.user + " have the same token; give each their own")
			}
			known[sum] = new(*who)
		}
	}
	return known, nil
}

func isAddress(word string) bool {
	address, err := mail.ParseAddress(strings.TrimSuffix(word, ":"))
	return err == nil && strings.Contains(address.Address[strings.LastIndex(address.Address, "@"):], ".")
}

// A tokenTable has the static tokens that are in force.
type tokenTable struct {
	mu    sync.RWMutex
	known map[digest]*identity
	// names are those that have had a token.
	names map[string]bool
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
	known, err := readTokens(tokens, func(word string) bool { return s.tokens.names[word] })
	if err != nil {
		return err
	}
	if s.tokens.names == nil {
		s.tokens.names = map[string]bool{}
	}
	for sum, who := range known {
		s.tokens.names[who.user] = true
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
