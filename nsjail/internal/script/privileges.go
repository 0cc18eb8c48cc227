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
func (s *Script) InstallFilter(program []byte) { s.InstallFilterWith(0, program) }

// InstallFilterWith is InstallFilter with SECCOMP_FILTER_FLAG_* flags.
func (s *Script) InstallFilterWith(flags Arg, program []byte) {
	header := s.Words(Arg(len(program)/unix.SizeofSockFilter), s.Bytes(program))
	s.Call("install the seccomp filter", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, header)
}

// RaiseLoopback adds calls that bring up the loopback interface. They leave a
// socket open until the next execve.
func (s *Script) RaiseLoopback(name string) {
	request := struct {
		name  [unix.IFNAMSIZ]byte
		flags uint16
		_     [22]byte
	}{name: [unix.IFNAMSIZ]byte{'l', 'o'}, flags: unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING}
	s.Call(name, unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC)
	socket := s.Last()
	s.Call(name, unix.SYS_IOCTL, 0, unix.SIOCSIFFLAGS, Value(s, request))
	s.Store(socket, s.Last().Argument(0))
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
