package proxy

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode"
)

// A Credential is a secret for the variable Name, which only Host gets to see.
type Credential struct{ Name, Value, Host string }

const (
	// placeholderEnd is the same in every run: Claude Code asks the user to approve
	// each key that it does not know by its last 20 characters.
	placeholderEnd = "-spawnguard-stand-in"
	// minDistinctive is the length from which a text is unlikely to occur by chance.
	minDistinctive = 8
)

type secret struct {
	name, value, placeholder string
	hosts                    rules
}

// A vault holds the secrets of one run.
type vault struct {
	secrets   []*secret
	scrubber  scrubber
	authority *authority
}

func newVault(credentials []Credential) (_ *vault, err error) {
	v := &vault{}
	for _, c := range credentials {
		host, err := parseRule(c.Host)
		at := slices.IndexFunc(v.secrets, func(s *secret) bool { return s.name == c.Name })
		switch {
		case err != nil:
			return nil, fmt.Errorf("the host %q of the credential %s: %w", c.Host, c.Name, err)
		case c.Name == "" || strings.ContainsAny(c.Name, "=\x00"):
			return nil, fmt.Errorf("%q cannot name a credential's variable", c.Name)
		case c.Value == "" || strings.ContainsFunc(c.Value, unicode.IsControl):
			return nil, fmt.Errorf("the credential %s is empty, or holds a line break or another control character", c.Name)
		case at < 0:
			at, v.secrets = len(v.secrets), append(v.secrets, &secret{name: c.Name, value: c.Value, placeholder: newPlaceholder(len(c.Value))})
			v.scrubber.add(c.Value, v.secrets[at].placeholder)
		case v.secrets[at].value != c.Value:
			return nil, fmt.Errorf("the credential %s has two values", c.Name)
		}
		v.secrets[at].hosts = append(v.secrets[at].hosts, host)
	}
	v.authority, err = newAuthority(v.hosts())
	return v, err
}

// newPlaceholder is at least as long as its value, which it can then overwrite in place.
func newPlaceholder(length int) string {
	random := rand.Text()
	least := len(random)
	for len(random) < length {
		random += rand.Text()
	}
	return random[:max(least, length-len(placeholderEnd))] + placeholderEnd
}

func (v *vault) hosts() (all rules) {
	for _, s := range v.secrets {
		all = append(all, s.hosts...)
	}
	return all
}

func (v *vault) variables() (env []string) {
	for _, s := range v.secrets {
		env = append(env, s.name+"="+s.placeholder)
	}
	return env
}

// Conceal returns texts with placeholders for the secrets that they hold.
func (p *Proxy) Conceal(texts []string) []string {
	if p == nil || p.vault == nil {
		return texts
	}
	texts = slices.Clone(texts)
	for _, s := range p.vault.secrets {
		for i := 0; i < len(texts) && !isPlainWord(s.value); i++ {
			texts[i] = s.conceal(texts[i])
		}
	}
	return texts
}

// conceal passes over a short value within a longer word, where it is by chance.
func (s *secret) conceal(text string) string {
	const wordBytes = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	parts := strings.Split(text, s.value)
	for i := 1; i < len(parts); i++ {
		joined := strings.TrimRight(parts[i-1], wordBytes) != parts[i-1] || strings.TrimLeft(parts[i], wordBytes) != parts[i]
		if joined && len(s.value) < minDistinctive {
			parts[i] = s.value + parts[i]
		} else {
			parts[i] = s.placeholder + parts[i]
		}
	}
	return strings.Join(parts, "")
}

// isPlainWord reports a value that is no secret. Local servers take any word for a
// key, and other texts must keep that word.
func isPlainWord(value string) bool {
	return len(value) < minDistinctive/2 || len(value) < minDistinctive && !strings.ContainsFunc(value, func(r rune) bool { return !unicode.IsLetter(r) })
}

// secretsFor returns those that may go to wherever a connection to t can lead.
func (p *Proxy) secretsFor(t target) (secrets []*secret) {
	if p.vault == nil {
		return nil
	}
	reached := []target{t}
	if t.isLoopback() {
		reached = p.listedLoopback(t)
	}
	for _, s := range p.vault.secrets {
		if len(reached) > 0 && !slices.ContainsFunc(reached, func(t target) bool { return !s.hosts.list(t) }) {
			secrets = append(secrets, s)
		}
	}
	return secrets
}

// reveal puts values in the place of their placeholders.
func reveal(header http.Header, secrets []*secret) {
	swap := func(text string) string {
		for _, s := range secrets {
			text = strings.ReplaceAll(text, s.placeholder, s.value)
		}
		return text
	}
	for name, values := range header {
		if name == "Origin" || name == "Range" || strings.HasPrefix(name, "Access-Control-") {
			continue // servers repeat these, in parts and reworded
		}
		for i, value := range values {
			values[i] = swap(value)
			if scheme, encoded, _ := strings.Cut(value, " "); strings.EqualFold(scheme, "Basic") {
				if pair, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded)); err == nil {
					values[i] = scheme + " " + base64.StdEncoding.EncodeToString([]byte(swap(string(pair))))
				}
			}
		}
	}
}
