package workspace

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/kernel"
)

// What a large workspace took long to read is kept for its next launch, which
// then only checks the stamps. The cache is never needed.
const (
	// A workspace below both of these is read sooner than a cache is.
	cachedRecords, cachedBytes = 96, 128 << 10
	maxCaches                  = 200
	cacheLife                  = 30 * 24 * time.Hour
)

// A cache is a survey as it is stored.
type cache struct {
	// program is the stamp of the one that wrote it, as another may protect other names.
	program stamp
	records []record
	// premises, unless empty, is what else than the records led to the outcome.
	premises string
	outcome  Outcome
}

var ownStamp = sync.OnceValue(func() stamp {
	fd, _ := unix.Open("/proc/self/exe", unix.O_PATH|unix.O_CLOEXEC, 0)
	defer kernel.CloseAll(fd)
	s, _ := stampAt(fd, "")
	return s
})

func (s *Scope) cacheFile() string {
	if dir := StateDir(); dir != "" && len(s.Roots) > 0 {
		return dir + "/surveys/" + hostpath.Digest(fmt.Sprint(s.Roots, ownStamp().inode))
	}
	return ""
}

func (s *Scope) premises() string {
	parts := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return !strings.HasPrefix(variable, "GIT_") && !strings.HasPrefix(variable, "XDG_CONFIG_HOME=") && !strings.HasPrefix(variable, "USER=")
	})
	for _, name := range slices.Sorted(maps.Keys(s.Access)) {
		parts = append(parts, fmt.Sprint(name, s.Access[name]))
	}
	return hostpath.Digest(fmt.Sprintf("%q %d", [][]string{parts, s.Roots, s.GitDirs, s.Files, s.Named, s.Hidden, s.Kept, {s.Home}}, s.UID))
}

// Take surveys a scope.
func Take(scope *Scope) *Survey {
	c := loadCache(scope.cacheFile())
	files := &reader{now: time.Now().UnixNano()}
	var s *Survey
	if c.refresh(files) && c.premises == scope.premises() {
		// A run that changes nothing has no use for the rest of the survey.
		s = &Survey{Outcome: c.outcome, scope: scope, files: files}
		for i := range c.records {
			files.order = append(files.order, &c.records[i])
		}
		s.whole = sync.OnceValue(func() *Survey { return take(scope, c.reader(files.now, true), nil) })
	} else {
		for i := range c.records {
			c.records[i].implied = false // this survey may not list its directory
		}
		s = take(scope, c.reader(files.now, false), nil)
		s.unsaved = true
	}
	s.Known = len(c.records) > 0
	return s
}

func loadCache(name string) *cache {
	data, stat, err := readWhole(hostpath.Real(name))
	if c := decodeCache(data); err == nil && int(stat.Uid) == os.Geteuid() && c.program == ownStamp() {
		return c
	}
	return new(cache)
}

// refresh forgets what was read of the files that have changed, and reports
// whether none has.
func (c *cache) refresh(files *reader) (unchanged bool) {
	var changed atomic.Bool
	check := func(implied bool) {
		eachShared(len(c.records), func(i int) bool {
			if old := &c.records[i]; old.implied == implied {
				now := files.stat(old.name)
				if !old.matches(now) || old.recent {
					changed.Store(true)
					*old = record{name: old.name}
				}
				old.stamp = now
			}
			return true
		})
	}
	if check(false); changed.Load() {
		check(true)
	}
	return len(c.records) > 0 && !changed.Load()
}

// reader returns one that starts with the cache's records.
func (c *cache) reader(now int64, frozen bool) *reader {
	r := &reader{records: make(map[string]*record, len(c.records)), order: make([]*record, 0, len(c.records)), now: now, frozen: frozen}
	for i := range c.records {
		r.records[c.records[i].name] = &c.records[i]
	}
	return r
}

// asCache leaves out the outcome of a survey that a launch would need the whole of,
// or that follows a run and so went further than a launch's.
func (s *Survey) asCache() *cache {
	c := &cache{program: ownStamp(), records: make([]record, len(s.files.order))}
	for i, file := range s.files.order {
		parent := s.files.records[hostpath.Parent(file.name)]
		c.records[i] = record{name: file.name, stamp: file.stamp, how: file.how, value: file.value, recent: file.recent,
			implied: !file.exists() && parent != nil && parent.used && parent.isDir() && parent.how != ""}
	}
	isMarked := func(repo *repository) bool { return repo.marked }
	if s.previous == nil && len(s.hiddenEntries()) == 0 && !slices.ContainsFunc(slices.Collect(maps.Values(s.repositories)), isMarked) {
		c.premises, c.outcome = s.scope.premises(), s.Outcome
	}
	return c
}

// save keeps a survey, if that is worth it and it differs from the one kept.
func (s *Survey) save() { s.saved.Do(s.writeCache) }

func (s *Survey) writeCache() {
	if !s.unsaved && s.files.fresh == 0 {
		return
	}
	var size int64
	for _, file := range s.files.order {
		if file.how != "" && file.size > 4096 {
			size += file.size
		}
	}
	name := s.scope.cacheFile()
	if len(s.files.order) < cachedRecords && size < cachedBytes || name == "" || os.MkdirAll(hostpath.Parent(name), 0o700) != nil {
		return
	}
	if _, err := os.Lstat(name); err != nil {
		sweep(hostpath.Parent(name), cacheLife, maxCaches)
	}
	// Not renameio, which would wait for the disk.
	if file, err := os.CreateTemp(hostpath.Parent(name), "new-"); err == nil {
		_, err = file.Write(s.asCache().encode())
		if file.Close() != nil || err != nil || os.Rename(file.Name(), name) != nil {
			_ = os.Remove(file.Name())
		}
	}
}
