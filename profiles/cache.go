package profiles

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/nsjail"
)

// A project's cache is ~/.cache/spawnguard/projects/NAME-DIGEST. It holds:
//
//	project  a symlink to the project, by which a deleted one's cache is found
//	write    what commands that may write the project get
//	read     what the others get, so that they cannot plant code for those
const (
	projectsName = "projects"
	projectLink  = "project"
	// passingCache stands in for a cache, in the sandbox's private /tmp.
	passingCache = "/tmp/.cache"
	// maxSwept bounds the time that a launch spends on other projects' caches.
	maxSwept = 4
)

// projectOf returns the repository that dir is in, or dir if it has a manifest,
// or "". Outside a repository it does not look upward: deleting a manifest would
// then win a command its parent's cache.
func projectOf(dir string) string {
	top := hostpath.Repository(dir)
	if top == "" && hostpath.HasManifest(dir) {
		return dir
	}
	return top
}

// A cacheOwner is a project, or a name for a cache that belongs to none.
type cacheOwner struct {
	project, name string
	// user, on a shared server, has caches that no other can read or poison.
	user     string
	readOnly bool
}

// cacheBase returns the real path of spawnguard's cache directory, or "" if the
// workspace has a say in it.
func (g *granter) cacheBase() string {
	dir := hostpath.UserDir("XDG_CACHE_HOME", ".cache")
	if dir == "" {
		return ""
	}
	resolved, link, err := hostpath.Follow(dir, g.workspace)
	if errors.Is(err, fs.ErrNotExist) && hostpath.Exists(filepath.Dir(dir)) {
		resolved, link, _ = hostpath.Follow(filepath.Dir(dir), g.workspace)
		resolved = under(resolved, filepath.Base(dir))
	}
	if resolved = under(resolved, "spawnguard"); link != "" || hostpath.WithinAny(resolved, g.workspace) {
		return ""
	}
	return resolved
}

// grantCache gives the command its owner's cache, if there can be one.
func (g *granter) grantCache() {
	owner, side := g.owner, "/write"
	home := "named/" + hostpath.Slug(owner.name, owner.name)
	if owner.name == "" {
		home = projectsName + "/" + hostpath.Slug(filepath.Base(owner.project), owner.project)
	}
	if owner.user != "" {
		home += "-" + hostpath.Digest(owner.user)
	}
	if g.spec.Stage != "" || owner.readOnly {
		side = "/read"
	}
	if home = under(g.cacheBase(), home); home == "" || owner.project == "" && owner.name == "" || hostpath.WithinAny(home, g.hidden) {
		return
	}
	if cache := home + side; !isPlainPath(cache) {
		if !canMake(cache) {
			return
		}
		g.pending = append(g.pending, func(spec *nsjail.Spec) {
			if !slices.Contains(spec.Caches, cache) || !makePlainDirectory(cache) {
				dropCache(spec)
			} else if owner.name == "" && os.Symlink(owner.project, filepath.Join(home, projectLink)) == nil {
				sweepCaches(filepath.Dir(home))
			}
		})
	}
	g.cache = home + side
	g.spec.Caches = append(g.spec.Caches, g.cache)
}

// inCache returns a path in the cache, or where it passes with the sandbox.
func (g *granter) inCache(name string) string {
	return filepath.Join(cmp.Or(g.cache, passingCache), name)
}

// isPlainPath reports whether path exists and no symlink leads to it.
func isPlainPath(path string) bool {
	resolved, _, _ := hostpath.Follow(path, []string{"/"})
	return resolved != ""
}

// canMake foresees whether makePlainDirectory will succeed.
func canMake(path string) bool {
	parent := hostpath.ExistingPart(path)
	return isPlainPath(parent) && hostpath.IsDir(parent) && unix.Access(parent, unix.W_OK|unix.X_OK) == nil
}

func makePlainDirectory(path string) bool {
	_, link, _ := hostpath.Follow(path, []string{"/"})
	return link == "" && os.MkdirAll(path, 0o700) == nil && isPlainPath(path)
}

// sweepCaches removes caches whose projects are gone.
func sweepCaches(projects string) {
	root, err := os.OpenRoot(projects)
	if err != nil {
		return
	}
	defer func() { _ = root.Close() }()
	entries, _ := os.ReadDir(projects)
	swept := 0
	for _, entry := range entries {
		project, err := root.Readlink(entry.Name() + "/" + projectLink)
		if err != nil {
			continue
		}
		if _, err := os.Lstat(project); !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		// Go leaves its modules' directories read-only.
		_ = fs.WalkDir(root.FS(), entry.Name(), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				_ = root.Chmod(path, 0o700)
			}
			return nil
		})
		if root.RemoveAll(entry.Name()) == nil {
			if swept++; swept == maxSwept {
				return
			}
		}
	}
}

// DropCache gives a Spec from [Policy.Spec] a cache that passes with the sandbox
// in place of the project's, and an empty home in place of one that lasts, so that
// a staged run leaves nothing for later ones. It changes no slice in place.
func DropCache(spec *nsjail.Spec) {
	dropCache(spec)
	spec.Home, spec.Accompany = "", nil
}

func dropCache(spec *nsjail.Spec) {
	for _, cache := range spec.Caches {
		spec.AllowExec = slices.DeleteFunc(slices.Clone(spec.AllowExec), func(path string) bool { return path == cache })
		spec.Env = slices.Clone(spec.Env)
		for i, entry := range spec.Env {
			spec.Env[i] = strings.Replace(entry, "="+cache, "="+passingCache, 1)
		}
	}
	spec.Caches = nil
}
