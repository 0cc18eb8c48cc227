package workspace

import (
	"errors"
	"iter"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/internal/protected"
)

// maxTextBytes bounds a file that is judged by its content.
const maxTextBytes = 4 << 20

// A record is a path's stamp, and what was worked out from its content.
type record struct {
	name string
	stamp
	// how names the question that value answers. It is empty if reading failed.
	how, value string
	// recent marks a file that could have changed again within its clock's tick.
	recent bool
	// implied marks an absent file that stays so while its directory's stamp holds.
	implied bool
	used    bool
}

// A reader reads each file once, and not at all if an earlier reader did and the
// stamp still holds. It follows no symbolic link.
type reader struct {
	records map[string]*record
	order   []*record // those that were used
	earlier *reader
	now     int64
	// fresh counts the files that had to be read.
	fresh int
	// frozen readers answer from their records alone.
	frozen bool
	// staged, if set, is laid over the host's files.
	staged *stagedTree
	// unlock, if set, may open up a path that its owner cannot read.
	unlock func(name string) bool
}

func newReader(earlier *reader) *reader {
	size := 32
	if earlier != nil {
		size += len(earlier.order)
	}
	return &reader{records: make(map[string]*record, size), order: make([]*record, 0, size), earlier: earlier, now: time.Now().UnixNano()}
}

func (r *reader) look(name string) *record {
	found := r.records[name]
	if found == nil {
		found = &record{name: name}
		if !r.frozen {
			found.stamp = r.stat(name)
		}
		if r.earlier != nil {
			if old := r.earlier.records[name]; old != nil && old.stamp == found.stamp && !old.recent && !r.staged.touches(name) {
				found.how, found.value = old.how, old.value
			}
		}
		r.records[name] = found
	}
	if !found.used {
		found.used, r.order = true, append(r.order, found)
	}
	return found
}

func (r *reader) stat(name string) stamp {
	place := r.staged.place(name)
	s, err := stampAt(unix.AT_FDCWD, place)
	if errors.Is(err, unix.ENAMETOOLONG) {
		err = inParent(place, func(dir int, base string) (err error) {
			s, err = stampAt(dir, base)
			return err
		})
	}
	if errors.Is(err, unix.EACCES) && r.unlock != nil && r.unlock(hostpath.Parent(name)) {
		s, _ = stampAt(unix.AT_FDCWD, place)
	}
	return s
}

// predates reports a file that may have been made since the reader was.
func (r *reader) predates(file stamp) bool { return file.born > r.now-clockTick }

// postdates reports a file whose last change was surely before the reader was made.
func (r *reader) postdates(file stamp) bool { return file.changed < r.now-clockTick }

// derive returns the answer to a question about a file, and whether there is one.
func (r *reader) derive(file *record, how string, answer func(fd int) (string, error)) (string, bool) {
	if file.how == how || r.frozen {
		return file.value, file.how == how
	}
	r.fresh++
	file.how, file.value = "", ""
	// File systems that keep whole seconds may keep even ones.
	tick := time.Duration(clockTick)
	if file.changed%1e9 == 0 {
		tick = 2 * time.Second
	}
	file.recent = file.changed > r.now-int64(tick)
	flags := unix.O_RDONLY
	if file.isLink() {
		flags = unix.O_PATH
	}
	for attempt := range 2 {
		fd, err := openBelow(unix.AT_FDCWD, r.staged.place(file.name), flags)
		if err == nil {
			file.value, err = answer(fd)
			kernel.CloseAll(fd)
		}
		if err == nil {
			file.how = how
		}
		if attempt > 0 || !errors.Is(err, unix.EACCES) || r.unlock == nil || !r.unlock(file.name) {
			break
		}
	}
	return file.value, file.how == how
}

// text returns the content of a regular file, or the target of a link.
func (r *reader) text(name string) (string, bool) {
	file := r.look(name)
	if !file.isLink() && !file.isRegular() || file.size > maxTextBytes {
		return "", false
	}
	return r.derive(file, "text", func(fd int) (string, error) { return readText(fd, file.stamp) })
}

func readText(fd int, s stamp) (string, error) {
	if s.isLink() {
		target := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(fd, "", target)
		return string(target[:max(n, 0)]), err
	}
	data, err := readAll(fd, s.size)
	return string(data), err
}

// content returns what is at a path, and false if that cannot be held in memory.
func (r *reader) content(name string) (content, bool) {
	file := r.look(name)
	text, readable := r.text(name)
	return content{file.mode, text}, readable || !file.exists()
}

// recall is content for a reader that has finished, and may be shared.
func (r *reader) recall(name string) (content, bool) {
	if file := r.records[name]; file != nil && file.used && (file.how == "text" || !file.exists()) {
		return content{file.mode, file.value}, true
	}
	return content{}, false
}

// A listing holds a directory's entries, each as its kind, its name and a NUL.
type listing string

// all yields each entry's name, and whether it is a directory.
func (l listing) all() iter.Seq2[string, bool] {
	return func(yield func(string, bool) bool) {
		for rest := string(l); rest != ""; {
			var entry string
			if entry, rest, _ = strings.Cut(rest, "\x00"); len(entry) > 1 && !yield(entry[1:], entry[0] == 'd') {
				return
			}
		}
	}
}

// links yields the names of the symbolic links.
func (l listing) links() iter.Seq[string] {
	return func(yield func(string) bool) {
		for entry := range strings.SplitSeq(string(l), "\x00") {
			if name, isLink := strings.CutPrefix(entry, "l"); isLink && !yield(name) {
				return
			}
		}
	}
}

func (l listing) has(name string) bool {
	for listed := range l.all() {
		if listed == name {
			return true
		}
	}
	return false
}

// list returns a directory's entries: at least its directories and the files
// whose names matter, or with every set all of them.
func (r *reader) list(dir string, every bool) (listing, bool) {
	file := r.look(dir)
	if !file.isDir() {
		return "", true
	}
	how := "names"
	if every || file.how == "every" {
		how = "every"
	}
	value, ok := r.derive(file, how, func(fd int) (string, error) {
		if _, err := stampAt(fd, "."); err != nil { // it can be listed, but not entered
			return "", err
		}
		var entries []string
		err := r.staged.list(dir, fd, func(name []byte, kind byte) {
			if kind == 'd' || how == "every" || protected.Notable(string(name)) {
				entries = append(entries, string(kind)+string(name)+"\x00")
			}
		})
		slices.Sort(entries)
		return strings.Join(entries, ""), err
	})
	return listing(value), ok
}

// A route is where a path leads, whether or not anything is there.
type route struct {
	path  string
	links []string // those that were followed
	// lost marks a path that loops, or that leads elsewhere for another process.
	lost bool
}

// resolve follows name from dir, which is free of symbolic links.
func (r *reader) resolve(dir, name string) (to route) {
	if to.path = dir; strings.HasPrefix(name, "/") {
		to.path = "/"
	}
	for name != "" {
		var part string
		switch part, name, _ = strings.Cut(name, "/"); part {
		case "", ".":
			continue
		case "..":
			to.path = hostpath.Parent(to.path)
			continue
		}
		next := hostpath.Child(to.path, part)
		if to.lost = next == "/proc" || len(to.links) > hostpath.MaxLinks; to.lost {
			return to
		}
		if !r.look(next).isLink() {
			to.path = next
			continue
		}
		target, _ := r.text(next)
		if to.links, name = append(to.links, next), target+"/"+name; strings.HasPrefix(target, "/") {
			to.path = "/"
		}
	}
	return to
}

// homeRelative expands a path as git does.
func homeRelative(name, home string) string {
	if rest, found := strings.CutPrefix(name, "~"); found {
		if user, below, _ := strings.Cut(rest, "/"); user == "" || user == os.Getenv("USER") {
			return home + "/" + below
		}
	}
	return name
}
