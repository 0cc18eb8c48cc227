package cgroup

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
	"golang.org/x/sys/unix"
)

const scopePrefix = "spawnguard-"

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
	kind := "Scope"
	if path.Ext(g.name()) == ".service" {
		kind = "Service"
	}
	var delegated bool
	err := callManager(true, func(ctx context.Context, manager *systemd.Conn) error {
		property, err := manager.GetUnitTypePropertyContext(ctx, g.name(), kind, "Delegate")
		if err != nil {
			return err
		}
		return property.Value.Store(&delegated)
	})
	return err == nil && delegated
}

// enterScope moves this process from own to a new delegated scope, which systemd
// removes when its last process ends.
func enterScope(own group) (group, error) {
	if unit := enclosingUnit(own); unit != "" {
		if path.Ext(unit.name()) == ".service" && os.Getenv("SYSTEMD_EXEC_PID") == strconv.Itoa(os.Getpid()) {
			return "", fmt.Errorf("this is the main process of %s, which has no Delegate=yes", unit.name())
		}
		// Every unit has a default TasksMax, so that one says nothing of intent.
		if unit.limited("memory.max", "memory.high", "cpu.max") {
			return "", fmt.Errorf("a scope would escape the limits of %s, which has no Delegate=yes", unit.name())
		}
	}
	scope := scopePrefix + strconv.FormatUint(rand.Uint64(), 36) + ".scope"
	if err := callManager(os.Geteuid() != 0, func(ctx context.Context, manager *systemd.Conn) error {
		_, err := manager.StartTransientUnitContext(ctx, scope, "fail", []systemd.Property{
			systemd.PropPids(uint32(os.Getpid())),
			systemd.PropDescription("spawnguard sandboxes"),
			{Name: "Delegate", Value: dbus.MakeVariant(true)},
			{Name: "CollectMode", Value: dbus.MakeVariant("inactive-or-failed")},
		}, nil)
		return err
	}); err != nil {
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

// callManager connects to the system's or the user's manager for one call. The
// manager of package cgroups/systemd would take the bus from the environment, and
// run busctl from PATH, which may lead to a directory that sandboxes can write.
func callManager(user bool, call func(context.Context, *systemd.Conn) error) error {
	uid, socket := strconv.Itoa(os.Geteuid()), "/run/dbus/system_bus_socket"
	if user {
		socket = "/run/user/" + uid + "/bus"
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	manager, err := systemd.NewConnection(func() (*dbus.Conn, error) {
		return dbus.Connect("unix:path="+socket, dbus.WithContext(ctx), dbus.WithAuth(dbus.AuthExternal(uid)))
	})
	if err != nil {
		return err
	}
	defer manager.Close()
	return call(ctx, manager)
}

func systemdAdvice() string {
	if os.Geteuid() == 0 {
		return `set Delegate=yes in the unit, or run under "systemd-run --scope -p Delegate=yes"`
	}
	return `set Delegate=yes in the unit, or run under "systemd-run --user --scope -p Delegate=yes"` +
		` (outside a login session, after "loginctl enable-linger")`
}
