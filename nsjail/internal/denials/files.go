package denials

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/denial"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/nsjail/internal/view"
)

// A complaint is what a message says went wrong with a file.
type complaint struct {
	missing, readOnly, denied, busy bool
	writing                         bool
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
	}
	c.unlinking = m.hasWord("remove", "unlink", "rmdir", "move", "rename") != ""
	c.writing = c.readOnly || c.unlinking || m.hasWord("create", "creating", "write", "writing", "touch", "mkdir", "tee") != ""
	return c
}

// needs returns the path to share.
func (c complaint) needs(p place) string {
	if c.unlinking {
		return hostpath.ExistingPart(path.Dir(p.path))
	}
	return hostpath.ExistingPart(p.path)
}

func (f *Facts) file(m message) *Denial {
	if f.Staged && m.says("invalid cross-device link", "exdev") && !m.says("/tmp/") {
		return &Denial{Syscall, "rename", "while writes are staged, a directory of the real tree cannot be renamed in one call, though mv can move it", want(denial.Unstaged, "")}
	}
	c := m.complaint()
	if !c.missing && !c.readOnly && !c.denied && !c.busy {
		return nil
	}
	if c.missing && !c.writing && m.says("warning") {
		return nil
	}
	for _, subject := range m.subjects() {
		if d := f.execution(subject, c); d != nil {
			return d
		}
		if d := f.access(f.locate(subject), c); d != nil {
			return d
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
	case isShared(p.grant) && c.denied && f.AsRoot && f.Namespaces:
		return foreign(p, kind)
	case p.grant.Access == view.ReadOnly:
		return f.readOnly(p, c)
	case p.grant.Access == view.Writable && c.busy && path.Base(p.path) == ".git":
		return &Denial{Protected, p.path, "holds protected paths, so it cannot be moved or removed; do that outside the sandbox", denial.Want{}}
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
	switch {
	case !c.readOnly && !landlocked && (!c.busy || !guarded):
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

// argument covers commands that complain in other words, or not at all. An
// argument may be a pattern that only looks like a directory, so in silence it
// has to be a file.
func (f *Facts) argument(arg string) *Denial {
	if strings.HasPrefix(arg, "-") {
		_, arg, _ = strings.Cut(arg, "=")
	}
	silent := strings.TrimSpace(f.Output) == ""
	if !strings.Contains(arg, "/") || len(arg) > unix.PathMax || (!silent && !strings.Contains(f.Output, arg)) {
		return nil
	}
	p := f.locate(arg)
	if p.veil == "" && (p.info == nil || (silent && !p.info.Mode().IsRegular())) {
		return nil
	}
	return f.access(p, complaint{missing: true})
}
