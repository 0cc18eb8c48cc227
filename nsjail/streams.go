package nsjail

import (
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/nsjail/internal/denials"
	"github.com/spawnguard/spawnguard/nsjail/internal/launch"
	"github.com/spawnguard/spawnguard/nsjail/internal/terminal"
	"github.com/spawnguard/spawnguard/nsjail/internal/view"
)

// ownTerminal stands in streams.files for the sandbox's terminal.
const ownTerminal = -3

// stdinGrace is how long Wait waits for a Stdin whose Read does not return.
const stdinGrace = 50 * time.Millisecond

// stallGrace is how long a writer gets to take the last output of a command that
// was cut short.
const stallGrace = time.Second

// A streamFile is a file that the command may open again, as /dev/stdout, with
// the access it was handed.
type streamFile struct {
	fd     int
	access uint64
}

// streams connects a command's descriptors to the caller's readers and writers.
type streams struct {
	files     []int
	reopened  []streamFile
	stdinFile *os.File // if handed over, and reachable by a path
	theirs    []int    // pipe ends to close once the command has them
	ours      []*os.File
	copiers   []func()
	overflow  func(cause error)

	relay      *terminal.Relay
	relaying   bool
	screen     *sink
	modes      terminal.Screen
	outputs    sync.WaitGroup
	stdinEnded chan struct{}

	// writes counts those to the caller's writers that have returned. Once stalled
	// is set, no more begin.
	writes  atomic.Int64
	stalled atomic.Bool
	writing sync.Mutex // held to write to a writer that both streams share

	mu         sync.Mutex
	transcript denials.Transcript
	err        error
}

func (s *streams) open(c *Cmd, limits Limits) error {
	s.files = []int{launch.Null, launch.Null, launch.Null}
	stdin, _ := c.Stdin.(*os.File)
	stdout, _ := c.Stdout.(*os.File)
	stderr, _ := c.Stderr.(*os.File)
	s.findTerminal([3]*os.File{stdin, stdout, stderr}, limits)

	if c.Stdin != nil && !s.handOver(0, stdin) {
		if err := s.pipeIn(c.Stdin); err != nil {
			return err
		}
	}
	if len(s.reopened) > 0 || stdin != nil && isDirectory(stdin) {
		s.stdinFile = stdin
	}
	shared := sameWriter(c.Stdout, c.Stderr)
	merged := shared && limits.StdoutBytes == 0 && limits.StderrBytes == 0
	for i, out := range []sink{
		{to: c.Stdout, limit: limits.StdoutBytes, cause: ErrStdoutLimit, transcribed: merged, shared: shared},
		{to: c.Stderr, limit: limits.StderrBytes, cause: ErrStderrLimit, transcribed: true, shared: shared},
	} {
		number := i + 1
		file, _ := out.to.(*os.File)
		switch {
		case s.files[number] == ownTerminal, out.limit == 0 && (out.to == nil || s.handOver(number, file)):
		case number == 2 && merged:
			s.files[2] = s.files[1] // one pipe keeps the two in order
		default:
			if err := s.pipeOut(number, out); err != nil {
				return err
			}
		}
	}
	for _, file := range c.ExtraFiles {
		s.files = append(s.files, launch.Closed)
		if file != nil {
			s.files[len(s.files)-1] = s.lend(file)
		}
	}
	return nil
}

func isDirectory(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.IsDir()
}

// shieldStdin passes on the content of a file, in place of its descriptor, where
// that would lead round the mount which guards it, as /dev/stdin.
func (s *streams) shieldStdin(v *view.View) error {
	file := s.stdinFile
	if file == nil {
		return nil
	}
	s.stdinFile = nil
	if isDirectory(file) {
		return errors.New("standard input is a directory")
	}
	if name, err := os.Readlink(fmt.Sprint("/proc/self/fd/", file.Fd())); err == nil && !v.Shields(name) {
		return nil
	}
	return s.pipeIn(file)
}

func sameWriter(a, b io.Writer) bool { return a != nil && reflect.ValueOf(a).Comparable() && a == b }

// findTerminal relays the first terminal among the streams, for all that are it.
func (s *streams) findTerminal(files [3]*os.File, limits Limits) {
	var first os.FileInfo
	var keyboard *os.File
	for number, file := range files {
		if file == nil || !terminal.Is(int(file.Fd())) {
			continue
		}
		info, err := file.Stat()
		if err != nil || first != nil && !os.SameFile(first, info) {
			continue
		}
		if first == nil {
			first, keyboard = info, file
		}
		s.files[number] = ownTerminal
		s.modes.To = file
		screen := &sink{streams: s, to: &s.modes, limit: limits.StdoutBytes, cause: ErrStdoutLimit, transcribed: true, lossy: true}
		if number == 2 && s.files[1] != ownTerminal {
			screen.limit, screen.cause = limits.StderrBytes, ErrStderrLimit
		}
		s.screen = screen
	}
	if keyboard != nil {
		s.relay = terminal.New(int(keyboard.Fd()), s.files[0] == ownTerminal, s.files[1] == ownTerminal)
	}
}

// handOver gives the command a file as it is, unless that is a terminal.
func (s *streams) handOver(number int, file *os.File) bool {
	if s.files[number] == ownTerminal {
		return true
	}
	if file == nil || terminal.Is(int(file.Fd())) {
		return false
	}
	var stat unix.Stat_t
	if unix.Fstat(int(file.Fd()), &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFCHR || stat.Rdev != unix.Mkdev(1, 3) {
		s.files[number] = s.lend(file)
	}
	return true
}

func (s *streams) lend(file *os.File) int {
	fd := int(file.Fd())
	var filesystem unix.Statfs_t
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil || unix.Fstatfs(fd, &filesystem) != nil || filesystem.Type == unix.PIPEFS_MAGIC || filesystem.Type == unix.SOCKFS_MAGIC {
		return fd
	}
	var access uint64
	if flags&unix.O_ACCMODE != unix.O_WRONLY {
		access |= unix.LANDLOCK_ACCESS_FS_READ_FILE
	}
	if flags&unix.O_ACCMODE != unix.O_RDONLY {
		access |= unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if info, err := file.Stat(); err == nil && !info.IsDir() && flags&unix.O_PATH == 0 {
		s.reopened = append(s.reopened, streamFile{fd, access})
	}
	return fd
}

func (s *streams) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = err
	}
}

// start begins copying, once the command has its ends.
func (s *streams) start() {
	kernel.CloseAll(s.theirs...)
	s.theirs = nil
	for _, copier := range s.copiers {
		copier()
	}
}

func (s *streams) closeTerminal() {
	if s.relaying {
		s.relay.Close()
		s.relaying = false
	}
}

// deliver passes on the last output of a command that has ended. One that failed
// may have had no chance to put the screen back.
func (s *streams) deliver(failed bool) {
	s.closeTerminal()
	if failed && s.screen != nil && !s.stalled.Load() {
		s.modes.Reset()
	}
	s.outputs.Wait()
}

// deliverOrDrop gives up on a writer that takes nothing, or it could hold up a
// timeout for ever.
func (s *streams) deliverOrDrop() {
	delivered := make(chan struct{})
	go func() {
		defer close(delivered)
		s.deliver(true)
	}()
	for writes := int64(-1); writes != s.writes.Load(); {
		writes = s.writes.Load()
		select {
		case <-delivered:
			return
		case <-time.After(stallGrace):
		}
	}
	s.stalled.Store(true)
	if s.relay != nil {
		s.relay.Restore()
	}
}

// close returns the first failure of a caller's stream.
func (s *streams) close() error {
	kernel.CloseAll(s.theirs...)
	for _, pipe := range s.ours {
		_ = pipe.Close()
	}
	if s.stdinEnded != nil {
		select {
		case <-s.stdinEnded:
		case <-time.After(stdinGrace):
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// abandon stops waiting for output that may never end.
func (s *streams) abandon() {
	for _, pipe := range s.ours {
		_ = pipe.SetReadDeadline(time.Now().Add(stdinGrace))
	}
}
