package cgroup

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"
)

const mountPoint = "/sys/fs/cgroup"

// unavailable says why a limit cannot be enforced, and what to do about it.
type unavailable struct{ cause, fix string }

func (u unavailable) Error() string { return u.cause + ": " + u.fix }

// Explain gives the two parts, for "spawnguard doctor".
func (u unavailable) Explain() (cause, fix string) { return u.cause, u.fix }

// A parent is a cgroup in which this process may make leaves.
type parent struct {
	group group
	// controllers are those that its leaves get.
	controllers []string
}

// found is the outcome of the last search. A failed one is repeated only to ask
// systemd, and only once.
var found struct {
	sync.Mutex
	searched, askedSystemd bool
	parent                 parent
	err                    error
}

func findParent(askSystemd bool) (parent, error) {
	found.Lock()
	defer found.Unlock()
	if !found.searched || found.err != nil && askSystemd && !found.askedSystemd {
		found.searched, found.askedSystemd = true, askSystemd
		if found.parent, found.err = search(askSystemd); found.err == nil {
			sweep(found.parent.group)
		}
	}
	return found.parent, found.err
}

func search(askSystemd bool) (parent, error) {
	var mount unix.Statfs_t
	if unix.Statfs(mountPoint, &mount) != nil || mount.Type != unix.CGROUP2_SUPER_MAGIC {
		return parent{}, unavailable{"cgroup v2 is not mounted at " + mountPoint,
			"boot with systemd.unified_cgroup_hierarchy=1, or mount cgroup2 there"}
	}
	if mount.Flags&unix.ST_RDONLY != 0 {
		return parent{}, unavailable{mountPoint + " is read-only", "set the limits on the container, or give it a writable cgroup"}
	}
	own, err := ownGroup()
	if err != nil {
		return parent{}, err
	}
	skipOpenat2Warning()
	p, err := searchFrom(own, askSystemd)
	switch {
	case err == nil:
		return p, nil
	case unix.Access("/run/systemd/system", unix.F_OK) != nil:
		return parent{}, unavailable{err.Error(), fmt.Sprintf("start spawnguard in a child of a cgroup that belongs to uid %d, "+
			"holds no process itself, and has the memory, cpu and pids controllers", os.Geteuid())}
	case askSystemd:
		if own, err = enterScope(own); err == nil {
			p, err = claim(own)
		}
		if err == nil {
			return p, nil
		}
	}
	return parent{}, unavailable{err.Error(), systemdAdvice()}
}

func ownGroup() (group, error) {
	paths, err := cgroups.ParseCgroupFile("/proc/self/cgroup")
	if err != nil {
		return "", err
	}
	if own, ok := paths[""]; ok && !strings.HasPrefix(own, "/..") {
		return group(path.Join(mountPoint, own)), nil
	}
	return "", unavailable{"this process's cgroup is not under " + mountPoint, "mount cgroup2 there in its cgroup namespace"}
}

// searchFrom tries the cgroups above own first, since they need no process to move.
func searchFrom(own group, askSystemd bool) (parent, error) {
	top := group(mountPoint)
	if unit := enclosingUnit(own); unit != "" {
		if !unit.delegated(askSystemd) {
			return parent{}, fmt.Errorf("the systemd unit %s has no Delegate=yes", unit.name())
		}
		top = unit
	}
	// A leaf made above a limit would escape it.
	for g := own; g != top && !g.limited("memory.max", "memory.high", "cpu.max", "pids.max"); {
		if g = group(path.Dir(string(g))); !g.writable() {
			break
		}
		if p, err := claim(g); err == nil {
			return p, nil
		}
	}
	if !own.writable() {
		return parent{}, fmt.Errorf("the cgroup %s is not delegated to this user", own)
	}
	return claim(own)
}

// claim turns on g's controllers for its children.
func claim(g group) (parent, error) {
	controllers := slices.DeleteFunc(g.words("cgroup.controllers"), func(name string) bool {
		return name != "memory" && name != "cpu" && name != "pids"
	})
	if len(controllers) == 0 {
		return parent{}, fmt.Errorf("the cgroup %s has no memory, cpu or pids controller", g)
	}
	enabled := g.words("cgroup.subtree_control")
	if slices.ContainsFunc(controllers, func(name string) bool { return !slices.Contains(enabled, name) }) {
		if err := vacate(g); err != nil {
			return parent{}, err
		}
		if err := cgroups.WriteFile(string(g), "cgroup.subtree_control", "+"+strings.Join(controllers, " +")); err != nil {
			return parent{}, err
		}
	}
	return parent{g, controllers}, nil
}
