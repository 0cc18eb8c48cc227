package stage

import (
	"crypto/sha1"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// maxSingleSyncs is the number of files up to which syncing each is quicker than
// syncing their file system.
const maxSingleSyncs = 64

var errNotEmpty = errors.New("the directory holds something that was not deleted")

// Apply writes the changes in the stage dir, or those at or below paths, to the
// real tree. It returns them all; those with an Obstacle stay in the stage.
//
// Each file is replaced in one step and leaves the stage only once it is on
// disk, so Apply can be run again after a crash.
func Apply(dir string, paths ...string) (_ []Change, err error) {
	r, err := NewReview(dir, paths...)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	if r.stage.Temporary {
		return nil, fmt.Errorf("stage %s was made for a dry run, and cannot be applied", dir)
	}
	for _, c := range r.layers {
		if err := c.apply(); err != nil {
			return nil, err
		}
	}
	for _, l := range r.stage.Layers {
		// Comparing again must see the true modes.
		if err := r.stage.loans.repay(); err != nil {
			return nil, err
		}
		if err := r.stage.settle(l); err != nil {
			return nil, err
		}
	}
	return r.Changes(), nil
}

// apply prepares every new file before it touches an old one, as far as it can,
// so that a full disk stops a change before it has begun.
func (c *comparison) apply() error {
	if err := c.openDirectories(); err != nil {
		return err
	}
	byName := make(map[string]*change, len(c.changes))
	for _, ch := range c.changes {
		byName[ch.name] = ch
	}
	for _, ch := range c.changes {
		if parent := byName[path.Dir(ch.name)]; ch.obstacle == nil && parent != nil && !parent.from.isDir() {
			ch.obstacle = parent.obstacle
		}
		ch.attempt(c.prepareEntry)
	}
	var files, dirs []string
	for _, ch := range c.changes {
		if ch.obstacle == nil && ch.to.isRegular() {
			files = append(files, scratchName(ch.name))
		}
		dirs = append(dirs, path.Dir(ch.name))
	}
	if err := c.live.sync(files); err != nil {
		return err
	}
	for _, ch := range slices.Backward(c.changes) {
		ch.attempt(c.commitEntry)
		if ch.obstacle != nil && ch.to.hasContent() {
			_ = c.live.remove(scratchName(ch.name), false)
		}
	}
	return c.live.sync(slices.Compact(slices.Sorted(slices.Values(dirs))))
}

func (ch *change) attempt(step func(*change) error) {
	if ch.obstacle == nil {
		ch.obstacle = step(ch)
	}
}

// openDirectories makes writable the real directories in which something will
// happen, and clears them of what an interrupted apply left.
func (c *comparison) openDirectories() error {
	dirs := map[string]bool{}
	for _, ch := range c.changes {
		dirs[path.Dir(ch.name)] = true
	}
	for _, dir := range slices.Sorted(maps.Keys(dirs)) {
		now, _ := c.live.stat(dir)
		if !now.isDir() {
			continue
		}
		if err := c.stage.loans.borrow(c.live, dir, now, 0o700); err != nil {
			return err
		}
		names, _, _ := c.live.list(dir)
		for _, name := range names {
			if strings.HasPrefix(name, scratchPrefix) {
				_ = c.live.remove(path.Join(dir, name), false)
			}
		}
	}
	return nil
}

func scratchName(name string) string {
	return path.Join(path.Dir(name), fmt.Sprintf("%s%x", scratchPrefix, sha1.Sum([]byte(name))))
}

// prepareEntry makes a directory, or a file's content under a scratch name.
func (c *comparison) prepareEntry(ch *change) error {
	like := ch.to
	if ch.from.exists() {
		like.uid, like.gid = ch.from.uid, ch.from.gid
	}
	switch {
	case ch.to.hasContent():
		return copyEntry(c.live, scratchName(ch.name), c.staged, ch.name, like)
	case !ch.to.isDir():
		return nil
	case ch.from.isDir():
		return c.stage.loans.promise(c.live, ch.name, unix.S_IFDIR|ch.from.mode&unix.S_ISGID|like.permissions())
	case ch.from.exists():
		if err := c.removeUnchanged(ch); err != nil {
			return err
		}
	}
	// Setgid on a directory is the real parent's to hand down.
	parent, _ := c.live.stat(path.Dir(ch.name))
	if err := c.stage.loans.promise(c.live, ch.name, unix.S_IFDIR|parent.mode&unix.S_ISGID|like.permissions()); err != nil {
		return err
	}
	if err := c.live.at("mkdir", ch.name, func(dir int, base string) error { return unix.Mkdirat(dir, base, 0o700) }); err != nil {
		return err
	}
	c.live.chown(ch.name, like)
	return nil
}

// commitEntry deletes a path, or moves its prepared content into place.
func (c *comparison) commitEntry(ch *change) error {
	switch {
	case ch.to.isDir():
		return nil
	case !ch.to.exists():
		return c.removeUnchanged(ch)
	}
	step := c.checkUnchanged
	if ch.from.isDir() {
		step = c.removeUnchanged
	}
	if err := step(ch); err != nil {
		return err
	}
	return c.live.at("replace", ch.name, func(dir int, base string) error {
		return unix.Renameat(dir, path.Base(scratchName(ch.name)), dir, base)
	})
}

// checkUnchanged looks again at the last moment: preparing may have taken long.
func (c *comparison) checkUnchanged(ch *change) error {
	now, err := c.live.stat(ch.name)
	if err == nil && !ch.from.stillIs(now) {
		return ErrConflict
	}
	return err
}

func (c *comparison) removeUnchanged(ch *change) error {
	if err := c.checkUnchanged(ch); err != nil {
		return err
	}
	err := c.live.remove(ch.name, ch.from.isDir())
	if errors.Is(err, unix.ENOTEMPTY) {
		return errNotEmpty
	}
	return err
}

// sync puts those of the named files and directories that exist on disk.
func (t *tree) sync(names []string) error {
	flush := unix.Fsync
	if len(names) > maxSingleSyncs {
		names, flush = []string{"."}, unix.Syncfs
	}
	for _, name := range names {
		fd, err := t.openFD(name, unix.O_RDONLY)
		if err != nil {
			continue
		}
		if err := errors.Join(flush(fd), unix.Close(fd)); err != nil && !errors.Is(err, unix.EINVAL) {
			return fmt.Errorf("writing %s to disk: %w", path.Join(t.root, name), err)
		}
	}
	return nil
}
