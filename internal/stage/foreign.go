package stage

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// An ordinary user's sandbox has one user and one group, and there overlayfs
// refuses to copy up a foreign file: one with any other. So those are copied into
// the stage before a run, and taken out afterwards if the run left them alone.

// Bounds on the time that one search adds to a run.
const (
	// maxUnrewarded is how many entries are looked at where none is foreign.
	maxUnrewarded = 2000
	maxCopies     = 20_000
	maxCopyBytes  = 256 << 20
)

// draftName is where a copy is made, in the work directory.
const draftName = "copy"

func (l *layer) copies() string { return filepath.Join(l.dir, "copies") }

func (s state) isForeign() bool { return s.uid != os.Geteuid() || s.gid != os.Getegid() }

// adopted returns the state that the stage's copy gets. In a foreign directory,
// overlayfs could not even fill a new read-only file, as git's objects are.
func (s state) adopted() state {
	if os.Geteuid() != 0 {
		s.uid, s.gid = os.Geteuid(), os.Getegid()
	}
	return s
}

// A copier copies one layer's foreign files.
type copier struct {
	*layer
	stage              *Stage
	live, staged, work *tree
	made               baseline
	// What is left of the bounds.
	copiesLeft int
	bytesLeft  int64
}

// CopyForeign makes the foreign files that the user may change outside writable
// in a run, as far as a search from each of the real paths finds them. A file
// that is one of the paths is copied whatever its size. The overlays must not be
// mounted.
func (s *Stage) CopyForeign(paths []string) error {
	starts := map[*layer][]string{}
	for _, name := range paths {
		if l := s.layerOf(name); l != nil {
			name, _ = filepath.Rel(l.Root, name)
			starts[l] = append(starts[l], name)
		}
	}
	for l, names := range starts {
		if err := s.copyForeign(l, names); err != nil {
			return err
		}
	}
	return nil
}

func (s *Stage) copyForeign(l *layer, starts []string) (err error) {
	c := copier{layer: l, stage: s, made: baseline{}}
	if c.live, c.staged, err = l.trees(); err != nil {
		return err
	}
	defer c.live.close()
	defer c.staged.close()
	if c.work, err = openTree(l.work()); err != nil {
		return err
	}
	defer c.work.close()
	if err := hostpath.RemoveAll(filepath.Join(l.work(), draftName)); err != nil {
		return err
	}
	for _, start := range starts {
		c.search(start)
	}
	if len(c.made) == 0 {
		return nil
	}
	outwaitClock(c.made.newest())
	return s.replaceFile(l.copies(), c.made.encode())
}

// search goes breadth first. What cannot be copied is left for a hint to name.
func (c *copier) search(start string) {
	for dir := start; dir != "."; {
		if dir = path.Dir(dir); !c.showsThrough(dir) {
			return
		}
	}
	c.copiesLeft, c.bytesLeft = maxCopies, maxCopyBytes
	top, _ := c.live.stat(start)
	if top.exists() {
		_ = c.copy(start, top)
	}
	seen, rewarded := 0, false
	for queue := []string{start}; len(queue) > 0 && top.isDir(); queue = queue[1:] {
		if !c.showsThrough(queue[0]) {
			continue
		}
		dir, err := c.live.open(queue[0], unix.O_RDONLY|unix.O_DIRECTORY)
		if err != nil {
			continue
		}
		for names, _ := dir.Readdirnames(256); len(names) > 0; names, _ = dir.Readdirnames(256) {
			for _, name := range names {
				if seen++; seen > maxUnrewarded && !rewarded || c.copiesLeft <= 0 {
					_ = dir.Close()
					return
				}
				name = path.Join(queue[0], name)
				found, _ := c.live.stat(name)
				if found.isDir() {
					queue = append(queue, name)
				}
				if found.exists() && found.isForeign() && found.size <= c.bytesLeft && c.mayChange(name, found) {
					rewarded = true
					_ = c.copy(name, found)
				}
			}
		}
		_ = dir.Close()
	}
}

// showsThrough reports a directory whose real entries a run sees.
func (c *copier) showsThrough(dir string) bool {
	own, err := c.staged.stat(dir)
	if err != nil || !own.exists() {
		return err == nil && !hostpath.Within(path.Join(c.Root, dir), c.stage.dir)
	}
	_, opaque, err := c.staged.list(dir)
	return err == nil && !opaque
}

func (c *copier) mayChange(name string, s state) bool {
	switch {
	case s.isRegular() && inGitDir(name) && strings.Contains(name, "/objects/"):
		return false // large, and never changed
	case s.uid == os.Geteuid():
		return true
	}
	return !s.isSymlink() && unix.Access(path.Join(c.Root, name), unix.W_OK) == nil
}

// copy stages an entry and its parents as they are, unless the stage has its own.
// Each appears whole, so that a crash leaves nothing that looks like a change.
func (c *copier) copy(name string, like state) error {
	if own, err := c.staged.stat(name); err != nil || own.exists() {
		return err
	}
	if !like.isDir() && !like.hasContent() || hostpath.Within(path.Join(c.Root, name), c.stage.dir) {
		return fs.ErrInvalid
	}
	parent, _ := c.live.stat(path.Dir(name))
	if err := c.copy(path.Dir(name), parent); err != nil {
		return err
	}
	draft := filepath.Join(c.work.root, draftName)
	var err error
	if like.isDir() {
		err = errors.Join(os.Mkdir(draft, 0o700), like.adopted().imposeOn(draft))
	} else {
		err = copyEntry(c.work, draftName, c.live, name, like.adopted())
		_ = unix.Lsetxattr(draft, originAttribute, nil, 0) // as overlayfs marks its own copies
	}
	if err == nil {
		err = c.staged.at("stage", name, func(dir int, base string) error { return unix.Renameat(c.work.fds[0], draftName, dir, base) })
	}
	if err != nil {
		return errors.Join(err, hostpath.RemoveAll(draft))
	}
	c.copiesLeft, c.bytesLeft = c.copiesLeft-1, c.bytesLeft-like.size
	c.made[name], err = c.staged.stat(name)
	return err
}

// dropCopies takes out those that are as they were made, which would otherwise
// hide later changes to the real files.
func (l *layer) dropCopies() error {
	data, err := os.ReadFile(l.copies())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	staged, err := openTree(l.upper())
	if err != nil {
		return err
	}
	defer staged.close()
	made, _ := decodeBaseline(string(data)) // without the list, the copies only stay
	for _, name := range made.childrenFirst() {
		was := made[name]
		if now, _ := staged.stat(name); !was.stillIs(now) || was.mode != now.mode {
			continue
		}
		if was.isDir() {
			if _, opaque, err := staged.list(name); opaque || err != nil {
				continue
			}
		}
		_ = staged.remove(name, was.isDir()) // a directory that holds a change stays
	}
	return os.Remove(l.copies())
}
