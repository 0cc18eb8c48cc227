// Package stage keeps a command's writes apart from the real tree, to be shown
// as a patch and applied later. A stage is a directory:
//
//	stage.json         the version, and the real path of each layer
//	layers/N/upper     overlayfs's upper directory (userxattr)
//	layers/N/work      overlayfs's work directory
//	layers/N/baseline  the state of each real file before it was staged
//	layers/N/copies    the state of each foreign file that was copied for a run
//	loans              modes to put back, if diff or apply was interrupted
package stage

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"golang.org/x/sys/unix"
)

const (
	formatVersion = 2
	manifestName  = "stage.json"
	newSuffix     = ".new"
)

type manifest struct {
	Version int `json:"version"`
	// Temporary stages are only looked at, so they keep no baseline.
	Temporary bool     `json:"temporary,omitempty"`
	Layers    []*layer `json:"layers"`
	// Digests are what [Stage.Remember] was told, by real path.
	Digests map[string]string `json:"digests,omitempty"`
}

// A layer holds the changes to one real directory, or to one file in it.
type layer struct {
	Root string `json:"root"`
	File string `json:"file,omitempty"`
	// Since is when the last run began, in nanoseconds. Without it, as in version 1,
	// the baseline lists every real file.
	Since int64 `json:"since,omitempty"`
	dir   string
}

func (l *layer) target() string   { return filepath.Join(l.Root, l.File) }
func (l *layer) upper() string    { return filepath.Join(l.dir, "upper") }
func (l *layer) work() string     { return filepath.Join(l.dir, "work") }
func (l *layer) baseline() string { return filepath.Join(l.dir, "baseline") }

// A Stage is an open stage directory, locked against other users.
type Stage struct {
	manifest
	dir   string
	lock  *os.File
	loans loans
	use   use
}

// A use is what a stage is opened for.
type use int

const (
	running use = iota
	applying
	reading
	// peeking is reading while another holds the lock, and so changes nothing.
	peeking
)

// Begin creates or reopens the stage in dir for a run that writes to roots,
// which are absolute paths free of symlinks.
func Begin(dir string, roots []string) (*Stage, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("stage: %w", err)
	}
	s, err := open(dir, running)
	if err != nil {
		return nil, err
	}
	if err := s.begin(roots); err != nil {
		return nil, errors.Join(fmt.Errorf("stage %s: %w", dir, err), s.Close())
	}
	return s, nil
}

// checkFilesystem says in words what overlayfs would say as EINVAL when mounted,
// or as EIO when a directory is replaced.
func checkFilesystem(dir string) error {
	var filesystem unix.Statfs_t
	if unix.Statfs(dir, &filesystem) == nil && filesystem.Type == unix.OVERLAYFS_SUPER_MAGIC {
		return errors.New("it is on an overlay itself, as in a container; put it on a volume")
	}
	if _, err := unix.Getxattr(dir, "user.overlay.opaque", nil); errors.Is(err, unix.EOPNOTSUPP) {
		return errors.New("its file system has no user extended attributes; put it on another, such as that of /var/tmp")
	}
	return nil
}

func open(dir string, use use) (*Stage, error) {
	s := &Stage{use: use}
	var err error
	if s.dir, err = resolve(dir); err != nil {
		return nil, fmt.Errorf("stage: %w", err)
	}
	if s.lock, err = os.OpenFile(s.dir, os.O_RDONLY|unix.O_DIRECTORY, 0); err != nil {
		return nil, fmt.Errorf("stage: %w", err)
	}
	if err := s.load(); err != nil {
		return nil, errors.Join(fmt.Errorf("stage %s: %w", dir, err), s.unlock())
	}
	return s, nil
}

func resolve(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", fmt.Errorf("the working directory: %w", err)
	}
	return filepath.EvalSymlinks(path)
}

func (s *Stage) load() error {
	switch err := unix.Flock(int(s.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); {
	case err == nil:
		s.loans.path = filepath.Join(s.dir, "loans")
	case !errors.Is(err, unix.EWOULDBLOCK):
		return fmt.Errorf("locking: %w", err)
	case s.use == reading:
		s.use = peeking
	default:
		return errors.New("in use by another run, diff or apply; wait for that to end")
	}
	data, err := os.ReadFile(filepath.Join(s.dir, manifestName))
	if errors.Is(err, fs.ErrNotExist) {
		if s.use == running {
			return s.initialise()
		}
		return errors.New("not a stage; a staged run makes one")
	} else if err != nil {
		return err
	}
	if err := json.Unmarshal(data, &s.manifest); err != nil || s.Version < 1 {
		return fmt.Errorf("not a stage, or its %s is damaged", manifestName)
	}
	if s.Version > formatVersion {
		return fmt.Errorf("has format %d, and this spawnguard reads up to %d; use a newer one", s.Version, formatVersion)
	}
	for i, l := range s.Layers {
		if l == nil || !filepath.IsAbs(l.Root) || strings.Contains(l.File, "/") {
			return fmt.Errorf("layer %d in %s is damaged", i, manifestName)
		}
		l.dir = s.layerDir(i)
	}
	if err := s.loans.repay(); err != nil || s.use == peeking {
		return err
	}
	for _, l := range s.Layers {
		if err := l.dropCopies(); err != nil {
			return err
		}
	}
	return nil
}

func (s *Stage) initialise() error {
	names, _ := s.lock.Readdirnames(2)
	if slices.ContainsFunc(names, func(name string) bool { return name != manifestName+newSuffix }) {
		return errors.New("not a stage and not empty; name a new directory")
	}
	if err := checkFilesystem(s.dir); err != nil {
		return err
	}
	if err := s.save(); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(s.dir, ".gitignore"), []byte("*\n"), 0o600)
}

func (s *Stage) layerDir(index int) string {
	return filepath.Join(s.dir, "layers", strconv.Itoa(index))
}

func (s *Stage) save() error {
	s.Version = formatVersion
	data, err := json.MarshalIndent(s.manifest, "", "  ")
	if err != nil {
		return err
	}
	return s.replaceFile(filepath.Join(s.dir, manifestName), append(data, '\n'))
}

func (s *Stage) replaceFile(path string, data []byte) error {
	flags := os.O_TRUNC | unix.O_NOFOLLOW
	if !s.Temporary {
		flags |= os.O_SYNC
	}
	if err := hostpath.Create(path+newSuffix, flags, 0o600, data); err != nil {
		return err
	}
	return os.Rename(path+newSuffix, path)
}

// Dir returns the stage's absolute path, free of symlinks.
func (s *Stage) Dir() string { return s.dir }

// Layer returns the overlay's directories for one of the roots given to Begin.
// For a root that is a file, upper is a copy to mount in its place, and work is
// empty.
func (s *Stage) Layer(root string) (upper, work string) {
	l := s.find(root)
	switch {
	case l == nil:
		return "", ""
	case l.File != "":
		return filepath.Join(l.upper(), l.File), ""
	}
	return l.upper(), l.work()
}

func (s *Stage) find(root string) *layer {
	for _, l := range s.Layers {
		if l.target() == root {
			return l
		}
	}
	return nil
}

// Close ends the use of the stage.
func (s *Stage) Close() error {
	for _, l := range s.Layers {
		if s.use == running && l.dropCopies() == nil {
			_ = s.noteBaseline(l) // whoever opens the stage next tries both again
		}
		if s.use != peeking {
			// Overlayfs leaves a directory of mode 000, on which rm -r would stumble.
			_ = hostpath.RemoveAll(filepath.Join(l.work(), "work"))
		}
	}
	return errors.Join(s.loans.repay(), s.unlock())
}

func (s *Stage) unlock() error {
	// A child between fork and exec would keep the lock past a mere close.
	_ = unix.Flock(int(s.lock.Fd()), unix.LOCK_UN)
	return s.lock.Close()
}
