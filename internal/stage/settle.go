package stage

import (
	"errors"
	"maps"
	"path"
	"path/filepath"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"golang.org/x/sys/unix"
)

// settle forgets what the real tree now has too, so that a later run and apply
// start from the real files. The baseline goes first: until a file has left the
// stage, a second apply finds it equal and settles it again.
func (s *Stage) settle(l *layer, moot map[string]bool) error {
	c, err := s.compare(l)
	if err != nil {
		return err
	}
	defer c.close()
	pending := map[string]bool{}
	for _, ch := range c.changes {
		for name := ch.name; !pending[name] && !moot[path.Join(l.Root, ch.name)]; name = path.Dir(name) {
			pending[name] = true
		}
	}
	maps.Copy(c.began, c.visited)
	maps.DeleteFunc(c.began, func(name string, _ state) bool { return !pending[name] && isBelow(name, c.masks) })
	for name, now := range c.settled {
		if now.exists() {
			c.began[name] = now
		}
	}
	outwaitClock(c.began.newest())
	if err := s.replaceFile(l.baseline(), c.began.encode()); err != nil {
		return err
	}
	trash := filepath.Join(l.dir, "trash")
	return errors.Join(hostpath.RemoveAll(trash), c.prune(".", pending, trash))
}

// isBelow reports whether a path is in the set, or lies in a directory that is.
func isBelow(name string, set map[string]bool) bool {
	for name != "." && !set[name] {
		name = path.Dir(name)
	}
	return name != "."
}

// prune removes from the stage what has no pending change at or below it. Under
// a mask an absent file means a deleted one, so a mask goes whole or not at all.
func (c *comparison) prune(dir string, pending map[string]bool, trash string) error {
	children, _, err := c.staged.list(dir)
	for _, child := range children {
		switch name := path.Join(dir, child); {
		case err != nil:
			return err
		case !pending[name]:
			err = c.staged.at("remove", name, func(dir int, base string) error {
				return unix.Renameat(dir, base, unix.AT_FDCWD, trash)
			})
			err = errors.Join(err, hostpath.RemoveAll(trash))
		case !c.masks[name]:
			err = c.prune(name, pending, trash)
		}
	}
	return err
}
