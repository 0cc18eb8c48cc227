package nsjail

import (
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/nsjail/internal/launch"
	"github.com/spawnguard/spawnguard/nsjail/internal/view"
)

const (
	maxShelves   = 8 // layouts remembered
	maxPerShelf  = 4
	maxPoolSize  = 8 // sandboxes waiting, in all
	trimAfter    = 10 * time.Second
	forgetAfter  = 2 * time.Minute
	retryWatchIn = time.Second
	respite      = 500 * time.Microsecond
)

// A Pool builds sandboxes ahead, so that a call costs little more than an
// unconfined one. It learns what to build from the calls that it sees.
//
// Each sandbox runs one command and is destroyed. One that was built before a
// change to the files that shaped its view is never used. With none waiting, a
// call builds its own. The pool holds at most 8; it keeps one per Spec after 10
// idle seconds, and none after two minutes. It is safe for concurrent use.
type Pool struct {
	mu      sync.Mutex
	shelves []*shelf // the most recently used first
	closed  bool
	janitor *time.Timer
	work    sync.WaitGroup
}

// A shelf holds the sandboxes for one layout.
type shelf struct {
	layout   *layout
	lastUsed time.Time
	// view and watch are nil until the shelf is stocked, and once it went stale.
	view  *view.View
	watch *view.Watch
	ready []*sandbox

	running, wanted int // calls now, and at most lately
	building        int
	resolving       bool
	notBefore       time.Time
	removed         bool
}

// A lease ties a running call to its shelf. A nil one does nothing.
type lease struct {
	pool  *Pool
	shelf *shelf
	watch *view.Watch
}

// NewPool returns an empty pool, to be closed when it is no longer needed.
func NewPool() *Pool { return &Pool{} }

// Close destroys the waiting sandboxes. Running commands go on, and later ones
// build their own.
func (p *Pool) Close() error {
	p.mu.Lock()
	p.closed = true
	if p.janitor != nil {
		p.janitor.Stop()
	}
	for len(p.shelves) > 0 {
		p.remove(p.shelves[0])
	}
	p.mu.Unlock()
	p.work.Wait()
	return nil
}

// take returns a sandbox for the layout, from a shelf if it can. p may be nil.
func (p *Pool) take(l *layout) (*sandbox, *lease, error) {
	var s *sandbox
	var known *view.View
	var taken *lease
	if p != nil && l.reusable() {
		s, known, taken = p.takeFromShelf(l)
	}
	if s != nil {
		return s, taken, nil
	}
	s, err := buildSandbox(l, known, false)
	if err != nil {
		taken.finish()
		return nil, nil, err
	}
	return s, taken, nil
}

func (p *Pool) takeFromShelf(l *layout) (s *sandbox, known *view.View, _ *lease) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, nil, nil
	}
	sh := p.shelfFor(l)
	sh.lastUsed = time.Now()
	sh.running++
	sh.wanted = max(sh.wanted, min(sh.running+1, maxPerShelf))
	p.dropIfStale(sh)
	if len(sh.ready) > 0 {
		s, sh.ready = sh.ready[0], sh.ready[1:]
	}
	return s, sh.view, &lease{p, sh, sh.watch}
}

func (p *Pool) shelfFor(l *layout) *shelf {
	sh := &shelf{layout: l}
	if i := slices.IndexFunc(p.shelves, func(sh *shelf) bool { return reflect.DeepEqual(sh.layout, l) }); i >= 0 {
		sh = p.shelves[i]
		p.shelves = slices.Delete(p.shelves, i, i+1)
	} else if len(p.shelves) == maxShelves {
		p.remove(p.shelves[maxShelves-1])
	}
	p.shelves = slices.Insert(p.shelves, 0, sh)
	if p.janitor == nil {
		p.janitor = time.AfterFunc(trimAfter, p.shrink)
	}
	return sh
}

func (p *Pool) dropIfStale(sh *shelf) {
	if sh.watch != nil && !sh.watch.Fresh() {
		p.empty(sh)
	}
}

func (p *Pool) empty(sh *shelf) {
	p.trim(sh, 0)
	if sh.watch != nil {
		p.work.Go(sh.watch.Close)
	}
	sh.view, sh.watch = nil, nil
}

func (p *Pool) trim(sh *shelf, keep int) {
	for len(sh.ready) > keep {
		p.work.Go(sh.ready[0].discard)
		sh.ready = sh.ready[1:]
	}
}

func (p *Pool) remove(sh *shelf) {
	p.empty(sh)
	sh.removed = true
	p.shelves = slices.DeleteFunc(p.shelves, func(other *shelf) bool { return other == sh })
}

func (p *Pool) shrink() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, sh := range slices.Clone(p.shelves) {
		switch idle := time.Since(sh.lastUsed); {
		case idle >= forgetAfter:
			p.remove(sh)
		case idle >= trimAfter:
			sh.wanted = 1
			p.trim(sh, 1)
		}
	}
	if p.janitor = nil; len(p.shelves) > 0 {
		p.janitor = time.AfterFunc(trimAfter/2, p.shrink)
	}
}

// unchanged reports that no file which shaped the call's view has changed.
func (l *lease) unchanged() bool {
	if l == nil || l.watch == nil {
		return false
	}
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	return l.shelf.watch == l.watch && l.watch.Fresh()
}

// soon calls work in the background. After a pooled call it first lets the caller
// pass the result on, as that would else wait for a processor.
func (l *lease) soon(work func()) {
	if l == nil {
		go work()
	} else {
		time.AfterFunc(respite, work)
	}
}

// finish restocks the shelf. That waits until now so as not to slow the call.
func (l *lease) finish() {
	if l == nil {
		return
	}
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	l.shelf.running--
	l.pool.restock(l.shelf)
}

func (p *Pool) restock(sh *shelf) {
	p.dropIfStale(sh)
	switch {
	case sh.removed || sh.resolving || time.Now().Before(sh.notBefore):
	case sh.view == nil:
		sh.resolving = true
		p.work.Go(func() { p.resolve(sh) })
	default:
		for len(sh.ready)+sh.building < sh.wanted && p.makeRoom(sh) {
			sh.building++
			v := sh.view
			p.work.Go(func() { p.build(sh, v) })
		}
	}
}

// makeRoom reports whether there is room for one more sandbox on a shelf, if
// need be by taking a spare from one that was used less recently.
func (p *Pool) makeRoom(sh *shelf) bool {
	size := 0
	for _, other := range p.shelves {
		size += len(other.ready) + other.building
	}
	if size < maxPoolSize {
		return true
	}
	for _, other := range slices.Backward(p.shelves) {
		if other != sh && len(other.ready) > 1+len(sh.ready)+sh.building {
			p.trim(other, len(other.ready)-1)
			return true
		}
	}
	return false
}

func (p *Pool) resolve(sh *shelf) {
	v, watch, err := view.ResolveWatched(&sh.layout.view, canDisownEtc)
	p.mu.Lock()
	defer p.mu.Unlock()
	sh.resolving = false
	switch {
	case err != nil:
		// Calls build their own sandboxes, and report what is wrong.
		sh.notBefore = time.Now().Add(retryWatchIn)
	case sh.removed || !watch.Fresh():
		p.work.Go(watch.Close)
	default:
		sh.view, sh.watch = v, watch
		p.restock(sh)
	}
}

var canDisownEtc = sync.OnceValue(func() bool {
	tree, err := launch.DisownedMount("/etc")
	kernel.CloseAll(tree)
	return err == nil && namespacesWorked.Load()
})

func (p *Pool) build(sh *shelf, v *view.View) {
	s, err := buildSandbox(sh.layout, v, true)
	p.mu.Lock()
	defer p.mu.Unlock()
	sh.building--
	switch {
	case err != nil:
	case sh.view != v || s.view != v:
		p.work.Go(s.discard)
	default:
		sh.ready = append(sh.ready, s)
	}
}
