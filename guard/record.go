package guard

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/spawnguard/spawnguard/audit/journal"
	"github.com/spawnguard/spawnguard/nsjail"
)

// Record notes a request that runs nothing, such as a registration or a call
// whose arguments could not be read, in the journal. A nil refusal means that it
// was allowed, and it then counts toward the user's rate, which may yet refuse it.
func (g *Guard) Record(tool string, command Command, refusal error) error {
	if refusal == nil {
		if tooMany := g.countCall(); tooMany != nil {
			return cmp.Or(g.Record(tool, command, tooMany), tooMany)
		}
	}
	record := journal.Record{Tool: tool, Command: command.Program, Args: command.words(), Decision: journal.Allowed, Final: refusal == nil}
	if refusal != nil {
		record.Decision, record.Reason = journal.Refused, refusal.Error()
	}
	_, err := g.append(record)
	return err
}

func (g *Guard) append(record journal.Record) (uint64, error) {
	if g.journal == nil {
		return 0, nil
	}
	record.User, record.Client = g.caller.User, g.caller.Client
	seq, err := g.journal.Append(record)
	if err != nil {
		return 0, fmt.Errorf("the journal in %s cannot be written, and nothing runs until it can: %w", g.journal.Dir(), err)
	}
	return seq, nil
}

// recordRefusal returns refusal, with the journal's error if it has one.
func (g *Guard) recordRefusal(request *Request, commands []Command, refusal error) error {
	if len(commands) == 0 {
		commands = []Command{{}}
	}
	for _, command := range commands {
		_, err := g.append(journal.Record{
			Tool: request.Tool, Command: command.Program, Args: command.words(), Cwd: cmp.Or(request.Dir, g.defaultDir),
			Decision: journal.Refused, Reason: refusal.Error(), DryRun: request.DryRun,
		})
		if err != nil {
			return fmt.Errorf("%w; also, %w", refusal, err)
		}
	}
	return refusal
}

// recordStart returns the record for recordEnd to complete.
func (g *Guard) recordStart(request *Request, step *Step, hash string) (record journal.Record, err error) {
	record = journal.Record{
		Tool: request.Tool, Command: step.Command.Program, Args: step.Command.words(), Cwd: step.Spec.Dir,
		Decision: journal.Allowed, Effect: string(step.Rule.Effect), Scope: "in-root", CanonicalHash: hash, DryRun: request.DryRun,
	}
	if len(step.Outside) > 0 {
		record.Scope = "out-of-root"
	}
	record.Call, err = g.append(record)
	return record, err
}

// recordEnd notes an outcome. The report is nil if the command did not start.
func (g *Guard) recordEnd(record journal.Record, report *nsjail.Report, stopped error) error {
	outcome := &journal.Outcome{ExitCode: -1, Truncated: isOverflow(stopped), TimedOut: errors.Is(stopped, nsjail.ErrTimeout)}
	if stopped != nil {
		outcome.Error = stopped.Error()
	}
	if report != nil {
		outcome.ExitCode, outcome.DurationMs = report.ExitCode, report.DurationMs
		if report.Signal != nil {
			outcome.Signal = *report.Signal
		}
		for _, destination := range report.Destinations {
			outcome.Destinations = append(outcome.Destinations, journal.Destination(destination))
		}
		for _, d := range notices(report) {
			outcome.Protected = append(outcome.Protected, journal.Notice{Path: d.Target, What: d.Hint})
		}
	}
	record.Outcome = outcome
	_, err := g.append(record)
	return err
}

// notices returns what is known to have happened to protected paths.
func notices(report *nsjail.Report) []nsjail.Denial {
	return slices.DeleteFunc(slices.Clone(report.Denials), func(d nsjail.Denial) bool { return d.Kind != nsjail.DeniedProtected || d.Guess })
}

// unheard keeps the notices of cancelled calls, whose results nobody may read,
// for the report of that client's next call.
type unheard struct {
	mu      sync.Mutex
	notices map[string][]nsjail.Denial
}

func (u *unheard) exchange(client string, report *nsjail.Report, cancelled bool) {
	const most = 32
	u.mu.Lock()
	defer u.mu.Unlock()
	if !cancelled {
		report.Denials = append(report.Denials, u.notices[client]...)
		delete(u.notices, client)
		return
	}
	for _, d := range notices(report) {
		if d.Hint = "in an earlier call, which was cancelled: " + d.Hint; len(u.notices[client]) < most {
			u.notices[client] = append(u.notices[client], d)
		}
	}
}
