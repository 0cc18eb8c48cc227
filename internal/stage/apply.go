package stage

import (
	"cmp"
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

// Apply writes the changes that have no obstacle to the real tree. Afterwards
// [Review.Changes] says which were written, even if there was an error; the others
// stay in the stage.
//
// Every new file is prepared before an old one is touched, so that a full disk
// stops a change before it has begun. Each file is replaced in one step and leaves
// the stage only once it is on disk, so Apply can be run again after a crash.
func (r *Review) Apply() error {
	r.Spread()
	var prepared []*change
	for _, c := range r.layers {
		prepared = append(prepared, c.prepare(r.byPath)...)
	}
	r.Spread()
	// Git's objects go before what may name them.
	for _, objects := range []bool{true, false} {
		for _, ch := range slices.Backward(prepared) {
			if objects == (ch.to.isRegular() && !ch.from.exists() && strings.Contains(ch.path(), "/objects/")) {
				if ch.attempt(ch.in.commitEntry); ch.isBlocked() {
					ch.in.abandon(ch)
				}
			}
		}
	}
	for _, c := range r.layers {
		if err := c.live.sync(c.directories()); err != nil {
			return err
		}
	}
	for _, l := range r.stage.Layers {
		// Comparing again must see the true modes.
		if err := r.stage.loans.repay(); err != nil {
			return err
		}
		if err := r.stage.settle(l, r.moot); err != nil {
			return err
		}
	}
	return nil
}

// prepare returns the changes that it began on.
func (c *comparison) prepare(byPath map[string]*change) (begun []*change) {
	failure := c.openDirectories()
	var files []string
	for _, ch := range c.changes {
		if parent := byPath[path.Dir(ch.path())]; parent != nil && !parent.from.isDir() {
			ch.obstacle = cmp.Or(ch.obstacle, parent.obstacle)
		}
		if ch.obstacle = cmp.Or(ch.obstacle, failure); ch.isBlocked() {
			continue
		}
		begun = append(begun, ch)
		if ch.attempt(c.prepareEntry); ch.isBlocked() && ch.to.hasContent() {
			c.abandon(ch) // which may leave room for the next
		} else if ch.to.isRegular() {
			files = append(files, scratchName(ch.name))
		}
	}
	failure = c.live.sync(files)
	for _, ch := range begun {
		ch.obstacle = cmp.Or(ch.obstacle, failure)
	}
	return begun
}

// abandon takes back what was prepared for a change.
func (c *comparison) abandon(ch *change) {
	switch {
	case ch.to.hasContent():
		_ = c.live.remove(scratchName(ch.name), false)
	case ch.to.isDir() && ch.from.isDir():
		_ = c.stage.loans.promise(c.live, ch.name, ch.from.mode)
	case ch.to.isDir():
		if _ = c.live.remove(ch.name, true); ch.from.exists() {
			_ = c.live.rename(scratchName(ch.name), ch.name)
		}
	}
}

// directories returns the real ones in which something may happen.
func (c *comparison) directories() []string {
	dirs := map[string]bool{}
	for _, ch := range c.changes {
		dirs[path.Dir(ch.name)] = true
	}
	return slices.Sorted(maps.Keys(dirs))
}

func (ch *change) attempt(step func(*change) error) {
	if ch.obstacle == nil {
		ch.obstacle = step(ch)
	}
}

// openDirectories makes writable the real directories in which something will
// happen, and clears them of what an interrupted apply left.
func (c *comparison) openDirectories() error {
	for _, dir := range c.directories() {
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
	// Setgid on a directory is the real parent's to hand down, and so is its group.
	parent, _ := c.live.stat(path.Dir(ch.name))
	if ch.from.exists() {
		like.uid, like.gid = ch.from.uid, ch.from.gid
	} else if parent.mode&unix.S_ISGID != 0 {
		like.gid = parent.gid
	}
	switch {
	case ch.to.hasContent():
		return copyEntry(c.live, scratchName(ch.name), c.staged, ch.name, like)
	case !ch.to.isDir():
		return nil
	case ch.from.isDir():
		return c.stage.loans.promise(c.live, ch.name, unix.S_IFDIR|ch.from.mode&unix.S_ISGID|like.permissions())
	case ch.from.exists():
		if err := c.checkUnchanged(ch); err != nil {
			return err
		}
		// The file is kept until all that replaces it is ready.
		if err := c.live.rename(ch.name, scratchName(ch.name)); err != nil {
			return err
		}
	}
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
	case ch.to.isDir() && ch.from.exists() && !ch.from.isDir():
		return c.live.remove(scratchName(ch.name), false)
	case ch.to.isDir():
		return nil
	case !ch.to.exists():
		return c.removeUnchanged(ch)
	case !ch.to.hasContent(): // a pipe or socket, which was there already
		return c.live.chmod(ch.name, ch.to.kind()|ch.to.permissions())
	}
	step := c.checkUnchanged
	if ch.from.isDir() {
		step = c.removeUnchanged
	}
	if err := step(ch); err != nil {
		return err
	}
	return c.live.rename(scratchName(ch.name), ch.name)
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
