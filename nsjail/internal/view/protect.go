package view

import (
	"errors"
	"os"
	"path"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/homes"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/workspace"
)

// protect makes read-only, inside what is writable, the paths that must not
// change: the caller's, spawnguard's programs, and what later runs will believe.
func (v *View) protect(vital []string) {
	for _, name := range vital {
		v.protectPath(name, Vital)
	}
	if state := workspace.StateDir(); state != "" {
		v.protectPath(state, Protected)
		v.protectPath(homes.Root(), Protected)
	}
	for _, name := range ownPrograms() {
		if file, err := v.files.resolve(name); err == nil {
			v.protectFile(file, Protected)
		}
	}
}

// protectPath protects a path whether or not it exists.
func (v *View) protectPath(name string, origin Origin) {
	file, err := v.files.resolve(name)
	switch {
	case errors.Is(err, unix.ENOENT) && file.missing != "":
		v.protectAbsent(file, origin)
		return
	case err == nil:
		if file.mode&^unix.S_ISGID == workspace.PlaceholderMode && v.At(file.path).Access == Writable {
			v.Vacant = append(v.Vacant, file.path) // another run's, which must outlast this one too
		}
	case v.At(file.path).Access != Writable:
		v.pinLinks(file)
		return
	default:
		// What is protected is the directory that locks the way, or the file that blocks it.
	}
	v.protectFile(file, origin)
	for _, grant := range v.grants {
		if grant.Access == Writable && hostpath.Within(grant.Path, file.path) {
			grant.Access, grant.Origin = ReadOnly, origin
		}
	}
}

// protectAbsent protects a placeholder, where the command could create the path.
func (v *View) protectAbsent(file resolved, origin Origin) {
	v.pinLinks(file)
	if v.At(file.path).Access != Writable {
		return
	}
	if file.missing != path.Clean(file.missing) { // past an absent directory, ".." could lead anywhere
		file.missing, _, _ = strings.Cut(file.missing, "/")
	}
	if unix.Access(file.path, unix.W_OK) == nil {
		file.path = hostpath.Child(file.path, file.missing)
		v.Vacant = append(v.Vacant, file.path)
	} else if int(file.uid) != os.Geteuid() {
		v.pinned = append(v.pinned, file.path)
		return
	}
	v.protectFile(file, origin)
}

func (v *View) protectFile(file resolved, origin Origin) {
	v.pinLinks(file)
	if v.At(file.path).Access == Writable {
		v.grants[file.path] = &Grant{Path: file.path, Access: ReadOnly, Origin: origin, isDir: file.isDir()}
	}
}

func (v *View) pinLinks(file resolved) {
	for _, link := range file.links {
		v.pinned = append(v.pinned, link.path)
	}
}

var ownPrograms = sync.OnceValue(func() []string {
	self, err := os.Executable()
	if err != nil {
		return nil
	}
	dir := self[:strings.LastIndexByte(self, '/')+1]
	return []string{self, dir + "spawnguard", dir + "spawnguard-mcp", dir + "spawnguard-scan"}
})
