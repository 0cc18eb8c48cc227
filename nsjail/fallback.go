package nsjail

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/denial"
	"github.com/spawnguard/spawnguard/internal/environ"
	"github.com/spawnguard/spawnguard/nsjail/internal/view"
	"github.com/spawnguard/spawnguard/seccomp"
)

// Guarantees, other than whole layers, that Report.Missing may name.
const (
	missingProtectedPaths  = "protected-paths"
	missingMetadata        = "metadata"
	missingCleanup         = "cleanup"
	missingSignals         = "signals"
	missingExec            = "exec-allowlist"
	missingAbstractSockets = "abstract-sockets"
)

// planOnHost plans a sandbox without namespaces: Landlock stands in for the
// mounts, and seccomp closes what Landlock cannot.
func (b *builder) planOnHost(v *view.View) (err error) {
	refuse := func(what string) error {
		return fmt.Errorf("%s %w without namespaces (%w)", what, ErrUnenforceable, b.noNamespaces)
	}
	switch {
	case b.stage != "":
		return refuse("staging writes")
	case b.proxied:
		return refuse("a list of allowed hosts")
	case b.publishes:
		return refuse("publishing a port")
	case b.execMustHold:
		return refuse("a list of allowed programs")
	}
	if v == nil || v.DisownsEtc() {
		if v, err = view.Resolve(&b.view, func() bool { return false }); err != nil {
			return err
		}
	}
	s := &b.sandbox
	s.view, s.scratch = v, scratchName()
	if b.plan.Scratch = s.scratch; s.scratch != "" {
		b.plan.Listed = []string{s.scratch + "/home"}
	}
	if b.plan.Landlock.Rules, err = v.HostRules(s.scratch); err != nil {
		return refuse(err.Error())
	}

	abi, _ := landlockABI()
	referral := &b.plan.Referral
	referral.Filter, referral.Otherwise = string(seccomp.ReferProcesses.Filter()), []string{string(seccomp.NoHostProcesses.Filter())}
	// A unix socket could take an abstract name that the host's programs look for.
	if !b.view.HostNetwork {
		b.addFilter(seccomp.NoSockets.Filter())
	} else if abi < landlockSockets {
		b.addFilter(seccomp.NoUnixSockets.Filter())
	}
	if abi < landlockTruncate {
		b.addFilter(seccomp.NoTruncate.Filter())
	}
	if v.Writes() {
		s.missing[missingProtectedPaths] = "Landlock cannot keep .git/hooks and the like read-only inside a writable directory; what git runs is put back afterwards"
		s.missing[missingMetadata] = "the modes, times and attributes of the user's files can be changed, wherever they are"
	} else {
		referral.Filter, referral.Places = string(seccomp.ReferProcessesAndMetadata.Filter()), v.OwnPlaces(s.scratch)
		referral.Otherwise = append(referral.Otherwise, string(seccomp.NoMetadata.Filter()))
		if b.runsAsRoot() {
			b.addFilter(seccomp.NoSetuid.Filter()) // it can now open its directories to other users
		}
	}
	s.missing[missingCleanup] = "descendants are ended by a supervisor, not by the kernel, and outlive it if it is killed"
	if abi < landlockScopes {
		s.missing[missingSignals] = "the user's other processes can be signalled; Linux 6.12 closes that"
	}
	if b.view.AllowExec != nil {
		s.missing[missingExec] = "with no noexec mounts, the dynamic loader can run any readable program"
	}
	return nil
}

// scratchName picks a name for the private directories, or "" on a host where
// nothing is writable.
func scratchName() string {
	for _, dir := range []string{os.TempDir(), "/tmp", "/dev/shm"} {
		if real, err := filepath.EvalSymlinks(dir); err == nil && filepath.IsAbs(real) && unix.Access(real, unix.W_OK) == nil {
			return filepath.Join(real, "spawnguard-"+strconv.FormatUint(rand.Uint64(), 36))
		}
	}
	return ""
}

// places returns the command's working directory, and the variables that tell it
// where its private directories are.
func (s *sandbox) places(env []string) (dir string, moved []string) {
	dir, home := s.view.Dir, s.view.Home
	homeIsPrivate := s.view.At(home).Access == view.Private
	if s.scratch != "" {
		moved = append(moved, "TMPDIR="+s.scratch+"/tmp")
		if homeIsPrivate {
			home = cmp.Or(s.view.LastingHome, s.scratch+"/home")
		}
	}
	if !s.has(Namespaces) && s.view.At(dir).Access == view.Private {
		if dir = home; s.scratch == "" {
			dir = "/"
		}
	}
	given, set := environ.Lookup(env, "HOME")
	if (home == view.StandInHome || s.scratch != "" && homeIsPrivate) && set && (given == callerHome() || given == os.Getenv("HOME")) {
		moved = append(moved, "HOME="+home)
	}
	return dir, moved
}

// warnings returns what a user should hear before the command starts.
func (s *sandbox) warnings(require []Layer, advise denial.Adviser) (lines []string) {
	if dir := s.view.Unshared; dir != "" {
		lines = append(lines, advise.Hint(dir+" is not shared unless named, so the command starts in an empty home", Want{Access: denial.Share, Value: dir}))
	}
	if s.has(Namespaces) && s.missing[missingProtectedPaths] != "" && !s.gapsAreKnown {
		lines = append(lines, "protected paths: "+s.missing[missingProtectedPaths])
	}
	if reason, weaker := s.missing[string(Namespaces)]; weaker && len(require) == 0 {
		names := strings.Join(slices.Sorted(maps.Keys(s.missing)), ", ")
		lines = append(lines, advise.Hint(fmt.Sprintf("running without namespaces (%s); missing: %s", reason, names), Want{Access: denial.Fallback}))
	}
	return lines
}
