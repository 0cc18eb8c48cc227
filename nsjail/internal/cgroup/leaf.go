// Package cgroup gives each sandbox a cgroup-v2 leaf of its own, below a cgroup
// that was delegated to this process.
package cgroup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fs2"
	"github.com/opencontainers/cgroups/fscommon"
	"golang.org/x/sys/unix"
)

// Limits bound a leaf. A zero field sets no limit.
type Limits struct {
	MemoryBytes int64
	CPUs        float64
	Processes   int
}

// Stats is what happened in a leaf. A figure whose controller is absent is zero.
type Stats struct {
	CPU             time.Duration
	PeakMemoryBytes int64
	OOMKilled       bool
	HitProcessLimit bool
}

// A Leaf is the cgroup of one sandbox.
type Leaf struct {
	group group
	// dir is locked, which tells other launchers that this one is alive.
	dir *os.File
	// inner, unless nil, is a cgroup below the leaf for the command to be in.
	inner      *os.File
	unenforced error
}

// New makes a leaf with those of the limits that it can enforce. If askSystemd is
// set and no cgroup is delegated, this process moves to a transient scope. The
// error gives the cause and how to get a cgroup. New is safe for concurrent use.
func New(limits Limits, askSystemd bool) (*Leaf, error) {
	parent, err := findParent(askSystemd)
	if err != nil {
		return nil, err
	}
	leaf, err := createLeaf(parent.group)
	if err != nil {
		return nil, err
	}
	if err := leaf.limit(limits, parent); err != nil {
		_ = leaf.Remove()
		return nil, err
	}
	return leaf, nil
}

const leafPrefix = "spawnguard-run-"

func createLeaf(parent group) (*Leaf, error) {
	for {
		g := parent.child(leafPrefix + strconv.FormatUint(rand.Uint64(), 36))
		if err := os.Mkdir(string(g), 0o755); err != nil {
			return nil, err
		}
		// Until it is locked, another launcher may take it for dead and sweep it.
		leaf, err := lockLeaf(g)
		if err == nil {
			return leaf, nil
		}
		_ = unix.Rmdir(string(g))
		if !errors.Is(err, unix.EWOULDBLOCK) && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.ENODEV) {
			return nil, err
		}
	}
}

func lockLeaf(g group) (*Leaf, error) {
	dir, err := cgroups.OpenFile(string(g), ".", unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	if err = unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil && !g.exists("cgroup.procs") {
		err = unix.ENOENT
	}
	if err != nil {
		_ = dir.Close()
		return nil, &os.PathError{Op: "lock", Path: string(g), Err: err}
	}
	return &Leaf{group: g, dir: dir}, nil
}

// sweep removes the leaves of dead launchers, and ends what still runs in them.
func sweep(parent group) {
	entries, _ := os.ReadDir(string(parent))
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), leafPrefix) {
			continue
		}
		if leaf, err := lockLeaf(parent.child(entry.Name())); err == nil {
			_ = leaf.removeWithin(100 * time.Millisecond)
		}
	}
}

func (l *Leaf) limit(limits Limits, parent parent) error {
	if limits == (Limits{}) {
		return nil
	}
	var lacking []string
	has := func(controller string) bool {
		given := slices.Contains(parent.controllers, controller)
		if !given {
			lacking = append(lacking, controller)
		}
		return given
	}
	var resources cgroups.Resources
	if limits.MemoryBytes > 0 && has("memory") {
		// MemorySwap bounds the sum, so this leaves no swap.
		resources.Memory, resources.MemorySwap = limits.MemoryBytes, limits.MemoryBytes
		// A command that has lost one process at random is better ended whole.
		resources.Unified = map[string]string{"memory.oom.group": "1"}
		// Package fs2 passes over this in silence.
		if info := new(unix.Sysinfo_t); !l.group.exists("memory.swap.max") && (unix.Sysinfo(info) != nil || info.Totalswap > 0) {
			l.unenforced = unavailable{"swap is not accounted, so it gets round the memory limit", "boot with swapaccount=1"}
		}
	}
	if limits.CPUs > 0 && has("cpu") {
		resources.CpuQuota, resources.CpuPeriod = cpuMax(limits.CPUs)
	}
	if limits.Processes > 0 && has("pids") {
		const pidMaxLimit = 1 << 22
		resources.PidsLimit = new(int64(min(limits.Processes, pidMaxLimit)))
	}
	if lacking != nil {
		l.unenforced = unavailable{
			fmt.Sprintf("no %s limit, as %s was not given that controller", strings.Join(lacking, " or "), parent.group),
			"add it to Delegate= of the unit (user@.service for a user's), or to cgroup.subtree_control of the cgroup above",
		}
	}
	manager, err := fs2.NewManager(&cgroups.Cgroup{}, string(l.group))
	if err != nil {
		return err
	}
	return manager.Set(&resources)
}

// cpuMax gives quota and period in microseconds, within what the kernel takes.
func cpuMax(cpus float64) (quota int64, period uint64) {
	const minQuota, maxQuota = 1e3, 1e12
	if period = 1e5; cpus*float64(period) < minQuota {
		period = 1e6
	}
	return int64(math.Round(min(max(cpus*float64(period), minQuota), maxQuota))), period
}

// Unenforced names the limits that were asked for and do not hold, if any.
func (l *Leaf) Unenforced() error { return l.unenforced }

// Deepen puts the command below the leaf. One that can mount the cgroup which it is
// in could otherwise raise its own limits.
func (l *Leaf) Deepen() (err error) {
	inner := string(l.group.child("command"))
	if err = os.Mkdir(inner, 0o755); err == nil {
		l.inner, err = cgroups.OpenFile(inner, ".", unix.O_RDONLY|unix.O_DIRECTORY)
	}
	return err
}

// Dir returns the command's directory, for CLONE_INTO_CGROUP. Remove closes it.
func (l *Leaf) Dir() *os.File { return cmp.Or(l.inner, l.dir) }

// OpenProcs opens the command's cgroup.procs for writing.
func (l *Leaf) OpenProcs() (*os.File, error) {
	g := l.group
	if l.inner != nil {
		g = g.child("command")
	}
	return cgroups.OpenFile(string(g), cgroups.CgroupProcesses, unix.O_WRONLY)
}

// Kill sends SIGKILL to every process in the leaf.
func (l *Leaf) Kill() error {
	err := cgroups.WriteFile(string(l.group), "cgroup.kill", "1")
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// Before Linux 5.14. Remove repeats this for what forks meanwhile.
	pids, _ := cgroups.GetPids(string(l.group))
	for _, pid := range pids {
		if pid > 0 {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
	return nil
}

// Stats reads the figures so far. Call it before Remove. The statistics of package
// fs2 come from many more files, and lack pids.events.
func (l *Leaf) Stats() Stats {
	peak, _ := fscommon.GetCgroupParamInt(string(l.group), "memory.peak")
	return Stats{
		CPU:             time.Duration(l.group.count("cpu.stat", "usage_usec")) * time.Microsecond,
		PeakMemoryBytes: peak,
		OOMKilled:       l.group.count("memory.events", "oom_kill") > 0,
		HitProcessLimit: l.group.count("pids.events", "max") > 0,
	}
}

// RanOutOfMemory reports that the leaf met its memory limit. Before its execve the
// command shares init's memory, so a kill then is counted against init's cgroup.
func (l *Leaf) RanOutOfMemory() bool { return l.group.count("memory.events", "oom") > 0 }

// Remove kills what is left in the leaf, waits for it to end, and removes the leaf.
func (l *Leaf) Remove() error { return l.removeWithin(10 * time.Second) }

func (l *Leaf) removeWithin(patience time.Duration) error {
	defer func() { _, _ = l.dir.Close(), l.inner.Close() }()
	deadline := time.Now().Add(patience)
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, 20*time.Millisecond) {
		err := unix.Rmdir(string(l.group))
		if err == nil || err == unix.ENOENT {
			return nil
		}
		if err != unix.EBUSY || time.Now().After(deadline) {
			return &os.PathError{Op: "remove", Path: string(l.group), Err: err}
		}
		if err := l.Kill(); err != nil {
			return err
		}
		time.Sleep(pause)
		l.group.removeChildren()
	}
}
