package view

import (
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// Sets of Landlock rights. Those that a kernel lacks are left out later.
const (
	readRights   = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR
	deviceRights = readRights | unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE | unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
	writeRights  = deviceRights | unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
		unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SOCK |
		unix.LANDLOCK_ACCESS_FS_MAKE_FIFO | unix.LANDLOCK_ACCESS_FS_MAKE_SYM | unix.LANDLOCK_ACCESS_FS_REFER |
		unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
)

func (v *View) rights(grant *Grant) (rights uint64) {
	switch {
	case grant.Access == Writable:
		rights = writeRights
	case grant.Access == Private:
		// What is shared below would inherit it, and the command's own sockets need none.
		rights = writeRights &^ unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	case grant.device:
		rights = deviceRights
	case grant.socket:
		rights = unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	default:
		rights = readRights
	}
	if !v.limitsExec || grant.allowed {
		rights |= unix.LANDLOCK_ACCESS_FS_EXECUTE
	}
	return rights
}

func deviceRules() (rules []plan.Rule) {
	for _, name := range devices {
		rules = append(rules, plan.Rule{Path: name, Access: deviceRights})
	}
	return rules
}

// Rules returns the Landlock rules that go with Mounts. They repeat what the
// mounts say, and also hold for host files reached through a descriptor.
func (v *View) Rules() []plan.Rule {
	everywhere := v.rights(&nothing)
	rules := append(deviceRules(), plan.Rule{Path: "/", Access: everywhere}, plan.Rule{Path: "/dev/pts", Access: deviceRights})
	if v.HasStore() {
		rules = append(rules, plan.Rule{Path: Store + "/open", Access: writeRights})
	}
	for _, grant := range v.sorted() {
		if rights := v.rights(grant); grant.Access != Hidden && !v.isLink(grant) && rights&^everywhere != 0 {
			rules = append(rules, plan.Rule{Path: grant.Path, Access: rights})
		}
	}
	return rules
}

// HostRules returns Landlock rules that stand in for Mounts on the host's own
// tree, with scratch, if not empty, holding the private directories. Landlock
// cannot take anything out of a writable tree; the error names what needed that.
func (v *View) HostRules(scratch string) ([]plan.Rule, error) {
	var holes []string
	// Protected paths and absent ones stay writable here, so they must not seem to cover anything.
	grants := slices.DeleteFunc(v.sorted(), func(grant *Grant) bool {
		return grant.Origin == Protected && !grant.allowed || slices.Contains(v.Vacant, grant.Path)
	})
	for _, p := range placements(grants) {
		switch {
		case p.socket:
			return nil, fmt.Errorf("allowing the one socket %s", p.Path)
		case p.in.Access == Writable && p.tightens() && p.Origin != Protected && (p.Access != Private || p.Path == v.Home):
			return nil, fmt.Errorf("keeping %s out of the writable %s", p.Path, p.in.Path)
		case p.in.Access == ReadOnly && !p.Access.shared():
			holes = append(holes, p.Path)
		}
	}
	// Landlock keeps other processes' memory and environment in /proc closed.
	rules := append(deviceRules(), plan.Rule{Path: "/proc", Access: readRights})
	if scratch != "" {
		private := v.At("/tmp")
		private.Access = Private
		rules = append(rules, plan.Rule{Path: scratch, Access: v.rights(&private)})
		if v.LastingHome != "" {
			rules = append(rules, plan.Rule{Path: v.LastingHome, Access: v.rights(&private)})
		}
	}
	for _, grant := range v.sorted() {
		if grant.Access.shared() {
			rules = appendAround(rules, plan.Rule{Path: grant.Path, Access: v.rights(grant)}, holes)
		}
	}
	return rules, nil
}

// appendAround adds a rule for all below its path but the holes, whose names can
// still be listed.
func appendAround(rules []plan.Rule, rule plan.Rule, holes []string) []plan.Rule {
	if !slices.ContainsFunc(holes, func(hole string) bool { return hostpath.Within(hole, rule.Path) }) {
		return append(rules, rule)
	}
	if slices.Contains(holes, rule.Path) {
		return rules
	}
	rules = append(rules, plan.Rule{Path: rule.Path, Access: unix.LANDLOCK_ACCESS_FS_READ_DIR})
	entries, _ := os.ReadDir(rule.Path) // what cannot be listed is not allowed
	for _, entry := range entries {
		if entry.Type()&os.ModeSymlink == 0 {
			rules = appendAround(rules, plan.Rule{Path: hostpath.Child(rule.Path, entry.Name()), Access: rule.Access}, holes)
		}
	}
	return rules
}

// Writes reports whether anything of the host's is writable, caches aside.
func (v *View) Writes() bool { return len(v.WritablePaths()) > 0 }

// WritablePaths returns each path that is shared writable, caches aside.
func (v *View) WritablePaths() (paths []string) {
	for _, grant := range v.sorted() {
		if grant.Access == Writable && !grant.cache {
			paths = append(paths, grant.Path)
		}
	}
	return paths
}

// OwnPlaces returns the host's directories that only sandboxed commands use.
func (v *View) OwnPlaces(scratch string) []string {
	places := []string{scratch, v.LastingHome}
	for _, grant := range v.sorted() {
		if grant.Access == Writable && grant.cache {
			places = append(places, grant.Path)
		}
	}
	return slices.DeleteFunc(places, func(place string) bool { return place == "" })
}
