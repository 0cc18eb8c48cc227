package view

import (
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/workspace"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// Store is where a sandbox keeps the private copies of protected files.
const Store = "/dev/.spawnguard"

func (v *View) scope(request *Request) *workspace.Scope {
	scope := &workspace.Scope{Access: make(map[string]bool, len(v.grants)), Home: v.Home, UID: request.UID, Kept: request.Kept}
	for _, grant := range v.sorted() {
		writable := grant.Access == Writable && !grant.cache
		scope.Access[grant.Path] = writable
		if writable && grant.Origin == Named {
			scope.Named = append(scope.Named, grant.Path)
		}
		switch {
		case grant.Access == Hidden && grant.Origin == Named:
			scope.Hidden = append(scope.Hidden, grant.Path)
		case !writable || grant.socket:
		case !grant.isDir:
			if v.At(hostpath.Parent(grant.Path)).Access != Writable {
				scope.Files = append(scope.Files, grant.Path)
			}
		case grant.gitDir || path.Base(grant.Path) == ".git":
			scope.GitDirs = append(scope.GitDirs, grant.Path)
		default:
			scope.Roots = append(scope.Roots, grant.Path)
		}
	}
	return scope
}

// guard covers what programs outside would run of the writable paths.
func (v *View) guard(request *Request, survey *workspace.Survey) {
	grants := v.sorted()
	v.Survey = survey
	v.pinned = append(v.pinned, v.Survey.Pins...)
	hasStore := v.At("/dev").Access == Kernel
	for i, guard := range v.Survey.Guards {
		grant := &Grant{Path: guard.Path, Access: ReadOnly, Origin: Protected, isDir: guard.IsDir}
		// A copy would let the command past any other grant in it.
		holdsGrant := func(other *Grant) bool { return hostpath.Within(other.Path, guard.Path) }
		// A link into the store leads nowhere in a sandbox that has its own /dev.
		usable := guard.Kind == workspace.Copy || guard.Kind != workspace.Wall && !request.Nested
		if usable && hasStore && !slices.ContainsFunc(grants, holdsGrant) {
			grant.copied = i + 1
		}
		v.grants[guard.Path] = grant
	}
}

// copyOf returns the mount of a private copy, and the steps that put that in the
// store.
func (v *View) copyOf(grant *Grant, attr uint64) (mount plan.Mount, steps []plan.Mount) {
	guard := &v.Survey.Guards[grant.copied-1]
	own, open := workspace.Entry(grant.copied - 1)
	own, open = Store+own, Store+open
	link := func(name string) plan.Mount {
		return plan.Mount{Kind: plan.Symlink, Source: hostpath.Child(open, name), Target: own + "/links/" + name}
	}
	mount = plan.Mount{Kind: plan.Bind, Stored: true, Attr: attr &^ unix.MOUNT_ATTR_RDONLY}
	switch base := path.Base(guard.Path); {
	case guard.Kind == workspace.Link:
		steps = []plan.Mount{link(base), {Kind: plan.File, Source: guard.Text, Mode: guard.Mode, Target: hostpath.Child(open, base)}}
		mount.Source = steps[0].Target
	case guard.Kind == workspace.Hooks:
		steps = []plan.Mount{{Kind: plan.Directory, Target: open}}
		for _, slot := range guard.Slots {
			steps = append(steps, link(slot))
		}
		mount.Kind, mount.Source, mount.Attr = plan.Overlay, guard.Path, attr
		mount.Options = []plan.Option{{Key: "lowerdir", Value: own + "/links"}}
	case guard.IsDir:
		steps = []plan.Mount{{Kind: plan.Directory, Target: own + "/upper"}, {Kind: plan.Directory, Target: own + "/work"}}
		mount.Kind, mount.Source = plan.Overlay, guard.Path
		mount.Options = []plan.Option{{Key: "upperdir", Value: steps[0].Target}, {Key: "workdir", Value: steps[1].Target}}
		if dirs := standInDirectories(guard.Path, own+"/dirs"); dirs != nil {
			steps, mount.Options = append(steps, dirs...), append(mount.Options, plan.Option{Key: "lowerdir", Value: own + "/dirs"})
		}
	default:
		steps = []plan.Mount{{Kind: plan.File, Source: guard.Text, Mode: guard.Mode, Target: own + "/copy"}}
		mount.Source = steps[0].Target
	}
	return mount, steps
}

// CopyOf returns where in the store a file in a protected directory has its private
// copy, or "" if it has none.
func (v *View) CopyOf(name string) string {
	grant := v.At(name)
	if grant.copied == 0 || !grant.isDir || v.Survey.Guards[grant.copied-1].Kind != workspace.Copy {
		return ""
	}
	own, _ := workspace.Entry(grant.copied - 1)
	return own[1:] + "/upper" + name[len(grant.Path):]
}

// HasStore reports whether a run that is not staged has private copies.
func (v *View) HasStore() bool {
	return slices.ContainsFunc(v.Survey.Guards, func(guard workspace.Guard) bool { return v.grants[guard.Path].copied != 0 })
}

// isStagedCopy reports a grant that a stage makes needless: what the command
// writes there is private already, and meets the gate when it is applied.
func (v *View) isStagedCopy(grant *Grant) bool {
	return grant.copied != 0 && v.Survey.Guards[grant.copied-1].Kind != workspace.Hooks
}

// isLink reports a grant that the command sees as a symbolic link to its copy.
func (v *View) isLink(grant *Grant) bool {
	return grant.copied != 0 && v.Survey.Guards[grant.copied-1].Kind == workspace.Link
}

// Passages returns the private directories that stand where the host has real
// ones: the home, and those on the way to the workspace. A command may take them
// for the real ones, and lose what it writes there.
func (v *View) Passages() (dirs []string) {
	if v.At(v.Home).Access == Private {
		dirs = append(dirs, v.Home)
	}
	add := func(name string) {
		for dir := hostpath.Parent(name); v.At(dir).Access == Private; dir = hostpath.Parent(dir) {
			dirs = append(dirs, dir)
		}
	}
	for _, grant := range v.grants {
		if grant.Access.shared() && !grant.cache && !grant.socket && (grant.Access == Writable || hostpath.Within(v.Dir, grant.Path)) {
			add(grant.Path)
		}
	}
	for _, stub := range v.Survey.Stubs {
		add(stub.Path)
	}
	dirs = slices.DeleteFunc(dirs, func(dir string) bool { return v.LastingHome != "" && hostpath.Within(dir, v.Home) })
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

// Furnishes reports a path that the sandbox itself has put in a private directory.
func (v *View) Furnishes(name string) bool {
	return holdsKey(name, v.grants) || holdsKey(name, v.links) || slices.ContainsFunc(v.Survey.Stubs, func(stub workspace.Stub) bool { return hostpath.Within(stub.Path, name) })
}

func holdsKey[T any](dir string, paths map[string]T) bool {
	for name := range paths {
		if hostpath.Within(name, dir) {
			return true
		}
	}
	return false
}
