package denials

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/denial"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/nsjail/internal/view"
)

// A complaint is what a message says went wrong with a file.
type complaint struct {
	missing, readOnly, denied, busy bool
	// overflow is overlayfs refusing to copy a file whose owner the sandbox lacks.
	overflow bool
	writing  bool
	// unlinking needs the directory to be writable, not the file.
	unlinking bool
}

func (m message) complaint() complaint {
	c := complaint{
		missing: m.says("no such file", "enoent", "not found", "cannot find", "can't find", "cannot open", "can't open",
			"can't cd", "does not exist", "directory nonexistent"),
		readOnly: m.says("read-only file system", "erofs"),
		denied:   m.says("permission denied", "eacces", "operation not permitted", "eperm"),
		busy:     m.says("resource busy", "ebusy"),
		overflow: m.says("value too large for", "eoverflow"),
	}
	c.unlinking = m.hasWord("remove", "unlink", "rmdir", "move", "rename") != ""
	c.writing = c.readOnly || c.overflow || c.unlinking || m.hasWord("create", "creating", "write", "writing", "touch", "mkdir", "tee") != ""
	return c
}

// needs returns the path to share.
func (c complaint) needs(p place) string {
	if c.unlinking {
		return hostpath.ExistingPart(path.Dir(p.path))
	}
	// Whoever reads a project's manifest goes on to its other files.
	if dir := path.Dir(p.path); !c.writing && hostpath.IsManifest(path.Base(p.path)) && !hostpath.HoldsHome(dir) && !hostpath.IsCommonGround(dir) {
		return dir
	}
	return hostpath.ExistingPart(p.path)
}

func (f *Facts) file(m message) *Denial {
	c := m.complaint()
	if !c.missing && !c.readOnly && !c.denied && !c.busy && !c.overflow {
		return nil
	}
	if c.missing && !c.writing && m.says("warning") {
		return nil
	}
	subjects := m.subjects()
	for _, subject := range subjects {
		if d := f.execution(subject, c); d != nil {
			return d
		}
		if d := f.access(f.locate(subject), c); d != nil {
			return d
		}
	}
	for _, subject := range subjects {
		if !path.IsAbs(subject) && !f.Succeeded {
			if d := f.inOperand(subject, c); d != nil {
				return d
			}
		}
	}
	if c.readOnly && len(subjects) > 0 && !slices.ContainsFunc(subjects, path.IsAbs) {
		return f.afterChdir()
	}
	return nil
}

// sharedMemory explains a semaphore or the like, whose file no message names.
func (f *Facts) sharedMemory(m message) *Denial {
	const dir = "/dev/shm"
	if f.Namespaces || !m.complaint().denied || f.View.At(dir).Access == view.Writable ||
		!slices.ContainsFunc([]string{"SemLock", "sem_open", "shm_open"}, func(call string) bool { return strings.Contains(f.Output, call) }) {
		return nil
	}
	return &Denial{Write, dir, "holds semaphores and shared memory, and without namespaces the sandbox has none of its own", want(denial.Write, dir)}
}

// swallowedWrite is for a command that succeeded. One that only looks for a
// file, or cannot keep a cache, has lost nothing.
func (f *Facts) swallowedWrite(m message) *Denial {
	// A shell's redirection does not say that it was writing.
	if c := m.complaint(); !c.writing && !c.denied && !c.busy || m.hasWord("cache") != "" {
		return nil
	}
	if d := f.file(m); d != nil && (d.Kind == Write || d.Kind == Protected) {
		return d
	}
	return nil
}

// mention takes any wording, and any language that uses a colon, for a complaint
// about a path that the host has and the sandbox lacks.
func (f *Facts) mention(m message) *Denial {
	if !m.soundsLikeFailure() && !strings.Contains(m.text, ": ") {
		return nil
	}
	// In these words, tar and SQLite also say that they could not create a file.
	mayCreate := m.says("cannot open", "unable to open", "failed to open") && !m.says("read", "sh: ")
	for _, subject := range m.subjects() {
		if !strings.Contains(subject, "/") {
			continue
		}
		p := f.locate(subject)
		if d := f.access(p, complaint{missing: true}); d != nil {
			return d
		}
		if parent := f.locate(path.Dir(p.path)); mayCreate && p.info == nil && f.isKeptOut(parent) {
			return &Denial{Write, p.path, "absent on the host too; if it was to be created, its directory is not shared with the sandbox", want(denial.Write, parent.path)}
		}
	}
	return nil
}

func (f *Facts) execution(name string, c complaint) *Denial {
	p, found := f.program(name)
	switch {
	case !found || c.writing:
	case c.missing && f.isKeptOut(p) && !strings.Contains(name, "/"):
		return &Denial{Read, p.path, "this program is not shared with the sandbox", want(denial.Read, path.Dir(p.path))}
	case c.denied && isShared(p.grant) && !f.View.MayExecute(p.path):
		return &Denial{Exec, name, "not among the programs that may run", want(denial.Execute, name)}
	case (c.missing || c.denied && !f.Namespaces) && isShared(p.grant):
		// The kernel blames the script for its interpreter.
		for _, interpreter := range view.Interpreters(p.path) {
			if needed := f.locate(interpreter); path.IsAbs(interpreter) && f.isKeptOut(needed) {
				return &Denial{Read, needed.path, "the interpreter of " + name + ", and not shared with the sandbox", want(denial.Read, needed.path)}
			}
		}
	}
	return nil
}

func (f *Facts) access(p place, c complaint) *Denial {
	access, kind := denial.Read, Read
	if c.writing {
		access, kind = denial.Write, Write
	}
	switch {
	case p.veil != "":
		return veiled(p, kind, access)
	case p.info != nil && p.info.Mode()&fs.ModeSocket != 0 && (f.isKeptOut(p) || (c.denied && unix.Access(p.path, unix.W_OK) == nil)):
		return &Denial{Read, p.path, "a socket of the host", want(denial.Socket, p.path)}
	case p.info != nil && p.info.Mode()&fs.ModeDevice != 0 && p.grant.Access == view.Kernel && !view.HasDevice(p.path) && (c.missing || c.readOnly || !f.Namespaces):
		return &Denial{kind, p.path, "a device of the host", want(denial.Device, p.path)}
	case f.isKeptOut(p) && (c.missing || c.readOnly || (c.denied && !f.Namespaces)):
		return &Denial{kind, p.path, "exists on the host, but is not shared with the sandbox", want(access, c.needs(p))}
	case c.overflow:
		return f.unmapped(p)
	case isShared(p.grant) && c.denied && f.AsRoot && f.Namespaces:
		return foreign(p, kind)
	case p.grant.Access == view.ReadOnly:
		return f.readOnly(p, c)
	case p.grant.Access == view.Writable && c.busy && path.Base(p.path) == ".git":
		return &Denial{Protected, p.path, "holds protected paths, so it cannot be moved or removed; do that outside the sandbox", denial.Want{}}
	case c.denied && !f.Namespaces && p.info == nil && p.grant.Access == view.Private && p.grant.Path != f.View.Home:
		if dir := hostpath.ExistingPart(p.path); unix.Access(dir, unix.W_OK) == nil {
			return &Denial{Write, p.path, "without namespaces the sandbox has no " + p.grant.Path + " of its own, only $TMPDIR", want(denial.Write, dir)}
		}
	case c.writing && p.info == nil && !isShared(p.grant) && p.grant.Access != view.Kernel:
		// A new file: in a directory that the sandbox lacks, or has only as a mount point.
		parent := f.locate(path.Dir(p.path))
		if parent.path == "/" && c.readOnly {
			return &Denial{Write, p.path, "not shared with the sandbox, and must first be created on the host", want(denial.Write, p.path)}
		}
		if f.isKeptOut(parent) || (parent.info != nil && parent.grant.Access == view.Absent && (c.readOnly || !f.Namespaces)) {
			return &Denial{Write, p.path, "its directory is not shared with the sandbox", want(denial.Write, parent.path)}
		}
	}
	return nil
}

// unmapped explains a file of another owner or group, which an overlay cannot copy.
func (f *Facts) unmapped(p place) *Denial {
	var stat unix.Stat_t
	for name := hostpath.ExistingPart(p.path); isShared(f.View.At(name)) && name != "/"; name = path.Dir(name) {
		if unix.Lstat(name, &stat) != nil || int(stat.Uid) == os.Geteuid() && int(stat.Gid) == os.Getegid() {
			continue
		}
		return &Denial{Write, name, "its owner or group does not exist in the sandbox, so the kernel cannot copy it on a write", want(denial.Write, hostpath.ExistingPart(p.path))}
	}
	return nil
}

// foreign explains another user's file, which root could have used outside.
func foreign(p place, kind Kind) *Denial {
	var stat unix.Stat_t
	if unix.Stat(hostpath.ExistingPart(p.path), &stat) != nil || stat.Uid == 0 {
		return nil
	}
	if kind == Read && stat.Mode&0o004 != 0 {
		return nil // anyone may read it, so it was refused for something else
	}
	return &Denial{kind, p.path, "another user's, and root has no capabilities in the sandbox", want(denial.User, fmt.Sprintf("%d:%d", stat.Uid, stat.Gid))}
}

func veiled(p place, kind Kind, access denial.Access) *Denial {
	if _, err := os.Lstat(p.veil); err != nil {
		return nil
	}
	if p.grant.Access == view.Hidden && p.grant.Origin == view.Named {
		return &Denial{kind, p.veil, "hidden from the command", want(denial.Unhide, p.veil)}
	}
	return &Denial{kind, p.veil, "kept from the sandbox, as it may hold credentials; think before you share it", want(access, p.veil)}
}

func (f *Facts) readOnly(p place, c complaint) *Denial {
	existing := c.needs(p)
	guarded := p.grant.Origin == view.Protected || p.grant.Origin == view.Vital
	landlocked := c.denied && !f.Namespaces && unix.Access(existing, unix.W_OK) == nil && (c.writing || p.info == nil || p.info.Mode()&0o111 == 0)
	// Node's recursive mkdir passes on the first error that it met, not the last.
	misreported := c.missing && c.writing && !c.unlinking && p.info == nil && existing == path.Dir(p.path)
	switch {
	case !c.readOnly && !landlocked && !misreported && (!c.busy || !guarded):
		return nil
	case p.grant.Origin == view.Vital:
		return &Denial{Protected, p.path, "spawnguard's policy, journal and programs are never writable; change it outside the sandbox", denial.Want{}}
	case guarded && c.busy:
		return &Denial{Protected, p.path, "protected, as it could run outside the sandbox later, and cannot be replaced, only edited in place", want(denial.Write, p.grant.Path)}
	case guarded:
		return &Denial{Protected, p.path, "protected, as it could run outside the sandbox later", want(denial.Write, p.grant.Path)}
	case unix.Access(existing, unix.W_OK) == unix.EROFS:
		return nil
	}
	return &Denial{Write, p.path, "read-only in the sandbox", want(denial.Write, existing)}
}
