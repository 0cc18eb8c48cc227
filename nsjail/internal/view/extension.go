package view

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/workspace"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// annex is where a writable path is mounted if Landlock, whose rules cannot be
// widened, allows no writing in its own place. A link then stands there.
const annex = "/dev/shm/.granted"

// An Extension adds one path to the view of a command that is running.
type Extension struct {
	// Part is the view of that path alone, and Whole what the command then has.
	Part, Whole *View
	// Reach, unless nil, is what the repositories in Path run of the paths that were
	// writable already. It is too late to mount over that.
	Reach *workspace.Survey
	// Path is the host's, and Place is where it is mounted.
	Path, Place string
	// Plan expects a mount of Path, with Attr, as its one attachment.
	Plan plan.Plan
	Attr uint64
}

// Extend returns how to share name, or nil if it is shared so already. Request is the
// one that v was resolved from, with any more hidden paths.
func (v *View) Extend(request *Request, name string, access Access, landlocked bool) (*Extension, error) {
	whole := *v
	whole.files, whole.grants, whole.links = newResolver(request.Cwd), maps.Clone(v.grants), maps.Clone(v.links)
	file, err := whole.files.resolve(name)
	if err != nil {
		return nil, err
	}
	if link := whole.steeredBy(file); link != "" {
		return nil, steeringError(link, file.path)
	}
	around := v.At(file.path)
	if around.Access == access {
		return nil, nil
	}
	if err := v.admits(file, around, access); err != nil {
		return nil, err
	}

	part := &View{files: whole.files, grants: map[string]*Grant{}, links: map[string]string{}, Home: v.Home}
	part.add(file, access, Named).noExec = v.limitsExec
	for _, name := range request.Hidden {
		if hidden, err := part.files.resolve(name); err == nil && hostpath.Within(hidden.path, file.path) {
			part.add(hidden, Hidden, Named)
			part.pinLinks(hidden)
		}
	}
	for _, grant := range v.grants {
		if grant.Origin == Secret && hostpath.Within(grant.Path, file.path) {
			part.grants[grant.Path] = new(*grant)
		}
	}
	part.protect(request.Protected)
	// The repositories that were writable already may name files in the new path.
	earlier, scope := v.scope(request), part.scope(request)
	if access == Writable {
		scope.Roots, scope.GitDirs = append(scope.Roots, earlier.Roots...), append(scope.GitDirs, earlier.GitDirs...)
	}
	part.guard(request, workspace.Take(scope))
	if part.At(file.path).Access != access {
		return nil, errors.New("it is hidden or protected")
	}
	maps.Copy(whole.grants, part.grants)
	whole.workspaces = slices.Clip(whole.workspaces)
	whole.noteWorkspace(file.path)

	e := &Extension{Part: part, Whole: &whole, Path: file.path, Place: file.path}
	if access == Writable && file.isDir() && !hostpath.WithinAny(file.path, earlier.Roots) {
		earlier.Roots, earlier.GitDirs, earlier.Files, earlier.Hidden = []string{file.path}, nil, nil, nil
		e.Reach = workspace.Take(earlier)
	}
	e.Plan.Mounts, e.Plan.GitRedirects = part.Mounts(MountOptions{}), part.Survey.Redirects
	top := &e.Plan.Mounts[slices.IndexFunc(e.Plan.Mounts, func(m plan.Mount) bool { return m.Target == file.path })]
	top.Kind, top.Tree, e.Attr = plan.Attach, 1, top.Attr
	if access == Writable && landlocked && !v.hasWriteRule(file.path) {
		if around.Access != Absent || v.At(annex).Access != Private {
			return nil, errors.New("Landlock allows no writing there, and its rules cannot be widened") //nolint:staticcheck // a name
		}
		e.Place, part.links[file.path] = annex+file.path, annex+file.path
	}
	e.Plan.Grafts = []plan.Mount{{Kind: plan.Attach, Tree: 1, Source: file.path, Target: e.Place, Create: !around.Access.shared()}}
	for name, text := range part.links {
		if in := v.At(name).Access; in == Absent || in == Private {
			e.Plan.Grafts = append(e.Plan.Grafts, plan.Mount{Kind: plan.Symlink, Source: text, Target: name, Create: true})
		}
	}
	return e, nil
}

func (v *View) admits(file resolved, around Grant, access Access) error {
	switch {
	case !file.isDir() && !file.isRegular():
		return errors.New("it is neither a file nor a directory")
	case around.Access == Writable:
		return errors.New("it is writable, and what a command has cannot be taken back")
	case around.Access == Hidden, around.Origin == Protected, around.Origin == Vital:
		return errors.New("it is hidden or protected")
	case around.Access == Kernel:
		return fmt.Errorf("the sandbox has its own %s", around.Path)
	}
	// A mount would cover what is in use there, and its guards.
	inUse := []string{v.Dir}
	for _, grant := range v.sorted() {
		if grant.Access != Hidden && (grant.Access != ReadOnly || access != ReadOnly && grant.Path != file.path) {
			inUse = append(inUse, grant.Path)
		}
	}
	if i := slices.IndexFunc(inUse, func(name string) bool { return hostpath.Within(name, file.path) }); i >= 0 {
		return fmt.Errorf("it holds %s, which is in use; name what lies beside that", inUse[i])
	}
	return nil
}

func (v *View) hasWriteRule(name string) bool {
	return slices.ContainsFunc(v.sorted(), func(grant *Grant) bool {
		return hostpath.Within(name, grant.Path) && v.rights(grant)&unix.LANDLOCK_ACCESS_FS_MAKE_REG != 0
	})
}

// Cover returns the plan that puts files over those of the host that are shared.
func (v *View) Cover(files map[string]string) *plan.Plan {
	p := &plan.Plan{Mounts: []plan.Mount{skeleton("/")}}
	for _, file := range v.covering(files) {
		p.Mounts = append(p.Mounts, plan.Mount{Kind: plan.File, Source: file.text, Target: file.path})
		p.Grafts = append(p.Grafts, plan.Mount{Kind: plan.Attach, Source: file.path, Target: file.path, Attr: frozenData})
	}
	return p
}
