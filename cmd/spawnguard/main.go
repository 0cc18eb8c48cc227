// Command spawnguard runs commands that you do not trust in a kernel sandbox.
//
//go:debug updatemaxprocs=0
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spawnguard/spawnguard/cmd/spawnguard/internal/headstart"
	"github.com/spawnguard/spawnguard/internal/version"
	"github.com/spawnguard/spawnguard/nsjail/bwrap"
)

// Exit statuses of spawnguard's own, as timeout(1) and the shell use them.
const (
	statusTimeout       = 124
	statusFailed        = 125
	statusNotExecutable = 126
	statusNotFound      = 127
)

// A statusError ends the program with a chosen status, after printing err if
// there is one. Any other error ends it with statusFailed.
type statusError struct {
	status int
	err    error
}

func (e *statusError) Error() string { return fmt.Sprintf("exit status %d: %v", e.status, e.err) }

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "spawnguard",
		Short:         "Run commands that you do not trust in a kernel sandbox",
		Version:       version.Number,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(newRunCommand())
	if len(os.Args) > 1 && os.Args[1] == "run" {
		// Building the others would show in every launch.
		root.CompletionOptions.DisableDefaultCmd = true
		return root
	}
	root.AddCommand(
		// One subcommand a line.
		newBwrapCommand(),
		newTraceeCommand(),
		newSetupCommand(),
		newHomeCommand(),
		newPSCommand(),
		newGrantCommand(),
		newStopCommand(),
		newWatchCommand(),
		newAllowCommand(),
		newTrustCommand(),
		newPolicyCommand(),
		newLogCommand(),
		newWrapCommand(),
		newDiffCommand(),
		newApplyCommand(),
		newDoctorCommand(),
		newSiblingCommand("mcp", "Serve guarded commands over MCP (runs spawnguard-mcp)"),
		newSiblingCommand("scan", "Find unsafe command execution in source code (runs spawnguard-scan)", "scan"),
	)
	return root
}

func main() {
	status := execute()
	headstart.End()
	os.Exit(status)
}

func execute() int {
	if args, isBwrap := headstart.BwrapArguments(); isBwrap {
		return bwrap.Main(args)
	}
	command, err := newRootCommand().ExecuteC()
	if err == nil {
		return 0
	}
	if !command.HasParent() { // cobra suggests a command on lines of its own
		err = errors.New(strings.Join(strings.Fields(strings.Replace(err.Error(), "\n", ".", 1)), " "))
	}
	exit := &statusError{statusFailed, err}
	errors.As(err, &exit)
	if exit.err != nil {
		say("%v", exit.err)
	}
	return exit.status
}
