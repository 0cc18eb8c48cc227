package nsjail

import "github.com/spawnguard/spawnguard/internal/denial"

// A Report says how a command ended and what confined it.
type Report struct {
	// ExitCode is the command's status, or -1 if a signal ended it.
	ExitCode int `json:"exitCode"`
	// Signal names that signal, such as "SIGKILL"; nil if the command exited.
	Signal     *string `json:"signal"`
	TimedOut   bool    `json:"timedOut"`
	OOMKilled  bool    `json:"oomKilled"`
	DurationMs float64 `json:"durationMs"`
	Usage      Usage   `json:"usage"`
	// Layers are those that were enforced.
	Layers []Layer `json:"layers"`
	// Missing gives the reason for each layer or guarantee that was not.
	Missing map[string]string `json:"missing"`
	Denials []Denial          `json:"denials"`
	// Destinations are the hosts asked of the proxy, allowed or not.
	Destinations []Destination `json:"destinations,omitempty"`
}

// Usage is what a command and its descendants consumed.
type Usage struct {
	CPUMs       float64 `json:"cpuMs"`
	MaxRSSBytes int64   `json:"maxRssBytes"`
}

// A Denial is something that the sandbox refused, or that needs the user's
// attention, with what to do about it.
type Denial struct {
	Kind   DenialKind `json:"kind"`
	Target string     `json:"target"`
	// Hint is the reason, and then the remedy that [Cmd.Advise] gave.
	Hint string `json:"hint"`
	// Want is what would have let the command go on, if anything would.
	Want Want `json:"want,omitzero"`
	// Guess marks a denial inferred from the command's messages.
	Guess bool `json:"guess,omitempty"`
}

// A Want is something that a command lacked. Its Access is one of "read",
// "write", "share" (either), "unhide", "socket", "device" and "execute", with a path or
// program as its Value; "host", "variable" or "user", with that; "accept", with the stage
// that holds what was kept from a protected path; "host-network", "filter",
// "nested", "unstaged" or "fallback"; or more "time", "output", "descriptors", "memory" or
// "processes".
type Want = denial.Want

// A DenialKind says what sort of thing a [Denial]'s target is.
type DenialKind string

// The kinds of denial.
const (
	DeniedRead      DenialKind = "read"
	DeniedWrite     DenialKind = "write"
	DeniedProtected DenialKind = "protected-path"
	DeniedExec      DenialKind = "exec"
	DeniedHost      DenialKind = "host"
	DeniedSyscall   DenialKind = "syscall"
	DeniedLimit     DenialKind = "limit"
)

// A Destination is a HOST:PORT that the command tried to reach.
type Destination struct {
	Address  string `json:"address"`
	Allowed  bool   `json:"allowed"`
	Requests int    `json:"requests"`
}
