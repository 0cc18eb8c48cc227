package proxy

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// A target is a host and port, in the one spelling that rules are matched in.
type target struct {
	host string     // a lower-case name without its final dot, or addr as text
	addr netip.Addr // valid if host is an address
	port uint16
}

func (t target) String() string { return net.JoinHostPort(t.host, strconv.Itoa(int(t.port))) }

func (t target) isLoopback() bool {
	return t.addr.IsLoopback() || inDomain(t.host, "localhost")
}

func inDomain(host, domain string) bool {
	return host == domain || strings.HasSuffix(host, "."+domain)
}

func addressTarget(addr netip.Addr, port uint16) target {
	addr = addr.Unmap()
	return target{addr.String(), addr, port}
}

func newTarget(host string, port uint16) (target, error) {
	if addr, err := netip.ParseAddr(host); err == nil && addr.Zone() == "" {
		return addressTarget(addr, port), nil
	}
	name := strings.TrimSuffix(host, ".")
	if len(name) > 253 {
		return target{}, errors.New("the name is longer than 253 bytes")
	}
	var last string
	for last = range strings.SplitSeq(name, ".") {
		if last == "" || strings.ContainsFunc(last, func(r rune) bool { return !isAlphanumeric(r) && r != '-' && r != '_' }) {
			return target{}, errors.New("a name is ASCII letters, digits and hyphens between dots")
		}
	}
	// Resolvers read 2130706433, 127.1 and 0x7f.0x1 as addresses.
	if strings.Trim(last, "0123456789") == "" || strings.HasPrefix(strings.ToLower(last), "0x") {
		return target{}, errors.New("an IPv4 address is four decimal numbers up to 255")
	}
	return target{host: strings.ToLower(name), port: port}, nil
}

func isAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

// parseTarget reads HOST[:PORT], where an IPv6 address with a port is in brackets.
func parseTarget(text string, defaultPort uint16) (target, error) {
	host, portText, err := net.SplitHostPort(text)
	if err != nil {
		if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
			text = text[1 : len(text)-1]
		}
		return newTarget(text, defaultPort)
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		return target{}, errors.New("a port is a number from 1 to 65535")
	}
	return newTarget(host, uint16(port))
}

// A rule is one allowed host. Port 0 stands for every port.
type rule struct {
	target
	subdomains bool
}

func parseRule(text string) (rule, error) {
	if strings.Contains(text, "/") {
		return rule{}, errors.New("give one HOST or HOST:PORT, not a URL or a range")
	}
	rest, subdomains := strings.CutPrefix(text, "*.")
	if strings.Contains(rest, "*") {
		return rule{}, errors.New("a wildcard has the form *.example.com")
	}
	t, err := parseTarget(rest, 0)
	if subdomains && t.addr.IsValid() {
		err = errors.New("an address has no subdomains")
	}
	return rule{t, subdomains}, err
}

func (r rule) matches(t target) bool {
	if r.port != 0 && r.port != t.port {
		return false
	}
	if r.subdomains {
		return strings.HasSuffix(t.host, "."+r.host)
	}
	return r.host == t.host
}

type rules []rule

func parseRules(allowHosts []string) (rules, error) {
	var parsed rules
	for _, text := range allowHosts {
		r, err := parseRule(text)
		if err != nil {
			return nil, fmt.Errorf("allowed host %q: %w", text, err)
		}
		parsed = append(parsed, r)
	}
	return parsed, nil
}

func (rs rules) list(t target) bool {
	return slices.ContainsFunc(rs, func(r rule) bool { return r.matches(t) })
}

// name reports whether a host is listed, on whatever port.
func (rs rules) name(host string) bool {
	return slices.ContainsFunc(rs, func(r rule) bool { return r.matches(target{host: host, port: r.port}) })
}

func (rs rules) listLoopback() bool {
	return slices.ContainsFunc(rs, rule.isLoopback)
}

// isPublic reports whether addr is outside this machine and its networks.
func isPublic(addr netip.Addr) bool {
	addr = addr.Unmap()
	if !addr.IsGlobalUnicast() || addr.IsPrivate() {
		return false
	}
	within := func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(addr.WithZone("")) }
	switch b := addr.As16(); {
	case within("64:ff9b::/96"): // NAT64
		return isPublic(netip.AddrFrom4([4]byte(b[12:])))
	case within("2002::/16"): // 6to4
		return isPublic(netip.AddrFrom4([4]byte(b[2:6])))
	case addr.Is6():
		return within("2000::/3")
	}
	return !slices.ContainsFunc([]string{
		"0.0.0.0/8",        // this host
		"100.64.0.0/10",    // carrier NAT and VPNs
		"168.63.129.16/32", // Azure's host agent
		"192.0.0.0/24",     // protocol assignments
		"198.18.0.0/15",    // benchmarks, and VPNs' stand-in addresses
		"240.0.0.0/4",      // reserved, and used as private
	}, within)
}
