package view

import (
	"encoding/binary"
	"errors"
	"fmt"
	"path"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// A Watch tells, for the price of one system call, that resolving a request
// again would give the same view.
type Watch struct {
	view          *View
	files, mounts int
	dirs          map[int32][]string
	stale         bool
}

const watchedEvents = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE | unix.IN_ONLYDIR

// ResolveWatched is Resolve with a Watch, which the caller closes.
func ResolveWatched(request *Request, disownEtc func() bool) (*View, *Watch, error) {
	w := &Watch{files: -1, mounts: -1, dirs: map[int32][]string{}}
	if err := w.start(request, disownEtc); err != nil {
		w.Close()
		return nil, nil, err
	}
	return w.view, w, nil
}

func (w *Watch) start(request *Request, disownEtc func() bool) (err error) {
	if w.files, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK); err != nil {
		return err
	}
	if w.mounts, err = unix.Open("/proc/self/mountinfo", unix.O_CLOEXEC, 0); err != nil {
		return err
	}
	// Only a view whose directories were all watched before it was resolved can
	// be trusted, so the first round just finds out which they are.
	watched := map[string]bool{}
	for range 3 {
		if w.view, err = Resolve(request, disownEtc); err != nil {
			return err
		}
		if len(w.view.Vacant) > 0 {
			return errors.New("a placeholder must not wait in a pool")
		}
		before := len(watched)
		for _, dir := range append(w.view.files.consulted(), w.view.Survey.Directories()...) {
			if !watched[dir] {
				watched[dir] = true
				if err := w.add(dir); err != nil {
					return fmt.Errorf("watch %s: %w", dir, err)
				}
			}
		}
		if len(watched) == before {
			return nil
		}
	}
	return errors.New("the files keep changing")
}

func (r *resolver) consulted() (dirs []string) {
	for name := range r.seen {
		dirs = append(dirs, hostpath.Parent(name))
	}
	for dir := range r.listed {
		dirs = append(dirs, dir)
	}
	return dirs
}

func (w *Watch) add(dir string) error {
	id, err := unix.InotifyAddWatch(w.files, dir, watchedEvents)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.EACCES) && w.view.At(dir).Access != Writable {
		return nil // its parent's watch sees it appear or open up
	}
	if err != nil {
		return err
	}
	var filesystem unix.Statfs_t
	if err := unix.Statfs(dir, &filesystem); err != nil {
		return err
	}
	switch filesystem.Type {
	case unix.NFS_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC, unix.V9FS_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.CEPH_SUPER_MAGIC:
		return errors.New("other machines can change it unseen")
	}
	w.dirs[int32(id)] = append(w.dirs[int32(id)], dir)
	return nil
}

// Fresh reports whether the view still holds. It is not safe for concurrent use.
func (w *Watch) Fresh() bool {
	for !w.stale {
		events := [2]unix.PollFd{{Fd: int32(w.files), Events: unix.POLLIN}, {Fd: int32(w.mounts), Events: unix.POLLPRI}}
		ready, err := unix.Poll(events[:], 0)
		if ready == 0 {
			return true
		}
		if !errors.Is(err, unix.EINTR) {
			w.stale = err != nil || events[1].Revents != 0 || w.readChanges()
		}
	}
	return false
}

// readChanges reports whether any of the next events matters.
func (w *Watch) readChanges() bool {
	var buffer [8192]byte
	n, err := unix.Read(w.files, buffer[:])
	if err != nil {
		return true
	}
	order := binary.NativeEndian
	for events := buffer[:n]; len(events) > 0; {
		id, mask, end := int32(order.Uint32(events)), order.Uint32(events[4:]), unix.SizeofInotifyEvent+order.Uint32(events[12:])
		name := unix.ByteSliceToString(events[unix.SizeofInotifyEvent:end])
		if mask&(unix.IN_Q_OVERFLOW|unix.IN_IGNORED) != 0 {
			return true
		}
		for _, dir := range w.dirs[id] {
			if w.view.dependsOn(dir, name, mask&unix.IN_ISDIR != 0) {
				return true
			}
		}
		events = events[end:]
	}
	return false
}

func (v *View) dependsOn(dir, name string, isDir bool) bool {
	if _, seen := v.files.seen[path.Join(dir, name)]; seen {
		return true
	}
	return v.files.listed[dir] || v.Survey.DependsOn(dir, name, isDir)
}

// Close releases the watch. The kernel takes some milliseconds over it.
func (w *Watch) Close() {
	w.stale = true
	_ = unix.Close(w.files)
	_ = unix.Close(w.mounts)
	w.files, w.mounts = -1, -1
}
