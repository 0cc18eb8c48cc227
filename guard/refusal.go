package guard

import (
	"fmt"

	"github.com/spawnguard/spawnguard/internal/printable"
)

// A Refusal is the error of a request that was not allowed. Nothing has run.
type Refusal struct {
	Reason Reason
	// Subject is the name, argument, pattern, path or hash that was refused.
	Subject string
	// Message says what was refused and what would allow it, on one line.
	Message string
}

func (r *Refusal) Error() string { return r.Message }

// A Reason is a kind of [Refusal].
type Reason string

// The reasons.
const (
	BadRequest     Reason = "bad-request"
	BadPattern     Reason = "bad-pattern"
	NotAllowed     Reason = "command"
	BadProgramName Reason = "program-name"
	BadArgument    Reason = "argument"
	BadVariable    Reason = "environment"
	BadDirectory   Reason = "directory"
	OutsideRoots   Reason = "scope"
	WritesRefused  Reason = "effect"
	NotApproved    Reason = "approval"
	Replayed       Reason = "replay"
	Busy           Reason = "busy"
)

func refuse(reason Reason, subject, format string, args ...any) *Refusal {
	return &Refusal{reason, printable.Clip(subject), printable.Line(fmt.Sprintf(format, args...))}
}
