package workspace

import (
	"path"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/stage"
)

// A stagedTree is the host's files as they would be with some changes applied. A
// nil one has no changes.
type stagedTree struct {
	changes  map[string]stage.Change
	children map[string][]stage.Change
}

func newStagedTree(changes []stage.Change) *stagedTree {
	t := &stagedTree{map[string]stage.Change{}, map[string][]stage.Change{}}
	for _, change := range changes {
		if change.Obstacle == nil && change.Kind != stage.ModeChanged {
			t.changes[change.Path] = change
			t.children[hostpath.Parent(change.Path)] = append(t.children[hostpath.Parent(change.Path)], change)
		}
	}
	return t
}

// place returns where to read a path.
func (t *stagedTree) place(name string) string {
	for dir := name; t != nil && dir != "/"; dir = hostpath.Parent(dir) {
		if change, changed := t.changes[dir]; changed && dir == name && change.Staged != "" {
			return change.Staged
		} else if changed {
			return "/dev/null/absent" // what a new directory holds is a change itself
		}
	}
	return name
}

// touches reports whether a path may read otherwise than its stamp suggests.
func (t *stagedTree) touches(name string) bool {
	return t != nil && (t.children[name] != nil || t.place(name) != name)
}

func (t *stagedTree) list(dir string, fd int, found func(name []byte, kind byte)) error {
	if !t.touches(dir) {
		return readDirectory(fd, found)
	}
	for _, change := range t.children[dir] {
		if change.Staged != "" {
			s, _ := stampAt(unix.AT_FDCWD, change.Staged)
			found([]byte(path.Base(change.Path)), s.kind())
		}
	}
	if t.place(dir) != dir {
		return nil
	}
	return readDirectory(fd, func(name []byte, kind byte) {
		if _, changed := t.changes[hostpath.Child(dir, string(name))]; !changed {
			found(name, kind)
		}
	})
}
