package denials

import (
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spawnguard/spawnguard/internal/denial"
)

// anyHost is the target when the messages do not say which host was wanted.
const anyHost = "network"

func (f *Facts) host(m message) *Denial {
	if f.Network == HostNetwork {
		return nil
	}
	if d := f.loopback(m); d != nil {
		return d
	}
	unreachable := m.says("could not resolve host", "unable to resolve host", "failure in name resolution", "name or service not known",
		"eai_again", "enotfound", "unknownhostexception", "network is unreachable", "enetunreach", "temporary failure resolving") ||
		(m.says("lookup ") && m.says(":53", "no such host")) ||
		(m.says("failed to connect to") && !m.says("localhost", "127.0.0.1", "::1"))
	// A client of the proxy may be passing on a failure of the host's network.
	if !unreachable || f.Network == UsedProxy {
		return nil
	}
	name := f.hostName(m)
	switch _, notAddress := netip.ParseAddr(name); {
	case f.Network == Diverted && notAddress != nil:
		return nil // the proxy knows of each name
	case f.Network == Diverted:
		return &Denial{Host, name, "not an allowed host", want(denial.Host, name)}
	case f.Network == IgnoredProxy:
		return &Denial{Host, name, "the only way out is the proxy in $https_proxy, which this program did not use, and may have an option for", want(denial.HostNetwork, "")}
	case name == anyHost:
		return &Denial{Host, name, "the sandbox has no network", want(denial.Host, "")}
	}
	return &Denial{Host, name, "the sandbox has no network", want(denial.Host, name)}
}

func (f *Facts) hostName(m message) string {
	for _, marker := range []string{"resolve host: ", "resolve hostname ", "host address ", "resolving ", "eai_again ", "enotfound ",
		"unknownhostexception: ", "lookup ", "connect to host ", "connect to ", "enetunreach ", "dial tcp ", "host="} {
		if _, rest, found := strings.Cut(m.lower, marker); found {
			words := strings.FieldsFunc(rest, func(r rune) bool { return !isWordRune(r) && r != '.' })
			if len(words) > 0 && strings.Contains(strings.Trim(words[0], "."), ".") {
				return strings.Trim(words[0], ".")
			}
		}
	}
	for _, text := range append([]string{m.text}, f.Args...) {
		if _, rest, found := strings.Cut(text, "://"); found {
			if parsed, err := url.Parse("//" + rest[:strings.IndexAny(rest+"/", "/ '\"")]); err == nil && parsed.Hostname() != "" {
				return parsed.Hostname()
			}
		}
	}
	return anyHost
}

// loopback notices a command that looked for one of the host's servers on its
// own loopback.
func (f *Facts) loopback(m message) *Denial {
	if !m.says("refused", "failed to connect") {
		return nil
	}
	for _, marker := range []string{"127.0.0.1:", "localhost:", "::1:", "[::1]:", "127.0.0.1 port ", "localhost port ", "), port "} {
		_, rest, _ := strings.Cut(m.lower, marker)
		port, err := strconv.ParseUint(rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))], 10, 16)
		if err != nil || !hostListens(port) {
			continue
		}
		address := "127.0.0.1:" + strconv.FormatUint(port, 10)
		return &Denial{Host, address, "that server is on the host's loopback, not the sandbox's", want(denial.Host, address)}
	}
	return nil
}

// hostListens reads the kernel's table rather than connect to anything.
func hostListens(port uint64) bool {
	const listening = "0A"
	suffix := fmt.Sprintf(":%04X", port)
	return slices.ContainsFunc([]string{"/proc/net/tcp", "/proc/net/tcp6"}, func(file string) bool {
		table, _ := os.ReadFile(file)
		for line := range strings.Lines(string(table)) {
			if fields := strings.Fields(line); len(fields) > 3 && strings.HasSuffix(fields[1], suffix) && fields[3] == listening {
				return true
			}
		}
		return false
	})
}
