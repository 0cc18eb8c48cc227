// Package denial is how the runner says what a command lacked. It gives a reason
// and a [Want], and the program that the user is running spells the remedy.
package denial

import "errors"

// ErrGranted is the cause that ends a question whose subject has been granted meanwhile.
var ErrGranted = errors.New("it has been granted")

// A Want is what a command would have needed.
type Want struct {
	Access Access `json:"access"`
	// Value is the path, program, host or user, where the access has one.
	Value string `json:"value,omitempty"`
}

// An Access is a kind of thing that can be granted.
type Access string

// The accesses.
const (
	Read  Access = "read"
	Write Access = "write"
	// Share is either of those, for a working directory.
	Share    Access = "share"
	Unhide   Access = "unhide"
	Socket   Access = "socket"
	Device   Access = "device"
	Execute  Access = "execute"
	Variable Access = "variable"
	// Host has no value if the command did not say which it wanted.
	Host        Access = "host"
	HostNetwork Access = "host-network"
	User        Access = "user"
	// Filter is a system call filter other than the one in force.
	Filter Access = "filter"
	// Nested is making namespaces and mounts.
	Nested Access = "nested"
	// Unstaged is writing to the real tree.
	Unstaged Access = "unstaged"
	// Accept is consent to what the stage in Value holds.
	Accept Access = "accept"
	// Fallback is consent to run without namespaces.
	Fallback Access = "fallback"

	// More of what a limit bounds.
	Time        Access = "time"
	Output      Access = "output"
	Descriptors Access = "descriptors"
	Memory      Access = "memory"
	Processes   Access = "processes"
)

// An Adviser spells the remedy for a want, as a clause that can follow a reason.
// It returns "" if there is none.
type Adviser func(Want) string

// Hint returns the reason and then the remedy.
func (advise Adviser) Hint(reason string, want Want) string {
	if want.Access == "" {
		return reason
	}
	if remedy := advise(want); remedy != "" {
		return reason + "; " + remedy
	}
	return reason
}

// An Error is a failure to start that a grant would cure.
type Error struct {
	error
	Want Want
}

// Wanting adds to err what would cure it.
func Wanting(access Access, value string, err error) error { return &Error{err, Want{access, value}} }

func (e *Error) Unwrap() error { return e.error }
