package main

import (
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/term"
)

// A progress shows how far a long scan has got: on one line of a terminal, or
// now and then in a log.
type progress struct {
	done, total       atomic.Int64
	stopping, stopped chan struct{}
}

func startProgress(out *os.File) *progress {
	p := &progress{stopping: make(chan struct{}), stopped: make(chan struct{})}
	interval, layout, erase := 10*time.Second, "spawnguard-scan: %s\n", ""
	if term.IsTerminal(int(out.Fd())) {
		interval, layout, erase = 250*time.Millisecond, "\r%s\x1b[K", "\r\x1b[K"
	}
	go func() {
		defer close(p.stopped)
		for ticks, shown := time.Tick(interval), false; ; shown = true {
			select {
			case <-ticks:
				_, _ = fmt.Fprintf(out, layout, p.status())
			case <-p.stopping:
				if shown {
					_, _ = out.WriteString(erase)
				}
				return
			}
		}
	}()
	return p
}

func (p *progress) update(done, total int) {
	p.total.Store(int64(total))
	p.done.Store(int64(done))
}

func (p *progress) status() string {
	switch done, total := p.done.Load(), p.total.Load(); done {
	case 0:
		return "reading files"
	case total:
		return fmt.Sprintf("following values through %d files", total)
	default:
		return fmt.Sprintf("parsed %d of %d files", done, total)
	}
}

func (p *progress) stop() {
	close(p.stopping)
	<-p.stopped
}
