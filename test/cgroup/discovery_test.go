//go:build guest

package cgroup

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/test/internal/guest"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

// newGroup makes an empty cgroup that belongs to the user.
func newGroup(t *testing.T) string {
	parent := "/sys/fs/cgroup"
	if os.Geteuid() != 0 {
		parent += "/user"
	}
	group := guest.Output(t, "echo +memory +cpu +pids >"+parent+"/cgroup.subtree_control; mktemp -d -p "+parent)
	t.Cleanup(func() { guest.Await(t, "find "+group+" -depth -type d -exec rmdir {} +") })
	return group
}

// newLimitedGroup makes a cgroup that no sandbox may be placed outside of, and
// returns the script that joins it.
func newLimitedGroup(t *testing.T) (group, join string) {
	group = newGroup(t)
	guest.Output(t, "echo 500M >"+group+"/memory.max")
	return group, "echo 0 >" + group + "/cgroup.procs; "
}

func checkRefused(t *testing.T, script string, want ...string) {
	t.Helper()
	result := testbed.Run(t, guest.Shell(t, script))
	if result.Status != 125 || result.Stdout != "" || strings.Count(result.Stderr, "\n") != 1 ||
		slices.ContainsFunc(want, func(text string) bool { return !strings.Contains(result.Stderr, text) }) {
		t.Errorf("got %+v, want one line with %q", result, want)
	}
}

func TestLoneLauncherMovesToALeaf(t *testing.T) {
	group, join := newLimitedGroup(t)
	guest.Start(t, join+"exec spawnguard run --pids 9 -- sh -c 'echo ready; cat'")
	if got := leaves(t); len(got) != 1 || !strings.HasPrefix(got[0], group+"/") {
		t.Errorf("leaves %v, want one in %s", got, group)
	}
}

func TestManyLaunchersShareADelegatedGroup(t *testing.T) {
	// Frozen until all have joined, they then race to move out and turn the controllers on.
	group, _ := newLimitedGroup(t)
	got := guest.Output(t, `G=`+group+`; echo 1 >$G/cgroup.freeze
		for i in 1 2 3 4; do (echo 0 >$G/cgroup.procs; exec spawnguard run --pids 9 -- echo ran) & done
		until [ $(wc -l <$G/cgroup.procs) = 4 ]; do sleep 0.1; done
		echo 0 >$G/cgroup.freeze; wait`)
	if strings.Count(got, "ran") != 4 {
		t.Errorf("together: %q", got)
	}
}

func TestManyLaunchersDoNotSweepEachOther(t *testing.T) {
	got := guest.Output(t, `for i in 1 2 3 4; do
		(for j in 1 2 3 4; do spawnguard run --pids 9 -- echo ran; done) &
	done; wait`)
	if strings.Count(got, "ran") != 16 {
		t.Errorf("got %q", got)
	}
	checkNoLeaves(t)
}

func TestStrangersAreNeverMoved(t *testing.T) {
	group, join := newLimitedGroup(t)
	guest.Start(t, join+"echo ready; exec cat")
	before := guest.Output(t, "cat "+group+"/cgroup.procs")

	checkRefused(t, join+"exec spawnguard run --pids 9 -- echo ran", "also holds process "+before, "start spawnguard in a child")
	result, report := guest.Report(t, join+"exec "+run+"--profile strict -- echo ran")
	if result.Stdout != "ran\n" || report.Missing["cgroup"] == "" || slices.Contains(report.Layers, nsjail.Cgroup) {
		t.Errorf("with a profile: %+v %+v", result, report)
	}
	if after := guest.Output(t, "cat "+group+"/cgroup.procs; find "+group+" -mindepth 1 -type d"); after != before {
		t.Errorf("the cgroup held %q, and now %q", before, after)
	}
}

func TestAbsentControllerIsNamed(t *testing.T) {
	group := newGroup(t)
	guest.Output(t, "cd "+group+"; echo +pids >cgroup.subtree_control; mkdir inner; echo 99 >inner/pids.max")
	join := "echo 0 >" + group + "/inner/cgroup.procs; exec "
	checkRefused(t, join+"spawnguard run --pids 9 --memory 50M -- echo ran", "no memory limit")
}

func TestUserWithoutDelegation(t *testing.T) {
	guest.NeedRoot(t)
	checkRefused(t, "cd /home/nobody; su nobody -c '/usr/local/bin/spawnguard run --memory 50M -- echo ran'", "not delegated")
}

func TestAsPidOneOfAContainer(t *testing.T) {
	guest.NeedRoot(t)
	container := func(mode string) *exec.Cmd {
		group, err := os.Open(newGroup(t))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = group.Close() })
		cmd := guest.Shell(t, `mount --make-rprivate /; mount -t proc proc /proc; umount /sys/fs/cgroup
			mount -t cgroup2 cgroup /sys/fs/cgroup; mount -o remount,bind,`+mode+` /sys/fs/cgroup
			exec spawnguard run --memory 20M -- `+use48MiB)
		cmd.SysProcAttr = &syscall.SysProcAttr{
			UseCgroupFD: true, CgroupFD: int(group.Fd()),
			Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS, Unshareflags: syscall.CLONE_NEWCGROUP,
		}
		return cmd
	}
	if result := testbed.Run(t, container("rw")); result.Status != 137 {
		t.Errorf("with a writable cgroup: %+v", result)
	}
	if result := testbed.Run(t, container("ro")); result.Status != 125 || !strings.Contains(result.Stderr, "read-only") {
		t.Errorf("with a read-only cgroup: %+v", result)
	}
}

func TestDoctorFindsEveryLayer(t *testing.T) {
	if got := guest.Output(t, "spawnguard doctor"); strings.Count(got, "\nok ") != 4 || strings.Contains(got, "missing") {
		t.Error(got)
	}
	checkNoLeaves(t)
}
