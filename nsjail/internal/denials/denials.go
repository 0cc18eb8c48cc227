// Package denials works out, after a command has ended, what the sandbox kept
// from it. Of files the kernel tells an ordinary user nothing, so it reads the
// command's messages, and names only what the view and the host bear out.
package denials

import (
	"slices"
	"sync"

	"github.com/spawnguard/spawnguard/internal/denial"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
	"github.com/spawnguard/spawnguard/nsjail/internal/view"
)

// maxDenials bounds the guesses; the last ones are nearest to the failure.
const maxDenials = 8

// A Kind is an nsjail.DenialKind.
type Kind string

// The kinds that can be guessed.
const (
	Read      Kind = "read"
	Write     Kind = "write"
	Protected Kind = "protected-path"
	Exec      Kind = "exec"
	Host      Kind = "host"
	Syscall   Kind = "syscall"
	Limit     Kind = "limit"
)

// A Denial is a guess at something that the sandbox refused.
type Denial struct {
	Kind           Kind
	Target, Reason string
	Want           denial.Want
}

func want(access denial.Access, value string) denial.Want {
	return denial.Want{Access: access, Value: value}
}

// A Network is what a command had for a network.
type Network int

// The networks.
const (
	NoNetwork Network = iota
	IgnoredProxy
	UsedProxy
	// Diverted is the proxy for every client, whose lookups it answers too.
	Diverted
	HostNetwork
)

// Facts are what is known of a run.
type Facts struct {
	// Output is the [Transcript] of the command's stderr or terminal.
	Output    string
	Args, Env []string
	Succeeded bool
	// Path is the command's PATH.
	Path []string
	View *view.View
	// Namespaces is false where Landlock stood in for mounts, so that everything
	// was refused as "permission denied".
	Namespaces bool
	Staged     bool
	// PinsFiles says that Landlock kept every file in its directory, as its first ABI does.
	PinsFiles bool
	// AsRoot says that the command ran as uid 0, which it did without capabilities.
	AsRoot   bool
	Network  Network
	Attempts plan.Attempts
	// DefaultFilter says that the built-in system call filter was in force.
	DefaultFilter bool
	// Nested says that the command could make namespaces.
	Nested bool
	// BadCall says that SIGSYS ended the command.
	BadCall bool
	// Descriptors is the limit on open files, or zero.
	Descriptors int

	listening func() []uint64
}

// Guess returns what the sandbox seems to have refused, which is nothing for a
// failure that the command would have met outside too.
func Guess(facts Facts) []Denial {
	var found []Denial
	add := func(d *Denial) {
		if d != nil && !slices.ContainsFunc(found, func(other Denial) bool { return other.Reason == d.Reason && other.Want == d.Want }) {
			found = append(found, *d)
		}
	}
	facts.listening = sync.OnceValue(listeningPorts)
	messages := readMessages(facts.Output)
	try := func(guesses ...func(message) *Denial) {
		for _, m := range messages {
			for _, guess := range guesses {
				if d := guess(m); d != nil {
					add(d)
					break
				}
			}
		}
	}
	if facts.Succeeded {
		try(facts.swallowedWrite)
		return found[:min(len(found), maxDenials)]
	}
	try(facts.limit, facts.host, facts.rename, facts.owner, facts.agent, facts.file, facts.sharedMemory, facts.syscall)
	if facts.BadCall {
		add(&Denial{Syscall, "SIGSYS", "the system call filter ended the command, as it does a 32-bit program", want(denial.Filter, "")})
	}
	// Weaker signs count only where the stronger found nothing.
	if len(found) == 0 {
		try(facts.mention, facts.variable)
	}
	if len(found) == 0 {
		for _, d := range facts.fromOperands(messages) {
			add(d)
		}
	}
	if len(found) == 0 {
		add(facts.counted(len(messages) == 0))
	}
	// Clients repeat a failed lookup, not always with the name.
	if slices.ContainsFunc(found, func(d Denial) bool { return d.Kind == Host && d.Target != anyHost }) {
		found = slices.DeleteFunc(found, func(d Denial) bool { return d.Kind == Host && d.Target == anyHost })
	}
	return found[max(0, len(found)-maxDenials):]
}
