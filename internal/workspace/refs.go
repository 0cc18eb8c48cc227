package workspace

import (
	"encoding/hex"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// readRefs reads HEAD, the branches and the remotes' branches. Only these vouch
// for content, so only these need watching.
func (s *Survey) readRefs(repo *repository) {
	store := repo.common
	var read func(name string)
	read = func(name string) {
		if !s.files.look(name).isDir() {
			s.files.text(name)
			store.refs = append(store.refs, name)
			return
		}
		for entry := range s.list(name, true).all() {
			if !strings.HasSuffix(entry, ".lock") {
				read(hostpath.Child(name, entry))
			}
		}
	}
	if len(store.refs) == 0 {
		s.stores = append(s.stores, store.dir)
	}
	if read(repo.dir + "/HEAD"); store != repo {
		return
	}
	if s.files.look(repo.dir + "/refs").isDir() {
		read(repo.dir + "/refs/heads")
		read(repo.dir + "/refs/remotes")
	}
	if packed := s.files.look(repo.dir + "/packed-refs"); packed.isRegular() {
		store.refs = append(store.refs, packed.name)
		s.files.derive(packed, "tips", func(fd int) (string, error) {
			text, err := readText(fd, packed.stamp)
			var tips strings.Builder
			for line := range strings.Lines(text) {
				if id, name, _ := strings.Cut(line, " "); strings.HasPrefix(name, "refs/heads/") || strings.HasPrefix(name, "refs/remotes/") {
					tips.WriteString(id + "\n")
				}
			}
			return tips.String(), err
		})
	}
}

// tips returns the commits that a repository's refs named, in order of their names.
func (s *Survey) tips(repo *repository) (ids []string) {
	for _, name := range repo.refs {
		for word := range strings.FieldsSeq(s.files.records[name].value) {
			if raw, err := hex.DecodeString(word); err == nil && len(raw) == repo.idSize {
				ids = append(ids, hex.EncodeToString(raw))
			}
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// A move is a line of HEAD's log.
type move struct{ from, to, message string }

// movesSince returns what a repository's log, read at a place, has gained since the survey.
func (s *Survey) movesSince(repo *repository, place string) (moves []move) {
	old := s.files.records[repo.headLog()]
	if now, _ := stampAt(unix.AT_FDCWD, place); old == nil || now.size <= old.size {
		return nil
	}
	log, _, _ := readWhole(place)
	for line := range strings.Lines(string(log[min(int(old.size), len(log)):])) {
		head, message, _ := strings.Cut(line, "\t")
		if ids := strings.Fields(head); len(ids) > 1 && strings.Trim(ids[0]+ids[1], "0123456789abcdef") == "" {
			moves = append(moves, move{ids[0], ids[1], message})
		}
	}
	return moves
}
