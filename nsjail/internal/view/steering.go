package view

import (
	"fmt"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// A command can leave a symbolic link behind for a later run to follow. So no
// link in a workspace is believed to lead out of it, whether or not this run can
// write there.

// A namedPath is one that the request shares.
type namedPath struct {
	resolved
	access Access
}

// noteWorkspace records a directory where commands may have run, and the
// repository around it.
func (v *View) noteWorkspace(dir string) {
	for _, dir := range []string{dir, v.enclosingRepository(dir)} {
		if dir != "" && !v.tooBroad(dir) && !isSystemPlace(dir) {
			v.workspaces = append(v.workspaces, dir)
		}
	}
}

// workspaceOf returns the innermost workspace that holds a path, or "".
func (v *View) workspaceOf(name string) (holder string) {
	if grant := v.At(name); grant.Access == Writable {
		holder = grant.Path
	}
	for _, dir := range v.workspaces {
		if hostpath.Within(name, dir) && len(dir) > len(holder) {
			holder = dir
		}
	}
	return holder
}

// steeredBy returns the link, if there is one, by which a command could have led
// a path out of a workspace.
func (v *View) steeredBy(file resolved) string {
	for _, link := range file.links {
		if holder := v.workspaceOf(link.path); holder != "" && !hostpath.Within(file.path, holder) {
			return link.path
		}
	}
	return ""
}

func steeringError(link, target string) error {
	return fmt.Errorf("%s is a symbolic link that a sandboxed command could have made; to share %s, name that path itself", link, target)
}

func (v *View) refuseSteered(named []namedPath) error {
	for _, file := range named {
		if link := v.steeredBy(file.resolved); link != "" {
			return steeringError(link, file.path)
		}
	}
	// Within a workspace, a link must not make anything writable that was not.
	for _, file := range named {
		for _, link := range file.links {
			holder := v.workspaceOf(link.path)
			if file.access != Writable || holder == "" || holder == file.path {
				continue
			}
			if grant := v.grants[file.path]; grant != nil && grant.Access == Writable {
				delete(v.grants, file.path)
			}
			if v.At(file.path).Access != Writable {
				return steeringError(link.path, file.path)
			}
		}
	}
	return nil
}
