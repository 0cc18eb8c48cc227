package guard

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/spawnguard/spawnguard/audit/journal"
	"github.com/spawnguard/spawnguard/internal/live"
	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/profiles"
)

// An execution is an admitted request while it runs.
type execution struct {
	*Guard
	request *Request
	result  *Result
	// stageDir, unless empty, receives the writes of a dry run.
	stageDir string
	// stale says that other commands may have run since the decision.
	stale bool

	ctx            context.Context
	stop           context.CancelCauseFunc
	stdout, stderr meter
	terminal       *terminal
	// notes are for the result's report, which there may not be yet.
	notes []nsjail.Denial
}

func (g *Guard) execute(ctx context.Context, request *Request, decision *Decision, result *Result, stageDir string) error {
	began := time.Now()
	x := &execution{Guard: g, stale: decision.waited, request: request, result: result, stageDir: stageDir}
	x.ctx, x.stop = context.WithCancelCause(ctx)
	defer x.stop(nil)
	if timeout := decision.Limits.Timeout; timeout > 0 {
		defer time.AfterFunc(timeout, func() { x.stop(nsjail.ErrTimeout) }).Stop()
	}
	var writing sync.Mutex
	x.stdout = meter{mu: &writing, to: request.Stdout, limit: decision.Limits.StdoutBytes, exceeded: nsjail.ErrStdoutLimit, stop: x.stop}
	x.stderr = meter{mu: &writing, to: request.Stderr, limit: decision.Limits.StderrBytes, exceeded: nsjail.ErrStderrLimit, stop: x.stop}

	err := x.runList(decision.Stages)
	result.Duration, result.StdoutBytes, result.StderrBytes = time.Since(began), x.stdout.seen, x.stderr.seen
	if result.Report == nil && errors.Is(err, nsjail.ErrTimeout) {
		result.Report = unstartedReport(-1)
	}
	if result.Report != nil {
		result.Report.TimedOut = errors.Is(err, nsjail.ErrTimeout)
		x.explain(decision, err)
		result.Report.Denials = append(result.Report.Denials, x.notes...)
	}
	return err
}

// runList runs the pipelines in turn, as their operators say.
func (x *execution) runList(steps []Step) error {
	commands, stdin := x.request.Commands, x.request.Stdin
	if x.request.Terminal {
		var err error
		if x.terminal, err = openTerminal(stdin, &x.stdout); err != nil {
			return x.recordRefusal(x.request, commands, fmt.Errorf("opening a terminal: %w", err))
		}
		defer x.terminal.close()
		stdin = x.terminal.slave
	}
	if _, isFile := stdin.(*os.File); stdin != nil && !isFile && pipelineLength(commands) < len(commands) {
		shared, err := sharedInput(stdin)
		if err != nil {
			return err
		}
		defer func() { _ = shared.Close() }()
		stdin = shared
	}
	for len(commands) > 0 {
		length, join := pipelineLength(commands), commands[0].Join
		if join != And && join != Or || (join == And) == (x.result.Report.ExitCode == 0) {
			if err := x.runPipeline(steps[:length], stdin); err != nil {
				return err
			}
		}
		commands, steps = commands[length:], steps[length:]
	}
	return nil
}

// A process is one command of a pipeline.
type process struct {
	record journal.Record
	cmd    *nsjail.Cmd
	// unlist, if set, ends the asking about its hosts.
	unlist func()
	// failed says why it did not start.
	failed error
}

// runPipeline starts all steps, joined by pipes, and waits for all.
func (x *execution) runPipeline(steps []Step, stdin io.Reader) error {
	if x.stageDir != "" && len(steps) > 1 {
		return x.runInTurn(steps, stdin)
	}
	return x.runJoined(steps, stdin, &x.stdout)
}

func (x *execution) runJoined(steps []Step, stdin io.Reader, stdout io.Writer) error {
	processes := make([]process, 0, len(steps))
	for i := range steps {
		record, err := x.recordStart(x.request, &steps[i], x.result.CanonicalHash)
		if err != nil {
			x.stop(err)
			break
		}
		processes = append(processes, process{record: record})
	}
	var previous *os.File
	for i := range processes {
		var next, write *os.File
		output := stdout
		if i < len(processes)-1 {
			var err error
			if next, write, err = os.Pipe(); err != nil {
				x.stop(err)
			}
			output = write
		}
		x.start(&processes[i], &steps[i], stdin, output)
		// Only the commands hold the pipes now, so each sees its neighbour end.
		_, _ = previous.Close(), write.Close()
		previous, stdin = next, next
	}
	for i := range processes {
		x.finish(&processes[i])
	}
	return context.Cause(x.ctx)
}

func (x *execution) start(p *process, step *Step, stdin io.Reader, stdout io.Writer) {
	if p.failed = context.Cause(x.ctx); p.failed != nil {
		return
	}
	if x.stale {
		if p.failed = x.recheck(step); p.failed != nil {
			x.stop(p.failed)
			return
		}
	}
	x.stale = true
	cmd := nsjail.Command(x.ctx, step.Path, step.Command.Args...)
	cmd.Spec, cmd.Redirects, cmd.Pool = step.Spec, step.Command.Redirects, x.pool
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, &x.stderr
	if x.terminal != nil {
		if cmd.Stderr = x.terminal.slave; stdout == &x.stdout {
			cmd.Stdout = x.terminal.slave
		}
	}
	// A program names itself in its messages as it would from a shell.
	cmd.Args[0] = step.Rule.Program
	// These limits hold for the request as a whole, so they are kept here.
	cmd.PreferredLimits.Timeout, cmd.PreferredLimits.StdoutBytes, cmd.PreferredLimits.StderrBytes = 0, 0, 0
	cmd.Limits.Timeout, cmd.Advise = 0, step.advise
	if x.stageDir != "" {
		cmd.Stage, cmd.Pool = x.stageDir, nil
		profiles.DropCache(&cmd.Spec)
	}
	var asker *live.Server
	if step.asks {
		asker = &live.Server{ID: live.NewID()}
		cmd.Ask = asker.Ask
	}
	if p.failed = cmd.Start(); p.failed == nil {
		if asker != nil {
			p.unlist = asker.Serve(asking{cmd, time.Now()})
		}
		if p.cmd = cmd; x.terminal != nil {
			x.terminal.startTyping()
		}
		if started := x.request.Started; started != nil {
			x.request.Started = nil
			started()
		}
	} else if len(x.request.Commands) == 1 || shellStatus(p.failed) == 0 {
		x.stop(p.failed)
	}
}

// shellStatus returns the status with which a shell would go on after a failure
// to start a command, or zero if the fault is not the command's.
func shellStatus(failed error) int {
	switch {
	case errors.Is(failed, nsjail.ErrRedirect):
		return 1
	case errors.Is(failed, nsjail.ErrNotExecutable):
		return 126
	case errors.Is(failed, nsjail.ErrNotFound):
		return 127
	}
	return 0
}

func (x *execution) finish(p *process) {
	var report *nsjail.Report
	stopped := p.failed
	switch {
	case p.cmd != nil:
		err := p.cmd.Wait()
		if p.unlist != nil {
			p.unlist()
		}
		if _, exited := errors.AsType[*nsjail.ExitError](err); err != nil && !exited {
			x.stop(err) // an earlier cause stands
		}
		report, stopped, x.result.Pid = p.cmd.Report(), context.Cause(x.ctx), p.cmd.Pid()
		// The status may be a later command's, so say this as a shell would.
		if stopped == nil && len(x.request.Commands) > 1 && report.Signal != nil && *report.Signal != "SIGPIPE" {
			_, _ = fmt.Fprintf(&x.stderr, "spawnguard: %s was killed by %s\n", printable.Line(p.cmd.Args[0]), *report.Signal)
		}
	case errors.Is(p.failed, context.Canceled):
		stopped = context.Cause(x.ctx)
	case x.ctx.Err() == nil:
		_, _ = fmt.Fprintf(&x.stderr, "spawnguard: %s\n", printable.Line(p.failed.Error()))
		report = unstartedReport(shellStatus(p.failed))
	}
	if err := x.recordEnd(p.record, report, stopped); err != nil {
		// The command has run, and its result must not be lost as well.
		x.notes = append(x.notes, nsjail.Denial{Kind: nsjail.DeniedLimit, Target: "journal", Hint: err.Error()})
	}
	if report != nil {
		x.result.Report = merge(x.result.Report, report)
	}
}
