package nsjail

import (
	"errors"
	"net"
	"os"
	"sync"

	"github.com/spawnguard/spawnguard/internal/denial"
	"github.com/spawnguard/spawnguard/nsjail/internal/launch"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
	"github.com/spawnguard/spawnguard/nsjail/internal/proxy"
)

// network is a call's proxy and published ports, if it has any.
type network struct {
	proxy     *proxy.Proxy
	publisher *proxy.Publisher

	init    *launch.Init
	asking  sync.Mutex // one request for a socket at a time
	sockets chan []int
}

func (n *network) open(spec *Spec, advise denial.Adviser) (err error) {
	if len(spec.AllowHosts) > 0 {
		if n.proxy, err = proxy.New(spec.AllowHosts, advise); err != nil {
			return err
		}
	}
	if len(spec.Publish) > 0 {
		n.publisher, err = proxy.Publish(spec.Publish)
	}
	return err
}

func (n *network) files() map[string]string {
	if n.proxy == nil {
		return nil
	}
	files := map[string]string{}
	for _, file := range n.proxy.Files() {
		files[file.Path] = file.Content
	}
	return files
}

func (n *network) env(current []string) []string {
	if n.proxy == nil {
		return nil
	}
	return n.proxy.Env(current...)
}

func (n *network) serve(s *sandbox) {
	if n.proxy == nil && n.publisher == nil {
		return
	}
	n.init, n.sockets = s.init, make(chan []int, 1)
	if n.proxy != nil {
		file := os.NewFile(uintptr(s.endpoints[0]), "proxy")
		s.endpoints = nil
		// Out of descriptors, the port stays shut and clients fail at once.
		if listener, err := net.FileListener(file); err == nil {
			n.proxy.ReachInside(n.socketInside)
			n.proxy.Serve(listener)
		}
		_ = file.Close()
	}
	if n.publisher != nil {
		n.publisher.Serve(n.socketInside)
	}
}

// socketInside has init make a TCP socket in the sandbox's network namespace.
func (n *network) socketInside() (*os.File, error) {
	n.asking.Lock()
	defer n.asking.Unlock()
	if err := n.init.Request(plan.OpenSocket, 0); err != nil {
		return nil, err
	}
	fds := <-n.sockets
	if len(fds) == 0 {
		return nil, errors.New("the sandbox gave no socket")
	}
	return os.NewFile(uintptr(fds[0]), "socket"), nil
}

func (n *network) deliver(fds []int) { n.sockets <- fds }

func (n *network) close() {
	if n.sockets != nil {
		close(n.sockets)
	}
	if n.proxy != nil {
		n.proxy.Close()
	}
	if n.publisher != nil {
		n.publisher.Close()
	}
}
