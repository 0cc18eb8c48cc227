package workspace

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/gitdata"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/stage"
)

// BeginStaged readies a stage for a run, before its overlays are mounted. Such a
// run meets the gate only when it is applied. Finish is for when they are gone.
func (s *Survey) BeginStaged(staged *stage.Stage) (finish func() []Finding, err error) {
	s = s.whole()
	digests := map[string]string{}
	for dir, repo := range s.repositories {
		name := dir + "/index"
		if place := staged.Place(name); place != "" && repo.mounted && !staged.Temporary && !hostpath.Present(place) {
			digests[name] = indexDigest(dir, repo)
		}
	}
	if err := staged.Remember(digests); err != nil {
		return nil, err
	}
	var findings []Finding
	say := func(name, what string) { findings = append(findings, Finding{Path: name, What: what}) }
	marks := s.markHidden(staged, say)
	began, marked := time.Now().UnixNano(), map[*repository]stamp{}
	for _, m := range marks {
		marked[m.repo], _ = stampAt(unix.AT_FDCWD, staged.Place(m.repo.dir+"/index"))
	}
	return func() []Finding {
		g := gate{before: s, after: s, accompanied: s.stores} // so no tip is put down to the user
		defer g.close()
		for repo, index := range marked {
			if now, _ := stampAt(unix.AT_FDCWD, staged.Place(repo.dir+"/index")); now != index {
				g.hiddenDrift(repo, stagedEntries(staged, repo), staged.Place(repo.headLog()), began, func(name, what string) {
					say(name, "once the stage is applied, this "+what)
				})
			}
		}
		s.unmarkHidden(staged, marks, say)
		s.save()
		return findings
	}, nil
}

func readEntries(dir string, repo *repository, found func(*gitdata.Entry)) error {
	data, _, err := readWhole(dir + "/index")
	if err != nil {
		return err
	}
	return gitdata.ReadIndex(data, repo.idSize, sharedIndex(dir, repo), found)
}

func stagedEntries(staged *stage.Stage, repo *repository) (entries []indexEntry) {
	_ = readEntries(staged.Place(repo.dir), repo, func(e *gitdata.Entry) {
		entries = append(entries, indexEntry{string(e.Name), gitdata.Version{Mode: canonicalMode(e.Mode), ID: hex.EncodeToString(e.ID)}, e.SkipWorktree})
	})
	return entries
}

// meaning appends all of an entry but its name and its file's times.
func meaning(out []byte, e *gitdata.Entry) []byte {
	flags := e.Stage
	for i, set := range [...]bool{e.SkipWorktree, e.IntentToAdd, e.AssumeUnchanged} {
		if set {
			flags |= 4 << i
		}
	}
	return append(append(binary.BigEndian.AppendUint32(out, e.Mode), flags), e.ID...)
}

// indexDigest is of what the index in dir means, or "" if it cannot be read.
func indexDigest(dir string, repo *repository) string {
	hash := sha256.New()
	var line []byte
	if readEntries(dir, repo, func(e *gitdata.Entry) {
		line = append(append(meaning(line[:0], e), e.Name...), 0)
		_, _ = hash.Write(line)
	}) != nil {
		return ""
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// changedEntries returns the paths in which a staged index differs from the real one.
func changedEntries(repo *repository, staged string) (names []string) {
	real := map[string]string{}
	_ = readEntries(repo.dir, repo, func(e *gitdata.Entry) { real[string(e.Name)] = string(meaning(nil, e)) })
	_ = readEntries(path.Dir(staged), repo, func(e *gitdata.Entry) {
		if real[string(e.Name)] != string(meaning(nil, e)) {
			names = append(names, hostpath.Child(repo.top, string(e.Name)))
		}
		delete(real, string(e.Name))
	})
	for name := range real {
		names = append(names, hostpath.Child(repo.top, name))
	}
	return names
}
