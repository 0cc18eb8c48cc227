package seccomp_test

import (
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/seccomp"
)

// onDoomedThread runs f on a thread that ends with it, taking its filters along.
func onDoomedThread(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// The main thread never ends. Keep it busy, and take another.
			defer runtime.UnlockOSThread()
			onDoomedThread(f)
			return
		}
		f()
	}()
	<-done
}

func install(filter seccomp.Filter) error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := unix.SockFprog{
		Len:    uint16(len(filter) / unix.SizeofSockFilter),
		Filter: (*unix.SockFilter)(unsafe.Pointer(&filter[0])),
	}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}

// A probe is a call with arguments so bad that it does nothing if let through.
type probe struct {
	name string
	call [5]uintptr
	// want is the filter's answer, or passes.
	want unix.Errno
}

const (
	passes  unix.Errno = 0
	bad                = ^uintptr(0)
	highBit            = 1 << 32
	noPid              = 1<<31 - 1
	badFlag            = 1 << 30
)

func (p probe) errno() unix.Errno {
	_, _, errno := unix.RawSyscall6(p.call[0], p.call[1], p.call[2], p.call[3], p.call[4], 0, 0)
	return errno
}

func checkProbes(t *testing.T, filter seccomp.Filter, probes []probe) {
	t.Helper()
	onDoomedThread(func() {
		unfiltered := make([]unix.Errno, len(probes))
		for i, p := range probes {
			unfiltered[i] = p.errno()
		}
		if err := install(filter); err != nil {
			t.Error(err)
			return
		}
		for i, p := range probes {
			want := p.want
			switch want {
			case passes:
				want = unfiltered[i]
			case unfiltered[i]:
				t.Errorf("%s: %v without the filter too", p.name, want)
			}
			if got := p.errno(); got != want {
				t.Errorf("%s: got %v, want %v", p.name, got, want)
			}
		}
	})
}

func socket(family, protocol uintptr) [5]uintptr {
	return [5]uintptr{unix.SYS_SOCKET, family, badFlag, protocol}
}

func socketpair(kind uintptr) [5]uintptr {
	return [5]uintptr{unix.SYS_SOCKETPAIR, unix.AF_UNIX, kind | badFlag}
}

func TestDefault(t *testing.T) {
	checkProbes(t, seccomp.Default(), []probe{
		{"clone", [5]uintptr{unix.SYS_CLONE, unix.CLONE_THREAD}, passes},
		{"clone a namespace", [5]uintptr{unix.SYS_CLONE, unix.CLONE_THREAD | unix.CLONE_NEWUSER}, unix.EPERM},
		{"clone3", [5]uintptr{unix.SYS_CLONE3}, unix.ENOSYS},
		{"unshare", [5]uintptr{unix.SYS_UNSHARE, 1}, passes},
		{"unshare a namespace", [5]uintptr{unix.SYS_UNSHARE, 1 | unix.CLONE_NEWTIME}, unix.EPERM},
		{"setns", [5]uintptr{unix.SYS_SETNS, bad}, unix.EPERM},
		{"mount", [5]uintptr{unix.SYS_MOUNT, bad, bad, bad}, unix.EPERM},
		{"io_uring", [5]uintptr{unix.SYS_IO_URING_ENTER, bad}, unix.EPERM},
		{"keyctl", [5]uintptr{unix.SYS_KEYCTL, bad}, unix.EPERM},
		{"TCGETS", [5]uintptr{unix.SYS_IOCTL, bad, unix.TCGETS}, passes},
		{"TIOCSTI", [5]uintptr{unix.SYS_IOCTL, bad, unix.TIOCSTI}, unix.EPERM},
		{"TIOCSTI with a high bit", [5]uintptr{unix.SYS_IOCTL, bad, unix.TIOCSTI | highBit}, unix.EPERM},
		{"TIOCLINUX", [5]uintptr{unix.SYS_IOCTL, bad, unix.TIOCLINUX}, unix.EPERM},
		{"unix socket", socket(unix.AF_UNIX, 0), passes},
		{"IPv6 socket with a high bit", socket(unix.AF_INET6|highBit, 0), passes},
		{"routing socket", socket(unix.AF_NETLINK, unix.NETLINK_ROUTE), passes},
		{"netfilter socket", socket(unix.AF_NETLINK, unix.NETLINK_NETFILTER), unix.EPERM},
		{"vsock", socket(unix.AF_VSOCK, 0), unix.EPERM},
		{"vsock with a high bit", socket(unix.AF_VSOCK|highBit, 0), unix.EPERM},
		{"ptrace", [5]uintptr{unix.SYS_PTRACE, unix.PTRACE_PEEKDATA, noPid}, passes},
		{"seccomp", [5]uintptr{unix.SYS_SECCOMP, bad}, passes},
		{"landlock", [5]uintptr{unix.SYS_LANDLOCK_ADD_RULE, bad}, passes},
	})
}

func TestRestrictions(t *testing.T) {
	for restriction, probes := range map[seccomp.Restriction][]probe{
		seccomp.NoSockets: {
			{"unix socket", socket(unix.AF_UNIX, 0), unix.EPERM},
			{"IPv4 socket", socket(unix.AF_INET, 0), unix.EPERM},
			{"stream pair", socketpair(unix.SOCK_STREAM | unix.SOCK_CLOEXEC), passes},
			{"datagram pair", socketpair(unix.SOCK_DGRAM), unix.EPERM},
			{"raw pair, which is a datagram pair", socketpair(unix.SOCK_RAW), unix.EPERM},
			{"io_uring", [5]uintptr{unix.SYS_IO_URING_ENTER, bad}, unix.EPERM},
		},
		seccomp.NoUnixSockets: {
			{"unix socket with a high bit", socket(unix.AF_UNIX|highBit, 0), unix.EPERM},
			{"IPv4 socket", socket(unix.AF_INET, 0), passes},
			{"seqpacket pair", socketpair(unix.SOCK_SEQPACKET), passes},
			{"datagram pair", socketpair(unix.SOCK_DGRAM), unix.EPERM},
		},
		seccomp.NoMetadata: {
			{"fchmod", [5]uintptr{unix.SYS_FCHMOD, bad}, unix.EPERM},
			{"setxattrat", [5]uintptr{unix.SYS_SETXATTRAT, bad}, unix.EPERM},
			{"utimensat", [5]uintptr{unix.SYS_UTIMENSAT, bad}, unix.EPERM},
			{"chattr", [5]uintptr{unix.SYS_IOCTL, bad, unix.FS_IOC_SETFLAGS}, unix.EPERM},
			{"lsattr", [5]uintptr{unix.SYS_IOCTL, bad, unix.FS_IOC_GETFLAGS}, passes},
		},
		seccomp.NoTruncate: {
			{"truncate", [5]uintptr{unix.SYS_TRUNCATE}, unix.EPERM},
			{"ftruncate", [5]uintptr{unix.SYS_FTRUNCATE, bad}, passes},
			{"truncate on opening to read", [5]uintptr{unix.SYS_OPENAT, bad, 0, unix.O_TRUNC}, unix.EPERM},
			{"truncate on opening in mode 3", [5]uintptr{unix.SYS_OPENAT, bad, 0, unix.O_TRUNC | unix.O_ACCMODE}, unix.EPERM},
			{"truncate on opening to write", [5]uintptr{unix.SYS_OPENAT, bad, 0, unix.O_TRUNC | unix.O_WRONLY}, passes},
			{"openat2", [5]uintptr{unix.SYS_OPENAT2, bad}, unix.ENOSYS},
		},
		seccomp.NoMemfd: {
			{"memfd_create", [5]uintptr{unix.SYS_MEMFD_CREATE}, unix.ENOSYS},
		},
		seccomp.NoHostProcesses: {
			{"shmctl", [5]uintptr{unix.SYS_SHMCTL, bad}, unix.EPERM},
			{"set own limit", [5]uintptr{unix.SYS_PRLIMIT64, 0, 0, bad}, passes},
			{"read another's limit", [5]uintptr{unix.SYS_PRLIMIT64, noPid}, passes},
			{"set another's limit", [5]uintptr{unix.SYS_PRLIMIT64, noPid, 0, bad}, unix.EPERM},
			{"renice another", [5]uintptr{unix.SYS_SETPRIORITY, unix.PRIO_PROCESS, noPid}, unix.EPERM},
			{"pin itself", [5]uintptr{unix.SYS_SCHED_SETAFFINITY, 0, 8}, passes},
			{"pin another", [5]uintptr{unix.SYS_SCHED_SETAFFINITY, noPid, 8}, unix.EPERM},
		},
	} {
		checkProbes(t, restriction.Filter(), probes)
	}
}

// benchmarkInstall reports a thread's processor time in installing a filter.
func benchmarkInstall(b *testing.B, filter seccomp.Filter) {
	var total int64
	for b.Loop() {
		onDoomedThread(func() {
			var before, after unix.Timespec
			_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &before)
			if err := install(filter); err != nil {
				b.Error(err)
			}
			_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &after)
			total += after.Nano() - before.Nano()
		})
	}
	b.ReportMetric(float64(total)/float64(b.N), "ns/op")
	b.ReportMetric(float64(len(filter)/unix.SizeofSockFilter), "instructions")
}

func BenchmarkInstallDefault(b *testing.B) { benchmarkInstall(b, seccomp.Default()) }

func BenchmarkInstallSmallest(b *testing.B) { benchmarkInstall(b, seccomp.NoMemfd.Filter()) }
