package workspace

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/gitdata"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/kernel"
)

// maxPrivateBytes bounds what is read of all of a run's private copies.
const maxPrivateBytes = 64 << 20

// A privateChange is what a command did to a private copy of a real path.
type privateChange struct {
	name  string
	guard *Guard
	next  content
}

// readPrivate reads a file that nothing is changing any more.
func readPrivate(name string, mode uint32, size int64) (content, bool) {
	if mode&unix.S_IFMT == unix.S_IFLNK {
		target, err := os.Readlink(name)
		return content{mode, target}, err == nil
	}
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.EACCES) && unix.Chmod(name, 0o600) == nil {
		fd, err = unix.Open(name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return content{}, false
	}
	defer kernel.CloseAll(fd)
	if size > maxPrivateBytes {
		return content{}, false
	}
	data, err := readAll(fd, size)
	return content{mode, string(data)}, err == nil
}

// A collector gathers the changes in a store. A name in the store is opened with
// no symbolic link on the way to it, as the command may have put some there.
type collector struct {
	*Run
	guard   *Guard
	changes []privateChange
	room    int64
}

func (r *Run) privateChanges() []privateChange {
	c := collector{Run: r, room: maxPrivateBytes}
	for i := 0; i < len(r.before.Guards) && r.store >= 0; i++ {
		c.guard = &r.before.Guards[i]
		own, open := Entry(i)
		switch name := c.guard.Path; {
		case c.guard.Kind == Link:
			c.inDirectory(open, func(dir int) { c.file(dir, path.Base(name), name) })
		case c.guard.Kind == Hooks:
			c.inDirectory(open, func(dir int) {
				for _, slot := range c.guard.Slots {
					c.file(dir, slot, hostpath.Child(name, slot))
				}
			})
		case c.guard.Kind == Copy && c.guard.IsDir:
			c.upper(own+"/upper", name, false)
		case c.guard.Kind == Copy:
			c.inDirectory(own, func(dir int) { c.file(dir, "copy", name) })
		}
	}
	return c.changes
}

func (c *collector) inDirectory(place string, act func(dir int)) {
	dir, err := openBelow(c.store, place[1:], unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return
	}
	defer kernel.CloseAll(dir)
	if now, _ := stampAt(dir, ""); now.mode&0o500 != 0o500 {
		_ = unix.Chmod(kernel.DescriptorPath(dir), 0o700)
	}
	act(dir)
}

func (c *collector) file(dir int, base, name string) {
	file, _ := stampAt(dir, base)
	if !file.isRegular() && !file.isLink() {
		return
	}
	next, readable := content{}, false
	if file.size <= c.room {
		c.room -= file.size
		next, readable = readPrivate(kernel.DescriptorPath(dir)+"/"+base, file.mode, file.size)
	}
	if !readable {
		c.say(name, "is protected, and the command's version was too large to hold, so that is gone")
	} else if name != c.guard.Path || !next.like(content{unix.S_IFREG | c.guard.Mode, c.copied[name]}) {
		c.changes = append(c.changes, privateChange{name, c.guard, next})
	}
}

// upper collects an overlay's changes to a real directory. Under a mask, what the
// overlay lacks has been deleted.
func (c *collector) upper(place, real string, masked bool) {
	c.inDirectory(place, func(dir int) {
		fd, err := unix.Openat(dir, ".", unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return
		}
		defer kernel.CloseAll(fd)
		var names []string
		_ = readDirectory(fd, func(name []byte, _ byte) { names = append(names, string(name)) })
		var mark [1]byte
		if _, _ = unix.Fgetxattr(fd, "user.overlay.opaque", mark[:]); mark[0] == 'y' || masked {
			masked = true
			entries, _ := newReader(nil).list(real, true)
			for name := range entries.all() {
				names = append(names, name)
			}
		}
		slices.Sort(names)
		for _, base := range slices.Compact(names) {
			name := hostpath.Child(real, base)
			switch file, _ := stampAt(dir, base); {
			case len(name) >= unix.PathMax/2:
				c.say(real, "is protected, and what the command put in it lay too deep to hold, so that is gone")
			case file.isDir():
				c.upper(place+"/"+base, name, masked)
			case file.isRegular() || file.isLink():
				c.file(dir, base, name)
			default:
				c.deleted(name)
			}
		}
	})
}

func (c *collector) deleted(name string) {
	files := newReader(nil)
	entries, _ := files.list(name, true)
	for entry := range entries.all() {
		c.deleted(hostpath.Child(name, entry))
	}
	if file := files.look(name); file.exists() && !file.isDir() {
		c.changes = append(c.changes, privateChange{name: name, guard: c.guard})
	}
}

// carry takes to the real tree what the gate lets pass, and holds the rest.
func (r *Run) carry(changes []privateChange) {
	for _, change := range changes {
		name, next := change.name, change.next
		if change.guard.Kind == Link && next.isRegular() {
			r.carryConfig(name, next.text)
			continue
		}
		ours, readable := r.after.files.content(name)
		switch changedOutside := r.after.files.look(name).changed > r.began; {
		case readable && next.like(ours):
		case !readable || changedOutside || !isLFSInstall(name, ours, next) && !r.passes(name, ours, next) || !r.replace(change, ours):
			r.holds = append(r.holds, verdict{name: name, held: next})
		}
	}
	if len(changes) > 0 {
		r.look()
	}
}

func (r *Run) replace(change privateChange, ours content) bool {
	r.consentTo(change.name, ours)
	if put(change.name, change.next) != nil {
		return false
	}
	// Git could not remove the directories that it emptied.
	root := r.before.scope.rootOf(change.guard.Path)
	for dir := hostpath.Parent(change.name); change.next.mode == 0 && len(dir) > len(root); dir = hostpath.Parent(dir) {
		removeIfEmpty(dir)
	}
	return true
}

func (r *Run) carryConfig(name, theirs string) {
	repo, base := r.before.items[name].repo, r.copied[name]
	v := verdict{name: name, held: content{unix.S_IFREG | r.before.guarded[name].Mode, theirs}}
	var refused []string
	merge := func() error {
		ours, _ := newReader(nil).content(name)
		if !ours.isRegular() {
			return fs.ErrNotExist
		}
		v.keep.mode = ours.mode
		if v.keep.text, refused = r.after.admitConfig(repo, ours.text, base, theirs, false); ours.text != base {
			v.held.text = mergeAll(ours.text, base, theirs)
		}
		if v.keep == ours {
			return nil
		}
		return put(name, v.keep)
	}
	if err := withLock(name, merge); err != nil {
		v.why = "the command's settings could not be written (" + err.Error() + ")"
	}
	if v.what = settingNames(refused); refused != nil || v.why != "" {
		r.holds = append(r.holds, v)
	}
}

func mergeAll(ours, base, theirs string) string {
	before, _ := gitdata.ParseConfig(base)
	after, _ := gitdata.ParseConfig(theirs)
	return gitdata.MergeConfig(ours, before, after, func(_, _ []gitdata.Setting) bool { return true })
}

// Replaced is for when the host has replaced a guarded path, and the guard is up
// again. It reports whether that was a configuration, which it has then checked:
// the command could write the new file for a moment, and git may read it at once.
func (r *Run) Replaced(name string) (checked bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.before = r.before.whole()
	i := slices.IndexFunc(r.before.Guards, func(guard Guard) bool { return guard.Path == name && guard.Kind == Link })
	if i < 0 {
		return false
	}
	judge := func() (verdict, bool) {
		r.after = &Survey{scope: r.before.scope, files: newReader(nil)}
		return r.judge(name, r.before.items[name])
	}
	defer func() { r.after = nil }()
	if _, faulted := judge(); faulted {
		// In place, as a new file would bring the guard down again.
		_ = withLock(name, func() error {
			if v, faulted := judge(); faulted && v.held.isRegular() && !v.opaque && overwrite(name, v.keep.text) == nil {
				v.why = whyReplaced
				r.holds = append(slices.DeleteFunc(r.holds, func(old verdict) bool { return old.name == name && old.what == v.what }), v)
			}
			return nil
		})
	}
	if real, readable := newReader(nil).text(name); readable && r.store >= 0 {
		r.refresh(i, real)
	}
	return true
}

const whyReplaced = "was replaced from outside during the run, and the command could then write it for a moment"

// refresh brings the host's changes to a private configuration, unless git is busy
// with that.
func (r *Run) refresh(index int, real string) {
	guard := &r.before.Guards[index]
	_, open := Entry(index)
	dir, err := openBelow(r.store, open[1:], unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return
	}
	defer kernel.CloseAll(dir)
	base := path.Base(guard.Path)
	if create(dir, base+".lock", content{mode: unix.S_IFREG}) != nil {
		return
	}
	defer func() { _ = unix.Unlinkat(dir, base+".lock", 0) }()
	fd, err := openBelow(dir, base, unix.O_RDONLY)
	if err != nil {
		return
	}
	defer kernel.CloseAll(fd)
	file, _ := stampAt(fd, "")
	private, err := readAll(fd, min(file.size, maxTextBytes))
	text := real
	if string(private) != r.copied[guard.Path] {
		text = mergeAll(string(private), r.copied[guard.Path], real)
	}
	if err == nil && create(dir, "new", content{unix.S_IFREG | guard.Mode, text}) == nil && unix.Renameat(dir, "new", dir, base) == nil {
		r.copied[guard.Path] = real
	}
}

// finishCheckouts does what git could not to a tracked file that is a mount point:
// it replaces a file by unlinking it, and goes on when that fails.
func (r *Run) finishCheckouts() {
	var changes []privateChange
	for i := range r.before.Guards {
		guard := &r.before.Guards[i]
		old, top := r.before.repositoryOf(guard.Path)
		repo := r.after.workTrees[top]
		if !r.mounted || guard.Kind != Copy || guard.IsDir || old == nil || repo == nil ||
			slices.ContainsFunc(r.holds, func(v verdict) bool { return v.name == guard.Path }) {
			continue
		}
		inner := relative(guard.Path, top)
		was, wanted := old.versionOf(inner), repo.versionOf(inner)
		ours, _ := r.after.files.content(guard.Path)
		if r.madeSparse(repo, old, inner) && r.isLeftOut(guard.Path, ours) {
			changes = append(changes, privateChange{name: guard.Path, guard: guard})
			continue
		}
		if was == wanted || !slices.Contains(r.history(repo).versions(ours), was) || !r.checkedOut(repo) {
			continue
		}
		change := privateChange{name: guard.Path, guard: guard}
		if wanted.Mode != 0 {
			objects := r.history(repo).store()
			if objects == nil {
				continue
			}
			kind, blob, _ := objects.Read(wanted.ID)
			if change.next = (content{wanted.Mode, string(blob)}); kind != "blob" {
				continue
			}
		}
		changes = append(changes, change)
	}
	r.carry(changes)
}

// checkedOut reports whether HEAD's log has, from this run, a move that updates
// the work tree. A plain reset changes the index too, and must leave the files.
func (r *Run) checkedOut(repo *repository) bool {
	for _, m := range slices.Backward(r.before.movesSince(repo, repo.headLog())) {
		if !strings.HasPrefix(m.message, "commit") {
			return !strings.HasPrefix(m.message, "reset")
		}
	}
	return false
}

// madeSparse reports a path that this run's sparse checkout has left out. The mark
// alone is not enough: people set that by hand on a file that they mean to keep.
func (r *Run) madeSparse(repo, old *repository, inner string) bool {
	return repo.entry(inner).skipped && !old.entry(inner).skipped && r.after.files.stat(repo.dir+"/info/sparse-checkout").changed >= r.began-clockTick
}
