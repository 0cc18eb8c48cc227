package view

import (
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// A resolver reads the host's files, and remembers what it looked at so that a
// view can tell when it has gone stale.
type resolver struct {
	cwd    string
	seen   map[string]entry
	listed map[string]bool
}

type entry struct {
	mode uint32
	uid  uint32
	link string
	err  error
}

func (e entry) isDir() bool     { return e.mode&unix.S_IFMT == unix.S_IFDIR }
func (e entry) isRegular() bool { return e.mode&unix.S_IFMT == unix.S_IFREG }
func (e entry) isSocket() bool  { return e.mode&unix.S_IFMT == unix.S_IFSOCK }

type link struct{ path, text string }

// A resolved path is absolute and free of symbolic links.
type resolved struct {
	entry
	path  string
	links []link // those that were followed
	// missing is what could not be found below path, after an error.
	missing string
}

func newResolver(cwd string) *resolver {
	return &resolver{cwd: cwd, seen: make(map[string]entry, 128), listed: map[string]bool{}}
}

func (r *resolver) lstat(name string) entry {
	e, known := r.seen[name]
	if known {
		return e
	}
	var stat unix.Stat_t
	if e.err = unix.Lstat(name, &stat); e.err == nil {
		e.mode, e.uid = stat.Mode, stat.Uid
		if stat.Mode&unix.S_IFMT == unix.S_IFLNK {
			e.link, e.err = os.Readlink(name)
		}
	}
	r.seen[name] = e
	return e
}

func (r *resolver) exists(name string) bool { return r.lstat(name).err == nil }

// resolve is filepath.EvalSymlinks that also returns the links it followed.
func (r *resolver) resolve(name string) (resolved, error) { return r.resolveIn(r.cwd, name) }

func (r *resolver) resolveIn(dir, name string) (resolved, error) {
	if name == "" || (name[0] != '/' && dir == "") {
		return resolved{}, unix.ENOENT
	}
	if name[0] != '/' {
		name = dir + "/" + name
	}
	file := resolved{path: "/", entry: entry{mode: unix.S_IFDIR}}
	for name != "" {
		var part string
		part, name, _ = strings.Cut(name, "/")
		if part == "" || part == "." {
			continue
		}
		if !file.isDir() {
			return file, unix.ENOTDIR
		}
		next := hostpath.Child(file.path, part)
		if part == ".." {
			next = hostpath.Parent(file.path)
		}
		switch e := r.lstat(next); {
		case e.err != nil:
			file.missing = strings.TrimRight(part+"/"+name, "/")
			return file, e.err
		case e.link == "":
			file.path, file.entry = next, e
		case len(file.links) == hostpath.MaxLinks:
			return file, unix.ELOOP
		default:
			file.links = append(file.links, link{next, e.link})
			if name = e.link + "/" + name; e.link[0] == '/' {
				file.path = "/"
			}
		}
	}
	return file, nil
}

func (r *resolver) list(dir string) ([]os.DirEntry, error) {
	r.listed[dir] = true
	return os.ReadDir(dir + "/.") // the dot also fails a directory that can be listed but not entered
}

// head returns the start of a regular file, or "" if it is anything else.
func (r *resolver) head(name string, size int64) string { return r.part(name, 0, size) }

func (r *resolver) part(name string, offset, size int64) string {
	if !r.lstat(name).isRegular() || offset < 0 {
		return ""
	}
	// A command may swap in a FIFO or a link at any time.
	fd, err := unix.Open(name, unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer func() { _ = unix.Close(fd) }()
	content, _ := io.ReadAll(io.NewSectionReader(descriptor(fd), offset, size))
	return string(content)
}

// A descriptor reads without the poller, which os.File would set up and wait in.
type descriptor int

func (d descriptor) ReadAt(p []byte, offset int64) (int, error) {
	n, err := unix.Pread(int(d), p, offset)
	if n == 0 {
		return 0, io.EOF
	}
	return max(n, 0), err
}
