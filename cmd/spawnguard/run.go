package main

import (
	"errors"
	"io"
	"log"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/profiles"
)

const runHelp = `Run a command in a sandbox that the kernel enforces.

The command can write the working directory, an empty home and a private /tmp,
and read the system directories and the toolchains on PATH. It has no network,
sees no other process, and cannot change .git/hooks and the like.

Exit status: the command's; 128+N for signal N; 124 timed out; 125 spawnguard
failed; 126 refused or not executable; 127 not found.`

const runExamples = `  spawnguard run -- make test
  spawnguard run --with claude -- claude
  spawnguard run --ro . -- ./untrusted-linter
  spawnguard run --hide .env --allow-host example.com -- ./fetch.sh
  spawnguard run --with no-dotenv --explain
  spawnguard run --timeout 5s --memory 512M --report report.json -- python3 job.py
  spawnguard run --stage /tmp/try -- ./codemod.sh    # then: spawnguard diff /tmp/try`

func newRunCommand() *cobra.Command {
	var options runOptions
	command := &cobra.Command{
		Use:     "run [flags] -- CMD [ARG...]",
		Short:   "Run a command in a sandbox",
		Long:    runHelp,
		Example: runExamples,
		RunE:    options.run,
	}
	options.register(command)
	return command
}

func (o *runOptions) run(command *cobra.Command, args []string) error {
	if len(args) == 0 {
		if !o.explain {
			return errors.New("no command given: spawnguard run [flags] -- CMD [ARG...]")
		} else if o.policy != "" {
			return errors.New("a policy grants by command, so name the one to explain: spawnguard run --explain --policy FILE -- CMD")
		}
		args = []string{"true"}
	}
	o.call.Program = args[0]
	adviser, err := o.gather()
	if err != nil {
		return err
	}
	if o.learn != "" {
		return runLearning(command, adviser.Grant, o, args)
	}
	cmd := nsjail.Command(command.Context(), args[0], args[1:]...)
	if o.policy != "" {
		adviser.Grant, err = o.decideByPolicy(cmd, adviser.Grant)
	} else {
		cmd.Spec, err = profiles.Resolve(adviser.Grant, o.call)
	}
	switch {
	case err != nil:
		return err
	case o.explain:
		return explainGrant(adviser.Grant, &cmd.Spec)
	}
	cmd.Advise = adviser.Advise
	return o.runConfined(newRunning(cmd, adviser, o.call))
}

// runConfined runs a command in this process's place, and returns its status.
func (o *runOptions) runConfined(r *running) error {
	cmd := r.cmd
	reportTo, err := openReport(o.report)
	if err == nil && r.grant.Journal {
		r.journal, err = beginJournal(o.policy, r)
	}
	if err != nil {
		return err
	}
	log.SetOutput(io.Discard) // net/http's remarks would land on the command's screen
	connectStreams(cmd)
	cmd.ForwardSignals = true
	cmd.Warn = func(message string) { say("%s", message) }

	if err = cmd.Start(); err == nil {
		if os.Getpid() == 1 {
			go reapOrphans()
		}
		unlist := r.Serve(r)
		err = cmd.Wait()
		unlist()
	}
	defer close(r.ended)
	report := cmd.Report()
	unrecorded := r.journal.end(report, err)
	if report == nil {
		return startFailure(err)
	}
	// Wait does not wait for init to be dismantled. Exiting first would leave a
	// zombie where nothing reaps orphans.
	defer awaitExit(cmd.Pid())

	if report.TimedOut {
		unlessStalled(func() { sayDenials(report) })
	} else {
		sayDenials(report)
	}
	if r.stopped.Load() {
		say("ended by spawnguard stop")
	}
	if err := errors.Join(unrecorded, reportTo.write(report)); err != nil {
		return err
	}
	return outcome(report, err)
}

func startFailure(err error) error {
	switch {
	case errors.Is(err, nsjail.ErrNotFound):
		return &statusError{statusNotFound, err}
	case errors.Is(err, nsjail.ErrNotExecutable):
		return &statusError{statusNotExecutable, err}
	case errors.Is(err, nsjail.ErrTimeout):
		return &statusError{statusTimeout, err}
	}
	return err
}

func sayDenials(report *nsjail.Report) {
	for _, denial := range report.Denials {
		say("%s", describeRefusal(denial.Target, denial.Hint, denial.Guess))
	}
}

func describeRefusal(target, hint string, guess bool) string {
	if guess {
		target += " (a guess)"
	}
	return target + ": " + hint
}

func outcome(report *nsjail.Report, err error) error {
	var exit *nsjail.ExitError
	switch {
	case err == nil:
		return nil
	case report.TimedOut:
		return &statusError{status: statusTimeout}
	case errors.Is(err, nsjail.ErrStdoutLimit), errors.Is(err, nsjail.ErrStderrLimit):
		// Also when the command finished before it could be killed.
		return &statusError{status: 128 + int(unix.SIGKILL)}
	case !errors.As(err, &exit):
		return err
	case report.Signal == nil:
		return &statusError{status: report.ExitCode}
	}
	return &statusError{status: kernel.SignalStatus(*report.Signal)}
}

// connectStreams gives the command this process's streams. Its stderr passes
// through spawnguard, which reads it to explain a failure; so does stdout if it
// is the same file, to keep the two in order.
func connectStreams(cmd *nsjail.Cmd) {
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if stderr, err := os.Stderr.Stat(); err == nil && stderr.Mode()&os.ModeCharDevice == 0 {
		cmd.Stderr = struct{ io.Writer }{os.Stderr}
		if stdout, err := os.Stdout.Stat(); err == nil && os.SameFile(stdout, stderr) {
			cmd.Stdout = cmd.Stderr
		}
	}
	// An argument such as /dev/fd/63, from the shell's <(...), asks for that one.
	for _, arg := range cmd.Args[1:] {
		_, digits, _ := strings.Cut(arg, "/dev/fd/")
		fd, err := strconv.ParseUint(digits, 10, 8)
		if err != nil || fd < 3 {
			continue
		}
		// What this process opened itself is close-on-exec.
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags == 0 {
			for len(cmd.ExtraFiles) <= int(fd)-3 {
				cmd.ExtraFiles = append(cmd.ExtraFiles, nil)
			}
			unix.CloseOnExec(int(fd))
			cmd.ExtraFiles[fd-3] = os.NewFile(uintptr(fd), arg)
		}
	}
}

func awaitExit(pid int) {
	for {
		if _, err := unix.Wait4(pid, nil, 0, nil); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// reapOrphans does the duty of a container's first process.
func reapOrphans() {
	for {
		if _, err := unix.Wait4(-1, nil, 0, nil); errors.Is(err, unix.ECHILD) {
			return
		}
	}
}
