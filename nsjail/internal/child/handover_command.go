package child

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
	"github.com/spawnguard/spawnguard/nsjail/internal/script"
)

// remainingCalls returns what the first process does once the root is built.
func (f *firstProcess) remainingCalls() (*script.Script, error) {
	// From here on init sees the files as the command will.
	if f.Grant {
		if err := limitOwnCapabilities(f.Capabilities); err != nil {
			return nil, failed("drop capabilities", err)
		}
	}
	dir, err := enterFirst(f.Dirs)
	if err != nil {
		return nil, err
	}
	env := plan.SetVariable(f.Env, "PWD", dir)

	calls := &script.Script{ReportFD: f.launch}
	calls.Call("set no_new_privs", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	f.enterInnerNamespace(calls)
	f.setCapabilities(calls)
	calls.Call("enter the root", unix.SYS_CHDIR, calls.String("/"))
	calls.Call(plan.StepChdir, unix.SYS_CHDIR, calls.String(dir))
	if f.NewSession {
		calls.Call(plan.StepSession, unix.SYS_SETSID)
	}
	if f.ExecLabel != "" {
		f.writeToProc(calls, "set the exec label", "self/attr/exec", f.ExecLabel)
	}
	program := findProgram(f.Program, env)
	if f.Reaper {
		f.forkAndReap(calls, func() { f.execute(calls, program, env) })
	} else {
		f.dieWithParent(calls)
		f.execute(calls, program, env)
	}
	return calls, nil
}

func enterFirst(dirs []string) (dir string, err error) {
	for _, dir = range dirs {
		if err = cmp.Or(unix.Chdir("/"), unix.Chdir(dir)); err == nil {
			break
		}
	}
	return dir, failed(plan.StepChdir, err)
}

// findProgram returns the first executable file of that name on the PATH, or
// else a path that fails for the right reason.
func findProgram(name string, env []string) string {
	if name == "" || strings.Contains(name, "/") {
		return name
	}
	search, set := plan.Variable(env, "PATH")
	if !set {
		search = "/bin:/usr/bin"
	}
	var refused string
	for dir := range strings.SplitSeq(search, ":") {
		candidate := name
		if dir != "" {
			candidate = dir + "/" + name
		}
		var stat unix.Stat_t
		err := unix.Stat(candidate, &stat)
		if err == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG && unix.Faccessat(unix.AT_FDCWD, candidate, unix.X_OK, unix.AT_EACCESS) == nil {
			return candidate
		}
		if err == nil || errors.Is(err, unix.EACCES) {
			refused = candidate
		}
	}
	return refused
}

func (f *firstProcess) execute(calls *script.Script, program string, env []string) {
	if f.Grant || !f.OwnCapabilities {
		for capability := range script.Arg(script.CapabilityCount()) {
			if f.Capabilities&(1<<capability) != 0 {
				// Refused for one that is not inheritable.
				calls.Try(unix.EPERM, "pass on capabilities", unix.SYS_PRCTL, unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, capability)
			}
		}
	}
	calls.Call("restore the signal mask", unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, script.Value(calls, f.BlockedSignals), 0, kernel.SignalSetSize)
	calls.Call("limit descriptors", unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, script.Value(calls, [2]uint64{f.SoftFiles, f.HardFiles}))
	f.notify(calls, script.Value(calls, plan.Notice{Kind: plan.Starting}))
	f.installFilters(calls)
	var args []script.Arg
	for _, arg := range f.Args {
		args = append(args, calls.String(arg))
	}
	args = append(args, 0)
	path, environment := calls.String(program), calls.Strings(env)
	calls.Try(unix.ENOEXEC, plan.StepExecute, unix.SYS_EXECVE, path, calls.Words(args...), environment)
	shell := calls.String("/bin/sh") // execvp's answer to a script without #!
	calls.Call(plan.StepExecute, unix.SYS_EXECVE, shell, calls.Words(append([]script.Arg{shell, path}, args[1:]...)...), environment)
}

// installFilters uses prctl, the one call that each filter must leave open for
// the next.
func (f *firstProcess) installFilters(calls *script.Script) {
	for _, filter := range f.filters {
		header := calls.Words(script.Arg(len(filter)/unix.SizeofSockFilter), calls.Bytes([]byte(filter)))
		calls.Call(plan.StepFilter, unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, header)
	}
}

// dieWithParent comes after every change of credentials, which would undo it,
// and before a notice, which fails if the launcher died too soon for it.
func (f *firstProcess) dieWithParent(calls *script.Script) {
	if f.DieWithLauncher {
		calls.Call("die with the parent", unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, script.Arg(unix.SIGKILL))
	}
}

func (f *firstProcess) notify(calls *script.Script, notice script.Arg) {
	tolerated := unix.EPIPE
	if f.DieWithLauncher {
		tolerated = 0
	}
	calls.Try(tolerated, "reach the launcher", unix.SYS_SENDTO, script.Arg(f.launch), notice, script.FailureSize, unix.MSG_NOSIGNAL)
}

// forkAndReap makes the first process the command's parent, until it has no
// children left.
func (f *firstProcess) forkAndReap(calls *script.Script, execute func()) {
	const waiting = "wait for the reaper"
	exit := func() { calls.Call("exit", unix.SYS_EXIT_GROUP) }
	forked := script.Value(calls, plan.Notice{Kind: plan.Forked})
	calls.Call("start the command's process", unix.SYS_CLONE, unix.CLONE_VM|script.Arg(unix.SIGCHLD))
	calls.Store(calls.Last(), forked)
	calls.IfZero(func() {
		closeInScript(calls, f.gate[1], f.SyncFD)
		f.dieWithParent(calls)
		// The command can reach into the reaper, so that must hold nothing first.
		calls.Call(waiting, unix.SYS_READ, script.Arg(f.gate[0]), calls.Words(0), 1)
		calls.IfZero(exit)
		execute()
	})

	calls.SetCapabilities("drop the reaper's capabilities", 0)
	f.dieWithParent(calls)
	f.notify(calls, forked)
	// Before the locks, which closing any descriptor of their file would release.
	closeAllBut(calls, f.launch, f.gate[1], f.SyncFD)
	closeInScript(calls, f.usedStreams...)
	for i, name := range f.LockFiles {
		calls.Call(plan.StepOpenLock+strconv.Itoa(i), unix.SYS_OPENAT, unix.AT_FDCWD, calls.String(name), unix.O_CLOEXEC|unix.O_NOCTTY)
		open := calls.Last()
		calls.Call(plan.StepLock+strconv.Itoa(i), unix.SYS_FCNTL, 0, unix.F_SETLK, script.Value(calls, unix.Flock_t{Type: unix.F_RDLCK}))
		calls.Store(open, calls.Last().Argument(0))
	}
	calls.Call("outlive the launcher", unix.SYS_RT_SIGACTION, script.Arg(unix.SIGPIPE), script.Value(calls, kernel.Action{Handler: kernel.Ignore}), 0, kernel.SignalSetSize)
	// Under the command's filters it makes no calls but write, wait4 and exit_group.
	f.installFilters(calls)
	calls.Call(waiting, unix.SYS_WRITE, script.Arg(f.gate[1]), calls.Words(0), 1)

	reaped := script.Value(calls, plan.Notice{Kind: plan.Reaped})
	calls.Call("reap", unix.SYS_WAIT4, -1, reaped+script.Arg(unsafe.Offsetof(plan.Notice{}.Status)))
	reap := calls.Last()
	calls.Store(reap, reaped)
	calls.IfError(exit)
	calls.Call("report", unix.SYS_WRITE, script.Arg(f.launch), reaped, script.FailureSize)
	calls.IfError(func() { calls.Jump(reap) })
	calls.Jump(reap)
}

// closeAllBut also spares the standard streams.
func closeAllBut(calls *script.Script, kept ...int) {
	slices.Sort(kept)
	from := 3
	for _, fd := range append(kept, 1<<31-1) {
		if fd > from {
			calls.Call("close the reaper's descriptors", unix.SYS_CLOSE_RANGE, script.Arg(from), script.Arg(fd-1))
		}
		from = max(from, fd+1)
	}
}
