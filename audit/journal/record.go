package journal

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"
	"time"
)

// formatVersion is written in every record.
const formatVersion = 1

// A Record is one line of a journal: a decision, or an event or the outcome of a
// call that was allowed. It has no place for environment values or stdin.
type Record struct {
	// Version, Seq and At are set by [Journal.Append]. Seq counts from 1. Lines
	// that mac-shell-mcp wrote have neither Version nor Seq.
	Version int       `json:"version"`
	Seq     uint64    `json:"seq"`
	At      time.Time `json:"at"`

	Tool     string   `json:"tool"`
	Command  string   `json:"command"`
	Args     []string `json:"args"`
	Cwd      string   `json:"cwd"`
	Decision Decision `json:"decision"`
	// Reason says why a call was refused.
	Reason string `json:"reason,omitempty"`
	Effect string `json:"effect,omitempty"`
	Scope  string `json:"scope,omitempty"`
	// User is who asked, and Client tells apart the clients of a shared server.
	User   string `json:"user,omitempty"`
	Client string `json:"client,omitempty"`
	// Sandbox is the id by which a running command is controlled.
	Sandbox       string `json:"sandbox,omitempty"`
	CanonicalHash string `json:"canonicalHash,omitempty"`
	DryRun        bool   `json:"dryRun,omitempty"`
	// Final marks an allowed request that runs nothing, so no outcome follows.
	Final bool `json:"final,omitempty"`

	// Call is set along with an Event or an Outcome. It is the Seq of the call's
	// decision, whose other fields the record should repeat. An event that was
	// turned down has its own Decision and Reason.
	Call  uint64 `json:"call,omitempty"`
	Event *Event `json:"event,omitempty"`
	*Outcome

	// The rest is set by [Journal.Append].

	// Clipped marks a record whose texts or lists were too long to keep whole.
	Clipped bool `json:"clipped,omitempty"`
	// Oldest says that rotation has deleted the records before that Seq.
	Oldest uint64 `json:"oldest,omitempty"`
	// RefusedBytes is how much of the file before this record refusals take.
	RefusedBytes int64 `json:"refusedBytes,omitempty"`
	// After is set on a refusal that overflowed into a chain of its own, in which
	// its Seq counts. It is the Seq of the main chain's record before it.
	After uint64 `json:"after,omitempty"`
	// Prev is the previous record's Hash, which is the SHA-256 of its line up to
	// the comma before "hash".
	Prev string `json:"prev"`
	Hash string `json:"hash,omitempty"`
}

// A Decision says whether a call may run.
type Decision string

// The decisions.
const (
	Allowed Decision = "allowed"
	Refused Decision = "refused"
)

// An Event is something that was done to a call while it ran.
type Event struct {
	// Kind is a word such as "grant" or "stop".
	Kind string `json:"kind"`
	// Detail is what was asked, such as "--allow-host example.com".
	Detail string `json:"detail,omitempty"`
}

// An Outcome is how a call ended.
type Outcome struct {
	ExitCode   int     `json:"exitCode"`
	DurationMs float64 `json:"durationMs"`
	Truncated  bool    `json:"truncated"`
	TimedOut   bool    `json:"timedOut,omitempty"`
	Signal     string  `json:"signal,omitempty"`
	// Error says why the command did not start or was stopped.
	Error        string        `json:"error,omitempty"`
	Destinations []Destination `json:"destinations,omitempty"`
	// Protected are the protected paths that appeared or were held back.
	Protected []Notice `json:"protected,omitempty"`
	// Denials are what else the sandbox kept from the command.
	Denials []Denial `json:"denials,omitempty"`
	// Stage is the directory that holds the changes that were held back.
	Stage string `json:"stage,omitempty"`
}

// A Denial is a kind of access, and the target to which it was refused.
type Denial struct {
	Kind   string `json:"kind"`
	Target string `json:"target"`
}

// A Notice says what happened to a path.
type Notice struct {
	Path string `json:"path"`
	What string `json:"what"`
}

// A Destination is a HOST:PORT that a call asked of the proxy.
type Destination struct {
	Address  string `json:"address"`
	Allowed  bool   `json:"allowed"`
	Requests int    `json:"requests"`
}

// Bounds on a record, so that a few huge calls cannot rotate the history away.
const (
	maxTextBytes    = 4 << 10
	maxArgsBytes    = 64 << 10
	maxArgs         = 1024
	maxDestinations = 256
	maxAddressBytes = 262
	maxNotices      = 32
	maxNoticeBytes  = 1 << 10
)

// clip cuts the record to its bounds, without changing what it shares with the
// caller's copy.
func (r *Record) clip() {
	r.Clipped = false
	for _, text := range []*string{&r.Tool, &r.Command, &r.Cwd, &r.Reason, &r.Effect, &r.Scope, &r.User, &r.Client, &r.Sandbox, &r.CanonicalHash} {
		r.clipText(text, maxTextBytes)
	}
	r.Args = append([]string{}, clipList(r, r.Args, maxArgs)...)
	total := 0
	for _, arg := range r.Args {
		total += len(arg)
	}
	if total > maxArgsBytes {
		// An equal share each, so that padding one argument hides no other.
		for i := range r.Args {
			r.clipText(&r.Args[i], maxArgsBytes/len(r.Args))
		}
	}
	if r.Event != nil {
		r.Event = new(*r.Event)
		r.clipText(&r.Event.Kind, maxTextBytes)
		r.clipText(&r.Event.Detail, maxTextBytes)
	}
	if r.Outcome != nil {
		outcome := *r.Outcome
		r.Outcome = &outcome
		r.clipText(&outcome.Error, maxTextBytes)
		outcome.Destinations = slices.Clone(clipList(r, outcome.Destinations, maxDestinations))
		for i := range outcome.Destinations {
			r.clipText(&outcome.Destinations[i].Address, maxAddressBytes)
		}
		outcome.Protected = slices.Clone(clipList(r, outcome.Protected, maxNotices))
		for i := range outcome.Protected {
			r.clipText(&outcome.Protected[i].Path, maxNoticeBytes)
			r.clipText(&outcome.Protected[i].What, maxNoticeBytes)
		}
		outcome.Denials = slices.Clone(clipList(r, outcome.Denials, maxNotices))
		for i := range outcome.Denials {
			r.clipText(&outcome.Denials[i].Kind, maxNoticeBytes)
			r.clipText(&outcome.Denials[i].Target, maxNoticeBytes)
		}
		r.clipText(&outcome.Stage, maxTextBytes)
	}
}

func (r *Record) clipText(text *string, limit int) {
	if len(*text) > limit {
		*text, r.Clipped = strings.ToValidUTF8((*text)[:limit], "")+"…", true
	}
}

func clipList[T any](r *Record, list []T, limit int) []T {
	if len(list) > limit {
		list, r.Clipped = list[:limit], true
	}
	return list
}

const (
	hashOpening = `,"hash":"`
	hashClosing = `"}`
	sealLength  = len(hashOpening) + 2*sha256.Size + len(hashClosing)
)

// encode sets the record's Hash and appends its line to out.
func (r *Record) encode(out *bytes.Buffer) error {
	start := out.Len()
	r.Hash = ""
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(r); err != nil {
		return err
	}
	out.Truncate(out.Len() - len("}\n"))
	r.Hash = hashOf(out.Bytes()[start:])
	out.WriteString(hashOpening + r.Hash + hashClosing + "\n")
	return nil
}

func hashOf(body []byte) string {
	sum := sha256.Sum256(body)
	return hex.EncodeToString(sum[:])
}

// splitSeal parts a line into what was hashed and the hash that it ends with.
func splitSeal(line []byte) (body []byte, hash string, sealed bool) {
	if len(line) < sealLength {
		return nil, "", false
	}
	body, seal := line[:len(line)-sealLength], string(line[len(line)-sealLength:])
	seal, opens := strings.CutPrefix(seal, hashOpening)
	hash, closes := strings.CutSuffix(seal, hashClosing)
	return body, hash, opens && closes
}
