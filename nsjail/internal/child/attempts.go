package child

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// failedAttempts reads the kernel's counters of the sandbox's own network.
func failedAttempts() (attempts plan.Attempts) {
	fd, err := unix.Open("/proc/net/snmp", unix.O_CLOEXEC, 0)
	if err != nil {
		return attempts
	}
	defer kernel.CloseAll(fd)
	buffer := make([]byte, 4096)
	n, _ := unix.Read(fd, buffer)
	// A line of names, and then one of their values.
	lines := strings.Split(string(buffer[:max(n, 0)]), "\n")
	for ; len(lines) > 1; lines = lines[2:] {
		names, values := strings.Fields(lines[0]), strings.Fields(lines[1])
		for i, name := range names[:min(len(names), len(values))] {
			counted := values[i] != "0"
			attempts.Unrouted = attempts.Unrouted || counted && (name == "OutNoRoutes" || name == "NoPorts")
			attempts.Refused = attempts.Refused || counted && name == "AttemptFails"
		}
	}
	return attempts
}
