// Package live lets the user see and change their running sandboxes from another
// terminal.
//
// Each listens on an abstract unix socket, which goes with its process however that
// ends. A connection carries one request and one reply, in JSON.
package live

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

const (
	protocolVersion = 1
	maxMessageBytes = 8 << 20
)

// A Status describes a running sandbox.
type Status struct {
	ID string `json:"id"`
	// PID is the launcher's.
	PID     int       `json:"pid"`
	Started time.Time `json:"started,omitzero"`
	Command []string  `json:"command"`
	Project string    `json:"project"`
	// Grants are spelled as flags.
	Grants   []string  `json:"grants"`
	Refusals []Refusal `json:"refusals"`
	// Questions are the hosts that wait for an answer.
	Questions []string `json:"questions"`
	// UsesSaved says that what is saved for its project applies to such a run.
	UsesSaved bool `json:"usesSaved"`
	// Suspended says that the launcher did not reply, so that no more is known.
	Suspended bool `json:"suspended,omitempty"`
}

// A Refusal is something that a command lacked.
type Refusal struct {
	Kind   string `json:"kind"`
	Target string `json:"target"`
	// Hint is the reason, and how to allow it.
	Hint  string `json:"hint"`
	Guess bool   `json:"guess,omitempty"`
}

// A request that sets nothing asks for the status.
type request struct {
	Version int             `json:"version"`
	Grant   json.RawMessage `json:"grant,omitempty"`
	Stop    bool            `json:"stop,omitempty"`
	// Host is the question that Answer is to.
	Host   string `json:"host,omitempty"`
	Answer Answer `json:"answer,omitempty"`
}

type reply struct {
	Error  string   `json:"error,omitempty"`
	Notes  []string `json:"notes,omitempty"`
	Status Status   `json:"status,omitzero"`
}

// NewID returns a name for a sandbox.
func NewID() string { return fmt.Sprintf("%08x", rand.Uint32()) }

// prefix starts the addresses of this user's sandboxes, under this state directory.
func prefix() string {
	return fmt.Sprintf("@spawnguard/%d/%s/", os.Geteuid(), hostpath.Digest(hostpath.State()))
}

var errStranger = errors.New("only its owner can control a sandbox, and only from outside it")

// owner returns the peer's process id if that is this user, and no more or less confined.
// Each sandbox has a user namespace of its own, or else more system call filters.
func owner(conn *net.UnixConn) (pid int, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var peer *unix.Ucred
	if controlErr := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) }); controlErr != nil || err != nil {
		return 0, errors.Join(controlErr, err)
	}
	ours, _ := os.Stat("/proc/self/ns/user")
	theirs, err := os.Stat(fmt.Sprintf("/proc/%d/ns/user", peer.Pid))
	if err != nil || int(peer.Uid) != os.Geteuid() || !os.SameFile(ours, theirs) || filtersOf(int(peer.Pid)) != filtersOf(os.Getpid()) {
		return 0, errStranger
	}
	return int(peer.Pid), nil
}

func filtersOf(pid int) string {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "\nSeccomp_filters:")
	count, _, _ := strings.Cut(rest, "\n")
	return count
}
