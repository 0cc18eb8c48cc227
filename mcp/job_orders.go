package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spawnguard/spawnguard/guard"
	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/internal/state"
)

const (
	// maxJobWait stays under the minute after which clients give a call up.
	maxJobWait       = 50 * time.Second
	jobWritePatience = 5 * time.Second
	// Together these keep one user well within what the store buffers for a replica.
	maxRelayedBytes, maxRelayedWrites = 1 << 20, 4
)

// An order is what is asked of a job, in whichever replica it runs. Its parts are
// done in turn, and the zero order only asks for the state.
type order struct {
	Owner string `json:"owner"`
	ID    string `json:"id"`
	// Writer, unless empty, is the tool that writes Stdin, and may then Close it.
	Writer string `json:"writer,omitempty"`
	Stdin  []byte `json:"stdin,omitempty"`
	Close  bool   `json:"close,omitempty"`
	Stop   bool   `json:"stop,omitempty"`
	// Wait is for new output if some is to be read, and otherwise for the job's end. Quiet
	// waits on until the output has paused for that long.
	Wait  time.Duration `json:"wait,omitempty"`
	Quiet time.Duration `json:"quiet,omitempty"`
	// Read is how much of each stream to return. A nil offset goes on from the last read.
	Read         int    `json:"read,omitempty"`
	Offset       *int64 `json:"offset,omitempty"`
	StderrOffset *int64 `json:"stderrOffset,omitempty"`
	// Answer asks for the result of a task that has ended.
	Answer bool `json:"answer,omitempty"`
}

// An outcome is what came of an order.
type outcome struct {
	Missing bool      `json:"missing,omitempty"`
	Failure string    `json:"failure,omitempty"`
	Written int       `json:"written,omitempty"`
	Output  jobOutput `json:"output"`
	// Diff is set when a dry run has ended.
	Diff  *string    `json:"diff,omitempty"`
	Began time.Time  `json:"began"`
	Task  *taskState `json:"task,omitempty"`
}

type jobOutput struct {
	Stdout           string `json:"stdout"`
	Stderr           string `json:"stderr"`
	NextOffset       int64  `json:"nextOffset"`
	NextStderrOffset int64  `json:"nextStderrOffset"`
	// SkippedBytes were asked for, and are no longer kept.
	SkippedBytes int64 `json:"skippedBytes"`
	// More says that there is output after this already.
	More bool `json:"more"`
	jobState
}

var errNoJob = errors.New("there is no job")

// order finds a job of the client's. One whose replica has gone has the state lost.
func (c *client) order(ctx context.Context, o order) (outcome, error) {
	o.Owner = c.owner
	result := c.carryOut(ctx, o)
	if result.Missing {
		found, err := c.store.Get(jobsOf(c.owner), o.ID)
		if err != nil {
			return result, err
		}
		if where := (listing{}); found.Present && json.Unmarshal([]byte(found.Value), &where) == nil && where.Replica != c.name {
			if result, err = c.orderElsewhere(ctx, where, o); err != nil {
				return result, err
			}
		}
	}
	switch {
	case result.Missing:
		return result, fmt.Errorf("%w %q; only the latest are kept", errNoJob, printable.Clip(o.ID))
	case result.Failure != "":
		return result, errors.New(result.Failure)
	}
	return result, nil
}

func (c *client) orderElsewhere(ctx context.Context, where listing, o order) (outcome, error) {
	if len(o.Stdin) > maxRelayedBytes {
		return outcome{}, fmt.Errorf("the job is in another replica, which takes %d MiB at a time; send its input in parts", maxRelayedBytes>>20)
	}
	if len(o.Stdin) > 0 {
		release, err := state.Hold(c.store, "relaying:"+userKey(c.user), maxRelayedWrites)
		if errors.Is(err, state.ErrFull) {
			return outcome{}, errors.New("earlier input is still on its way to another replica, so none of this was given; send it later")
		} else if err != nil {
			return outcome{}, err
		}
		defer release()
	}
	result, err := c.askReplica(ctx, where.Replica, o)
	if !errors.Is(err, errReplicaGone) {
		return result, err
	}
	cause := fmt.Sprintf("job %s is lost: the replica that ran it has died or cannot be reached; start it again", o.ID)
	result = outcome{Began: where.Began, Failure: cause}
	if result.Output.jobState = (jobState{jobID: jobID{o.ID}, Command: where.Command, State: lost, Error: cause}); o.Stop {
		_, _ = c.store.Take(jobsOf(c.owner), o.ID)
	}
	return result, nil
}

// allJobs returns the state of each of the client's jobs, the oldest first.
func (c *client) allJobs(ctx context.Context) ([]outcome, error) {
	entries, err := c.store.List(jobsOf(c.owner))
	outcomes := make([]outcome, len(entries))
	var asking sync.WaitGroup
	for i, entry := range entries {
		asking.Go(func() { outcomes[i], _ = c.order(ctx, order{ID: entry.Name}) })
	}
	asking.Wait()
	slices.SortStableFunc(outcomes, func(a, b outcome) int { return a.Began.Compare(b.Began) })
	return slices.DeleteFunc(outcomes, func(o outcome) bool { return o.Output.State == "" }), err
}

func (r *replica) carryOut(ctx context.Context, o order) (result outcome) {
	found := r.jobs.where(func(j *job) bool { return j.id == o.ID && j.starter.owner == o.Owner })
	if len(found) == 0 {
		return outcome{Missing: true}
	}
	j := found[0]
	if o.Writer != "" {
		var err error
		if result.Written, err = j.takeInput(o); err != nil {
			result.Failure = errorText(err)
			return result
		}
	}
	if o.Stop {
		j.stop()
		select {
		case <-j.done:
		case <-ctx.Done():
		}
	}
	j.await(ctx, o)
	// The state comes first: a job that has ended has written everything.
	result.Output.jobState, result.Began = j.state(), j.began
	if hasEnded := result.Output.State != running; hasEnded && j.dryRun && j.result != nil {
		result.Diff = new(captured(j.result.Diff).text())
	}
	if o.Read > 0 {
		j.read(o, &result.Output)
	}
	result.Task = j.taskState(result.Output.State, o.Answer)
	return result
}

func (j *job) takeInput(o order) (written int, err error) {
	// Every refusal is known before the record, which would else count as a real call's.
	select {
	case j.writing <- struct{}{}:
		defer func() { <-j.writing }()
		err = j.refusalOf(o.Stdin)
	case <-time.After(jobWritePatience):
		err = fmt.Errorf("job %s has not read its earlier input, so it was given none of this; send it later", j.id)
	}
	// Without the job's arguments, which many writes would repeat until the journal rotated.
	if err := cmp.Or(j.guard.Record(o.Writer, guard.Command{Program: j.commands[0].Program}, err), err); err != nil {
		return 0, err
	}
	if len(o.Stdin) > 0 {
		written, err = j.write(o.Stdin)
	}
	if err == nil && o.Close {
		_ = j.stdin.Close() // it may be closed already
		j.inputClosed = true
	}
	return written, err
}

func (j *job) refusalOf(input []byte) error {
	switch {
	case !j.background:
		return fmt.Errorf("job %s takes no input, since it was not started in the background", j.id)
	case len(input) > 0 && !j.running():
		return fmt.Errorf("job %s has ended, so its stdin is closed", j.id)
	case len(input) > 0 && j.inputClosed:
		return fmt.Errorf("job %s takes no more, as its input is closed", j.id)
	}
	return nil
}

func (s *jobStream) from(offset *int64) int64 {
	if offset == nil {
		return s.unread
	}
	return *offset
}

func (j *job) await(ctx context.Context, o order) {
	if o.Wait <= 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, o.Wait)
	defer cancel()
	for {
		j.mu.Lock()
		stdout, _, _ := j.stdout.read(j.stdout.from(o.Offset), o.Read, false)
		stderr, _, _ := j.stderr.read(j.stderr.from(o.StderrOffset), o.Read, false)
		changed := j.changed
		j.mu.Unlock()
		var paused <-chan time.Time
		if shown := max(len(stdout), len(stderr)); shown > 0 && (o.Quiet == 0 || shown > o.Read/2) {
			return
		} else if shown > 0 {
			paused = time.After(o.Quiet)
		}
		select {
		case <-changed:
			continue
		case <-paused:
		case <-j.done:
		case <-ctx.Done():
		}
		return
	}
}

func (j *job) read(o order, output *jobOutput) {
	j.mu.Lock()
	defer j.mu.Unlock()
	hasEnded := output.State != running
	var skipped int64
	output.Stdout, output.NextOffset, output.SkippedBytes = j.stdout.read(j.stdout.from(o.Offset), o.Read, hasEnded)
	output.Stderr, output.NextStderrOffset, skipped = j.stderr.read(j.stderr.from(o.StderrOffset), o.Read, hasEnded)
	output.SkippedBytes += skipped
	output.More = output.NextOffset < j.stdout.end() || output.NextStderrOffset < j.stderr.end()
	j.stdout.unread, j.stderr.unread = output.NextOffset, output.NextStderrOffset
}

// waitFor converts a call's waitMs, and says if it is cut.
func (c *call) waitFor(ms float64) time.Duration {
	wait := duration(ms, time.Millisecond)
	if wait > maxJobWait {
		c.note(fmt.Sprintf("waitMs was lowered to the limit, %d; call again to wait longer", maxJobWait.Milliseconds()))
	}
	return min(wait, maxJobWait)
}

// offsetOf converts an offset from the wire, where nil is none.
func offsetOf(number *float64) *int64 {
	if number == nil {
		return nil
	}
	return new(int64(min(*number, 1<<53)))
}
