package child

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

const maxLinks = 40 // the kernel's limit for one lookup

// openParent opens the directory that holds m's target, and returns the target's
// last part, which is never "..". With create, missing directories are made, but
// not those that a link names.
func (t tree) openParent(m *plan.Mount, create bool) (dir int, base string, err error) {
	parts := strings.FieldsFunc(m.Target, func(r rune) bool { return r == '/' })
	base = "."
	if last := len(parts) - 1; last >= 0 && parts[last] != ".." {
		base, parts = parts[last], parts[:last]
	}
	if create && !t.followsLinks {
		dir, err = t.makeDirectory(path.Join("/", strings.Join(parts, "/")), cmp.Or(m.ParentMode, 0o755))
		return dir, base, failed(plan.StepParents, err)
	}
	if !slices.Contains(parts, "..") {
		if dir, err = t.open("/"+strings.Join(parts, "/"), unix.O_DIRECTORY); err == nil {
			return dir, base, nil
		}
	}
	walk := linkWalk{tree: t, at: "/"}
	for _, part := range parts {
		if err := walk.enter(part, create, cmp.Or(m.ParentMode, 0o755)); err != nil {
			return -1, "", failed(plan.StepParents, err)
		}
	}
	dir, err = t.open(walk.at, unix.O_DIRECTORY)
	return dir, base, failed(plan.StepParents, err)
}

// makeDirectory opens a directory that no link leads to, making what is missing.
func (t tree) makeDirectory(name string, mode uint32) (int, error) {
	fd, err := t.open(name, unix.O_DIRECTORY)
	if !errors.Is(err, unix.ENOENT) || name == "/" {
		return fd, err
	}
	parent, err := t.makeDirectory(path.Dir(name), mode)
	if err != nil {
		return -1, err
	}
	defer kernel.CloseAll(parent)
	return t.ensure(parent, path.Base(name), unix.S_IFDIR|mode)
}

// A linkWalk follows links by their text. Where it stands is a path free of
// links and "..", opened anew from the root each time, so that nothing renamed
// meanwhile can lead it out.
type linkWalk struct {
	tree
	at    string
	links int
}

func (w *linkWalk) enter(part string, create bool, mode uint32) error {
	next := path.Join(w.at, part)
	fd, err := w.open(next, unix.O_NOFOLLOW)
	if create && errors.Is(err, unix.ENOENT) {
		var dir int
		if dir, err = w.open(w.at, 0); err == nil {
			fd, err = w.ensure(dir, part, unix.S_IFDIR|mode)
			kernel.CloseAll(dir)
		}
	}
	if err != nil {
		return err
	}
	defer kernel.CloseAll(fd)
	switch fileType(fd) {
	case unix.S_IFDIR:
		w.at = next
		return nil
	case unix.S_IFLNK:
		return w.follow(fd)
	default:
		return unix.ENOTDIR
	}
}

func (w *linkWalk) follow(link int) error {
	if w.links++; w.links > maxLinks || !w.followsLinks {
		return unix.ELOOP
	}
	text, err := readLink(link, "")
	if err != nil {
		return err
	}
	if path.IsAbs(text) {
		w.at = "/"
	}
	for part := range strings.SplitSeq(text, "/") {
		if err := w.enter(part, false, 0); err != nil {
			return err
		}
	}
	return nil
}

func readLink(dir int, name string) (string, error) {
	var text [unix.PathMax]byte
	n, err := unix.Readlinkat(dir, name, text[:])
	return string(text[:max(n, 0)]), err
}

// ensure opens what a directory holds, even a link. If that is missing and mode
// has a type, it is created.
func (t tree) ensure(dir int, base string, mode uint32) (fd int, err error) {
	switch mode & unix.S_IFMT {
	case unix.S_IFDIR:
		if err = unix.Mkdirat(dir, base, mode&^unix.S_IFMT); err == nil {
			err = t.giveAway(dir, base)
		}
	case unix.S_IFREG:
		err = unix.Mknodat(dir, base, mode, 0)
	}
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return -1, err
	}
	return unix.Openat(dir, base, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

// openTarget opens m's target, which only a Chmod's may be a link. If mode has a
// type, the target is created, or must be as much a directory as that.
func (t tree) openTarget(m *plan.Mount, mode uint32) (int, error) {
	dir, base, err := t.openParent(m, m.Create || mode != 0)
	if err != nil {
		return -1, err
	}
	defer kernel.CloseAll(dir)
	target, err := t.ensure(dir, base, mode)
	if err != nil {
		return -1, failed(plan.StepTarget, err)
	}
	switch found, wanted := fileType(target), mode&unix.S_IFMT; {
	case found == unix.S_IFLNK && m.Kind != plan.Chmod && m.Kind != plan.Directory:
		err = stepError{step: plan.StepIsLink}
	case wanted == unix.S_IFDIR && found != unix.S_IFDIR:
		err = stepError{step: plan.StepNotDirectory}
	case wanted == unix.S_IFREG && found == unix.S_IFDIR:
		err = stepError{step: plan.StepIsDirectory}
	default:
		return target, nil
	}
	kernel.CloseAll(target)
	return -1, err
}
