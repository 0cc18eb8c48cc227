package nsjail

import (
	"errors"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// pipe gives the command one end of a new pipe, blocking, and returns the other.
func (s *streams) pipe(number, theirEnd int) (*os.File, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("pipe", err)
	}
	_, _ = unix.FcntlInt(uintptr(ends[1-theirEnd]), unix.F_SETFL, unix.O_NONBLOCK) // so that Close interrupts
	ours := os.NewFile(uintptr(ends[1-theirEnd]), "pipe")
	s.files[number], s.theirs, s.ours = ends[theirEnd], append(s.theirs, ends[theirEnd]), append(s.ours, ours)
	return ours, nil
}

func (s *streams) pipeIn(from io.Reader) error {
	pipe, err := s.pipe(0, 0)
	if err != nil {
		return err
	}
	s.copiers = append(s.copiers, func() {
		s.stdinEnded = make(chan struct{})
		go func() {
			defer close(s.stdinEnded)
			if _, err := io.Copy(pipe, from); !errors.Is(err, unix.EPIPE) && !errors.Is(err, os.ErrClosed) {
				s.fail(err)
			}
			_ = pipe.Close()
		}()
	})
	return nil
}

var copyBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

func (s *streams) pipeOut(number int, out sink) error {
	pipe, err := s.pipe(number, 1)
	if err != nil {
		return err
	}
	if out.streams = s; out.to == nil {
		out.to = io.Discard
	}
	s.copiers = append(s.copiers, func() {
		s.outputs.Go(func() {
			buffer := copyBuffers.Get().(*[64 << 10]byte)
			defer copyBuffers.Put(buffer)
			_, _ = io.CopyBuffer(&out, struct{ io.Reader }{pipe}, buffer[:]) // the sink records failures
			_ = pipe.Close()                                                 // a reader that has gone shows as SIGPIPE
		})
	})
	return nil
}
