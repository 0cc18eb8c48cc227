package guard

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"time"

	"github.com/spawnguard/spawnguard/nsjail"
)

// A Result is how a request ran.
type Result struct {
	// Report is that of the last command that ran, with the denials, destinations
	// and usage of all. A non-zero ExitCode is not an error.
	Report *nsjail.Report
	// Pid is the host's process id for that command's sandbox.
	Pid      int
	Duration time.Duration
	Limits   nsjail.Limits
	// StdoutBytes and StderrBytes count what the commands were seen to write. What
	// exceeds Limits was not delivered.
	StdoutBytes, StderrBytes int64

	// CanonicalHash, IsReplay and Tier are set for a request of one command.
	CanonicalHash string
	IsReplay      bool
	Tier          Tier

	// Diff is, after a dry run, a patch of what would have changed.
	Diff string
}

// Run decides a request, runs it, and records it. No process of it is left when
// Run returns.
//
// With a nil result nothing has run, and the error is a [*Refusal], the error of
// Approve, or why the first command did not start. Beside a result, the error is
// nil or says why the request was stopped: [nsjail.ErrTimeout],
// [nsjail.ErrStdoutLimit], [nsjail.ErrStderrLimit], ctx's, or why a later command
// did not start.
func (g *Guard) Run(ctx context.Context, request Request) (*Result, error) {
	decision, about, err := g.decide(&request)
	if err != nil {
		return nil, g.recordRefusal(&request, about, err)
	}
	result := &Result{Limits: decision.Limits}
	leave, err := g.admit(ctx, &request, decision)
	if err == nil {
		defer leave()
		err = g.enterInWindow(&request, decision, result)
	}
	if err != nil {
		return nil, g.recordRefusal(&request, request.Commands, err)
	}
	g.sayWhatWasLowered(&request, decision)
	if err = g.carryOut(ctx, &request, decision, result); result.Report == nil {
		return nil, err
	}
	g.unheard.exchange(g.caller.Key, result.Report, errors.Is(err, context.Canceled))
	return result, err
}

func (g *Guard) carryOut(ctx context.Context, request *Request, decision *Decision, result *Result) error {
	if request.DryRun {
		return g.executeDry(ctx, request, decision, result)
	}
	return g.execute(ctx, request, decision, result, "")
}

// admit gets an allowed request its approval and its turn.
func (g *Guard) admit(ctx context.Context, request *Request, decision *Decision) (leave func(), err error) {
	if decision.Question != "" {
		if request.Approve == nil {
			return nil, refuse(NotApproved, "", `this command needs the user's approval, and there is no way to ask; set its permission to "allow" in the policy`)
		}
		if err := request.Approve(ctx, decision.Question); err != nil {
			return nil, err
		}
		decision.waited = true
	}
	if err := g.countCall(); err != nil || request.Background {
		return func() {}, err
	}
	leave, waited, err := g.takeTurn(ctx)
	decision.waited = decision.waited || waited
	return leave, err
}

// enterInWindow comes last, so that a call that never ran can be repeated.
func (g *Guard) enterInWindow(request *Request, decision *Decision, result *Result) error {
	if len(request.Commands) > 1 {
		return nil
	}
	command := request.Commands[0]
	result.CanonicalHash, result.Tier = CanonicalHash(command.Program, command.words(), request.Dir, request.Env), decision.Stages[0].Tier
	if g.replay == nil {
		return nil
	}
	sighting, err := g.replay.Look(result.CanonicalHash, !request.DryRun)
	if result.IsReplay = sighting.IsReplay; result.IsReplay && request.BlockOnReplay {
		return refuse(Replayed, result.CanonicalHash, "the same call was made recently, and this one blocks on replay; call without that to repeat it")
	}
	return err
}

// Output is a [Result] with what the commands wrote, up to their limits.
type Output struct {
	Result
	Stdout, Stderr []byte
}

// Exec is [Guard.Run], collecting the output in place of the request's writers.
func (g *Guard) Exec(ctx context.Context, request Request) (*Output, error) {
	var stdout, stderr bytes.Buffer
	request.Stdout, request.Stderr = &stdout, &stderr
	result, err := g.Run(ctx, request)
	if result == nil {
		return nil, err
	}
	return &Output{*result, stdout.Bytes(), stderr.Bytes()}, err
}

// A Digest is a [Result] with the SHA-256, in hex, of what the commands wrote.
type Digest struct {
	Result
	StdoutHash, StderrHash string
}

// Spawn is [Guard.Run], hashing the output in place of the request's writers. It
// keeps none of it.
func (g *Guard) Spawn(ctx context.Context, request Request) (*Digest, error) {
	stdout, stderr := sha256.New(), sha256.New()
	request.Stdout, request.Stderr = stdout, stderr
	result, err := g.Run(ctx, request)
	if result == nil {
		return nil, err
	}
	return &Digest{*result, hex.EncodeToString(stdout.Sum(nil)), hex.EncodeToString(stderr.Sum(nil))}, err
}

func isOverflow(err error) bool {
	return errors.Is(err, nsjail.ErrStdoutLimit) || errors.Is(err, nsjail.ErrStderrLimit)
}
