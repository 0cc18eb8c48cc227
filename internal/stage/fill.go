package stage

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// A File is new content for a real path, which lies below the directory Root.
type File struct {
	Root, Path string
	// Mode is that of a regular file or symbolic link, or zero to delete the path.
	Mode uint32
	Text string
}

// Create makes a stage that holds the files, in an empty directory. No overlay is
// laid on it, so any file system will do.
func Create(dir string, files []File) error {
	s := &Stage{dir: dir}
	began := map[*layer]baseline{}
	for _, file := range files {
		l := s.find(file.Root)
		if l == nil {
			var err error
			if l, err = s.addLayer(file.Root, true); err != nil {
				return err
			}
			l.Since, began[l] = 0, baseline{}
			// It has the real directory's mode, which may not let it be filled.
			if info, err := os.Stat(l.upper()); err == nil {
				_ = os.Chmod(l.upper(), info.Mode()|0o700)
			}
		}
		if err := l.write(file, began[l]); err != nil {
			return err
		}
	}
	for l, b := range began {
		outwaitClock(b.newest())
		if err := s.replaceFile(l.baseline(), b.encode()); err != nil {
			return err
		}
	}
	return s.save()
}

func (l *layer) write(file File, began baseline) error {
	live, staged, err := l.trees()
	if err != nil {
		return err
	}
	defer live.close()
	defer staged.close()
	name, _ := filepath.Rel(l.Root, file.Path)
	for part := name; ; part = path.Dir(part) {
		if began[part], _ = live.stat(part); part == "." {
			break
		}
	}
	if err := mirrorDirectory(staged, live, path.Dir(name)); err != nil {
		return err
	}
	defer staged.chown(name, state{uid: began[path.Dir(name)].uid, gid: began[path.Dir(name)].gid})
	switch file.Mode & unix.S_IFMT {
	case 0: // as good as a whiteout, which not every file system takes
		return staged.at("delete", name, func(dir int, base string) error { return unix.Mkfifoat(dir, base, 0o600) })
	case unix.S_IFLNK:
		return staged.at("symlink", name, func(dir int, base string) error { return unix.Symlinkat(file.Text, dir, base) })
	}
	to, err := staged.open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return err
	}
	_, err = to.WriteString(file.Text)
	return errors.Join(err, to.Chmod(os.FileMode(file.Mode&0o777)), to.Close())
}

func (l *layer) trees() (live, staged *tree, err error) {
	if live, err = openTree(l.Root); err != nil {
		return nil, nil, fmt.Errorf("the staged directory is gone or has become a symlink: %w", err)
	}
	if staged, err = openTree(l.upper()); err != nil {
		live.close()
		return nil, nil, err
	}
	return live, staged, nil
}

// mirrorDirectory gives the stage a directory like the real one, if it has none.
func mirrorDirectory(staged, live *tree, name string) error {
	if now, err := staged.stat(name); err != nil || now.isDir() {
		return err
	}
	if err := mirrorDirectory(staged, live, path.Dir(name)); err != nil {
		return err
	}
	if err := staged.at("mkdir", name, func(dir int, base string) error { return unix.Mkdirat(dir, base, 0o755) }); err != nil {
		return err
	}
	if like, _ := live.stat(name); like.isDir() {
		staged.chown(name, like.adopted())
		return staged.chmod(name, like.mode|0o700)
	}
	return nil
}

// Place returns where the stage keeps, or would keep, its own version of a real
// path. It is "" outside the staged directories.
func (s *Stage) Place(name string) string {
	if l := s.layerOf(name); l != nil {
		return path.Join(l.upper(), strings.TrimPrefix(name, l.Root))
	}
	return ""
}

func (s *Stage) layerOf(name string) (innermost *layer) {
	for _, l := range s.Layers {
		if l.File == "" && hostpath.Within(name, l.Root) && (innermost == nil || len(l.Root) > len(innermost.Root)) {
			innermost = l
		}
	}
	return innermost
}

// CopyUp stages a real file as it is, unless the stage has its own. The overlay
// must not be mounted.
func (s *Stage) CopyUp(name string) error {
	l := s.layerOf(name)
	if l == nil {
		return fmt.Errorf("%s is not staged", name)
	}
	live, staged, err := l.trees()
	if err != nil {
		return err
	}
	defer live.close()
	defer staged.close()
	name, _ = filepath.Rel(l.Root, name)
	if own, err := staged.stat(name); err != nil || own.exists() {
		return err
	}
	original, err := live.stat(name)
	if err == nil {
		err = mirrorDirectory(staged, live, path.Dir(name))
	}
	if err != nil {
		return err
	}
	return copyEntry(staged, name, live, name, original.adopted())
}

// Remember keeps a digest of what each of some real paths means, for a review to
// tell a change of substance from one of form.
func (s *Stage) Remember(digests map[string]string) error {
	changed := false
	for name, digest := range digests {
		if s.Digests == nil {
			s.Digests = map[string]string{}
		}
		changed = changed || s.Digests[name] != digest
		s.Digests[name] = digest
	}
	if !changed {
		return nil
	}
	return s.save()
}
