package profiles

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/nsjail"
	"golang.org/x/sys/unix"
)

const (
	// maxSearched and maxMatches bound one launch's search, and its mounts.
	maxSearched = 2_000_000
	maxMatches  = 1000
	// anyDepth, at the start of a glob, means in every directory that is shared.
	anyDepth = "**"
)

func hasWildcard(text string) bool { return strings.ContainsAny(text, `*?[{\`) }

// pathsOrGlobs stores hidden paths. Which of the two a text is, is settled when it
// is read, so that no command can disarm a glob by making a file of that name.
func pathsOrGlobs() storage {
	paths := list(path, func(g *Grant) *[]string { return &g.Hidden })
	globs := list(word, func(g *Grant) *[]string { return &g.globs })
	both := paths
	both.set = func(g *Grant, text string, r *reading) error {
		glob, err := readGlob(text, r)
		switch {
		case err != nil:
			return err
		case glob == "":
			return paths.set(g, text, r)
		}
		return globs.set(g, glob, r)
	}
	both.texts = func(g *Grant) []string { return append(paths.texts(g), globs.texts(g)...) }
	both.merge = func(into, from *Grant) {
		paths.merge(into, from)
		globs.merge(into, from)
	}
	return both
}

// readGlob returns "" for a text that is a plain path.
func readGlob(text string, r *reading) (string, error) {
	if !hasWildcard(text) {
		return "", nil
	}
	glob, err := r.absolute(text)
	if err != nil {
		return "", err
	}
	steps := strings.Split(text, "/")
	if hostpath.Present(glob) && !slices.Contains(steps, anyDepth) {
		return "", warnOfTwoMeanings(glob, r)
	}
	for name := glob; !hostpath.Present(name); name = filepath.Dir(name) {
		if !doublestar.ValidatePattern(filepath.Base(name)) {
			return "", fmt.Errorf("%.200q is neither a path that exists nor a valid glob", text)
		}
	}
	if steps[0] == anyDepth {
		return filepath.Clean(text), nil
	}
	return glob, nil
}

// warnOfTwoMeanings is for a name that exists, and as a glob would hide more. What
// is stored is read unwatched, so there it is an error.
func warnOfTwoMeanings(name string, r *reading) error {
	matches, _ := search([]string{name}, nil)
	other := slices.IndexFunc(matches, func(match string) bool { return match != name })
	if other < 0 {
		return nil
	}
	err := fmt.Errorf(`%s exists, so it is no glob and does not hide %s; remove it, or if it is meant, put \ before each of *?[{ in its name`, name, matches[other])
	if r.lenient {
		return err
	}
	r.warn(err.Error())
	return nil
}

// hideMatches adds what the globs match just now.
func (g *Grant) hideMatches(spec *nsjail.Spec, s *site) error {
	if g.globs == nil {
		return nil
	}
	shared := slices.Concat(s.roots, spec.ReadOnly, spec.Writable)
	if dir := hostpath.Real(spec.Dir); !spec.NamedOnly && !hostpath.HoldsHome(dir) && !hostpath.IsCommonGround(dir) {
		shared = append(shared, cmp.Or(hostpath.Repository(dir), dir))
	}
	matches, err := search(g.globs, hostpath.Reals(shared))
	spec.Hidden = append(spec.Hidden, matches...)
	return err
}

// A remainder is the steps of a glob that are yet to be matched.
type remainder []string

// search returns what the globs match. It reads each directory once for all globs
// that start at the same place, and enters no symlink.
func search(globs, shared []string) ([]string, error) {
	starts := map[string][]remainder{}
	for _, glob := range globs {
		if !filepath.IsAbs(glob) {
			for _, dir := range shared {
				if !slices.ContainsFunc(shared, func(outer string) bool { return outer != dir && hostpath.Within(dir, outer) }) {
					starts[dir] = append(starts[dir], strings.Split(glob, "/"))
				}
			}
			continue
		}
		dir := filepath.Dir(glob)
		for hasWildcard(dir) {
			dir = filepath.Dir(dir)
		}
		starts[dir] = append(starts[dir], strings.Split(strings.TrimPrefix(glob[len(dir):], "/"), "/"))
	}
	var s searcher
	for _, dir := range slices.Sorted(maps.Keys(starts)) {
		if s.visit(dir, starts[dir]); s.searched > maxSearched {
			return nil, fmt.Errorf("hiding %s would search more than the limit of %d names, in %s; start the glob at a smaller directory", strings.Join(globs, " "), maxSearched, dir)
		}
		if len(s.matches) > maxMatches {
			return nil, fmt.Errorf("%s would hide more than the limit of %d paths; hide the directories that hold them", strings.Join(globs, " "), maxMatches)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(s.matches))), nil
}

type searcher struct {
	searched int
	matches  []string
}

func (s *searcher) visit(dir string, wanted []remainder) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.ENOTDIR) {
		// A command could have locked it to get past this search, and can unlock it.
		if hostpath.Present(dir) {
			s.matches = append(s.matches, dir)
		}
		return
	}
	for _, entry := range entries {
		if s.searched++; s.searched > maxSearched || len(s.matches) > maxMatches {
			return
		}
		switch matched, deeper := advance(wanted, entry); {
		case matched:
			path := filepath.Join(dir, entry.Name())
			// To hide a link is to hide its target, and one to a directory could lead anywhere.
			if entry.Type() != fs.ModeSymlink || mayHoldSecret(hostpath.Real(path)) {
				s.matches = append(s.matches, path)
			}
		case deeper != nil:
			s.visit(filepath.Join(dir, entry.Name()), deeper)
		}
	}
}

func mayHoldSecret(file string) bool {
	return hostpath.Exists(file) && !hostpath.IsDir(file) && !hostpath.IsKernel(file) && !hostpath.IsInstalled(file)
}

// advance says whether an entry completes a glob, and else what to look for in it.
func advance(wanted []remainder, entry fs.DirEntry) (matched bool, deeper []remainder) {
	descend := func(rest remainder) {
		if entry.IsDir() && !slices.ContainsFunc(deeper, func(known remainder) bool { return slices.Equal(known, rest) }) {
			deeper = append(deeper, rest)
		}
	}
	for _, rest := range wanted {
		for len(rest) > 1 && rest[0] == anyDepth {
			descend(rest)
			rest = rest[1:]
		}
		if rest[0] != entry.Name() && !doublestar.MatchUnvalidated(rest[0], entry.Name()) {
			continue
		}
		if len(rest) == 1 {
			return true, nil
		}
		descend(rest[1:])
	}
	return false, deeper
}
