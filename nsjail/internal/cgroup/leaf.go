// Package cgroup gives each sandbox a cgroup-v2 leaf of its own, below a cgroup
// that was delegated to this process.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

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
	dir        *os.File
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
	fd, err := g.open(".", unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	if err = unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB); err == nil && !g.exists("cgroup.procs") {
		err = unix.ENOENT
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, &os.PathError{Op: "lock", Path: string(g), Err: err}
	}
	return &Leaf{group: g, dir: os.NewFile(uintptr(fd), string(g))}, nil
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
	var lacking []string
	for _, c := range []struct {
		controller string
		asked      bool
		set        func(Limits) error
	}{
		{"memory", limits.MemoryBytes > 0, l.limitMemory},
		{"cpu", limits.CPUs > 0, l.limitCPU},
		{"pids", limits.Processes > 0, l.limitProcesses},
	} {
		switch {
		case !c.asked:
		case !slices.Contains(parent.controllers, c.controller):
			lacking = append(lacking, c.controller)
		default:
			if err := c.set(limits); err != nil {
				return err
			}
		}
	}
	if lacking != nil {
		l.unenforced = unavailable{
			fmt.Sprintf("no %s limit, as %s was not given that controller", strings.Join(lacking, " or "), parent.group),
			"add it to Delegate= of the unit (user@.service for a user's), or to cgroup.subtree_control of the cgroup above",
		}
	}
	return nil
}

func (l *Leaf) limitMemory(limits Limits) error {
	if err := l.group.write("memory.max", strconv.FormatInt(limits.MemoryBytes, 10)); err != nil {
		return err
	}
	// A command that has lost one process at random is better ended whole.
	if err := l.group.write("memory.oom.group", "1"); err != nil {
		return err
	}
	err := l.group.write("memory.swap.max", "0")
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if info := new(unix.Sysinfo_t); unix.Sysinfo(info) != nil || info.Totalswap > 0 {
		l.unenforced = unavailable{"swap is not accounted, so it gets round the memory limit", "boot with swapaccount=1"}
	}
	return nil
}

func (l *Leaf) limitCPU(limits Limits) error { return l.group.write("cpu.max", cpuMax(limits.CPUs)) }

// cpuMax gives quota and period in microseconds, within what the kernel takes.
func cpuMax(cpus float64) string {
	const minQuota, maxQuota = 1e3, 1e12
	period := 1e5
	if cpus*period < minQuota {
		period = 1e6
	}
	return fmt.Sprintf("%.0f %.0f", min(max(cpus*period, minQuota), maxQuota), period)
}

func (l *Leaf) limitProcesses(limits Limits) error {
	const pidMaxLimit = 1 << 22
	return l.group.write("pids.max", strconv.Itoa(min(limits.Processes, pidMaxLimit)))
}

// Unenforced names the limits that were asked for and do not hold, if any.
func (l *Leaf) Unenforced() error { return l.unenforced }

// Dir returns the directory, for CLONE_INTO_CGROUP. Remove closes it.
func (l *Leaf) Dir() *os.File { return l.dir }

// OpenProcs opens cgroup.procs for writing.
func (l *Leaf) OpenProcs() (*os.File, error) {
	fd, err := l.group.open("cgroup.procs", unix.O_WRONLY)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), l.group.file("cgroup.procs")), nil
}

// Kill sends SIGKILL to every process in the leaf.
func (l *Leaf) Kill() error {
	err := l.group.write("cgroup.kill", "1")
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// Before Linux 5.14. Remove repeats this for what forks meanwhile.
	for _, pid := range l.group.processes() {
		if pid > 0 {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
	return nil
}

// Stats reads the figures so far. Call it before Remove.
func (l *Leaf) Stats() Stats {
	return Stats{
		CPU:             time.Duration(l.group.number("cpu.stat", "usage_usec")) * time.Microsecond,
		PeakMemoryBytes: l.group.number("memory.peak", ""),
		OOMKilled:       l.group.number("memory.events", "oom_kill") > 0,
		HitProcessLimit: l.group.number("pids.events", "max") > 0,
	}
}

// RanOutOfMemory reports that the leaf met its memory limit. Before its execve the
// command shares init's memory, so a kill then is counted against init's cgroup.
func (l *Leaf) RanOutOfMemory() bool { return l.group.number("memory.events", "oom") > 0 }

// Remove kills what is left in the leaf, waits for it to end, and removes the leaf.
func (l *Leaf) Remove() error { return l.removeWithin(10 * time.Second) }

func (l *Leaf) removeWithin(patience time.Duration) error {
	defer func() { _ = l.dir.Close() }()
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
	}
}
