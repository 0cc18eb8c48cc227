package stage

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// scratchPrefix starts the names under which apply prepares files.
const scratchPrefix = ".spawnguard-apply-"

// Why a change cannot be applied.
var (
	ErrProtected = errors.New("protected: it could run outside the sandbox later")
	ErrConflict  = errors.New("changed outside since the stage began")
	ErrCompanion = errors.New("belongs with another change that was not applied")

	errTooLong = errors.New("its path is too long")
)

// A change is a path that differs between the real tree and the stage.
type change struct {
	in       *comparison
	name     string // relative to the layer's root
	from, to state
	obstacle error
}

func (ch *change) path() string { return path.Join(ch.in.Root, ch.name) }

// A comparison is one layer set against the real tree as it is now.
type comparison struct {
	*layer
	stage        *Stage
	live, staged *tree
	began        baseline // nil in a temporary stage
	visited      baseline // of the paths that the stage stands for

	changes []*change        // parents before their children
	settled map[string]state // staged paths that equal the real ones
	masks   map[string]bool  // staged paths that hide all that is below them
	swapped map[string]bool  // real directories whose files' times tell nothing
	buffers [2][32 << 10]byte
}

func (s *Stage) compare(l *layer) (_ *comparison, err error) {
	c := &comparison{layer: l, stage: s, settled: map[string]state{}, masks: map[string]bool{}, swapped: map[string]bool{}, visited: baseline{}}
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
	if c.live, c.staged, err = l.trees(); err != nil {
		return nil, err
	}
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
	to, err := c.staged.stat(name)
	if err != nil && c.stage.use != peeking {
		return err
	} else if !to.exists() && !masked {
		return nil
	}
	if strings.HasPrefix(path.Base(name), scratchPrefix) || path.Join(c.Root, name) == c.stage.dir {
		return nil
	}
	from, unreadable := c.live.stat(name)
	c.visited[name] = c.before(name, from)
	c.swapped[name] = from.isDir() && c.movedIn(from)
	var children []string
	opaque := true
	switch {
	case len(c.upper())+len(c.Root)+len(name) >= unix.PathMax:
		unreadable = errTooLong
	case to.isDir():
		if err = c.stage.loans.borrow(c.staged, name, to, 0o700); err == nil {
			children, opaque, err = c.staged.list(name)
		}
	case to.isRegular():
		err = c.stage.loans.borrow(c.staged, name, to, 0o400)
	case !to.isSymlink() && (to.kind() != from.kind() || to.kind() == unix.S_IFCHR):
		to = state{} // a whiteout, or a new socket or pipe, which is not carried over
	}
	if err != nil && c.stage.use != peeking {
		return err
	}
	if unreadable = cmp.Or(unreadable, err); unreadable != nil {
		c.changes = append(c.changes, &change{c, name, from, to, unreadable})
		return nil
	}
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
		c.changes = append(c.changes, &change{c, name, from, to, unreadable})
		return nil
	}
	if c.stage.use != running { // which only needs the baseline
		c.judge(name, from, to)
	}
	for _, child := range children {
		if err := c.visit(path.Join(name, child), masked); err != nil {
			return err
		}
	}
	return nil
}

func (c *comparison) judge(name string, from, to state) {
	began := c.visited[name]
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
	if !untouched {
		err = ErrConflict
	}
	c.changes = append(c.changes, &change{c, name, from, to, err})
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
