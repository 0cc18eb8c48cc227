package workspace

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/kernel"
)

// A recheck is what has become of the files that a reader used.
type recheck struct {
	// same says that a survey of them would come out as it did.
	same bool
	// rereading is how long it took to look into those whose stamps had moved.
	rereading time.Duration

	old, again *reader
	fates      []fate // in the old reader's order
}

type fate uint8

const (
	unchecked fate = iota
	steady         // the stamp vouches for the old record
	moved          // the second reader has a new one
)

// recheck leaves out the directories, and what is absent from them, if the caller
// knows that they read the same.
func (r *reader) recheck(skipDirectories bool) *recheck {
	c := &recheck{same: true, old: r, again: newReader(nil), fates: make([]fate, len(r.order))}
	inBatches(len(r.order), func(from, to int) { c.compareStamps(from, to, skipDirectories) })

	start := time.Now()
	for i, old := range r.order {
		if c.fates[i] == moved {
			c.reread(old)
		}
	}
	for i, old := range r.order {
		if !old.implied || skipDirectories {
			continue
		}
		if c.fates[i] = steady; c.again.records[hostpath.Parent(old.name)] != nil {
			c.fates[i] = moved
			c.reread(old)
		}
	}
	c.rereading = time.Since(start)
	return c
}

// compareStamps starts from the directory that holds all the files, since walking
// a path is half of what a stamp costs.
func (c *recheck) compareStamps(from, to int, skipDirectories bool) {
	files := c.old.order[from:to]
	top := hostpath.Parent(files[0].name)
	for _, file := range files {
		for top != "/" && (file.name == top || !hostpath.Within(file.name, top)) {
			top = hostpath.Parent(top)
		}
	}
	dir, skipped := unix.AT_FDCWD, 0
	if top != "/" {
		if fd, err := openDirectory(top, unix.O_PATH); err == nil {
			defer kernel.CloseAll(fd)
			dir, skipped = fd, len(top)+1
		}
	}
	for i, file := range files {
		if file.implied || skipDirectories && (file.isDir() || !file.exists()) {
			continue
		}
		now, err := stampAt(dir, file.name[skipped:])
		if c.fates[from+i] = moved; now == file.stamp && !file.recent && (err == nil || errors.Is(err, unix.ENOENT)) {
			c.fates[from+i] = steady
		}
	}
}

func (c *recheck) reread(old *record) {
	now := c.again.look(old.name)
	c.same = c.same && c.readsTheSame(old, now)
}

// readsTheSame lets a directory's stamp move, as it does for any file that is
// made or saved in it, while the entries that matter stay.
func (c *recheck) readsTheSame(old, now *record) bool {
	switch {
	case old.recent && old.how == "": // reading it may no longer fail
		return false
	case !old.isDir():
		if now.stamp != old.stamp {
			return false
		}
		if old.how == "text" {
			c.again.text(old.name)
		}
	case now.mode != old.mode || now.uid != old.uid || !now.sameFile(old.stamp):
		return false
	case old.how != "": // else it was only passed through
		entries, _ := c.again.list(old.name, old.how == "every")
		for name, isDir := range entries.all() {
			// One that lies beyond the search has no record to show that it was replaced.
			if isDir && c.old.predates(c.again.stat(hostpath.Child(old.name, name))) {
				return false
			}
		}
	}
	return now.how == old.how && now.value == old.value
}

// updateRecords is for when all is the same, and nothing else has the old reader yet.
func (c *recheck) updateRecords() {
	for i, old := range c.old.order {
		if c.fates[i] == moved {
			now := c.again.records[old.name]
			old.stamp, old.recent = now.stamp, now.recent
		}
	}
}

// reader returns one that need not look again at what has just been checked.
func (c *recheck) reader(earlier *reader) *reader {
	r := newReader(earlier)
	r.now, r.fresh = c.again.now, c.again.fresh
	copies := make([]record, len(c.fates))
	for i, file := range c.old.order {
		if c.fates[i] == moved {
			file = c.again.records[file.name]
		}
		// What seems to have gone may only be locked away.
		if c.fates[i] == steady || c.fates[i] == moved && file.exists() {
			copies[i] = record{name: file.name, stamp: file.stamp, how: file.how, value: file.value, recent: file.recent}
			r.records[file.name] = &copies[i]
		}
	}
	return r
}

// inBatches calls do with ranges that cover the numbers below n, sharing a long list
// with a second processor.
func inBatches(n int, do func(from, to int)) {
	const batch = 128
	var next atomic.Int64
	work := func() {
		for {
			from := int(next.Add(batch)) - batch
			if from >= n {
				return
			}
			do(from, min(from+batch, n))
		}
	}
	var helper sync.WaitGroup
	if n > 2*batch {
		helper.Go(work)
	}
	work()
	helper.Wait()
}
