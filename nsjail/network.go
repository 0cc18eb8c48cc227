package nsjail

import (
	"errors"
	"fmt"

	"github.com/spawnguard/spawnguard/nsjail/internal/proxy"
)

const missingDirectTCP = "direct-tcp"

// network is a call's proxy and published ports, if it has any.
type network struct {
	proxy     *proxy.Proxy
	publisher *proxy.Publisher
	// undiverted is why only the clients that follow the proxy's variables get out.
	undiverted error
}

func (c *Cmd) isProxied() bool { return len(c.AllowHosts)+len(c.Credentials) > 0 || c.Ask != nil }

func (c *Cmd) proxyOptions() proxy.Options {
	options := proxy.Options{Hosts: c.AllowHosts, Published: c.Publish, Ask: c.Ask, Advise: c.adviser()}
	for _, credential := range c.Credentials {
		options.Credentials = append(options.Credentials, proxy.Credential(credential))
	}
	return options
}

func (n *network) open(cmd *Cmd) (err error) {
	if cmd.isProxied() {
		if n.proxy, err = proxy.New(cmd.proxyOptions()); err != nil {
			return err
		}
	}
	if len(cmd.Publish) > 0 {
		n.publisher, err = proxy.Publish(cmd.Publish)
	}
	return err
}

func (n *network) files(env []string) (map[string]string, error) {
	if n.proxy == nil {
		return nil, nil
	}
	return n.proxy.Files(env)
}

func (n *network) env(current []string) []string {
	if n.proxy == nil {
		return nil
	}
	return n.proxy.Env(current)
}

// enter has the proxy listen in a sandbox.
func (n *network) enter(s *sandbox) error {
	if n.proxy == nil {
		return nil
	}
	if err := n.proxy.Enter(s.init.Socket); err != nil {
		return err
	}
	if err := n.proxy.Divert(s.init.Socket); err != nil {
		n.undiverted = fmt.Errorf("the kernel must have nftables with NAT to serve programs that ignore the proxy's variables (%w)", err)
	}
	return nil
}

// allow adds hosts while the command runs. One that started with none has no
// variables that name the proxy, and so relies on being diverted to it.
func (n *network) allow(s *sandbox, cmd *Cmd, hosts []string) error {
	if n.proxy != nil {
		return n.proxy.Allow(hosts)
	}
	options := cmd.proxyOptions()
	options.Hosts = hosts
	late, err := proxy.New(options)
	if err != nil {
		return err
	}
	files, err := late.Files(nil)
	if err = errors.Join(err, late.Divert(s.init.Socket)); err == nil {
		err = s.init.Extend(s.view.Cover(files))
	}
	if err != nil {
		late.Close()
		return err
	}
	n.proxy = late
	return nil
}

func (n *network) publish(s *sandbox) {
	if n.publisher != nil {
		n.publisher.Serve(s.init.Socket)
	}
}

func (n *network) close() {
	if n.proxy != nil {
		n.proxy.Close()
	}
	if n.publisher != nil {
		n.publisher.Close()
	}
}
