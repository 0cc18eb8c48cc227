package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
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
	command.AddCommand(newLogVerifyCommand(&options), newLogKeygenCommand())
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
	out := bufio.NewWriter(os.Stdout)
	encoder := json.NewEncoder(out)
	for call, err := range journal.Calls(dir, journal.Query{Last: int(min(o.last, math.MaxInt)), Refused: o.refused}) {
		switch {
		case err != nil:
		case o.json:
			err = encoder.Encode(call)
		default:
			_, err = fmt.Fprintln(out, printable.Line(describeCall(call)))
		}
		if err != nil {
			return errors.Join(err, out.Flush())
		}
	}
	return out.Flush()
}

func describeCall(call journal.Record) string {
	text := fmt.Sprintf("%s  %-7s  %s  %s", call.At.Local().Format(time.DateTime), call.Decision, printable.Quoted(call.Tool), quoteWords(append([]string{call.Command}, call.Args...)))
	if call.Cwd != "" {
		text += "  in " + printable.Quoted(call.Cwd)
	}
	if call.User != "" {
		text += "  by " + printable.Quoted(call.User)
	}
	var notes []string
	note := func(applies bool, text string) {
		if applies {
			notes = append(notes, text)
		}
	}
	if event := call.Event; event != nil {
		note(true, strings.TrimSpace(event.Kind+" "+event.Detail))
	}
	note(call.Reason != "", call.Reason)
	note(call.AwaitsOutcome(), "no outcome recorded")
	if outcome := call.Outcome; outcome != nil {
		note(outcome.Signal == "", fmt.Sprintf("status %d", outcome.ExitCode))
		note(outcome.Signal != "", outcome.Signal)
		note(true, fmt.Sprintf("%.1f ms", outcome.DurationMs))
		note(outcome.TimedOut, "timed out")
		note(outcome.Truncated, "output cut")
		note(outcome.Error != "", outcome.Error)
		for _, destination := range outcome.Destinations {
			note(destination.Allowed, "reached "+printable.Quoted(destination.Address))
			note(!destination.Allowed, "was refused "+printable.Quoted(destination.Address))
		}
		for _, notice := range outcome.Protected {
			note(true, "touched the protected "+printable.Quoted(notice.Path))
		}
		for _, denial := range outcome.Denials {
			note(true, "was denied "+printable.Quoted(denial.Kind)+" "+printable.Quoted(denial.Target))
		}
		note(outcome.Stage != "", "changes held in "+printable.Quoted(outcome.Stage))
	}
	note(call.DryRun, "dry run")
	note(call.Clipped, "record clipped")
	note(call.Sandbox != "", "sandbox "+printable.Quoted(call.Sandbox))
	if len(notes) == 0 {
		return text
	}
	return text + "  (" + strings.Join(notes, ", ") + ")"
}

func quoteWords(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = printable.Quoted(word)
	}
	return strings.Join(quoted, " ")
}
