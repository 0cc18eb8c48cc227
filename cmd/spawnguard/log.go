package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/spawnguard/spawnguard/audit/journal"
	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/profiles"
)

type logOptions struct {
	policy        string
	last          uint
	refused, json bool
}

func newLogCommand() *cobra.Command {
	var options logOptions
	command := &cobra.Command{
		Use:   "log [DIR]",
		Short: "Show the journal of guarded calls",
		Long: `Show the journal of guarded calls, one call a line, from the oldest.
Without DIR it is the journal of the configuration in effect.`,
		Example: "  spawnguard log -n 20 --refused\n  spawnguard log verify",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			dir, err := options.journalDir(args)
			if err != nil {
				return err
			}
			return options.show(dir)
		},
	}
	command.PersistentFlags().StringVar(&options.policy, "policy", "", "take the journal's directory from this policy `FILE`")
	command.Flags().UintVarP(&options.last, "last", "n", 0, "show only the last `N` calls")
	command.Flags().BoolVar(&options.refused, "refused", false, "show only refused calls")
	command.Flags().BoolVar(&options.json, "json", false, "show each call's latest record as a line of JSON")
	command.AddCommand(newLogVerifyCommand(&options))
	return command
}

func (o *logOptions) journalDir(args []string) (string, error) {
	if len(args) == 1 {
		return args[0], nil
	}
	policy, err := profiles.Load(profiles.Options{File: o.policy})
	if err != nil {
		return "", err
	}
	return policy.AuditLogDir, nil
}

func (o *logOptions) show(dir string) error {
	var calls []journal.Record
	running := map[uint64]int{}
	for record, err := range journal.Records(dir) {
		if err != nil {
			return err
		}
		if i, found := running[record.Call]; found {
			if record.Command == "" {
				calls[i].Outcome = record.Outcome
			} else {
				record.At = calls[i].At
				calls[i] = record
			}
			delete(running, record.Call)
		} else if !o.refused || record.Decision == journal.Refused {
			if record.Decision == journal.Allowed && record.Outcome == nil && record.Seq > 0 {
				running[record.Seq] = len(calls)
			}
			calls = append(calls, record)
		}
	}
	if o.last > 0 && o.last < uint(len(calls)) {
		calls = calls[uint(len(calls))-o.last:]
	}
	out := bufio.NewWriter(os.Stdout)
	for _, call := range calls {
		if !o.json {
			_, _ = fmt.Fprintln(out, printable.Line(describeCall(call)))
		} else if err := json.NewEncoder(out).Encode(call); err != nil {
			return err
		}
	}
	return out.Flush()
}

func describeCall(call journal.Record) string {
	text := fmt.Sprintf("%s  %-7s  %s  %s", call.At.Local().Format(time.DateTime), call.Decision, quoteWord(call.Tool), quoteWords(append([]string{call.Command}, call.Args...)))
	if call.Cwd != "" {
		text += "  in " + quoteWord(call.Cwd)
	}
	var notes []string
	note := func(applies bool, text string) {
		if applies {
			notes = append(notes, text)
		}
	}
	note(call.Reason != "", call.Reason)
	note(call.Decision == journal.Allowed && call.Outcome == nil, "no outcome recorded")
	if outcome := call.Outcome; outcome != nil {
		note(outcome.Signal == "", fmt.Sprintf("status %d", outcome.ExitCode))
		note(outcome.Signal != "", outcome.Signal)
		note(true, fmt.Sprintf("%.1f ms", outcome.DurationMs))
		note(outcome.TimedOut, "timed out")
		note(outcome.Truncated, "output cut")
		note(outcome.Error != "", outcome.Error)
		for _, destination := range outcome.Destinations {
			note(destination.Allowed, "reached "+quoteWord(destination.Address))
			note(!destination.Allowed, "was refused "+quoteWord(destination.Address))
		}
		for _, notice := range outcome.Protected {
			note(true, "touched the protected "+quoteWord(notice.Path))
		}
	}
	note(call.DryRun, "dry run")
	note(call.Clipped, "record clipped")
	return text + "  (" + strings.Join(notes, ", ") + ")"
}

// quoteWord shows where a word ends, so that an argument cannot pose as the rest
// of the line.
func quoteWord(word string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=./:,@%"
	if word != "" && strings.Trim(word, plain) == "" {
		return word
	}
	return strconv.Quote(word)
}

func quoteWords(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = quoteWord(word)
	}
	return strings.Join(quoted, " ")
}

func newLogVerifyCommand(options *logOptions) *cobra.Command {
	var head string
	command := &cobra.Command{
		Use:   "verify [DIR]",
		Short: "Check the journal's hash chain",
		Long: `Check the journal's hash chain. The status is 1 if a record was altered, removed
or reordered, and the first such record is named.

A chain cannot show that its end was cut off, or that all of it was rewritten.
Keep the head that this prints elsewhere, and pass it to a later check.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			dir, err := options.journalDir(args)
			if err != nil {
				return err
			}
			return verifyJournal(dir, head)
		},
	}
	command.Flags().StringVar(&head, "head", "", "also require the record with this `HASH`, from an earlier check")
	return command
}

func verifyJournal(dir, head string) error {
	summary, err := journal.Verify(dir)
	if _, faulty := errors.AsType[*journal.Fault](err); faulty {
		return &statusError{statusFault, err}
	} else if err != nil {
		return err
	}
	if head != "" {
		if err := requireRecord(dir, head); err != nil {
			return err
		}
	}
	var out listing
	if summary.First == 0 {
		out.add("ok", "no records")
	} else {
		out.add("ok", fmt.Sprintf("%d records, %d to %d", summary.Last-summary.First+1, summary.First, summary.Last))
		out.add("head", summary.Head)
	}
	if summary.Torn > 0 {
		out.add("torn", fmt.Sprintf("%d lines left unfinished by a crash", summary.Torn))
	}
	if summary.Unchained > 0 {
		out.add("unchained", fmt.Sprintf("%d lines from before the chain, which nothing vouches for", summary.Unchained))
	}
	return out.print()
}

func requireRecord(dir, hash string) error {
	for record, err := range journal.Records(dir) {
		if err != nil || (record.Seq > 0 && record.Hash == hash) {
			return err
		}
	}
	return &statusError{statusFault, fmt.Errorf("no record in %s has the hash %s: it was cut off, rewritten or rotated away", dir, hash)}
}
