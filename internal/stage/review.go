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
	// Staged is where the stage keeps the new content, if there is any.
	Staged string
}

// A Review is the stage's changes against the real tree as it is now.
type Review struct {
	// Base is the directory that the patch's paths are relative to.
	Base string

	stage  *Stage
	layers []*comparison
}

// NewReview compares the stage in dir with the real tree, and holds it locked until
// Close. Given paths, it keeps only the changes at or below them; a relative one
// is taken from the working directory, or else as the patch writes it.
func NewReview(dir string, paths ...string) (*Review, error) {
	s, err := open(dir, false)
	if err != nil {
		return nil, err
	}
	r := &Review{stage: s}
	if err := r.fill(paths); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Review) fill(paths []string) error {
	for _, l := range r.stage.Layers {
		c, err := r.stage.compare(l)
		if err != nil {
			return err
		}
		r.layers = append(r.layers, c)
		if len(c.changes) > 0 && r.Base == "" {
			r.Base = l.Root
		}
		for len(c.changes) > 0 && !hostpath.Within(l.Root, r.Base) {
			r.Base = path.Dir(r.Base)
		}
	}
	if len(paths) == 0 {
		return nil
	}
	return r.narrow(paths)
}

func (r *Review) narrow(paths []string) error {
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
	for _, c := range r.layers {
		c.changes = slices.DeleteFunc(c.changes, func(ch *change) bool {
			full := path.Join(c.Root, ch.name)
			return !slices.ContainsFunc(chosen, func(wanted string) bool {
				return hostpath.Within(full, wanted) || (hostpath.Within(wanted, full) && ch.to.isDir() && !ch.from.isDir())
			})
		})
	}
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
		return slices.ContainsFunc(c.changes, func(ch *change) bool { return hostpath.Within(path.Join(c.Root, ch.name), wanted) })
	})
}

func (r *Review) knows(wanted string) bool {
	return slices.ContainsFunc(r.layers, func(c *comparison) bool {
		name, _ := filepath.Rel(c.Root, wanted)
		_, settled := c.settled[name]
		return settled || c.began[name].exists()
	})
}

// Changes lists the changes, parents before their children.
func (r *Review) Changes() []Change {
	var changes []Change
	for _, c := range r.layers {
		for _, ch := range c.changes {
			changes = append(changes, c.describe(ch))
		}
	}
	return changes
}

func (c *comparison) describe(ch *change) Change {
	described := Change{Path: path.Join(c.Root, ch.name), Kind: Changed, IsDir: ch.to.isDir(), Obstacle: ch.obstacle}
	switch {
	case !ch.to.exists():
		described.Kind, described.IsDir = Deleted, ch.from.isDir()
	case !ch.from.exists():
		described.Kind = Added
	case ch.from.isDir() && ch.to.isDir():
		described.Kind = ModeChanged
	}
	if ch.to.hasContent() {
		described.Staged = path.Join(c.upper(), ch.name)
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
