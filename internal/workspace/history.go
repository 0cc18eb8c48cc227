package workspace

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/gitdata"
)

// maxCommits bounds the search for one version of one file.
const maxCommits = 4000

// A history says what content a repository had before any run put it there.
type history struct {
	*ledger
	repo    *repository
	objects *gitdata.Objects // nil until it is needed
	commits map[string]*commit
}

// A commit has no tree if it could not be read.
type commit struct {
	tree    string
	parents []string
}

func (h *history) close() {
	if h.objects != nil {
		h.objects.Close()
	}
}

func (h *history) store() *gitdata.Objects {
	if h.objects == nil {
		h.objects, _ = gitdata.OpenObjects(h.repo.dir+"/objects", h.repo.idSize)
	}
	return h.objects
}

// versionAt returns a commit, and what it has at a path, if both can be read.
func (h *history) versionAt(id, inner string) (_ *commit, version gitdata.Version, readable bool) {
	c := h.commits[id]
	if c == nil {
		if c = new(commit); h.store() != nil {
			c.tree, c.parents, _ = h.objects.Commit(id)
		}
		h.commits[id] = c
	}
	if c.tree == "" {
		return c, version, false
	}
	version, err := h.objects.Lookup(c.tree, inner)
	return c, version, err == nil
}

func (h *history) tracks(id, inner string) bool {
	_, version, _ := h.versionAt(id, inner)
	return version.Mode != 0
}

// everyFile reports whether visit holds for each file that a version has at or below
// a path. A tree with no real directory counts as a file, which bounds a forged one.
func (h *history) everyFile(name string, version gitdata.Version, visit func(name string, v gitdata.Version) bool) bool {
	if real, _ := stampAt(unix.AT_FDCWD, name); version.Mode != gitdata.ModeTree || !real.isDir() {
		return version.Mode == 0 || visit(name, version)
	}
	kind, tree, _ := h.store().Read(version.ID)
	for base, v := range gitdata.TreeEntries(tree, h.repo.idSize) {
		if strings.Contains(base, "/") || !gitdata.IsValidPath([]byte(base)) || !h.everyFile(name+"/"+base, v, visit) {
			return false
		}
	}
	return kind == "tree"
}

// versions returns what git may have stored for a content.
func (h *history) versions(c content) (all []gitdata.Version) {
	for _, text := range slices.Compact([]string{c.text, strings.ReplaceAll(c.text, "\r\n", "\n")}) {
		all = append(all, gitdata.Version{Mode: canonicalMode(c.mode), ID: gitdata.ObjectID("blob", []byte(text), h.repo.idSize)})
	}
	return all
}

// has reports whether the user's own history has a content at a path.
func (h *history) has(inner string, c content) bool {
	versions := h.versions(c)
	return h.known[consent(inner, c)] || h.search(inner, func(_ string, v gitdata.Version) bool { return slices.Contains(versions, v) })
}

// lacks reports whether a path is absent from one of the user's branches, or from
// a commit of the user's that is checked out. Some old commit lacks any path.
func (h *history) lacks(inner string, tips []string) bool {
	return h.search(inner, func(id string, v gitdata.Version) bool {
		return v == gitdata.Version{} && (h.known[id] || slices.Contains(tips, id))
	})
}

// search takes the ledger in order, and reports whether the user was the first to
// have a version that matches. Tips of one time are searched together, breadth
// first, so that no branch's long past uses up the bound.
func (h *history) search(inner string, matches func(id string, v gitdata.Version) bool) bool {
	seen, made := map[string]bool{}, map[string]bool{}
	var queue []string
	for i, e := range h.entries {
		if e.by == byUser {
			queue = append(queue, e.id)
		}
		if e.by != byRun && i < len(h.entries)-1 {
			continue
		}
		for budget := len(queue) + max(maxCommits-len(seen), 64); len(queue) > 0 && budget > 0; queue = queue[1:] {
			if id := queue[0]; !seen[id] && !made[id] {
				seen[id], budget = true, budget-1
				c, version, readable := h.versionAt(id, inner)
				if readable && matches(id, version) {
					return !h.inherits(id, inner, version, made)
				}
				queue = append(queue, c.parents...)
			}
		}
		if queue = nil; e.by == byRun && !seen[e.id] {
			_, version, readable := h.versionAt(e.id, inner)
			if readable && matches(e.id, version) {
				return false
			}
			made[e.id] = true
		}
	}
	return false
}

// inherits reports a commit that may have its version from one that a run made,
// and has since put out of sight.
func (h *history) inherits(id, inner string, version gitdata.Version, made map[string]bool) bool {
	seen := map[string]bool{}
	for queue := []string{id}; len(made) > 0 && len(queue) > 0 && len(seen) < maxCommits; queue = queue[1:] {
		if id := queue[0]; !seen[id] {
			seen[id] = true
			switch c, found, readable := h.versionAt(id, inner); {
			case !readable && made[id]:
				return true
			case readable && found == version:
				queue = append(queue, c.parents...)
			}
		}
	}
	return false
}
