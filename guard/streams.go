package guard

import (
	"context"
	"io"
	"os"
	"sync"
)

// A meter passes on one stream of all of a request's commands, up to its limit,
// and stops the request there.
type meter struct {
	// mu is shared by stdout and stderr, which may go to the same writer.
	mu       *sync.Mutex
	to       io.Writer
	limit    int64
	exceeded error
	stop     context.CancelCauseFunc
	seen     int64
}

// Write never fails, so that a command is stopped by the request's context and
// not by a broken pipe that it could mistake for a normal end.
func (m *meter) Write(p []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	kept := p
	if room := max(m.limit-m.seen, 0); m.limit > 0 && int64(len(p)) > room {
		kept = p[:room]
		m.stop(m.exceeded)
	}
	m.seen += int64(len(p))
	if m.to != nil && len(kept) > 0 {
		if _, err := m.to.Write(kept); err != nil {
			m.stop(err)
		}
	}
	return len(p), nil
}

// sharedInput turns input into a file, so that what one command leaves unread is
// there for the next, as in a shell. The caller closes it.
func sharedInput(input io.Reader) (*os.File, error) {
	read, write, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	go func() {
		_, _ = io.Copy(write, input) // commands need not read it all
		_ = write.Close()
	}()
	return read, nil
}
