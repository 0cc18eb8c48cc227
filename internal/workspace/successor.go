package workspace

import (
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/internal/standby"
)

// A standby finishes the run of a launcher that is killed. Starting one takes as
// long as a launch, so a command that ends sooner than this goes without.
const standbyAfter = 10 * time.Millisecond

// A handover is what a standby needs. Its paths are quoted, since JSON would
// mangle those that are not UTF-8.
type handover struct {
	Scope       Scope
	Records     []byte
	Surveyed    int64
	Began       int64
	Mounted     bool
	HasStore    bool
	Accompanied []string
}

var finishJob standby.Job[handover]

func init() { finishJob = standby.Define("finish", takeOver) }

func (r *Run) standBy(init int) {
	start := func() {
		r.before = r.before.whole()
		s := r.before
		// Runs that begin later can only go by the ledger.
		for _, repo := range s.repositories {
			if len(repo.refs) > 0 && len(s.tips(repo)) > 0 {
				r.history(repo)
			}
		}
		r.dismiss = finishJob.Start(standby.Order[handover]{After: init, File: max(r.store, 0), Argument: handover{
			s.scope.mapped(strconv.Quote), s.asCache().encode(), s.files.now, r.began, r.mounted, r.store >= 0, mapAll(r.accompanied, strconv.Quote),
		}})
	}
	if len(r.before.hiddenEntries()) > 0 { // their marks must not outlast even a short run
		start()
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.timer = time.AfterFunc(standbyAfter, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.timer != nil {
			start()
		}
	})
}

// stopTimer returns when no standby is being started, or will be.
func (r *Run) stopTimer() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.timer != nil {
		r.timer.Stop()
		r.timer = nil
	}
}

func takeOver(h handover) {
	unquote := func(quoted string) string { text, _ := strconv.Unquote(quoted); return text }
	files := decodeCache(h.Records).reader(h.Surveyed, true)
	scope, store := h.Scope.mapped(unquote), -1
	if h.HasStore {
		store = standby.FileFD
	}
	r := newRun(take(&scope, files, nil), h.Mounted, store)
	r.began, r.accompanied = h.Began, mapAll(h.Accompanied, unquote)
	for repo := range r.before.hiddenEntries() {
		r.marks = append(r.marks, mark{repo: repo, presence: attend(repo.dir, hidingPaths)})
	}
	for _, f := range r.Finish(false) {
		if f.Held != "" {
			f.What += "; it is in the stage " + f.Held
		}
		fmt.Fprintln(os.Stderr, "spawnguard:", printable.Line(f.Path+": "+f.What))
	}
}

func (s *Scope) mapped(convert func(string) string) Scope {
	out := Scope{Access: map[string]bool{}, Home: convert(s.Home), UID: s.UID}
	for name, writable := range s.Access {
		out.Access[convert(name)] = writable
	}
	out.Roots, out.GitDirs, out.Files = mapAll(s.Roots, convert), mapAll(s.GitDirs, convert), mapAll(s.Files, convert)
	out.Named, out.Hidden, out.Kept = mapAll(s.Named, convert), mapAll(s.Hidden, convert), mapAll(s.Kept, convert)
	return out
}

func mapAll(texts []string, convert func(string) string) (out []string) {
	for _, text := range texts {
		out = append(out, convert(text))
	}
	return out
}
