package workspace

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/gitdata"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/internal/protected"
)

// An indexEntry is one of the few in an index that bear on protection.
type indexEntry struct {
	name string
	gitdata.Version
	skipped bool // marked skip-worktree
}

// checkout surveys a work tree: what its repository runs there, and from its
// index the submodules and protected names at any depth.
func (s *Survey) checkout(repo *repository, top string) {
	if s.workTrees[top] = repo; repo.top == "" {
		repo.top = top
	}
	var wanted []string
	want := func(names []string) {
		for _, name := range names {
			if inner := relative(name, top); inner != "" {
				wanted = append(wanted, inner)
			}
		}
	}
	want(s.configured(repo, top))
	programs := slices.Clone(wanted)
	if want(s.scope.Hidden); len(wanted) > len(programs) {
		s.files.look(repo.headLog()) // for hiddenDrift
	}
	entries := s.readIndex(repo, wanted)
	if repo.top == top {
		repo.entries, repo.programs = entries, programs
	}
	for _, e := range entries {
		if name := protected.Top(e.name); name != "" {
			if to := s.files.resolve(top, hostpath.Parent("/" + name)[1:]); !to.lost {
				name = hostpath.Child(to.path, name[strings.LastIndexByte(name, '/')+1:])
				if _, known := s.named[name]; !known {
					s.named[name] = false
				}
			}
		}
		if e.Mode != gitdata.ModeGitlink && e.Mode != gitdata.ModeTree {
			continue
		}
		switch to := s.files.resolve(top, e.name); {
		case to.lost || !s.files.look(to.path).isDir() || !s.reaches(to.path):
		case e.Mode == gitdata.ModeTree: // a sparse index does not say what is below
			s.enqueue(place{to.path, 0})
			s.sparse = true
		case s.files.look(hostpath.Child(to.path, ".git")).exists():
			s.workTree(to.path)
		}
	}
}

// reaches reports whether anything at or below dir is writable.
func (s *Survey) reaches(dir string) bool {
	return s.scope.writable(dir) || slices.ContainsFunc(s.scope.Roots, func(root string) bool { return hostpath.Within(root, dir) })
}

// readIndex returns the gitlinks, the protected names, and all at or below the
// wanted paths.
func (s *Survey) readIndex(repo *repository, wanted []string) (entries []indexEntry) {
	file := s.files.look(s.inGitDir(repo.dir, "index"))
	if !file.isRegular() {
		return nil
	}
	question := "index " + strconv.Itoa(repo.idSize) + strings.Join(wanted, "\x00")
	answer, readable := s.files.derive(file, question, func(fd int) (string, error) {
		var out []byte
		var invalid error
		err := s.files.scanIndex(fd, repo, func(e *gitdata.Entry) {
			if !gitdata.IsValidPath(e.Name) {
				invalid = errors.New("an entry lies outside the work tree")
			}
			if e.Mode&0o170000 != unix.S_IFREG && e.Mode != gitdata.ModeLink || isWanted(e.Name, wanted) {
				out = strconv.AppendUint(out, uint64(canonicalMode(e.Mode)), 8)
				out = hex.AppendEncode(append(out, ' '), e.ID)
				out = strconv.AppendBool(append(out, ' '), e.SkipWorktree)
				out = append(append(append(out, ' '), e.Name...), 0)
			}
		}, func() { file.recent = true })
		return string(out), cmp.Or(err, invalid)
	})
	if !readable {
		s.add(file.name, index, repo)
	}
	for answer != "" {
		var line string
		line, answer, _ = strings.Cut(answer, "\x00")
		if fields := strings.SplitN(line, " ", 4); len(fields) == 4 {
			mode, _ := strconv.ParseUint(fields[0], 8, 32)
			entries = append(entries, indexEntry{fields[3], gitdata.Version{Mode: uint32(mode), ID: fields[1]}, fields[2] == "true"})
		}
	}
	return entries
}

// canonicalMode is what git makes of a file's mode.
func canonicalMode(mode uint32) uint32 {
	switch kind := mode & unix.S_IFMT; {
	case kind == unix.S_IFREG && mode&0o100 != 0:
		return gitdata.ModeProgram
	case kind == unix.S_IFREG:
		return gitdata.ModeFile
	case kind == unix.S_IFLNK, kind == unix.S_IFDIR:
		return kind
	}
	return gitdata.ModeGitlink
}

func isWanted(name []byte, wanted []string) bool {
	for _, dir := range wanted {
		if len(name) >= len(dir) && string(name[:len(dir)]) == dir && (len(name) == len(dir) || name[len(dir)] == '/') {
			return true
		}
	}
	return (name[0] == '.' || bytes.Contains(name, []byte("/."))) && protected.Top(string(name)) != ""
}

// scanIndex reads an open index. It calls split if the entries depend on a second
// file, which the index's own stamp does not vouch for.
func (r *reader) scanIndex(fd int, repo *repository, found func(*gitdata.Entry), split func()) (err error) {
	var mapped [][]byte
	load := func(fd int) []byte {
		file, _ := stampAt(fd, "")
		data, _ := unix.Mmap(fd, 0, int(file.size), unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_POPULATE)
		mapped = append(mapped, data)
		return data
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = errors.New("the index was cut short while it was read")
		}
		for _, data := range mapped {
			_ = unix.Munmap(data)
		}
	}()
	data := load(fd)
	if !bytes.HasPrefix(data, []byte("DIRC")) {
		return nil // git will not read it either
	}
	return gitdata.ReadIndex(data, repo.idSize, func(name string) []byte {
		split()
		shared, err := openBelow(unix.AT_FDCWD, r.staged.place(hostpath.Child(repo.dir, name)), unix.O_RDONLY)
		if err != nil {
			return nil
		}
		defer kernel.CloseAll(shared)
		return load(shared)
	}, found)
}

// versionOf returns what the index has at a path of the work tree.
func (r *repository) versionOf(name string) gitdata.Version { return r.entry(name).Version }

func (r *repository) entry(name string) indexEntry {
	for _, e := range r.entries {
		if e.name == name {
			return e
		}
	}
	return indexEntry{}
}
