package stage

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/protected"
)

// scratchPrefix starts the names under which apply prepares files.
const scratchPrefix = ".spawnguard-apply-"

// Why a change cannot be applied.
var (
	ErrProtected = errors.New("protected: it could run outside the sandbox later")
	ErrConflict  = errors.New("changed outside since the stage began")
)

// A change is a path that differs between the real tree and the stage.
type change struct {
	name     string // relative to the layer's root
	from, to state
	obstacle error
}

// A comparison is one layer set against the real tree as it is now.
type comparison struct {
	*layer
	stage        *Stage
	live, staged *tree
	began        baseline // nil in a temporary stage
	inRepository bool     // the root is a git directory, under whatever name

	changes []*change        // parents before their children
	settled map[string]state // staged paths that equal the real ones
	masks   map[string]bool  // staged paths that hide all that is below them
	buffers [2][32 << 10]byte
}

func (s *Stage) compare(l *layer) (_ *comparison, err error) {
	c := &comparison{layer: l, stage: s, settled: map[string]state{}, masks: map[string]bool{}}
	defer func() {
		if err != nil {
			c.close()
		}
	}()
	if !s.Temporary {
		if c.began, err = l.readBaseline(); err != nil {
			return nil, err
		}
	}
	if c.live, err = openTree(l.Root); err != nil {
		return nil, fmt.Errorf("the staged directory is gone or has become a symlink: %w", err)
	}
	if c.staged, err = openTree(l.upper()); err != nil {
		return nil, err
	}
	head, _ := c.live.stat("HEAD")
	objects, _ := c.live.stat("objects")
	c.inRepository = head.isRegular() && objects.isDir()
	return c, c.visit(path.Join(".", l.File), false)
}

func (c *comparison) close() {
	for _, t := range []*tree{c.live, c.staged} {
		if t != nil {
			t.close()
		}
	}
}

// visit compares name and all below it. Under a mask, what the stage lacks has
// been deleted; elsewhere it is untouched.
func (c *comparison) visit(name string, masked bool) error {
	if len(name) > unix.PathMax {
		return fmt.Errorf("the path that starts %.80q is longer than %d bytes", name, unix.PathMax)
	}
	to, err := c.staged.stat(name)
	if err != nil || (!to.exists() && !masked) {
		return err
	}
	if strings.HasPrefix(path.Base(name), scratchPrefix) || path.Join(c.Root, name) == c.stage.dir {
		return nil
	}
	var children []string
	opaque := true
	switch {
	case to.isDir():
		if err = c.stage.loans.borrow(c.staged, name, to, 0o700); err == nil {
			children, opaque, err = c.staged.list(name)
		}
	case to.isRegular():
		err = c.stage.loans.borrow(c.staged, name, to, 0o400)
	case !to.isSymlink():
		to = state{} // a whiteout, or a socket or pipe, which is not carried over
	}
	if err != nil {
		return err
	}
	from, unreadable := c.live.stat(name)
	if opaque && !masked {
		c.masks[name], masked = true, true
	}
	if from.isDir() && from.mode&0o500 != 0o500 {
		unreadable = c.stage.loans.borrow(c.live, name, from, 0o700)
	}
	if from.isDir() && masked {
		var hidden []string
		hidden, _, unreadable = c.live.list(name)
		children = slices.Compact(slices.Sorted(slices.Values(append(children, hidden...))))
	}
	if unreadable != nil {
		c.changes = append(c.changes, &change{name, from, to, unreadable})
		return nil
	}
	c.judge(name, from, to)
	for _, child := range children {
		if err := c.visit(path.Join(name, child), masked); err != nil {
			return err
		}
	}
	return nil
}

func (c *comparison) judge(name string, from, to state) {
	began := from
	if c.began != nil {
		began = c.began[name]
	}
	same, err := c.same(name, from, to)
	if same {
		c.settled[name] = from
		return
	}
	// Apply replaces a file by a directory, or the reverse, in two steps.
	halfReplaced := !from.exists() && began.isDir() != to.isDir()
	untouched := began.stillIs(from) || halfReplaced
	if from.isDir() && to.isDir() {
		if !began.isDir() || began.permissions() == to.permissions() {
			return // the mode was set outside, not by the command
		}
		untouched = began.permissions() == from.permissions()
	}
	if c.isProtected(name, from, to) {
		err = ErrProtected
	} else if !untouched {
		err = ErrConflict
	}
	c.changes = append(c.changes, &change{name, from, to, err})
}

// isProtected judges by the whole path, as the root may be a git directory,
// unless the root is itself protected and was opened by being named.
func (c *comparison) isProtected(name string, from, to state) bool {
	switch opened := protected.Within(path.Join(c.target(), "entry")); {
	case opened && c.File != "":
		return false
	case c.inRepository:
		name = path.Join(".git", name)
	case !opened:
		name = path.Join(c.Root, name)
	}
	// A link would give protected files other names, under which they could be written.
	if to.isSymlink() && (inGitDir(name) || path.Base(name) == ".config") {
		return true
	}
	return protected.Within(name) && (path.Base(name) != ".git" || from.hasContent() || to.hasContent())
}

func inGitDir(name string) bool {
	return strings.Contains(strings.ToLower("/"+name+"/"), "/.git/")
}

func (c *comparison) same(name string, from, to state) (bool, error) {
	lostSetID := from.isRegular() && from.mode&^to.mode&(unix.S_ISUID|unix.S_ISGID) != 0
	if from.kind() != to.kind() || from.permissions() != to.permissions() || lostSetID {
		return false, nil
	}
	if !to.hasContent() {
		return true, nil
	}
	return c.sameContent(name, from, to)
}

func (c *comparison) sameContent(name string, from, to state) (bool, error) {
	if from.size != to.size {
		return false, nil
	}
	if from.mode&0o400 == 0 && os.Geteuid() != 0 && from.mtime == to.mtime {
		return true, nil // apply wrote it, and its mode now bars a look
	}
	a, err := c.live.content(name, from)
	if err != nil {
		return false, err
	}
	defer func() { _ = a.Close() }()
	b, err := c.staged.content(name, to)
	if err != nil {
		return false, err
	}
	defer func() { _ = b.Close() }()
	for left := to.size; left > 0; left -= int64(len(c.buffers[0])) {
		size := min(left, int64(len(c.buffers[0])))
		_, errA := io.ReadFull(a, c.buffers[0][:size])
		_, errB := io.ReadFull(b, c.buffers[1][:size])
		if err := errors.Join(errA, errB); err != nil || !bytes.Equal(c.buffers[0][:size], c.buffers[1][:size]) {
			return false, err
		}
	}
	return true, nil
}
