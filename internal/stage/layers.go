package stage

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

func (s *Stage) begin(roots []string) error {
	for _, root := range roots {
		if err := s.checkRoot(root, roots); err != nil {
			return err
		}
	}
	// What an earlier run touched must be noted before its starting time is lost.
	for _, l := range s.Layers {
		if !slices.Contains(roots, l.target()) {
			continue
		}
		if err := s.noteBaseline(l); err != nil {
			return err
		}
	}
	since := time.Now().UnixNano()
	for _, root := range roots {
		l := s.find(root)
		if l == nil {
			var err error
			if l, err = s.addLayer(root, tellsChanges(root)); err != nil {
				return err
			}
		}
		if l.Since != 0 {
			l.Since = since
		}
		if err := l.prepare(); err != nil {
			return err
		}
	}
	if !s.Temporary {
		defer outwaitClock(since)
	}
	// The manifest goes last, so that a crash leaves no layer half made.
	return s.save()
}

// checkRoot refuses a root through which the command would miss changes that
// the stage holds in another layer.
func (s *Stage) checkRoot(root string, roots []string) error {
	if hostpath.Within(root, s.dir) {
		return fmt.Errorf("holds the writable path %s; put the stage elsewhere", root)
	}
	if !utf8.ValidString(root) {
		return fmt.Errorf("the writable path %q is not UTF-8", root)
	}
	if inner := mountBelow(root); inner != "" {
		return fmt.Errorf("%s cannot be overlaid, because %s is mounted in it; share it read-only, and only the directories to stage writable", root, inner)
	}
	for _, l := range s.Layers {
		hidden := hostpath.Within(l.target(), root) && !slices.Contains(roots, l.target())
		if hostpath.Within(root, l.target()) && s.find(root) == nil {
			inner, _ := filepath.Rel(l.Root, root)
			_, err := os.Lstat(filepath.Join(l.upper(), inner))
			hidden = err == nil
		}
		if entries, _ := os.ReadDir(l.upper()); hidden && len(entries) > 0 {
			return fmt.Errorf("has changes to %s, which overlaps %s; run with the same writable paths as before, or apply first", l.target(), root)
		}
	}
	return nil
}

// mountBelow returns a mount point in dir. An overlay would uncover what lies
// beneath it, which the kernel refuses to a user namespace.
func mountBelow(dir string) string {
	table, _ := os.ReadFile("/proc/self/mountinfo")
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	for line := range strings.Lines(string(table)) {
		if fields := strings.SplitN(line, " ", 6); len(fields) == 6 {
			if point := unescape.Replace(fields[4]); point != dir && hostpath.Within(point, dir) {
				return point
			}
		}
	}
	return ""
}

// addLayer walks the whole real tree, unless its baseline can be noted later.
func (s *Stage) addLayer(root string, later bool) (*layer, error) {
	info, err := os.Lstat(root)
	if err != nil {
		return nil, err
	}
	l := &layer{Root: root, dir: s.layerDir(len(s.Layers))}
	if info.Mode().IsRegular() {
		l.Root, l.File = filepath.Dir(root), filepath.Base(root)
	} else if !info.IsDir() {
		return nil, fmt.Errorf("%s is neither a directory nor a regular file, so writes to it cannot be staged", root)
	}
	if err := errors.Join(hostpath.RemoveAll(l.dir), os.MkdirAll(l.upper(), 0o700), os.Mkdir(l.work(), 0o700)); err != nil {
		return nil, err
	}
	live, err := openTree(l.Root)
	if err != nil {
		return nil, err
	}
	defer live.close()
	top, err := live.stat(".")
	if err != nil {
		return nil, err
	}
	// The overlay's root takes its mode and owner from the upper directory.
	if l.File == "" {
		if err := top.adopted().imposeOn(l.upper()); err != nil {
			return nil, err
		}
	}
	s.Layers = append(s.Layers, l)
	switch {
	case s.Temporary:
		return l, nil
	case later && l.File == "":
		l.Since = time.Now().UnixNano()
		return l, s.replaceFile(l.baseline(), baseline{".": top}.encode())
	}
	return l, s.replaceFile(l.baseline(), s.snapshot(l, live).encode())
}

// prepare readies a layer for a run.
func (l *layer) prepare() error {
	if l.File == "" {
		// Overlayfs could not enter its own directory if that inherited a foreign group.
		return errors.Join(hostpath.RemoveAll(filepath.Join(l.work(), "work")), os.MkdirAll(l.work(), 0o700), unix.Chmod(l.work(), 0o700))
	}
	if _, err := os.Lstat(filepath.Join(l.upper(), l.File)); err == nil {
		return nil
	}
	live, err := openTree(l.Root)
	if err != nil {
		return err
	}
	defer live.close()
	work, err := openTree(l.work())
	if err != nil {
		return err
	}
	defer work.close()
	original, err := live.stat(l.File)
	if err != nil {
		return err
	}
	_ = work.remove(l.File, false)
	if err := copyEntry(work, l.File, live, l.File, original); err != nil {
		return err
	}
	return os.Rename(filepath.Join(l.work(), l.File), filepath.Join(l.upper(), l.File))
}
