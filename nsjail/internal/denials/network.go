package denials

import (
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
	if m.says("refused", "failed to connect", "cannot connect") && m.says("127.0.0.1", "localhost", "::1") {
		// The port follows the address; other numbers are times and line numbers.
		_, after, _ := strings.Cut(strings.NewReplacer("localhost", "::1", "127.0.0.1", "::1").Replace(m.lower), "::1")
		after, _, _ = strings.Cut(after, " after ")
		if d := f.loopback(after); d != nil {
			return d
		}
	}
	unreachable := m.says("could not resolve host", "couldn't resolve host", "unable to resolve host", "failure in name resolution", "name or service not known",
		"eai_again", "enotfound", "unknownhostexception", "network is unreachable", "enetunreach", "temporary failure resolving") ||
		(!f.Namespaces && m.says("operation not permitted", "eperm") && m.hasWord("socket", "connect", "listen") != "") ||
		(m.says("lookup ") && m.says(":53", "no such host")) ||
		(m.says("failed to connect to") && !m.says("localhost", "127.0.0.1", "::1"))
	// A client of the proxy may be passing on a failure of the host's network.
	if !unreachable || f.Network == UsedProxy {
		return nil
	}
	return f.unreached(f.hostName(m))
}

// counted is for a command whose messages say nothing of the network, though the
// kernel saw it fail there. Programs also try it on the side, to look for updates,
// so the command line has to agree.
func (f *Facts) counted(silent bool) *Denial {
	if f.Network == HostNetwork {
		return nil
	}
	words, _ := f.words()
	if line := strings.Join(words, " "); f.Attempts.Refused || !f.Namespaces && strings.Contains(line, "://") {
		if d := f.loopback(line); d != nil {
			return d
		}
	}
	if name := f.hostName(message{}); f.Attempts.Unrouted && f.Network == NoNetwork && (name != anyHost || silent) {
		return f.unreached(name)
	}
	return nil
}

func (f *Facts) unreached(name string) *Denial {
	switch _, notAddress := netip.ParseAddr(name); {
	case !f.Namespaces:
		return &Denial{Host, name, "the sandbox has no network, and without namespaces it can have only all of the host's", want(denial.HostNetwork, "")}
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
	for _, marker := range []string{"resolve host: ", "resolve hostname ", "resolve address for ", "host address ", "resolving ", "eai_again ", "enotfound ",
		"unknownhostexception: ", "lookup ", "connect to host ", "connect to ", "enetunreach ", "dial tcp ", "host=", "host name "} {
		if _, rest, found := strings.Cut(m.lower, marker); found {
			words := strings.FieldsFunc(rest, func(r rune) bool { return !isWordRune(r) && r != '.' })
			if len(words) > 0 && strings.Contains(strings.Trim(words[0], "."), ".") {
				return strings.Trim(words[0], ".")
			}
		}
	}
	for _, text := range append([]string{m.text}, f.Args...) {
		if _, rest, found := strings.Cut(text, "://"); found {
			if parsed, err := url.Parse("//" + rest[:strings.IndexAny(rest+"/", "/ '\"`;)")]); err == nil && parsed.Hostname() != "" {
				return parsed.Hostname()
			}
		}
	}
	return anyHost
}

// loopback notices a command that looked for one of the host's servers on its
// own loopback, by that server's port in the text.
func (f *Facts) loopback(text string) *Denial {
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return !isWordRune(r) && r != '.' }) {
		port, err := strconv.ParseUint(strings.TrimSuffix(strings.TrimPrefix(word, "-p"), "."), 10, 16)
		if err != nil || !slices.Contains(f.listening(), port) {
			continue
		}
		address := "127.0.0.1:" + strconv.FormatUint(port, 10)
		if !f.Namespaces {
			return f.unreached(address)
		}
		return &Denial{Host, address, "that server is on the host's loopback, not the sandbox's", want(denial.Host, address)}
	}
	return nil
}

// listeningPorts reads the kernel's table rather than connect to anything.
func listeningPorts() (ports []uint64) {
	const listening = "0A"
	for _, file := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		table, _ := os.ReadFile(file)
		for line := range strings.Lines(string(table)) {
			if fields := strings.Fields(line); len(fields) > 3 && fields[3] == listening {
				_, digits, _ := strings.Cut(fields[1], ":")
				port, _ := strconv.ParseUint(digits, 16, 16)
				ports = append(ports, port)
			}
		}
	}
	return ports
}
