package kernel

import (
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// LastSignal is the highest number of one, and SignalSetSize the bytes in a set of them.
const LastSignal, SignalSetSize = 64, 8

// An Action is struct sigaction; the zero value is SIG_DFL.
type Action struct{ Handler, Flags, Restorer, Mask uint64 }

// Ignore is SIG_IGN.
const Ignore = 1

// SwapAction goes behind Go's back. Either may be nil.
func SwapAction(signal unix.Signal, set, old *Action) {
	// This fails for SIGKILL and SIGSTOP only.
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(old)), SignalSetSize, 0, 0)
}

// SignalName spells a real-time signal by its number, as in SIG34.
func SignalName(signal unix.Signal) string {
	if name := unix.SignalName(signal); name != "" {
		return name
	}
	return "SIG" + strconv.Itoa(int(signal))
}

// SignalStatus is the exit status that a shell gives for a [SignalName].
func SignalStatus(name string) int {
	number, _ := strconv.Atoi(strings.TrimPrefix(name, "SIG"))
	return 128 + max(number, int(unix.SignalNum(name)))
}
