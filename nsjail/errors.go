package nsjail

import (
	"errors"
	"fmt"
)

// Errors from [Cmd.Start], for [errors.Is].
var (
	// ErrNotFound means that the program, or its interpreter, does not exist in
	// the sandbox.
	ErrNotFound = errors.New("not found")
	// ErrNotExecutable means that the program exists but cannot be executed.
	ErrNotExecutable = errors.New("cannot be executed")
	// ErrUnenforceable means that this host cannot enforce something the Spec
	// asks for.
	ErrUnenforceable = errors.New("cannot be enforced")
	// ErrRedirect means that a file in [Cmd.Redirects] could not be opened.
	ErrRedirect = errors.New("cannot be opened")
)

// Errors from [Cmd.Wait], for [errors.Is]. A cancelled context gives its own.
var (
	ErrTimeout     = errors.New("timed out")
	ErrStdoutLimit = errors.New("stdout exceeded its limit")
	ErrStderrLimit = errors.New("stderr exceeded its limit")
)

// An ExitError reports a command that ended by itself, without success.
type ExitError struct {
	Report *Report
}

func (e *ExitError) Error() string {
	if e.Report.Signal != nil {
		return "ended by " + *e.Report.Signal
	}
	return fmt.Sprintf("exit status %d", e.Report.ExitCode)
}
