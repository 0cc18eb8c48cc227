package stage

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// A Kind says what happened to a path.
type Kind string

// The kinds of change.
const (
	Added       Kind = "added"
	Changed     Kind = "changed"
	Deleted     Kind = "deleted"
	ModeChanged Kind = "mode-changed"
)

// A Change is one path that differs between the real tree and the stage.
type Change struct {
	Path  string // absolute
	Kind  Kind
	IsDir bool
	// Obstacle is why it cannot be applied, such as ErrProtected or ErrConflict.
	Obstacle error
	// Staged is where the stage keeps the new file or directory, if there is one.
	Staged string
}

// A Review is the stage's changes against the real tree as it is now.
type Review struct {
	// Base is the directory that the patch's paths are relative to.
	Base string

	stage  *Stage
	layers []*comparison
	byPath map[string]*change
	// groups are changes that are applied together or not at all.
	groups [][]*change
	paired bool
	moot   map[string]bool
}

// Read compares the stage in dir with the real tree, until Close. It can look at
// one whose run is still going.
func Read(dir string) (*Review, error) { return newReview(dir, reading) }

// Lock is Read for a review that is to be applied.
func Lock(dir string) (*Review, error) { return newReview(dir, applying) }

func newReview(dir string, use use) (*Review, error) {
	s, err := open(dir, use)
	if err != nil {
		return nil, err
	}
	if s.Temporary && use == applying {
		return nil, errors.Join(fmt.Errorf("stage %s was made for a dry run, and cannot be applied", dir), s.Close())
	}
	r := &Review{stage: s, byPath: map[string]*change{}, moot: map[string]bool{}}
	if err := r.fill(); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// Dir returns the stage's directory.
func (r *Review) Dir() string { return r.stage.dir }

// InUse reports that the stage may be changing while it is read.
func (r *Review) InUse() bool { return r.stage.use == peeking }

// Roots returns the real directories and files that are staged.
func (r *Review) Roots() (dirs, files []string) {
	for _, l := range r.layers {
		if l.File == "" {
			dirs = append(dirs, l.Root)
		} else {
			files = append(files, l.target())
		}
	}
	return dirs, files
}

// Remembered returns what [Stage.Remember] was told of a path.
func (r *Review) Remembered(name string) string { return r.stage.Digests[name] }

// Decide sets or, with nil, clears the obstacle of the change at a path.
func (r *Review) Decide(name string, obstacle error) {
	if ch := r.byPath[name]; ch != nil {
		ch.obstacle = obstacle
	}
}

// Discard forgets a change that means nothing.
func (r *Review) Discard(name string) {
	r.moot[name] = true
	r.keep(func(ch *change) bool { return ch != r.byPath[name] })
}

func (r *Review) keep(wanted func(*change) bool) {
	for _, c := range r.layers {
		c.changes = slices.DeleteFunc(c.changes, func(ch *change) bool {
			if wanted(ch) {
				return false
			}
			delete(r.byPath, ch.path())
			return true
		})
	}
}

func (r *Review) fill() error {
	for _, l := range r.stage.Layers {
		c, err := r.stage.compare(l)
		if err != nil {
			return err
		}
		r.layers = append(r.layers, c)
		for _, ch := range c.changes {
			r.byPath[ch.path()] = ch
		}
		if len(c.changes) > 0 && r.Base == "" {
			r.Base = l.Root
		}
		for len(c.changes) > 0 && !hostpath.Within(l.Root, r.Base) {
			r.Base = path.Dir(r.Base)
		}
	}
	return nil
}

// Narrow keeps only the changes at or below the paths. A relative one is taken
// from the working directory, or else as the patch writes it.
func (r *Review) Narrow(paths []string) error {
	var chosen []string
	for _, given := range paths {
		candidates := []string{locate(given), path.Join(r.Base, given)}
		index := slices.IndexFunc(candidates, r.touches)
		if index < 0 {
			// It may have been applied just before a crash.
			if index = slices.IndexFunc(candidates, r.knows); index < 0 {
				return fmt.Errorf("%s is neither staged nor in a staged directory", given)
			}
		}
		chosen = append(chosen, candidates[index])
	}
	r.keep(func(ch *change) bool {
		full := ch.path()
		return slices.ContainsFunc(chosen, func(wanted string) bool {
			return hostpath.Within(full, wanted) || (hostpath.Within(wanted, full) && ch.to.isDir() && !ch.from.isDir())
		})
	})
	return nil
}

// locate makes a path absolute as the layers' roots are, with the working
// directory's symlinks resolved.
func locate(given string) string {
	if filepath.IsAbs(given) {
		return filepath.Clean(given)
	}
	here, _ := resolve(".")
	return filepath.Join(here, given)
}

func (r *Review) touches(wanted string) bool {
	return slices.ContainsFunc(r.layers, func(c *comparison) bool {
		return slices.ContainsFunc(c.changes, func(ch *change) bool { return hostpath.Within(ch.path(), wanted) })
	})
}

func (r *Review) knows(wanted string) bool {
	return slices.ContainsFunc(r.layers, func(c *comparison) bool {
		name, _ := filepath.Rel(c.Root, wanted)
		if !filepath.IsLocal(name) {
			return false
		}
		_, settled := c.settled[name]
		now, _ := c.live.stat(name)
		return settled || c.began[name].exists() || now.exists() && c.File == ""
	})
}

// Changes lists the changes, parents before their children.
func (r *Review) Changes() []Change {
	var changes []Change
	for _, c := range r.layers {
		for _, ch := range c.changes {
			changes = append(changes, ch.describe())
		}
	}
	return changes
}

func (ch *change) describe() Change {
	described := Change{Path: ch.path(), Kind: Changed, IsDir: ch.to.isDir(), Obstacle: ch.obstacle}
	switch {
	case !ch.to.exists():
		described.Kind, described.IsDir = Deleted, ch.from.isDir()
	case !ch.from.exists():
		described.Kind = Added
	case ch.from.kind() == ch.to.kind() && !ch.to.hasContent():
		described.Kind = ModeChanged
	}
	if ch.to.exists() {
		described.Staged = path.Join(ch.in.upper(), ch.name)
	}
	return described
}

// Close releases the stage.
func (r *Review) Close() error {
	for _, c := range r.layers {
		c.close()
	}
	return r.stage.Close()
}
