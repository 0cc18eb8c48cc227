package proxy

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/spawnguard/spawnguard/internal/denial"
)

// standInRange is the sandbox's own address, in the range that names resolve into.
// It is set aside for benchmarks (RFC 2544), and so is no real server's.
func standInRange() netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{198, 18, 0, 1}), 15)
}

// maxNames bounds the memory that lookups under a wildcard can take.
const maxNames = 1 << 14

// names gives each name that was looked up an address of its own, by which a
// connection to it is known. No query is passed on.
type names struct {
	mutex     sync.Mutex
	addresses map[string]netip.Addr
	hosts     map[netip.Addr]string
	last      netip.Addr
}

// address passes over those that the rules list, which are real.
func (n *names) address(host string, rs rules) (netip.Addr, bool) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.addresses == nil {
		n.addresses, n.hosts, n.last = map[string]netip.Addr{}, map[netip.Addr]string{}, standInRange().Addr()
	}
	if known, found := n.addresses[host]; found || len(n.addresses) == maxNames {
		return known, found
	}
	for n.last = n.last.Next(); rs.name(n.last.String()); {
		n.last = n.last.Next()
	}
	n.addresses[host], n.hosts[n.last] = n.last, host
	return n.last, true
}

func (n *names) target(to netip.AddrPort) target {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if host, found := n.hosts[to.Addr()]; found {
		return target{host: host, port: to.Port()}
	}
	return addressTarget(to.Addr(), to.Port())
}

func (p *Proxy) serveNames(conn net.PacketConn) {
	for query := make([]byte, 1500); ; {
		n, client, err := conn.ReadFrom(query)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if reply := p.answer(query[:n]); err == nil && reply != nil {
			_, _ = conn.WriteTo(reply, client)
		}
	}
}

// answer returns nil for what is not a query.
func (p *Proxy) answer(query []byte) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return nil
	}
	question, err := parser.Question()
	if err != nil {
		return nil
	}
	reply := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: header.ID, Response: true, Authoritative: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true},
		Questions: []dnsmessage.Question{question},
	}
	rs := p.rules()
	switch t, err := newTarget(question.Name.String(), 0); {
	case err != nil || t.addr.IsValid() || t.isLoopback() || inDomain(t.host, "arpa"):
		reply.RCode = dnsmessage.RCodeNameError
	case !rs.name(t.host) && p.ask == nil:
		reply.RCode = dnsmessage.RCodeNameError
		// Programs look up the machine's own name, and do without.
		if own, _ := os.Hostname(); question.Type == dnsmessage.TypeA && !strings.EqualFold(t.host, own) {
			p.log.record(t.host, notAllowed, denial.Want{Access: denial.Host, Value: t.host})
		}
	case question.Type == dnsmessage.TypeA:
		if address, ok := p.names.address(t.host, rs); ok {
			resource := dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: 60}
			reply.Answers = []dnsmessage.Resource{{Header: resource, Body: &dnsmessage.AResource{A: address.As4()}}}
		} else {
			reply.RCode = dnsmessage.RCodeServerFailure
		}
	}
	packed, _ := reply.Pack() // nil if it fails
	return packed
}

// hostsFile keeps, of the host's list of names, those that lead to loopback and are
// not allowed, which mean the command's own servers. The rest are asked of the proxy.
func (p *Proxy) hostsFile() string {
	hosts, _ := os.ReadFile("/etc/hosts")
	var kept strings.Builder
	for line := range strings.Lines(string(hosts)) {
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(line)
		if len(words) < 2 {
			continue
		}
		address, _ := netip.ParseAddr(words[0])
		own := slices.DeleteFunc(words[1:], func(name string) bool {
			t, _ := newTarget(name, 0)
			return !t.isLoopback() && p.rules().name(t.host)
		})
		if address.IsLoopback() && len(own) > 0 {
			kept.WriteString(words[0] + " " + strings.Join(own, " ") + "\n")
		}
	}
	return kept.String()
}
