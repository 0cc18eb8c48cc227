package child

import (
	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
	"github.com/spawnguard/spawnguard/nsjail/internal/script"
)

func (f *firstProcess) enterInnerNamespace(calls *script.Script) {
	if fd := f.InnerNamespaceFD; fd != plan.NoFD {
		calls.Call(plan.StepJoinInner, unix.SYS_SETNS, script.Arg(fd), unix.CLONE_NEWUSER)
	}
	if f.LastUserNamespace {
		// The inner one uses this up, and from there the limit cannot be raised.
		f.writeToProc(calls, plan.StepLimitNamespaces, "sys/user/max_user_namespaces", "1")
	}
	if f.InnerUIDMap != "" {
		calls.Call(plan.StepInnerNamespace, unix.SYS_UNSHARE, unix.CLONE_NEWUSER)
		f.writeToProc(calls, plan.StepIDMap+" uid_map", "self/uid_map", f.InnerUIDMap)
		f.writeToProc(calls, plan.StepIDMap+" gid_map", "self/gid_map", f.InnerGIDMap)
	}
	if f.CheckNoUserNamespaces {
		calls.Call(plan.StepNoUserNamespaces, unix.SYS_UNSHARE, unix.CLONE_NEWUSER)
		calls.IfZero(func() { calls.Call(plan.StepNoUserNamespaces, unix.SYS_CLOSE, -1) })
		calls.IgnoreError()
	}
}

func (f *firstProcess) writeToProc(calls *script.Script, name, file, content string) {
	calls.Call(name, unix.SYS_OPENAT, script.Arg(f.hostProc), calls.String(file), unix.O_WRONLY|unix.O_CLOEXEC)
	open := calls.Last()
	calls.Call(name, unix.SYS_WRITE, 0, calls.String(content), script.Arg(len(content)))
	calls.Store(open, calls.Last().Argument(0))
}

func (f *firstProcess) setCapabilities(calls *script.Script) {
	count := script.CapabilityCount()
	if f.Bound {
		for capability := range script.Arg(count) {
			if f.Capabilities&(1<<capability) == 0 {
				calls.Call("drop the bounding set", unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability)
			}
		}
	}
	switch {
	case f.Grant:
		calls.SetCapabilities("set capabilities", f.Capabilities)
	case f.OwnCapabilities:
		header, sets := uninheritable(1<<count - 1)
		calls.Call("set capabilities", unix.SYS_CAPSET, script.Value(calls, header), script.Value(calls, sets))
	}
}

func limitOwnCapabilities(set uint64) error {
	header, sets := uninheritable(set)
	return unix.Capset(&header, &sets[0])
}

func uninheritable(set uint64) (header unix.CapUserHeader, halves [2]unix.CapUserData) {
	for i := range halves {
		half := uint32(set >> (32 * i))
		halves[i] = unix.CapUserData{Effective: half, Permitted: half}
	}
	return unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, halves
}
