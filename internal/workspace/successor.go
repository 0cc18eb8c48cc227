package workspace

import (
	"fmt"
	"os"
	"time"

	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/internal/standby"
	"github.com/spawnguard/spawnguard/internal/wire"
)

// A standby finishes the run of a launcher that is killed. Starting one takes as
// long as a launch, so a command that ends sooner than this goes without.
const standbyAfter = 10 * time.Millisecond

// A handover is what a standby needs.
type handover struct {
	scope             Scope
	cache             string
	surveyed, began   int64
	mounted, hasStore bool
	accompanied       []string
}

func codeHandover(w *wire.Coder, h *handover) {
	h.scope.code(w)
	wire.Text(w, &h.cache)
	wire.Number(w, &h.surveyed, &h.began)
	wire.Flag(w, &h.mounted, &h.hasStore)
	wire.Texts(w, &h.accompanied)
}

var finishJob standby.Job[handover]

func init() { finishJob = standby.Define("finish", codeHandover, takeOver) }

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
			*s.scope, string(s.asCache().encode()), s.files.now, r.began, r.mounted, r.store >= 0, r.accompanied,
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
	store := -1
	if h.hasStore {
		store = standby.FileFD
	}
	r := newRun(take(&h.scope, decodeCache([]byte(h.cache)).frozen(h.surveyed), nil), h.mounted, store)
	r.began, r.accompanied = h.began, h.accompanied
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
