package workspace

import (
	"errors"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// A Scope is what a command can write. Its paths are free of symbolic links.
type Scope struct {
	// Access says whether a path, and all below it that is not listed, is writable.
	Access map[string]bool
	// Roots are the writable directories to search, and GitDirs those that are git's.
	Roots, GitDirs []string
	// Files are writable files that are shared without their directories.
	Files []string
	// Named are the writable paths that the user named, which lifts protection.
	Named  []string
	Hidden []string
	// Kept are files whose protected directories get private copies, tracked or not.
	Kept []string
	Home string
	// UID is the user that the command runs as.
	UID uint32
}

// grantOf returns the innermost listed path that holds name.
func (s *Scope) grantOf(name string) (grant string, writable bool) {
	for {
		if writable, listed := s.Access[name]; listed || name == "/" {
			return name, writable
		}
		name = hostpath.Parent(name)
	}
}

func (s *Scope) writable(name string) bool {
	_, writable := s.grantOf(name)
	return writable
}

func (s *Scope) hides(name string) bool {
	grant, _ := s.grantOf(name)
	return slices.Contains(s.Hidden, grant)
}

// rootOf returns the shared directory that a writable path is in.
func (s *Scope) rootOf(name string) string {
	root, _ := s.grantOf(name)
	if root == name {
		return hostpath.Parent(name)
	}
	return root
}

// lifted reports whether the user named a file, or the protected path that it is in.
func (s *Scope) lifted(name, top string) bool {
	return slices.ContainsFunc(s.Named, func(named string) bool { return hostpath.Within(name, named) && hostpath.Within(named, top) })
}

// StateDir holds what runs leave for later ones, or is "" for a user with no home.
func StateDir() string { return hostpath.State("workspace") }

// statePath returns a name in one of the state directory's own, which it creates.
// A user who has none gets one in /tmp.
func statePath(kind, name string) (string, error) {
	if dir := StateDir(); dir != "" && os.MkdirAll(dir+"/"+kind, 0o700) == nil && unix.Access(dir+"/"+kind, unix.W_OK) == nil {
		return path.Join(dir, kind, name), nil
	}
	if _ = os.Mkdir(spareStateDir(), 0o700); !ownsSpareStateDir() {
		return "", errors.New("there is no state directory to write in; set XDG_STATE_HOME")
	}
	return path.Join(spareStateDir(), kind, name), os.MkdirAll(spareStateDir()+"/"+kind, 0o700)
}

func spareStateDir() string { return "/tmp/spawnguard-state-" + strconv.Itoa(os.Geteuid()) }

func ownsSpareStateDir() bool {
	s, _ := stampAt(unix.AT_FDCWD, spareStateDir())
	return s.isDir() && int(s.uid) == os.Geteuid() && s.mode&0o077 == 0
}

// relative returns name as seen from dir, or "" unless it lies below that.
func relative(name, dir string) string {
	if !hostpath.Within(name, dir) {
		return ""
	}
	return strings.TrimPrefix(name[len(dir):], "/")
}
