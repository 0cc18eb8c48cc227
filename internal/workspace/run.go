package workspace

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/kernel"
)

// A Finding is something about the workspace that the user must hear.
type Finding struct {
	Path, What string
	// Held is the stage that has the content which was kept from the path, if any.
	Held string
}

// A Run follows the workspace from a command's start to its end.
type Run struct {
	gate
	began int64
	// store is the sandbox's directory of private copies, or -1.
	store int
	// copied has the text that each private file last shared with the real one.
	copied map[string]string
	// originals are descriptors of the scope's Files as they were at the start.
	originals map[string]int
	presences []presence
	marks     []mark

	findings []Finding
	holds    []verdict
	done     map[string]bool // paths that were mended

	mu      sync.Mutex // held to start or dismiss the standby
	timer   *time.Timer
	dismiss func()
}

// A Sandbox is what a Run must know of one.
type Sandbox struct {
	// Init is its first process, which is a child of this one.
	Init int
	// Mounted says that the survey's guards are in place.
	Mounted bool
	// Store is a descriptor of their store, or -1. It stays the caller's.
	Store int
}

// Begin is for the moment before a command starts. [Run.Finish] must follow.
func (s *Survey) Begin(sandbox Sandbox) *Run {
	r := newRun(s, sandbox.Mounted, sandbox.Store)
	if sandbox.Mounted {
		for _, name := range s.scope.Files {
			if fd, err := openBelow(unix.AT_FDCWD, name, unix.O_PATH); err == nil {
				r.originals[name] = fd
			}
		}
	}
	r.attend()
	if len(s.scope.Roots)+len(s.scope.GitDirs) > 0 {
		r.standBy(sandbox.Init)
	}
	r.marks = s.markHidden(nil, r.say)
	return r
}

func newRun(s *Survey, mounted bool, store int) *Run {
	r := &Run{gate: gate{before: s, mounted: mounted}, began: time.Now().UnixNano(), store: store, copied: map[string]string{}, originals: map[string]int{}}
	r.settled = func(name string) (content, bool) { return settledSince(name, r.began) }
	for _, guard := range s.Guards {
		r.copied[guard.Path] = guard.Text
	}
	return r
}

// attend tells other runs that refs may move, and learns the same of them.
func (r *Run) attend() {
	for _, dir := range r.before.stores {
		p := attend(dir, writingRefs)
		if r.presences = append(r.presences, p); !p.alone() {
			r.accompanied = append(r.accompanied, dir)
		}
	}
}

func (r *Run) say(name, what string) {
	r.findings = append(r.findings, Finding{Path: name, What: what})
}

// Finish is for when the sandbox has no command left. Quiet says that the caller
// has watched the survey's directories, and saw no change.
func (r *Run) Finish(quiet bool) []Finding {
	r.stopTimer()
	changes := r.privateChanges()
	if check := r.before.files.recheck(quiet); len(changes) > 0 || !check.same {
		r.before = r.before.whole()
		r.survey(check.reader(r.before.files))
		r.recordTips()
		r.carry(changes)
		r.finishCheckouts()
		r.finishRemovals()
		r.mend()
		for top, repo := range r.after.workTrees {
			if old := r.before.workTrees[top]; repo != nil && old != nil && old.top == top {
				r.hiddenDrift(old, repo.entries, old.headLog(), r.began, r.say)
			}
		}
		r.findings = append(r.findings, r.committedPrograms()...)
		for _, name := range r.appeared() {
			r.say(name, "appeared during the run, and programs outside the sandbox may run what it holds; review it before they do")
		}
	}
	r.rescueFiles()
	r.hold()
	r.before.unmarkHidden(nil, r.marks, r.say)
	r.end()
	return r.findings
}

func (r *Run) end() {
	if r.dismiss != nil {
		r.dismiss()
	}
	r.close()
	for _, p := range r.presences {
		p.leave()
	}
	kernel.CloseAll(slices.Collect(maps.Values(r.originals))...)
	latest := r.before
	if r.after != nil && r.after.files.fresh > 0 {
		latest = r.after
	}
	latest.save()
}

// look surveys the workspace again, after a change of the run's own.
func (r *Run) look() {
	files := newReader(r.after.files)
	files.fresh = r.after.files.fresh
	r.survey(files)
}

func (r *Run) survey(files *reader) {
	files.unlock = r.unlock
	r.after = take(r.before.scope, files, r.before)
}

// unlock gives back to its owner a path that the command may have closed, to hide
// what is in it.
func (r *Run) unlock(name string) bool {
	fd, err := openBelow(unix.AT_FDCWD, name, unix.O_PATH)
	if err != nil {
		return errors.Is(err, unix.EACCES) && name != "/" && r.unlock(hostpath.Parent(name))
	}
	defer kernel.CloseAll(fd)
	file, _ := stampAt(fd, "")
	needed := uint32(0o400)
	if file.isDir() {
		needed = 0o700
	}
	return r.before.scope.writable(name) && !file.isLink() && file.mode&needed != needed && file.changed >= r.began-clockTick &&
		unix.Chmod(kernel.DescriptorPath(fd), file.mode&0o7777|needed) == nil
}

// mend takes out of the real tree what the gate refuses.
func (r *Run) mend() {
	r.done = map[string]bool{}
	for {
		verdicts := r.verdicts(r.done)
		if len(verdicts) == 0 {
			r.unshare()
			return
		}
		for _, v := range verdicts {
			r.done[v.name] = true
			r.enforce(v)
		}
		r.look()
	}
}

// unshare gives its own inode to each item that has gained a second name, under
// which git might write to it.
func (r *Run) unshare() {
	for name := range r.after.items {
		file, old := r.after.files.look(name), r.before.files.records[name]
		if file.isRegular() && file.links > 1 && file.changed >= r.began-clockTick && (old == nil || old.links < file.links || !old.sameFile(file.stamp)) {
			if c, readable := r.after.files.content(name); readable && r.forcing(name, func() error { return put(name, c) }) != nil {
				r.say(name, "has gained a hard link; remove that before you run git")
			}
		}
	}
}

// keepBeside saves what was taken from a path where it cannot expire, and git does
// not look.
func (r *Run) keepBeside(v verdict) error {
	aside := asideName(v.name)
	if r.done != nil {
		r.done[aside] = true
	}
	if v.held.mode == 0 {
		return nil
	}
	return r.forcing(v.name, func() error { return put(aside, v.held) })
}

func asideName(name string) string {
	return name + ".blocked-" + strconv.FormatInt(time.Now().UnixNano(), 36)
}

func (r *Run) enforce(v verdict) {
	var err error
	file := r.after.files.look(v.name)
	// In a git directory or among hooks, a link is followed whatever its name.
	mayStay := file.isRegular() || file.isLink() &&
		!hostpath.WithinAny(hostpath.Parent(v.name), slices.AppendSeq(slices.Clone(r.after.sought), maps.Keys(r.after.repositories)))
	if !v.opaque && mayStay && file.changed < r.began-clockTick && r.keepBeside(v) == nil {
		v.why = "was there before the run, which has brought it into git's reach; it is kept with a name that ends in .blocked-*"
	}
	if v.opaque {
		aside := asideName(v.name)
		r.done[aside] = true
		if err = r.forcing(v.name, func() error { return rename(v.name, aside) }); err == nil {
			r.say(v.name, "could not be checked, and git would use it, so it was renamed to end in .blocked-*; rename it back if you trust it")
		}
	}
	if err == nil {
		err = r.forcing(v.name, func() error { return put(v.name, v.keep) })
	}
	// A full disk must not keep a planted file in place.
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		err = overwrite(v.name, v.keep.text)
	}
	if err != nil {
		r.say(v.name, "changed during the run, and could not be put back ("+err.Error()+"); check it before you run git")
		return
	}
	settle(v.name, v.keep, r.began)
	if !v.opaque {
		r.holds = append(r.holds, v)
	}
}

// forcing tries a change again if the command took away the permission for it.
func (r *Run) forcing(name string, change func() error) error {
	err := change()
	if errors.Is(err, unix.EACCES) {
		_ = inParent(name, func(dir int, _ string) error {
			old, _ := stampAt(dir, "")
			defer func() { _ = unix.Chmod(kernel.DescriptorPath(dir), old.mode&0o7777) }()
			_ = unix.Chmod(kernel.DescriptorPath(dir), old.mode&0o7777|0o700)
			err = change()
			return nil
		})
	}
	return err
}

// rescueFiles holds what was written to a shared file that the host has replaced:
// the command's mount kept showing the old one.
func (r *Run) rescueFiles() {
	for name, fd := range r.originals {
		var old, now unix.Stat_t
		if unix.Fstat(fd, &old) != nil || old.Mode&unix.S_IFMT != unix.S_IFREG || old.Mtim.Nano() < r.began-clockTick ||
			unix.Lstat(name, &now) == nil && now.Ino == old.Ino {
			continue
		}
		const what = "was replaced from outside during the run, so the command's writes did not reach it; to avoid that, share its directory"
		if c, readable := readPrivate(kernel.DescriptorPath(fd), old.Mode, old.Size); readable {
			r.holds = append(r.holds, verdict{name: name, held: c, why: what})
		} else {
			r.say(name, what)
		}
	}
}
