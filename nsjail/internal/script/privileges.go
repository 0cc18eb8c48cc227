package script

import "golang.org/x/sys/unix"

// SetCapabilities adds a call that makes set the effective, permitted and
// inheritable capabilities. The ambient ones shrink to fit.
func (s *Script) SetCapabilities(name string, set uint64) {
	var halves [2]unix.CapUserData
	for i := range halves {
		half := uint32(set >> (32 * i))
		halves[i] = unix.CapUserData{Effective: half, Permitted: half, Inheritable: half}
	}
	s.Call(name, unix.SYS_CAPSET, Value(s, unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}), Value(s, halves))
}

// InstallFilter adds a call that installs a seccomp filter.
func (s *Script) InstallFilter(program []byte) {
	header := s.Words(Arg(len(program)/unix.SizeofSockFilter), s.Bytes(program))
	s.Call("install the seccomp filter", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, header)
}

// CapabilityCount returns how many capabilities the running kernel has.
func CapabilityCount() int {
	count := unix.CAP_AUDIT_READ + 1 // as many as any kernel that can run a sandbox
	for unix.Prctl(unix.PR_CAPBSET_READ, uintptr(count), 0, 0, 0) == nil {
		count++
	}
	return count
}

// HasCapability reports whether the calling thread holds a capability.
func HasCapability(capability int) bool {
	var halves [2]unix.CapUserData
	_ = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &halves[0]) // a failure leaves none
	return halves[capability/32].Effective&(1<<(capability%32)) != 0
}
