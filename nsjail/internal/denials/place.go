package denials

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/secret"
	"github.com/spawnguard/spawnguard/nsjail/internal/view"
)

// A place is a path that the command named, as the sandbox and the host have it.
type place struct {
	path  string
	grant view.Grant
	// veil is the hidden or secret path that it lies in. Nothing below that is
	// looked at, so that a hint cannot be used to probe for names there.
	veil string
	info fs.FileInfo // on the host; nil if absent or veiled
}

func isShared(grant view.Grant) bool {
	return grant.Access == view.ReadOnly || grant.Access == view.Writable
}

// locate follows only the links that the command could have followed, so that a
// hint tells it nothing of where the others lead.
func (f *Facts) locate(name string) place {
	if rest, inHome := strings.CutPrefix(name, "~/"); inHome {
		name = f.View.Home + "/" + rest
	} else if !path.IsAbs(name) {
		name = f.View.Dir + "/" + name
	}
	here, rest := "/", strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(here, rest[0])
		rest = rest[1:]
		grant := f.View.At(next)
		if grant.Access == view.Hidden || (!isShared(grant) && secret.Is(next)) {
			if whole := f.View.At(path.Join(next, path.Join(rest...))); !isShared(whole) {
				return place{path: next, grant: grant, veil: next}
			}
		}
		if target, err := os.Readlink(next); err == nil && links < hostpath.MaxLinks && (isShared(grant) || f.leadsIntoView(next)) {
			if links++; path.IsAbs(target) {
				here = "/"
			}
			rest = append(strings.Split(target, "/"), rest...)
			continue
		}
		here = next
	}
	found := place{path: here, grant: f.View.At(here)}
	if target, err := filepath.EvalSymlinks(here); err == nil && f.View.At(target).Access != view.Hidden {
		found.info, _ = os.Stat(target)
	}
	return found
}

func (f *Facts) leadsIntoView(link string) bool {
	target, err := filepath.EvalSymlinks(link)
	return err == nil && (isShared(f.View.At(target)) || target == f.View.Home)
}

// isKeptOut reports whether the host has something there that the sandbox lacks.
// The directories on the way to the working and home directories are in both.
func (f *Facts) isKeptOut(p place) bool {
	return p.info != nil && !isShared(p.grant) && p.grant.Access != view.Kernel &&
		p.path != p.grant.Path && !hostpath.Within(f.View.Dir, p.path) && !hostpath.Within(f.View.Home, p.path)
}

// program finds a name as the command's shell would have, but on the host.
func (f *Facts) program(name string) (place, bool) {
	candidates := []string{name}
	if !strings.Contains(name, "/") {
		candidates = nil
		for _, dir := range f.Path {
			candidates = append(candidates, path.Join(dir, name))
		}
	}
	for _, candidate := range candidates {
		if p := f.locate(candidate); p.info != nil && p.info.Mode().IsRegular() && p.info.Mode()&0o111 != 0 {
			return p, true
		}
	}
	return place{}, false
}
