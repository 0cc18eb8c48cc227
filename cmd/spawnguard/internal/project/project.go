// Package project finds what the user has saved for the project that a directory
// is in: grants, and trust in the project's own file. All of it is kept in the
// user's configuration, where no confined command can write.
package project

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/profiles"
	"golang.org/x/sys/unix"
)

// FileName is the file of grants that a team checks in.
const FileName = ".spawnguard.json"

// A Project is a directory that grants can be saved for.
type Project struct {
	// Root is a real path.
	Root string
	// Command is the command line that saves grants here.
	Command string

	record record
	// around are the records of the projects that this one lies in.
	around []record
	// outer are the roots of those projects, whether or not they have a record.
	outer []string
}

// ErrNone means that a directory is too wide to be a project.
var ErrNone = errors.New("is no project: grants saved there would reach everything beneath it")

// Find returns the project of dir, which is empty for the working directory. Its
// root is the nearest directory that has saved grants, a repository or a
// [FileName]; or outside a repository, a manifest; or else dir itself.
func Find(dir string) (*Project, error) {
	p := &Project{Command: "spawnguard allow"}
	here, err := unix.Getwd()
	if dir != "" {
		if here, err = realDirectory(dir); err == nil {
			p.Command += " --chdir " + printable.Word(here)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the working directory %w: %w", ErrNone, err)
	}
	home, inRepository := hostpath.Real(hostpath.Home()), hostpath.Repository(here) != ""
	for at := here; !hostpath.Within(home, at) && !hostpath.IsCommonGround(at); at = filepath.Dir(at) {
		saved, err := readRecord(at)
		switch {
		case err != nil:
			return nil, err
		case p.Root != "":
			if saved.exists() {
				p.around = append(p.around, saved)
			}
			if saved.exists() || isMarked(at, inRepository) {
				p.outer = append(p.outer, at)
			}
		case saved.exists(), isMarked(at, inRepository) && (at == here || !hostpath.IsPublic(at)):
			p.Root, p.record = at, saved
		}
	}
	if hostpath.Within(home, here) || hostpath.IsCommonGround(here) {
		return nil, fmt.Errorf("%s %w", here, ErrNone)
	}
	p.Root = cmp.Or(p.Root, here)
	return p, nil
}

func isMarked(dir string, inRepository bool) bool {
	return hostpath.Present(dir+"/.git") || hostpath.Present(dir+"/"+FileName) || !inRepository && hostpath.HasManifest(dir)
}

// realDirectory follows no link out of a project. A command there could have
// aimed it at another project, to get that one's grants.
func realDirectory(dir string) (string, error) {
	if !filepath.IsAbs(dir) {
		here, err := unix.Getwd()
		if err != nil {
			return "", err
		}
		dir = here + "/" + dir
	}
	real, _, err := hostpath.Follow(dir, nil)
	if err != nil {
		return "", err
	}
	for path := dir; ; {
		_, link, _ := hostpath.Follow(path, []string{"/"})
		if link == "" {
			return real, nil
		}
		if holder, err := Find(filepath.Dir(link)); err == nil && !hostpath.Within(real, holder.Root) && (holder.record.exists() || isMarked(holder.Root, false)) {
			return "", fmt.Errorf("the symlink %s leads out of its project", link)
		}
		rest, found := strings.CutPrefix(path, link)
		if !found {
			return real, nil
		}
		path = hostpath.Real(link) + rest
	}
}

// Grant returns what runs in the project get: its trusted file, and then what was
// saved. What an enclosing project restricts stays so, or a command could shed it
// by making a directory look like a project.
func (p *Project) Grant(warn func(string)) (profiles.Grant, error) {
	offer, trusted := p.trustedOffer()
	restricting := slices.Clone(p.around)
	if p.IsReplaced() || !trusted {
		restricting = slices.Insert(restricting, 0, p.record)
	}
	var layers []profiles.Grant
	for _, r := range slices.Backward(restricting) {
		layer, err := r.restrictions(p.Root)
		if err != nil {
			return profiles.Grant{}, err
		}
		layers = append(layers, layer)
	}
	switch {
	case p.IsReplaced():
		warn(fmt.Sprintf("what was saved for %s was for another directory of that name, and grants nothing; see it with: %s --list", p.Root, p.Command))
		return profiles.Merge(layers...), nil
	case trusted && offer.err != nil:
		return profiles.Grant{}, offer.err
	case trusted:
		layers = append(layers, offer.Grant)
	case hostpath.Present(p.File()):
		warn(p.untrusted())
	}
	saved, err := p.Saved()
	if err == nil {
		saved, err = profiles.Include(saved, p.Root)
	}
	return profiles.Merge(append(layers, saved)...), err
}

// Include merges g onto its set-ups, whose relative paths start at the root. For
// the same reason as in Grant, they also restrict from each enclosing root.
func (p *Project) Include(g profiles.Grant) (profiles.Grant, error) {
	var layers []profiles.Grant
	for _, root := range p.outer {
		if outer, err := profiles.Include(g, root); err == nil {
			layers = append(layers, profiles.Restrictions(outer, p.Root))
		}
	}
	own, err := profiles.Include(g, p.Root)
	return profiles.Merge(append(layers, own)...), err
}

// Pin keeps a project inside another apart from it for good. A command could
// otherwise win the outer one's grants by deleting what marks the inner one.
func (p *Project) Pin() error {
	if len(p.around) == 0 || p.record.exists() {
		return nil
	}
	return p.update(func(*record) error { return nil })
}

// IsReplaced reports that what was saved was for an earlier directory at Root.
func (p *Project) IsReplaced() bool {
	return p.record.exists() && p.record.Identity != hostpath.Identity(p.Root)
}

// Saved returns the saved grants, with their set-ups not yet included.
func (p *Project) Saved() (profiles.Grant, error) { return p.record.parse(p.Command, p.record.Grant) }

// Save replaces the saved grants with what change makes of them.
func (p *Project) Save(change func(profiles.Grant) (profiles.Grant, error)) error {
	return p.update(func(r *record) error {
		grant, err := r.parse(p.Command, r.Grant)
		if err == nil {
			grant, err = change(grant)
		}
		if err != nil {
			return err
		}
		r.Grant = profiles.FormatGrant(grant)
		_, err = r.parse(p.Command, r.Grant)
		return err
	})
}
