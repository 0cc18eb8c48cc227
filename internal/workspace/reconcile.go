package workspace

import (
	"encoding/hex"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/gitdata"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/stage"
)

// reconcileIndexes looks past the file times in an index, which "git status"
// rewrites on either side.
func (r *Review) reconcileIndexes() {
	for _, change := range r.Changes() {
		repo := r.before.repositories[hostpath.Parent(change.Path)]
		if repo == nil || path.Base(change.Path) != "index" || change.Kind != stage.Changed {
			continue
		}
		real, staged := indexDigest(repo.dir, repo), indexDigest(hostpath.Parent(change.Staged), repo)
		switch began := r.Remembered(change.Path); {
		case staged != "" && (staged == real || staged == began):
			r.Discard(change.Path)
		case !errors.Is(change.Obstacle, stage.ErrConflict) || real == "":
		case real == began, began == "" && r.onlyRepeatsHead(repo, change.Staged):
			r.Decide(change.Path, nil)
		}
	}
}

// onlyRepeatsHead stands in for a digest, which a stage of version 1 lacks. It reports
// that the stage moves the current branch, and that wherever the real index differs
// from the staged one it has just what that branch has.
func (r *Review) onlyRepeatsHead(repo *repository, staged string) bool {
	files := newReader(nil)
	name := repo.dir + "/HEAD"
	tip, _ := files.text(name)
	if ref, isSymbolic := strings.CutPrefix(strings.TrimSpace(tip), "ref: "); isSymbolic {
		name = hostpath.Child(repo.common.dir, ref)
		if tip, _ = files.text(name); tip == "" {
			packed, _ := files.text(repo.common.dir + "/packed-refs")
			if before, _, found := strings.Cut(packed, " "+ref+"\n"); found {
				tip = before[strings.LastIndexByte(before, '\n')+1:]
			}
		}
	}
	real, isPlain := map[string]gitdata.Version{}, true
	_ = readEntries(repo.dir, repo, func(e *gitdata.Entry) {
		real[string(e.Name)] = gitdata.Version{Mode: canonicalMode(e.Mode), ID: hex.EncodeToString(e.ID)}
		isPlain = isPlain && e.Stage == 0 && !e.SkipWorktree && !e.AssumeUnchanged
	})
	return isPlain && slices.ContainsFunc(r.Changes(), func(change stage.Change) bool { return change.Path == name }) &&
		!slices.ContainsFunc(changedEntries(repo, staged), func(file string) bool {
			_, version, readable := r.history(repo).versionAt(strings.TrimSpace(tip), relative(file, repo.top))
			return !readable || version != real[relative(file, repo.top)]
		})
}
