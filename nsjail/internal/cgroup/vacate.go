package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"time"

	"github.com/opencontainers/cgroups"
	"github.com/spawnguard/spawnguard/internal/kernel"
	"golang.org/x/sys/unix"
)

// supervisors is the child cgroup that launchers move to. It goes with the
// delegated cgroup: no process can remove the cgroup it is in.
const supervisors = "spawnguard-supervisor"

// vacate empties g, as only the root cgroup may both hold processes and pass on
// controllers. It moves this process and its descendants, gives other launchers
// time to move themselves, and fails if there is anyone else.
func vacate(g group) error {
	if isRoot := !g.exists("cgroup.type"); isRoot {
		return nil
	}
	for deadline := time.Now().Add(3 * time.Second); ; time.Sleep(time.Millisecond) {
		pids, _ := cgroups.GetPids(string(g))
		if len(pids) == 0 {
			return nil
		}
		var ours []int
		for _, pid := range pids {
			if isOurs(pid) {
				ours = append(ours, pid)
			} else if isStranger(pid) {
				return occupied(g, pid)
			}
		}
		if time.Now().After(deadline) {
			return occupied(g, pids[0])
		}
		if err := os.Mkdir(g.file(supervisors), 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		for _, pid := range ours {
			if err := cgroups.WriteCgroupProc(g.file(supervisors), pid); err != nil && !errors.Is(err, unix.ESRCH) {
				return err
			}
		}
	}
}

func occupied(g group, pid int) error {
	return fmt.Errorf("the cgroup %s also holds process %d, so it cannot have limited children", g, pid)
}

// isOurs reports whether pid is this process or one of its descendants.
func isOurs(pid int) bool {
	for pid > 0 && pid != os.Getpid() {
		pid, _ = kernel.ParentAndGroup(pid)
	}
	return pid > 0
}

// isStranger reports whether pid is neither another launcher nor about to end.
// A process in another pid namespace is listed as 0.
func isStranger(pid int) bool {
	if pid == 0 || pid == os.Getppid() {
		return true
	}
	other, err := os.Stat("/proc/" + strconv.Itoa(pid) + "/exe")
	if errors.Is(err, fs.ErrNotExist) {
		return false
	}
	self, _ := os.Stat("/proc/self/exe")
	return !os.SameFile(self, other)
}
