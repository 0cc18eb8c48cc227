package cgroup

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	busName     = "org.freedesktop.systemd1"
	busRoot     = "/org/freedesktop/systemd1"
	scopePrefix = "spawnguard-"
)

// enclosingUnit returns the cgroup of the innermost systemd unit around g, if any.
func enclosingUnit(g group) group {
	for ; g != mountPoint; g = group(path.Dir(string(g))) {
		switch path.Ext(string(g)) {
		case ".service", ".scope", ".slice":
			return g
		}
	}
	return ""
}

// name is a unit's name. systemd escapes some directory names with an underscore.
func (g group) name() string { return strings.TrimPrefix(path.Base(string(g)), "_") }

// delegated reports whether systemd leaves the subtree of a unit to its processes.
func (g group) delegated(mayAsk bool) bool {
	// The subtree of user@.service is delegated, but to the user's manager.
	if !g.writable() || strings.HasPrefix(g.name(), "user@") {
		return false
	}
	for _, attribute := range []string{"user.delegate", "trusted.delegate"} {
		var value [1]byte
		if _, err := unix.Getxattr(string(g), attribute, value[:]); err == nil && value[0] == '1' {
			return true
		}
	}
	// The system's manager gives a user only what it delegates. A user's manager
	// owns everything, and older ones mark nothing.
	if !strings.Contains(string(g), "/user@") {
		return os.Geteuid() != 0
	}
	if !mayAsk {
		return false
	}
	kind := ".Scope"
	if path.Ext(g.name()) == ".service" {
		kind = ".Service"
	}
	answer, _ := busctl(true, "get-property", busName, busRoot+"/unit/"+busEscape(g.name()), busName+kind, "Delegate")
	return answer == "b true"
}

// busEscape spells a unit's name as an element of a D-Bus path.
func busEscape(name string) string {
	var escaped []byte
	for i, c := range []byte(name) {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || i > 0 && '0' <= c && c <= '9' {
			escaped = append(escaped, c)
		} else {
			escaped = fmt.Appendf(escaped, "_%02x", c)
		}
	}
	return string(escaped)
}

// enterScope moves this process from own to a new delegated scope, which systemd
// removes when its last process ends.
func enterScope(own group) (group, error) {
	pid := strconv.Itoa(os.Getpid())
	if unit := enclosingUnit(own); unit != "" {
		if path.Ext(unit.name()) == ".service" && os.Getenv("SYSTEMD_EXEC_PID") == pid {
			return "", fmt.Errorf("this is the main process of %s, which has no Delegate=yes", unit.name())
		}
		// Every unit has a default TasksMax, so that one says nothing of intent.
		if unit.limited("memory.max", "memory.high", "cpu.max") {
			return "", fmt.Errorf("a scope would escape the limits of %s, which has no Delegate=yes", unit.name())
		}
	}
	scope := scopePrefix + strconv.FormatUint(rand.Uint64(), 36) + ".scope"
	if _, err := busctl(os.Geteuid() != 0, "call", busName, busRoot, busName+".Manager", "StartTransientUnit",
		"ssa(sv)a(sa(sv))", scope, "fail",
		"4",
		"PIDs", "au", "1", pid,
		"Delegate", "b", "true",
		"Description", "s", "spawnguard sandboxes",
		"CollectMode", "s", "inactive-or-failed",
		"0"); err != nil {
		return "", fmt.Errorf("systemd gave no scope (%w)", err)
	}
	// The call only queues the job.
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if own, err := ownGroup(); err != nil || own.name() == scope {
			return own, err
		}
	}
	return "", fmt.Errorf("systemd did not start %s", scope)
}

// busctl calls the system's or the user's manager. A D-Bus library would add to
// the start of every launch, for a message that few of them send.
func busctl(user bool, args ...string) (string, error) {
	// Not from PATH, which may lead to a directory that sandboxes can write.
	program := "/usr/bin/busctl"
	for _, other := range []string{"/bin/busctl", "/run/current-system/sw/bin/busctl"} {
		if unix.Access(program, unix.X_OK) != nil {
			program = other
		}
	}
	manager := "--system"
	if user {
		manager = "--user"
	}
	cmd := exec.Command(program, append([]string{manager, "--timeout=10"}, args...)...)
	cmd.Env = []string{"XDG_RUNTIME_DIR=/run/user/" + strconv.Itoa(os.Geteuid())}
	output, err := cmd.CombinedOutput()
	text := strings.Join(strings.Fields(string(output)), " ")
	if err != nil && text != "" {
		return "", errors.New(text)
	}
	return text, err
}

func systemdAdvice() string {
	if os.Geteuid() == 0 {
		return `set Delegate=yes in the unit, or run under "systemd-run --scope -p Delegate=yes"`
	}
	return `set Delegate=yes in the unit, or run under "systemd-run --user --scope -p Delegate=yes"` +
		` (outside a login session, after "loginctl enable-linger")`
}
