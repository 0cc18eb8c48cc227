package bwrap

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/script"
)

// capabilityNames lists them by number.
const capabilityNames = `chown dac_override dac_read_search fowner fsetid kill setgid setuid
	setpcap linux_immutable net_bind_service net_broadcast net_admin net_raw ipc_lock ipc_owner
	sys_module sys_rawio sys_chroot sys_ptrace sys_pacct sys_admin sys_boot sys_nice
	sys_resource sys_time sys_tty_config mknod lease audit_write audit_control setfcap
	mac_override mac_admin syslog wake_alarm block_suspend audit_read perfmon bpf
	checkpoint_restore`

func parseCapabilities(text string) (uint64, error) {
	lower := strings.ToLower(text)
	if lower == "all" {
		return ^uint64(0), nil
	}
	if number, err := strconv.ParseUint(text, 10, 6); err == nil {
		return 1 << number, nil
	}
	if name, prefixed := strings.CutPrefix(lower, "cap_"); prefixed {
		if number := slices.Index(strings.Fields(capabilityNames), name); number >= 0 {
			return 1 << number, nil
		}
	}
	return 0, fmt.Errorf("%q is no capability; write them like CAP_NET_ADMIN, or ALL", text)
}

func (r *request) changeCapabilities(adding bool) action {
	return func(operands []string) error {
		set, err := parseCapabilities(operands[0])
		r.plan.Grant = true
		if adding {
			r.plan.Capabilities |= set
		} else {
			r.plan.Capabilities &^= set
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
	p := &r.plan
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
