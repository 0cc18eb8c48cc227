package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spawnguard/spawnguard/audit/journal"
)

func newLogKeygenCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "keygen FILE",
		Short: "Make a key that signs the journal",
		Long: `Write a private key to FILE, for the server's --journal-key, and its public half
to FILE.pub, for "spawnguard log verify --key". Neither is ever overwritten.`,
		Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := journal.GenerateKey(args[0]); err != nil {
				return err
			}
			var out listing
			out.add("private", args[0])
			out.add("public", args[0]+".pub")
			return out.print()
		},
	}
}

func newLogVerifyCommand(options *logOptions) *cobra.Command {
	var head, key string
	command := &cobra.Command{
		Use:   "verify [DIR]",
		Short: "Check the journal's hash chain",
		Long: `Check the journal's hash chain. The status is 1 if a record was altered, removed
or reordered, and the first such record is named.

A chain alone cannot show that its end was cut off, or that all of it was
rewritten. Check its signature with --key, or keep the head that this prints
elsewhere and pass it to a later check.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			for _, name := range []string{"head", "key"} {
				// An unset variable in a script must not turn the check off.
				if flag := command.Flag(name); flag.Changed && flag.Value.String() == "" {
					return fmt.Errorf("--%s is empty", name)
				}
			}
			dir, err := options.journalDir(args)
			if err != nil {
				return err
			}
			return verifyJournal(dir, head, key)
		},
	}
	command.Flags().StringVar(&head, "head", "", "also require the record with this `HASH`, from an earlier check")
	command.Flags().StringVar(&key, "key", "", "also require a signature by the public key in this `FILE`")
	return command
}

func verifyJournal(dir, head, key string) (err error) {
	var summary journal.SignedSummary
	if key == "" {
		summary.Summary, err = journal.Verify(dir)
	} else {
		summary, err = journal.VerifySigned(dir, key)
	}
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
	if summary.Overflow > 0 {
		out.add("overflow", fmt.Sprintf("%d more refusals, in a chain of their own", summary.Overflow))
	}
	if len(summary.Signed) > 0 {
		out.add("signed", spellRanges(summary.Signed))
	}
	if len(summary.SignedOverflow) > 0 {
		out.add("signed", "in the overflow, "+spellRanges(summary.SignedOverflow))
	}
	if summary.Unsigned > 0 {
		out.add("unsigned", fmt.Sprintf("%d records, which this key does not vouch for", summary.Unsigned))
	}
	if summary.Torn > 0 {
		out.add("torn", fmt.Sprintf("%d lines left unfinished by a crash", summary.Torn))
	}
	if summary.Unchained > 0 {
		out.add("unchained", fmt.Sprintf("%d lines from before the chain, which nothing vouches for", summary.Unchained))
	}
	return out.print()
}

func spellRanges(ranges []journal.Range) string {
	words := make([]string, len(ranges))
	for i, r := range ranges {
		words[i] = fmt.Sprintf("%d to %d", r.First, r.Last)
	}
	return strings.Join(words, ", ")
}

func requireRecord(dir, hash string) error {
	for record, err := range journal.Records(dir) {
		if err != nil || (record.Seq > 0 && record.Hash == hash) {
			return err
		}
	}
	return &statusError{statusFault, fmt.Errorf("no record in %s has the hash %s: it was cut off, rewritten or rotated away", dir, hash)}
}
