package child

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
	"github.com/spawnguard/spawnguard/nsjail/internal/script"
)

// A stepError says which step of the set-up failed. With no err, the step says it all.
type stepError struct {
	step, subject string
	err           error
}

func (e stepError) Unwrap() error { return e.err }

func (e stepError) Error() string {
	text := strings.TrimSuffix(e.step+" "+e.subject, " ")
	if e.err != nil {
		text += ": " + e.err.Error()
	}
	return text
}

func failed(step string, err error) error { return failedOn(step, "", err) }

func failedOn(step, subject string, err error) error {
	if err == nil {
		return nil
	}
	return stepError{step, subject, err}
}

// A mountError says which of the plan's mounts failed.
type mountError struct {
	error
	index int
}

func (e mountError) Unwrap() error { return e.error }

// noNamespaces marks a failure that is the host's doing, not the plan's.
type noNamespaces struct{ error }

func (e noNamespaces) Unwrap() error { return e.error }

// describe returns the message that tells the launcher of a failure.
func describe(err error) plan.Message {
	message := plan.Message{Kind: plan.Failed, Failure: plan.Failure{Text: err.Error()}}
	for failure := &message.Failure; err != nil; err = errors.Unwrap(err) {
		switch err := err.(type) { //nolint:errorlint // this loop unwraps it
		case noNamespaces:
			message.Kind = plan.NoNamespaces
		case mountError:
			failure.Mount = err.index + 1
		case stepError:
			failure.Step, failure.Subject = err.step, err.subject
		case *script.Failure:
			failure.Step, failure.Subject = err.Name, ""
		case unix.Errno:
			failure.Errno = err
		}
	}
	return message
}
