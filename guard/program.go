package guard

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/profiles"
)

// sandboxFor returns a rule's program, and its sandbox in dir.
func (e *engine) sandboxFor(r *rule, grant profiles.Grant, dir string) (path string, spec nsjail.Spec, err error) {
	if path, err = e.policy.LookPath(r.command); err != nil {
		return "", spec, err
	}
	if err := e.checkProgram(r.command, path); err != nil {
		return "", spec, err
	}
	if spec, err = e.resolve(grant, r.command, dir); err != nil {
		return "", spec, err
	}
	spec.Dir, spec.PreferredLimits = dir, r.tighten(spec.PreferredLimits)
	return path, spec, nil
}

// resolve keeps a directory outside the roots from Resolve, which would share it.
// That is for scope to allow.
func (e *engine) resolve(grant profiles.Grant, command profiles.Command, dir string) (nsjail.Spec, error) {
	if !hostpath.WithinAny(dir, e.policy.Roots) {
		dir = ""
	}
	return profiles.Resolve(grant, profiles.Call{Program: command.Program, Dir: dir})
}

// recheck is for a step that starts some time after its decision. Another
// command may since have made a symlink of a path that it is granted.
func (e *engine) recheck(step *Step) error {
	for _, path := range step.Outside {
		if real, err := filepath.EvalSymlinks(path); err != nil || real != path {
			return refuse(OutsideRoots, path, "%s has changed since it was approved; call again", path)
		}
	}
	_, err := e.resolve(e.policy.Grant(step.Rule), step.Rule, step.Spec.Dir)
	return err
}

// checkProgram keeps a file that a command wrote from standing in for an allowed
// program, and so gaining that program's grants.
func (e *engine) checkProgram(command profiles.Command, path string) error {
	if e.habits.DistrustsRoots {
		if real, _ := filepath.EvalSymlinks(path); !filepath.IsAbs(path) || hostpath.WithinAny(path, e.policy.Roots) || hostpath.WithinAny(real, e.policy.Roots) {
			return refuse(NotAllowed, path, "the program %s lies inside the roots, where a command could replace it; move it to one of the programDirectories", path)
		}
	}
	if strings.Contains(command.Program, "/") || !e.isWritable(filepath.Dir(path)) {
		return nil
	}
	elsewhere := *e.policy
	elsewhere.ProgramDirectories = slices.DeleteFunc(slices.Clone(e.policy.ProgramDirectories), e.isWritable)
	if shadowed, err := elsewhere.LookPath(command); err == nil && shadowed != path {
		return refuse(NotAllowed, path, "%s lies where a command could have written it, and hides %s; allow the one you mean by its path", path, shadowed)
	}
	return nil
}

// isWritable reports whether some command can write dir.
func (e *engine) isWritable(dir string) bool {
	if len(e.writable) == 0 {
		return false
	}
	real, _ := filepath.EvalSymlinks(dir)
	return hostpath.WithinAny(dir, e.writable) || hostpath.WithinAny(real, e.writable)
}

// writablePlaces returns what some command can write, as named and as real paths.
func (e *engine) writablePlaces() []string {
	places, writesRoots := e.policy.Grant(profiles.Command{}).Writable, len(e.policy.CommandPatterns) > 0
	for _, r := range e.listed {
		places = append(places, r.command.Writable...)
		writesRoots = writesRoots || r.command.Effect == profiles.Write
	}
	for _, place := range places {
		if real, err := filepath.EvalSymlinks(place); err == nil && real != place {
			places = append(places, real)
		}
	}
	if writesRoots {
		places = append(places, e.policy.Roots...)
	}
	return places
}
