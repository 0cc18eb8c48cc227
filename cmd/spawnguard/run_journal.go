package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spawnguard/spawnguard/audit/journal"
	"github.com/spawnguard/spawnguard/internal/denial"
	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/profiles"
)

// A runJournal records one run. A nil one records nothing.
type runJournal struct {
	*journal.Journal
	run journal.Record
}

// beginJournal records that a command is about to start, in the journal that
// "spawnguard log" reads under the same policy, and keeps the command out of that.
func beginJournal(policy string, r *running) (*runJournal, error) {
	loaded, err := profiles.Load(profiles.Options{File: policy})
	if err != nil {
		return nil, fmt.Errorf("find the journal: %w", err)
	}
	dir, words := loaded.AuditLogDir, r.words()
	j := &runJournal{run: journal.Record{
		Tool: "run", Command: words[0], Args: words[1:], Cwd: r.dir(), User: os.Getenv("USER"), Sandbox: r.ID, Decision: journal.Allowed,
	}}
	if j.Journal, err = journal.Open(dir, journal.Options{MaxFiles: loaded.MaxAuditFiles, MaxBytes: loaded.MaxAuditBytes}); err == nil {
		j.run.Call, err = j.Append(j.run)
	}
	if err != nil {
		return nil, fmt.Errorf("the journal in %s cannot be written, so nothing runs: %w", dir, err)
	}
	r.cmd.Protected = append(r.cmd.Protected, dir)
	return j, nil
}

func (j *runJournal) event(kind, detail string, refusal error) error {
	if j == nil {
		return nil
	}
	record := j.run
	if record.Event = (&journal.Event{Kind: kind, Detail: detail}); refusal != nil {
		record.Decision, record.Reason = journal.Refused, refusal.Error()
	}
	return j.append(record)
}

// end has no report if the command did not start.
func (j *runJournal) end(report *nsjail.Report, err error) error {
	if j == nil {
		return nil
	}
	outcome := &journal.Outcome{ExitCode: -1}
	if err != nil && !errors.As(err, new(*nsjail.ExitError)) {
		outcome.Error = err.Error()
	}
	if report != nil {
		outcome.ExitCode, outcome.DurationMs, outcome.TimedOut = report.ExitCode, report.DurationMs, report.TimedOut
		if report.Signal != nil {
			outcome.Signal = *report.Signal
		}
		for _, destination := range report.Destinations {
			outcome.Destinations = append(outcome.Destinations, journal.Destination(destination))
		}
		for _, d := range report.Denials {
			if d.Want.Access == denial.Accept {
				outcome.Stage = d.Want.Value
			}
			if d.Kind == nsjail.DeniedProtected && !d.Guess {
				outcome.Protected = append(outcome.Protected, journal.Notice{Path: d.Target, What: d.Hint})
			} else {
				outcome.Denials = append(outcome.Denials, journal.Denial{Kind: string(d.Kind), Target: d.Target})
			}
		}
	}
	record := j.run
	record.Outcome = outcome
	return errors.Join(j.append(record), j.Close())
}

func (j *runJournal) append(record journal.Record) error {
	if _, err := j.Append(record); err != nil {
		return fmt.Errorf("the journal in %s cannot be written: %w", j.Dir(), err)
	}
	return nil
}
