package profiles

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/spawnguard/spawnguard/nsjail"
)

func parseHost(text string) (string, error) {
	if text == "" || strings.ContainsAny(text, "/@, \t\r\n") {
		return "", fmt.Errorf("%.80q is not HOST or HOST:PORT", text)
	}
	return text, nil
}

func parseCredential(text string) (string, error) {
	name, host, _ := strings.Cut(text, "=")
	if _, err := parseHost(host); err != nil || name == "" || strings.ContainsAny(name, " \t\r\n") {
		return "", errors.New("it takes the name of a variable and a host, such as GH_TOKEN=api.github.com")
	}
	return text, nil
}

// expandHost reads ${VARIABLE} or ${VARIABLE:-HOST} as the server in that variable's
// URL. It returns no host for a variable that is unset and has no other.
func expandHost(text string) ([]string, error) {
	inner, isVariable := strings.CutPrefix(text, "${")
	if !isVariable || !strings.HasSuffix(inner, "}") {
		return []string{text}, nil
	}
	name, fallback, _ := strings.Cut(strings.TrimSuffix(inner, "}"), ":-")
	if os.Getenv(name) == "" {
		return strings.Fields(fallback), nil
	}
	address, err := url.Parse(os.Getenv(name))
	if err != nil || address.Hostname() == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, fmt.Errorf("$%s is not a URL such as https://example.com/v1", name)
	}
	port := cmp.Or(address.Port(), map[string]string{"http": "80", "https": "443"}[address.Scheme])
	return byAddress(net.JoinHostPort(address.Hostname(), port)), nil
}

// byAddress is needed for the host's loopback, which its name does not open.
func byAddress(host string) []string {
	if name, port, _ := strings.Cut(host, ":"); strings.EqualFold(name, "localhost") {
		return []string{strings.TrimSuffix("127.0.0.1:"+port, ":"), strings.TrimSuffix("[::1]:"+port, ":")}
	}
	return []string{host}
}

// addHosts gives spec the allowed hosts and the credentials. A set-up's credential
// whose variable is unset only allows its host, as the user may log in another way.
func (g *Grant) addHosts(spec *nsjail.Spec) error {
	for _, text := range g.AllowedHosts {
		hosts, err := expandHost(text)
		if err != nil {
			return err
		}
		spec.AllowHosts = append(spec.AllowHosts, hosts...)
	}
	for _, text := range g.Credentials {
		name, host, _ := strings.Cut(text, "=")
		hosts, err := expandHost(host)
		if err != nil {
			return err
		}
		if len(hosts) == 1 {
			hosts = byAddress(hosts[0])
		}
		value, from := os.Getenv(name), g.originOf(fieldNamed("credential"), text)
		switch {
		case value != "":
			for _, host := range hosts {
				spec.Credentials = append(spec.Credentials, nsjail.Credential{Name: name, Value: value, Host: host})
			}
		case !from.lenient:
			return fmt.Errorf("%sthe credential for %s needs $%s, which is not set; export it", from.prefix(), host, name)
		case g.Net != HostNetwork:
			spec.AllowHosts = append(spec.AllowHosts, hosts...)
		}
	}
	return nil
}
