package launch

import (
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
	_ "unsafe" // for go:linkname

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
	_ "github.com/spawnguard/spawnguard/nsjail/internal/child" // what the re-executed program runs
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
	"github.com/spawnguard/spawnguard/nsjail/internal/script"
)

// AllNamespaces are those of a sandbox with a network of its own.
const AllNamespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWNET

const initTimerSlack = script.Arg(3 * time.Millisecond)

// A Birth is all about init that cannot wait for its plan.
type Birth struct {
	// Namespaces holds CLONE_NEW* flags.
	Namespaces uint64
	// Inherits leaves init this process's session and descriptors, for a
	// plan.Handover. The sandbox is then the child of the calling thread.
	Inherits bool
	// Join, unless nil, is a user namespace to be born in.
	Join *UserNamespace
}

// A UserNamespace is open as FD. In it, init takes UID and GID unless they are negative.
type UserNamespace struct{ FD, UID, GID int }

// Start re-executes this program as init. It returns at once, so that the plan
// can be made while init boots.
func Start(birth Birth) (*Init, error) {
	if i := spare.Load(); i != nil && i.birth == birth && spare.CompareAndSwap(i, nil) {
		return i, nil
	}
	i, err := start(birth)
	DropSpare()
	switch {
	case err == nil:
		return i, nil
	case birth.Namespaces&atBirth == 0, errors.Is(err, unix.EAGAIN), errors.Is(err, unix.ENOMEM), errors.Is(err, unix.EMFILE), errors.Is(err, unix.ENFILE):
		return nil, fmt.Errorf("start a process: %w", err)
	}
	failure := &script.Failure{Name: plan.StepUserNamespace}
	errors.As(err, &failure.Errno)
	return nil, &NamespaceError{failure}
}

// spare was started before anything was known of its sandbox, and has no plan yet.
var spare atomic.Pointer[Init]

// startSpare lets init boot beside a launcher that has barely begun to. It is
// called before this package and its imports are initialised, so it formats no
// error: after a failure the sandbox starts its own init, and explains it.
//
//go:linkname startSpare
func startSpare(inherits bool) {
	birth := Birth{Namespaces: AllNamespaces}
	if inherits {
		birth = Birth{Namespaces: unix.CLONE_NEWUSER | unix.CLONE_NEWNS, Inherits: true}
	}
	if i, err := start(birth); err == nil {
		spare.Store(i)
	}
}

// DropSpare ends an init that was started ahead, if there is one.
//
//go:linkname DropSpare
func DropSpare() {
	if i := spare.Swap(nil); i != nil {
		i.Abort()
		i.Release()
	}
}

// The other namespaces take longer to make, and the new process makes them in its own time.
const atBirth = unix.CLONE_NEWUSER | unix.CLONE_NEWPID

func start(birth Birth) (*Init, error) {
	control, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer kernel.CloseAll(control[1])
	launch, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		kernel.CloseAll(control[0])
		return nil, err
	}
	defer kernel.CloseAll(launch[1])
	process, err := bootScript(birth, control[1], launch[1]).Start(birth.Namespaces & atBirth)
	if err != nil {
		kernel.CloseAll(control[0], launch[0])
		return nil, err
	}
	return &Init{birth: birth, process: process, control: control[0], launch: launch[0]}, nil
}

func bootScript(birth Birth, control, launch int) *script.Script {
	const arranging = "arrange init's descriptors"
	calls := &script.Script{ReportFD: launch}
	calls.Reserve(8 << 10)
	name := "spawnguard-init"
	if birth.Inherits {
		name = "bwrap" // the first process has init's command line
		calls.Call(arranging, unix.SYS_FCNTL, script.Arg(control), unix.F_SETFD, 0)
		calls.Call(arranging, unix.SYS_FCNTL, script.Arg(launch), unix.F_SETFD, 0)
	} else {
		// Signals for the caller's job must not reach init.
		calls.Call(plan.StepSession, unix.SYS_SETSID)
		// Go's monitor thread would wake every 20 µs while init works.
		calls.Call("set the timer slack", unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, initTimerSlack)
		// By way of 0 and 1, as either may have the other's number. The standard
		// streams end up closed, and Go opens /dev/null for them. Init still holds
		// stderr, so that whoever reads that to its end finds everything tidied.
		for _, move := range [][2]int{{control, 0}, {launch, 1}, {0, 3}, {1, 4}} {
			calls.Call(arranging, unix.SYS_DUP3, script.Arg(move[0]), script.Arg(move[1]))
		}
		control, launch, calls.ReportFD = 3, 4, 4
		calls.Try(unix.EBADF, arranging, unix.SYS_DUP3, 2, 5)
		calls.Call(arranging, unix.SYS_CLOSE_RANGE, 0, 2)
		calls.Call(arranging, unix.SYS_CLOSE_RANGE, 6, 1<<31-1)
	}
	if birth.Join != nil {
		joinUserNamespace(calls, birth.Join)
	}
	if birth.Namespaces != 0 {
		calls.Call(plan.StepNamespaces, unix.SYS_UNSHARE, script.Arg(birth.Namespaces&^atBirth))
	}
	if birth.Namespaces&unix.CLONE_NEWNET != 0 {
		calls.RaiseLoopback(plan.StepLoopback)
	}
	if birth.Join != nil || birth.Namespaces&unix.CLONE_NEWUSER != 0 {
		keepCapabilities(calls)
	}
	if birth.Inherits {
		calls.Call("die with the launcher", unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, script.Arg(unix.SIGKILL))
	}
	calls.Call("execute /proc/self/exe", unix.SYS_EXECVE, calls.String("/proc/self/exe"),
		calls.Strings([]string{name}), calls.Strings(initEnvironment(control, launch)))
	return calls
}

func joinUserNamespace(calls *script.Script, namespace *UserNamespace) {
	calls.Call(plan.StepJoinUser, unix.SYS_SETNS, script.Arg(namespace.FD), unix.CLONE_NEWUSER)
	calls.Call(plan.StepCapabilities, unix.SYS_PRCTL, unix.PR_SET_KEEPCAPS, 1)
	if namespace.GID >= 0 {
		calls.Call(plan.StepGroup, unix.SYS_SETGID, script.Arg(namespace.GID))
	}
	if namespace.UID >= 0 {
		calls.Call(plan.StepUser, unix.SYS_SETUID, script.Arg(namespace.UID))
		calls.SetCapabilities(plan.StepCapabilities, 1<<script.CapabilityCount()-1)
	}
}

// keepCapabilities makes them all ambient, as only those survive an execve by a
// uid other than 0.
func keepCapabilities(calls *script.Script) {
	count := script.CapabilityCount()
	calls.SetCapabilities(plan.StepCapabilities, 1<<count-1)
	for capability := range script.Arg(count) {
		calls.Call(plan.StepCapabilities, unix.SYS_PRCTL, unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, capability)
	}
}

func initEnvironment(control, launch int) []string {
	env := []string{
		plan.InitVariable + "=" + strconv.Itoa(control) + " " + strconv.Itoa(launch),
		// One processor reaps and one watches, whatever the cgroup allows.
		"GOMAXPROCS=2", "GODEBUG=containermaxprocs=0,updatemaxprocs=0,memprofilerate=0",
	}
	if libraries, set := syscall.Getenv("LD_LIBRARY_PATH"); set {
		env = append(env, "LD_LIBRARY_PATH="+libraries) // this program may need it to load
	}
	return env
}
