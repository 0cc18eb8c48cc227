package nsjail

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"
)

// A sink passes one stream of output to the caller, up to its limit.
type sink struct {
	streams        *streams
	to             io.Writer
	limit, written int64
	cause          error // for passing the limit
	transcribed    bool
	shared         bool // the other stream has the same writer
	lossy          bool // a failure to write is not the call's failure
}

func (k *sink) Write(data []byte) (int, error) {
	s := k.streams
	allowed := data
	if k.limit > 0 {
		allowed = data[:min(int64(len(data)), k.limit-k.written)]
	}
	k.written += int64(len(allowed))
	if len(allowed) < len(data) {
		s.overflow(k.cause)
	}
	if len(allowed) == 0 {
		return len(data), nil
	}

	if k.transcribed {
		s.mu.Lock()
		s.transcript.Add(allowed)
		s.mu.Unlock()
	}
	if k.shared {
		s.writing.Lock()
		defer s.writing.Unlock()
	}
	if s.stalled.Load() {
		return len(data), nil
	}
	_, err := k.to.Write(allowed)
	s.writes.Add(1)
	if err != nil && !k.lossy && !errors.Is(err, unix.EPIPE) {
		s.fail(err)
	}
	return len(data), err
}

func (s *streams) messages() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.transcript.String()
}
