package bwrap

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runc/libcontainer/capabilities"
	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/script"
)

func parseCapabilities(text string) (uint64, error) {
	upper := strings.ToUpper(text)
	if upper == "ALL" {
		return ^uint64(0), nil
	}
	if number, err := strconv.ParseUint(text, 10, 6); err == nil {
		return 1 << number, nil
	}
	if number := slices.Index(capabilities.KnownCapabilities(), upper); number >= 0 {
		return 1 << number, nil
	}
	return 0, complain("unknown cap: %s", text)
}

func (r *request) changeCapabilities(adding bool) action {
	return func(operands []string) error {
		set, err := parseCapabilities(operands[0])
		r.handover.Grant = true
		if adding {
			r.handover.Capabilities |= set
		} else {
			r.handover.Capabilities &^= set
		}
		return err
	}
}

// ownCapabilities returns this process's effective set.
func ownCapabilities() uint64 {
	var halves [2]unix.CapUserData
	_ = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &halves[0]) // a failure leaves none
	return uint64(halves[1].Effective)<<32 | uint64(halves[0].Effective)
}

// settleCapabilities leaves root what it has unless an option changed that, and
// gives anyone else exactly what the options add.
func (r *request) settleCapabilities(inUserNamespace bool) {
	p := &r.handover
	p.Capabilities &= 1<<script.CapabilityCount() - 1
	p.Grant = p.Grant || os.Getuid() != 0
	p.OwnCapabilities = inUserNamespace || p.InnerNamespaceFD >= 0
	p.Bound = inUserNamespace && p.InnerNamespaceFD < 0
	if held := ownCapabilities(); !p.OwnCapabilities && p.Capabilities&^held != 0 {
		// What is not held cannot be added, but what was dropped stays dropped.
		p.Capabilities &= held
		p.Grant = p.Capabilities != held
	}
}
