package child

import (
	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
	"github.com/spawnguard/spawnguard/nsjail/internal/script"
)

func (b *bwrapSandbox) enterInnerNamespace(calls *script.Script) {
	if fd := b.plan.InnerNamespaceFD; fd != plan.NoFD {
		calls.Call("join the second user namespace", unix.SYS_SETNS, script.Arg(fd), unix.CLONE_NEWUSER)
	}
	if b.plan.LastUserNamespace {
		// The inner one uses this up, and from there the limit cannot be raised.
		b.writeToProc(calls, "limit user namespaces", "sys/user/max_user_namespaces", "1")
	}
	if b.plan.InnerUIDMap != "" {
		calls.Call("create the inner user namespace", unix.SYS_UNSHARE, unix.CLONE_NEWUSER)
		b.writeToProc(calls, "write the inner uid_map", "self/uid_map", b.plan.InnerUIDMap)
		b.writeToProc(calls, "write the inner gid_map", "self/gid_map", b.plan.InnerGIDMap)
	}
	if b.plan.CheckNoUserNamespaces {
		calls.Call(plan.CallNoUserNamespaces, unix.SYS_UNSHARE, unix.CLONE_NEWUSER)
		calls.IfZero(func() { calls.Call(plan.CallNoUserNamespaces, unix.SYS_CLOSE, -1) })
		calls.IgnoreError()
	}
}

func (b *bwrapSandbox) writeToProc(calls *script.Script, name, file, content string) {
	calls.Call(name, unix.SYS_OPENAT, script.Arg(b.hostProc), calls.String(file), unix.O_WRONLY|unix.O_CLOEXEC)
	open := calls.Last()
	calls.Call(name, unix.SYS_WRITE, 0, calls.String(content), script.Arg(len(content)))
	calls.Store(open, calls.Last().Argument(0))
}

func (b *bwrapSandbox) setCapabilities(calls *script.Script) {
	count := script.CapabilityCount()
	if b.plan.Bound {
		for capability := range script.Arg(count) {
			if b.plan.Capabilities&(1<<capability) == 0 {
				calls.Call("drop the bounding set", unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability)
			}
		}
	}
	switch {
	case b.plan.Grant:
		calls.SetCapabilities("set capabilities", b.plan.Capabilities)
	case b.plan.OwnCapabilities:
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
