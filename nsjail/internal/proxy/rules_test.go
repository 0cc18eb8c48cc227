package proxy

import (
	"net/netip"
	"strings"
	"testing"
)

func TestRules(t *testing.T) {
	for _, c := range []struct {
		rule, target string
		want         bool
	}{
		{"example.com", "example.com:8443", true},
		{"Example.COM.", "EXAMPLE.com.:443", true},
		{"example.com", "www.example.com:443", false},
		{"example.com:443", "example.com:80", false},
		{"*.example.com", "a.b.example.com:443", true},
		{"*.example.com", "example.com:443", false},
		{"*.example.com", "notexample.com:443", false},
		{"*.example.com", "a.example.com.evil.org:443", false},
		{"*.example.com:443", "a.example.com:22", false},
		{"10.0.0.1", "[::ffff:10.0.0.1]:80", true},
		{"::1", "[0:0::1]:80", true},
		{"[::1]", "[::1]:80", true},
		{"[::1]:81", "[::1]:80", false},
	} {
		rules, err := parseRules([]string{c.rule})
		target, targetErr := parseTarget(c.target, 0)
		if err != nil || targetErr != nil || rules.list(target) != c.want {
			t.Errorf("%s against %s: %v, %v; want %v", c.rule, c.target, err, targetErr, c.want)
		}
	}
}

func TestBadRulesNameTheirFault(t *testing.T) {
	for rule, want := range map[string]string{
		"": "letters", "https://example.com": "not a URL", "10.0.0.0/8": "range", "*": "*.example.com",
		"a.*.com": "*.example.com", "a.com:0": "port", "a.com:65536": "port", "a.com:": "port", "a..com": "letters",
		"a.com,b.com": "letters", "bücher.de": "ASCII", "\u212a.com": "ASCII", "2130706433": "four", "127.1": "four",
		"0x7f.0x1": "four", "*.10.0.0.1": "subdomains", "fe80::1%eth0": "letters", strings.Repeat("a.", 200) + "com": "253",
	} {
		if _, err := parseRules([]string{rule}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", rule, err, want)
		}
	}
}

func TestIsPublic(t *testing.T) {
	for want, addresses := range map[bool]string{
		true: "203.0.113.7 ::ffff:203.0.113.7 2001:db8::1 64:ff9b::203.0.113.7 172.32.0.1 198.20.0.0",
		false: `127.0.0.1 127.9.9.9 ::1 0.0.0.0 0.1.2.3 :: 10.1.1.1 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200
			168.63.129.16 198.18.0.0 198.19.255.255 192.0.0.192 224.0.0.1 255.255.255.255 240.0.0.1 fe80::1 fe80::1%eth0 fd00:ec2::254 fec0::1 ff02::1
			::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:7f00:1::`,
	} {
		for _, text := range strings.Fields(addresses) {
			if isPublic(netip.MustParseAddr(text)) != want {
				t.Errorf("isPublic(%s) should be %v", text, want)
			}
		}
	}
}

func FuzzTarget(f *testing.F) {
	f.Add("Example.com.:443")
	f.Add("[::ffff:1.2.3.4]")
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := parseTarget(text, 80)
		if err != nil {
			return
		}
		if again, err := parseTarget(parsed.String(), 0); err != nil || again != parsed {
			t.Errorf("%q is checked as %v, but the next hop would read %v (%v)", text, parsed, again, err)
		}
	})
}
