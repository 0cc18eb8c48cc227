package workspace

import (
	"errors"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/gitdata"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/internal/protected"
	"github.com/spawnguard/spawnguard/internal/stage"
)

// To git, a tracked path that is hidden has been deleted, unless the index marks it
// skip-worktree. The marks go in the real index: with a private one, a commit on
// either side would leave the other's index behind, to revert it. A list beside
// the index names them, and the last run to leave clears them.
//
// In a sparse checkout git takes that mark for its own, and drops it at will. So each
// path is marked assume-unchanged too, which the list shows with this prefix.
const assumed = "/"

// A mark is a run's use of the marks in one index.
type mark struct {
	repo     *repository
	presence presence
	names    []string // those that it set itself
}

// hiddenEntries returns the hidden paths of each index that the command can write.
func (s *Survey) hiddenEntries() map[*repository][]string {
	hidden := map[*repository][]string{}
	for _, repo := range s.repositories {
		for i := 0; i < len(repo.entries) && len(s.scope.Hidden) > 0; i++ {
			name := hostpath.Child(repo.top, repo.entries[i].name)
			if s.scope.hides(name) && s.scope.writable(repo.dir+"/index") {
				hidden[repo] = append(hidden[repo], repo.entries[i].name)
			}
		}
	}
	return hidden
}

// placeIn returns a git directory, or a stage's version of it if there is a stage.
func placeIn(staged *stage.Stage, repo *repository) string {
	if staged != nil {
		return staged.Place(repo.dir)
	}
	return repo.dir
}

func (s *Survey) markHidden(staged *stage.Stage, say func(name, what string)) (marks []mark) {
	for repo, names := range s.hiddenEntries() {
		var err error
		if staged != nil {
			err = staged.CopyUp(repo.dir + "/index")
		}
		dir := placeIn(staged, repo)
		m := mark{repo: repo, presence: attend(dir, hidingPaths)}
		slices.Sort(names)
		if err == nil {
			err = withLock(dir+"/index", func() error {
				index, err := rewriteIndex(dir, repo, func(e *gitdata.Entry) {
					if _, hidden := slices.BinarySearch(names, string(e.Name)); hidden && !e.SkipWorktree && e.Stage == 0 {
						e.SkipWorktree, m.names = true, append(m.names, string(e.Name))
						if !e.AssumeUnchanged {
							e.AssumeUnchanged, m.names = true, append(m.names, assumed+string(e.Name))
						}
					}
				})
				if err != nil || len(m.names) == 0 {
					return err
				}
				list := content{index.mode, hiddenHeader + strings.Join(append(readHiddenList(dir), m.names...), "\x00")}
				if err := put(hostpath.Child(dir, protected.HiddenList), list); err != nil {
					return err
				}
				return put(dir+"/index", index)
			})
		}
		if marks = append(marks, m); err != nil {
			say(hostpath.Child(repo.top, names[0]), "is hidden, and git could not be told so ("+err.Error()+"); check that no commit deleted it")
		}
	}
	return marks
}

// unmarkHidden also clears the marks of a run that the machine's end cut short.
func (s *Survey) unmarkHidden(staged *stage.Stage, marks []mark, say func(name, what string)) {
	for _, repo := range s.repositories {
		if repo.marked && staged == nil && s.scope.writable(repo.dir) && !slices.ContainsFunc(marks, func(m mark) bool { return m.repo == repo }) {
			marks = append(marks, mark{repo: repo, presence: attend(repo.dir, hidingPaths)})
		}
	}
	for _, m := range marks {
		dir := placeIn(staged, m.repo)
		unmark := func() error {
			if m.presence.withdraw(); !m.presence.alone() {
				return nil
			}
			names := append(readHiddenList(dir), m.names...)
			slices.Sort(names)
			changed := false
			index, err := rewriteIndex(dir, m.repo, func(e *gitdata.Entry) {
				if _, listed := slices.BinarySearch(names, string(e.Name)); listed && e.SkipWorktree {
					e.SkipWorktree, changed = false, true
				}
				if e.AssumeUnchanged {
					if _, listed := slices.BinarySearch(names, assumed+string(e.Name)); listed {
						e.AssumeUnchanged, changed = false, true
					}
				}
			})
			if err == nil && changed {
				err = put(dir+"/index", index)
			}
			if err = ignoreAbsent(err); err != nil {
				return err
			}
			return put(hostpath.Child(dir, protected.HiddenList), content{})
		}
		if err := ignoreAbsent(withLock(dir+"/index", unmark)); err != nil {
			say(m.repo.dir+"/index", "still marks the hidden paths skip-worktree ("+err.Error()+"); the next run clears that")
		}
		m.presence.leave()
	}
}

const hiddenHeader = "spawnguard hidden 1\n"

func readHiddenList(dir string) []string {
	text, _ := newReader(nil).text(hostpath.Child(dir, protected.HiddenList))
	if names, known := strings.CutPrefix(text, hiddenHeader); known {
		return strings.Split(names, "\x00")
	}
	return nil
}

// rewriteIndex returns the index in dir as edit would have it.
func rewriteIndex(dir string, repo *repository, edit func(*gitdata.Entry)) (content, error) {
	data, stat, err := readWhole(dir + "/index")
	if err == nil {
		data, err = gitdata.RewriteIndex(data, repo.idSize, sharedIndex(dir, repo), stat.Mtim.Sec, edit)
	}
	return content{stat.Mode, string(data)}, err
}

func sharedIndex(dir string, repo *repository) func(name string) []byte {
	return func(name string) []byte {
		if !hostpath.Present(hostpath.Child(dir, name)) {
			dir = repo.dir
		}
		data, _, _ := readWhole(hostpath.Child(dir, name))
		return data
	}
}

func readWhole(name string) (data []byte, stat unix.Stat_t, err error) {
	const maxBytes = 1 << 30
	fd, err := openBelow(unix.AT_FDCWD, name, unix.O_RDONLY)
	if err != nil {
		return nil, stat, err
	}
	defer kernel.CloseAll(fd)
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Size > maxBytes {
		return nil, stat, errors.New("not a file that can be read")
	}
	data, err = readAll(fd, stat.Size)
	return data, stat, err
}
