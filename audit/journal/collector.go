package journal

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"time"
)

const (
	maxQueuedLines = 16 << 10
	maxQueuedBytes = 16 << 20
	closingGrace   = 2 * time.Second
	sendingTimeout = 10 * time.Second
)

// A collector sends lines in the background, so that no call waits for it.
type collector struct {
	address string
	dial    func(context.Context) (io.WriteCloser, error)
	log     *log.Logger

	queue chan []byte
	// The counts include the line that is being sent.
	queuedBytes, queuedLines atomic.Int64
	dropped                  atomic.Int64
	giveUp                   context.CancelFunc
	done                     chan struct{}
}

func startCollector(address string, logger *log.Logger) (*collector, error) {
	c := &collector{address: address, log: logger, queue: make(chan []byte, maxQueuedLines), done: make(chan struct{})}
	scheme, target, _ := strings.Cut(address, "://")
	_, port, _ := net.SplitHostPort(target)
	_, badPort := net.LookupPort("tcp", port)
	switch hasPort := port != "" && badPort == nil; {
	case address == "stderr":
		c.dial = func(context.Context) (io.WriteCloser, error) { return stderr{os.Stderr}, nil }
	case scheme == "tcp" && hasPort, scheme == "unix" && target != "":
		c.dial = dialer(new(net.Dialer).DialContext, scheme, target)
	case scheme == "tls" && hasPort:
		c.dial = dialer(new(tls.Dialer).DialContext, "tcp", target)
	default:
		return nil, fmt.Errorf("a collector is tcp://HOST:PORT, tls://HOST:PORT, unix:///PATH or stderr, not %q", address)
	}
	var ctx context.Context
	ctx, c.giveUp = context.WithCancel(context.Background())
	go c.run(ctx)
	return c, nil
}

type stderr struct{ io.Writer }

func (stderr) Close() error { return nil }

// A connection bounds each write in time.
type connection struct{ net.Conn }

func (c connection) Write(line []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(sendingTimeout))
	return c.Conn.Write(line)
}

func dialer(dial func(context.Context, string, string) (net.Conn, error), network, target string) func(context.Context) (io.WriteCloser, error) {
	return func(ctx context.Context) (io.WriteCloser, error) {
		ctx, cancel := context.WithTimeout(ctx, sendingTimeout)
		defer cancel()
		conn, err := dial(ctx, network, target)
		if err != nil {
			return nil, err
		}
		// The first write after the peer has left would succeed, and be lost.
		go func() {
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
		}()
		return connection{conn}, nil
	}
}

// send queues a copy of line. Refusals may fill only half of the queue.
func (c *collector) send(line []byte, decision Decision) {
	share := int64(1)
	if decision == Refused {
		share = 2
	}
	if c.queuedLines.Load() >= maxQueuedLines/share || c.queuedBytes.Load() >= maxQueuedBytes/share {
		c.dropped.Add(1)
		return
	}
	c.queuedLines.Add(1)
	c.queuedBytes.Add(int64(len(line)))
	c.queue <- bytes.Clone(line)
}

func (c *collector) run(ctx context.Context) {
	defer close(c.done)
	var out io.WriteCloser
	hangUp := func() {
		if out != nil {
			_ = out.Close()
			out = nil
		}
	}
	defer hangUp()
	write := func(line []byte) (err error) {
		if out == nil {
			if out, err = c.dial(ctx); err != nil {
				return err
			}
		}
		if _, err = out.Write(line); err != nil {
			hangUp()
		}
		return err
	}
	for line := range c.queue {
		// A first failure may be no more than an idle connection that was closed.
		for failures := 0; ; failures++ {
			err := write(line)
			if err == nil {
				break
			} else if failures == 1 {
				c.log.Printf("the journal's collector %s cannot be reached, and records wait for it: %v", c.address, err)
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(min(time.Duration(failures)*100*time.Millisecond, time.Second)):
			}
		}
		c.queuedBytes.Add(-int64(len(line)))
		if c.queuedLines.Add(-1) == 0 {
			c.reportLoss(0)
		}
	}
}

func (c *collector) reportLoss(unsent int64) {
	if lost := c.dropped.Swap(0) + unsent; lost > 0 {
		c.log.Printf("the journal's collector %s has missed %d records, which are only in the journal", c.address, lost)
	}
}

func (c *collector) close() {
	close(c.queue)
	select {
	case <-c.done:
	case <-time.After(closingGrace):
	}
	c.giveUp()
	c.reportLoss(c.queuedLines.Load())
}
