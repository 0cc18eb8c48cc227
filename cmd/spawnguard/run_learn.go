package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/cmd/spawnguard/internal/learn"
	"github.com/spawnguard/spawnguard/profiles"
)

const traceeCommand = "learn-tracee"

// newTraceeCommand is the first thing that --learn runs inside the sandbox.
func newTraceeCommand() *cobra.Command {
	return &cobra.Command{
		Use:                traceeCommand,
		Hidden:             true,
		DisableFlagParsing: true,
		Args:               cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			return &statusError{statusNotFound, learn.ExecTraced(args)}
		},
	}
}

// runLearning proposes a policy for a command.
func runLearning(command *cobra.Command, grant profiles.Grant, options *runOptions, args []string) error {
	for _, flag := range []string{"stage", "policy", "allow-exec", "env-all", "publish", "explain"} {
		if command.Flags().Changed(flag) {
			return fmt.Errorf("--learn cannot be combined with --%s", flag)
		}
	}
	for _, entry := range profiles.Entries(grant) {
		switch {
		case entry.Origin == "":
		case slices.Contains([]string{"--allow-exec", "--env-all", "--publish"}, entry.Flag):
			return fmt.Errorf("--learn cannot be combined with %s, which is from %s; --no-saved leaves out the project's grants", entry.Flag, entry.Origin)
		case entry != withoutSecret(entry):
			return fmt.Errorf("--learn would write the value of %s, from %s, into the policy; --no-saved leaves out the project's grants", spell(withoutSecret(entry)), entry.Origin)
		}
	}
	if _, err := os.Lstat(options.learn); !errors.Is(err, fs.ErrNotExist) {
		return cmp.Or(err, fmt.Errorf("--learn %s: it exists already; name a new file", options.learn))
	}
	reportTo, err := openReport(options.report)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(command.Context(), unix.SIGINT, unix.SIGTERM, unix.SIGHUP)
	defer stop()
	runs := 0
	request := learn.Request{Grant: grant, Dir: options.call.Dir, Args: args, Tracee: []string{self, traceeCommand}, Progress: func(purpose string) {
		runs++
		say("learning, run %d: %s", runs, purpose)
	}}
	lesson, err := learn.Learn(ctx, request)
	if lesson != nil && lesson.Last != nil {
		_, _ = os.Stdout.Write(lesson.Last.Stdout)
		_, _ = os.Stderr.Write(lesson.Last.Stderr)
		sayDenials(lesson.Last.Report)
		err = cmp.Or(err, reportTo.write(lesson.Last.Report))
	}
	if errors.Is(err, learn.ErrFails) {
		status := lesson.Last.Report.ExitCode
		if status < 0 {
			status = statusFailed
		}
		return &statusError{status, fmt.Errorf("%w, so there is no policy to propose", err)}
	} else if err != nil {
		return err
	}
	if err := writeNewPolicy(options.learn, lesson.Policy); err != nil {
		return err
	}
	say("nothing else was changed; review it, then: spawnguard run --policy %s -- %s ...", options.learn, args[0])
	return nil
}
