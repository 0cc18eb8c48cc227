package child

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
	"github.com/spawnguard/spawnguard/nsjail/internal/script"
)

// parkedFD is as high as the limit on descriptors allows, and as needed to stay
// clear of those that one message can bring. The Landlock ruleset waits below it.
func parkedFD() int {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // reading one's own limit cannot fail
	return int(min(limit.Cur-1, script.MaxDescriptors+2))
}

// startsEarly reports whether the command's process confines itself while init
// is still building the root. It could not inherit a terminal opened later, nor a
// covered root, and a sandbox built ahead should leave no work for the call.
func (s *sandbox) startsEarly() bool {
	return s.plan.Namespaces && !s.plan.Terminal && !s.plan.Nested && !s.plan.Linger
}

// startCommand starts the process that will become the command. It confines
// itself, and then waits for the launcher to say what to execute.
func (s *sandbox) startCommand() (err error) {
	s.parked = parkedFD()
	if s.buffer, err = mapCommandBuffer(); err != nil {
		return err
	}
	if s.plan.Referral.Filter != "" {
		if s.referrals, err = s.awaitReferrals(); err != nil {
			return err
		}
		defer kernel.CloseAll(s.referrals)
	}
	if err := s.clone(s.confine); err != nil {
		return failed("start the command's process", err)
	}
	if s.plan.Terminal {
		if err = unix.Setpgid(s.command.Pid, 0); err == nil && s.plan.Foreground {
			err = s.giveTerminal()
		}
	}
	return failed("give the command its terminal", err)
}

func mapCommandBuffer() ([]byte, error) {
	buffer, err := syscall.Mmap(-1, 0, plan.CommandBufferSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		return nil, failed("map the command's buffer", err)
	}
	_ = unix.Madvise(buffer, unix.MADV_NOHUGEPAGE) // only saves clearing 2 MiB
	return buffer, nil
}

// clone starts the command's process, in its cgroup if it has one. Init stays
// outside, so that its threads and memory do not count.
func (s *sandbox) clone(addCalls func(*script.Script)) (err error) {
	if s.plan.CgroupDir != 0 {
		calls := script.Script{ReportFD: s.launch}
		addCalls(&calls)
		s.command, err = calls.StartInCgroup(0, s.attachment(s.plan.CgroupDir))
		if !errors.Is(err, unix.ENOSYS) && !errors.Is(err, unix.EPERM) {
			return err
		}
	}
	calls := script.Script{ReportFD: s.launch}
	if s.plan.CgroupProcs != 0 {
		// Slower, but it does without clone3, which containers' filters refuse.
		calls.Call("join the cgroup", unix.SYS_WRITE, script.Arg(s.attachment(s.plan.CgroupProcs)), calls.String("0"), 1)
	}
	addCalls(&calls)
	s.command, err = calls.Start(0)
	return err
}

func (s *sandbox) confine(calls *script.Script) {
	calls.Reserve(20 << 10)
	if s.plan.Namespaces {
		// Made here and not with the others, so that its root is the leaf.
		calls.Call("make a cgroup namespace", unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP)
	}
	if !s.plan.Terminal {
		calls.Call(plan.StepSession, unix.SYS_SETSID)
	}
	restoreSignals(calls, s.plan.IgnoredSignals)
	s.dropPrivileges(calls)
	// After the change of user, which clears it.
	calls.Call("die with init", unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, script.Arg(unix.SIGKILL))
	// Landlock and seccomp both need this first.
	calls.Call("set no_new_privs", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	if s.plan.Referral.Filter != "" {
		s.installReferral(calls)
	}

	const closing = "close init's descriptors"
	parkedLaunch, parkedRuleset := script.Arg(s.parked), script.Arg(s.parked-1)
	// The ruleset goes first, since it may have either number already.
	if s.ruleset >= 0 && s.ruleset != s.parked-1 {
		calls.Call(closing, unix.SYS_DUP3, script.Arg(s.ruleset), parkedRuleset, unix.O_CLOEXEC)
	}
	calls.Call(closing, unix.SYS_DUP3, script.Arg(s.launch), parkedLaunch, unix.O_CLOEXEC)
	calls.ReportFD = s.parked
	calls.Call(closing, unix.SYS_CLOSE_RANGE, 0, parkedRuleset-1)
	calls.Call(closing, unix.SYS_CLOSE_RANGE, parkedLaunch+1, 1<<31-1)

	for _, filter := range s.plan.Filters {
		calls.InstallFilter([]byte(filter))
	}
	if s.startsEarly() {
		// The ruleset is complete only when the command comes, which follows Ready.
		command := calls.Await(s.parked, s.buffer)
		s.enterRuleset(calls)
		calls.Jump(command)
	} else {
		s.enterRuleset(calls)
		calls.Jump(calls.Await(s.parked, s.buffer))
	}
}

func (s *sandbox) enterRuleset(calls *script.Script) {
	if s.ruleset >= 0 {
		calls.Call("enter the Landlock ruleset", unix.SYS_LANDLOCK_RESTRICT_SELF, script.Arg(s.parked-1))
	}
}

func (s *sandbox) dropPrivileges(calls *script.Script) {
	// The bounding set goes first, while CAP_SETPCAP is still held. Whoever lacks
	// that has nothing to drop that no_new_privs does not withhold.
	if s.plan.Namespaces || script.HasCapability(unix.CAP_SETPCAP) {
		for capability := range script.Arg(script.CapabilityCount()) {
			calls.Call("drop the bounding set", unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability)
		}
	}
	if s.plan.SwitchUser {
		uid, gid := script.Arg(s.plan.UID), script.Arg(s.plan.GID)
		calls.Call("drop supplementary groups", unix.SYS_SETGROUPS, 0, 0)
		calls.Call("change group", unix.SYS_SETRESGID, gid, gid, gid)
		calls.Call("change user", unix.SYS_SETRESUID, uid, uid, uid)
	}
	calls.SetCapabilities("drop capabilities", 0)
}
