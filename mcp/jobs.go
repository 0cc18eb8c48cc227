package mcp

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spawnguard/spawnguard/guard"
)

const (
	// A client's jobs, and all clients' together, are bounded twice: those that
	// run, and those that are kept with their output.
	maxClientRunning, maxServerRunning = 8, 64
	maxClientJobs, maxServerJobs       = 32, 128
	// jobOutputBytes is how much of the end of each stream a job keeps.
	jobOutputBytes = 1 << 20
)

// A job is a command that outlives the call that started it.
type job struct {
	id      string
	owner   *client
	command guard.Command
	began   time.Time
	stop    context.CancelFunc
	stdin   *os.File
	// writing keeps one call's input in one piece, under its own deadline.
	writing sync.Mutex

	mu             sync.Mutex
	stdout, stderr jobStream
	// changed is closed, and replaced, when there is new output.
	changed chan struct{}

	// done is closed when result and stopped are set.
	done    chan struct{}
	result  *guard.Result
	stopped error
}

func (j *job) running() bool {
	select {
	case <-j.done:
		return false
	default:
		return true
	}
}

// A jobStream is the end of a stream, with the offset at which it starts.
type jobStream struct {
	kept  []byte
	start int64
}

func (s *jobStream) end() int64 { return s.start + int64(len(s.kept)) }

func (s *jobStream) add(p []byte) {
	s.kept = append(s.kept, p...)
	// Dropping a quarter at a time keeps the copying linear.
	if extra := len(s.kept) - jobOutputBytes; extra > jobOutputBytes/4 {
		s.kept, s.start = append(s.kept[:0], s.kept[extra:]...), s.start+int64(extra)
	}
}

// read returns whole characters from offset on, the offset after them, and the
// number of bytes passed over because they are no longer kept.
func (s *jobStream) read(offset int64, ended bool) (text string, next, skipped int64) {
	offset = min(offset, s.end())
	rest := s.kept[max(offset-s.start, 0):]
	if offset < s.start {
		rest = fromCharacterStart(rest)
	}
	start := s.end() - int64(len(rest))
	if len(rest) > maxTextBytes || !ended {
		rest = wholeCharacters(rest[:min(len(rest), maxTextBytes)])
	}
	return string(rest), start + int64(len(rest)), start - offset
}

type jobWriter struct {
	job    *job
	stream *jobStream
}

func (w jobWriter) Write(p []byte) (int, error) {
	w.job.mu.Lock()
	defer w.job.mu.Unlock()
	w.stream.add(p)
	close(w.job.changed)
	w.job.changed = make(chan struct{})
	return len(p), nil
}

// startJob returns once the request's command runs, or with why it does not.
func (c *call) startJob(request guard.Request) (*job, error) {
	input, stdin, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(c.client.ctx)
	j := &job{
		id: strings.ToLower(rand.Text()[:10]), owner: c.client, command: request.Commands[0], began: time.Now(),
		stop: stop, stdin: stdin, changed: make(chan struct{}), done: make(chan struct{}),
	}
	release := func() {
		stop()
		_, _ = input.Close(), stdin.Close()
	}
	if err = c.server.jobs.add(j); err == nil && !c.enter() {
		err = errors.New("the session has ended")
	}
	if err != nil {
		release()
		c.server.jobs.remove(j)
		return nil, c.refuse(j.command, err)
	}
	started := make(chan struct{})
	request.Background, request.Started = true, func() { close(started) }
	request.Stdin, request.Stdout, request.Stderr = input, jobWriter{j, &j.stdout}, jobWriter{j, &j.stderr}
	go func() {
		defer c.leave()
		if j.result, j.stopped = c.guard.Run(ctx, request); j.result != nil {
			boundReport(j.result.Report)
		}
		release()
		close(j.done)
	}()
	// A call that is cancelled never learns the id, so its job must not stay.
	defer context.AfterFunc(c.ctx, stop)()
	select {
	case <-started:
	case <-j.done:
		if j.result == nil {
			c.server.jobs.remove(j)
			return nil, j.stopped
		}
	}
	return j, nil
}

// write gives a job input, waiting at most patience for it to be read.
func (j *job) write(text string, patience time.Duration) (int, error) {
	j.writing.Lock()
	defer j.writing.Unlock()
	_ = j.stdin.SetWriteDeadline(time.Now().Add(patience)) // a closed pipe fails the write too
	written, err := io.WriteString(j.stdin, text)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return written, fmt.Errorf("job %s is not reading its input: it took the first %d of %d bytes; send the rest later", j.id, written, len(text))
	case err != nil:
		return written, fmt.Errorf("job %s has ended or its input is closed; it took %d of %d bytes", j.id, written, len(text))
	}
	return written, nil
}

// A jobTable has the jobs of all clients, the oldest first.
type jobTable struct {
	mu   sync.Mutex
	jobs []*job
}

// add makes room, if need be, by forgetting the oldest job that has ended.
func (t *jobTable) add(j *job) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	var own, ownRunning, running int
	for _, other := range t.jobs {
		if other.owner == j.owner {
			own++
		}
		if other.running() {
			if running++; other.owner == j.owner {
				ownRunning++
			}
		}
	}
	switch {
	case ownRunning >= maxClientRunning:
		return fmt.Errorf("%d jobs are running already; stop one, or wait for one to end", maxClientRunning)
	case running >= maxServerRunning:
		return fmt.Errorf("the server is running %d jobs already; try again later", maxServerRunning)
	case own >= maxClientJobs || len(t.jobs) >= maxServerJobs:
		oldest := slices.IndexFunc(t.jobs, func(other *job) bool { return !other.running() && (own < maxClientJobs || other.owner == j.owner) })
		t.jobs = slices.Delete(t.jobs, oldest, oldest+1)
	}
	t.jobs = append(t.jobs, j)
	return nil
}

func (t *jobTable) remove(j *job) { t.removeIf(func(other *job) bool { return other == j }) }

func (t *jobTable) forget(owner *client) { t.removeIf(func(j *job) bool { return j.owner == owner }) }

func (t *jobTable) removeIf(gone func(*job) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.jobs = slices.DeleteFunc(t.jobs, gone)
}

func (t *jobTable) where(wanted func(*job) bool) []*job {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(t.jobs), func(j *job) bool { return !wanted(j) })
}

func (t *jobTable) find(owner *client, id string) (*job, error) {
	if found := t.where(func(j *job) bool { return j.owner == owner && j.id == id }); len(found) > 0 {
		return found[0], nil
	}
	return nil, fmt.Errorf("there is no job %q; job_list shows those that are kept", clip(id))
}
