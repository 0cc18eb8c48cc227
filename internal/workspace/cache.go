package workspace

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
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
	// A cache that is still true is written again only to save more than this.
	maxRereading = time.Millisecond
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
func Take(scope *Scope) *Survey { return loadCache(scope.cacheFile()).survey(scope) }

// Presume is Take, but gives the last launch's outcome unchecked if there is one, so
// that a sandbox can be built during the check. [Survey.Confirm] must follow.
func Presume(scope *Scope) *Survey {
	name := scope.cacheFile()
	c := loadCache(name)
	// One that cannot be replaced would soon be wrong for good.
	if !c.hasOutcomeFor(scope) || unix.Access(hostpath.Parent(name), unix.W_OK) != nil {
		return c.survey(scope)
	}
	return &Survey{Outcome: c.outcome, Known: true, scope: scope, unchecked: c}
}

// Confirm returns the survey that holds now, and whether the mounts of the presumed
// one serve it.
func (s *Survey) Confirm() (current *Survey, serves bool) {
	c := s.unchecked
	if c == nil {
		return s, true
	}
	current = c.survey(s.scope)
	if !current.equals(&s.Outcome) || c.hasReplacedGuard(current) {
		current.save() // for the sandbox that is built instead
		return current, false
	}
	return current, true
}

// hasReplacedGuard reports a file that may have been replaced after it was mounted on,
// which drops the mount. The gate would believe that it had stood.
func (c *cache) hasReplacedGuard(current *Survey) bool {
	return slices.ContainsFunc(c.records, func(old record) bool {
		return current.guarded[old.name] != nil && !current.files.look(old.name).sameFile(old.stamp)
	})
}

func (c *cache) hasOutcomeFor(scope *Scope) bool {
	return c.premises != "" && c.premises == scope.premises()
}

// survey checks the records, and reads again only what has changed.
func (c *cache) survey(scope *Scope) *Survey {
	files := &reader{order: make([]*record, len(c.records)), now: time.Now().UnixNano()}
	for i := range c.records {
		files.order[i] = &c.records[i]
	}
	check := files.recheck(false)
	if !check.same || !c.hasOutcomeFor(scope) {
		s := take(scope, check.reader(files), nil)
		s.Known, s.unsaved = len(c.records) > 0, true
		return s
	}
	check.updateRecords()
	// A run that changes nothing has no use for the rest of the survey.
	s := &Survey{Outcome: c.outcome, Known: true, scope: scope, files: files, unsaved: check.rereading > maxRereading}
	s.whole = sync.OnceValue(func() *Survey {
		whole := take(scope, c.frozen(files.now), nil)
		whole.unsaved = s.unsaved
		return whole
	})
	return s
}

func loadCache(name string) *cache {
	data, stat, err := readWhole(hostpath.Real(name))
	if c := decodeCache(data); err == nil && int(stat.Uid) == os.Geteuid() && c.program == ownStamp() {
		return c
	}
	return new(cache)
}

// frozen returns a reader that knows the cache's records, and nothing else.
func (c *cache) frozen(now int64) *reader {
	r := &reader{records: make(map[string]*record, len(c.records)), order: make([]*record, 0, len(c.records)), now: now, frozen: true}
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
func (s *Survey) save() {
	if s.unsaved || s.files.fresh > 0 {
		s.saved.Do(s.whole().writeCache)
	}
}

func (s *Survey) writeCache() {
	// An old one that stayed would be presumed in vain by every launch.
	if name := s.scope.cacheFile(); name != "" && (!s.isWorthCaching() || s.writeTo(name) != nil) {
		_ = unix.Unlink(name)
	}
}

func (s *Survey) isWorthCaching() bool {
	var size int64
	for _, file := range s.files.order {
		if file.how != "" && file.size > 4096 {
			size += file.size
		}
	}
	return len(s.files.order) >= cachedRecords || size >= cachedBytes
}

func (s *Survey) writeTo(name string) error {
	dir := hostpath.Parent(name)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if !hostpath.Present(name) {
		sweep(dir, cacheLife, maxCaches)
	}
	// A batch of neighbours is checked from a deeper directory, by shorter paths.
	c := s.asCache()
	slices.SortFunc(c.records, func(a, b record) int { return strings.Compare(a.name, b.name) })
	// Not renameio, which would wait for the disk.
	file, err := os.CreateTemp(dir, "new-")
	if err != nil {
		return err
	}
	_, err = file.Write(c.encode())
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), name)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}
