// Package view decides what a command sees of the host's files. It turns a
// request into grants, and those into mounts and Landlock rules.
package view

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/workspace"
)

// A Request is the part of an nsjail.Spec that concerns files.
type Request struct {
	// Cwd is the caller's working directory, and Home its home.
	Cwd, Home string
	// LastingHome is a directory to put in the empty home's place.
	LastingHome string
	// Kept are protected files whose private copies last in that.
	Kept []string

	Dir                        string
	NamedOnly                  bool
	ReadOnly, Writable, Caches []string
	Hidden, Sockets, Protected []string
	Devices                    []string
	SearchPath                 []string
	// Program is the command's file, where the view depends on it.
	Program         string
	AllowExec       []string
	SkipUninstalled bool
	HostNetwork     bool
	// Nested is for a command that makes its own sandboxes.
	Nested bool
	// UID is the user that the command runs as.
	UID uint32
}

// An Access is what a command can do with a path.
type Access int

// The accesses. Of two named for one path, the earlier wins.
const (
	Absent Access = iota // not in the sandbox at all
	Hidden
	ReadOnly
	Writable
	Private // an empty directory of the sandbox's own
	Kernel  // /proc and /dev, made for the sandbox
)

func (a Access) shared() bool { return a == ReadOnly || a == Writable }

// An Origin says why a path has its access.
type Origin int

// The origins.
const (
	Default   Origin = iota
	Named            // in the request
	Secret           // one of the host's secrets
	Protected        // would later run outside the sandbox
	Vital            // in Request.Protected, so never writable
)

// A Grant sets the access to a path and all below it that has no grant itself.
type Grant struct {
	Path   string
	Access Access
	Origin Origin

	isDir    bool
	socket   bool
	device   bool
	cache    bool
	gitDir   bool
	disowned bool // root does not own what is in it
	noExec   bool
	allowed  bool // on the exec allowlist
	// copied, unless zero, counts to the survey's guard that gives it a private copy.
	copied int
}

// A View is a resolved Request. It does not change once confirmed.
type View struct {
	// Dir and Home are the command's working and home directories.
	Dir, Home string
	// LastingHome, unless empty, is the host's directory that is mounted at Home.
	LastingHome string
	// Unshared is the caller's working directory, if it was too broad to share.
	Unshared string
	// Survey says what programs outside would run of all that is writable.
	Survey *workspace.Survey
	// Vacant are protected paths that need a placeholder to be mounted on.
	Vacant []string

	files      *resolver
	grants     map[string]*Grant
	links      map[string]string // symbolic links on the way to grants
	standIns   []standIn
	workspaces []string
	pinned     []string
	limitsExec bool
}

// Resolve works out the view. If the caller is root, disownEtc is asked whether
// /etc can be mounted so that root owns nothing in it.
func Resolve(request *Request, disownEtc func() bool) (*View, error) {
	return resolve(request, disownEtc, workspace.Take)
}

// Presume is Resolve that takes a large workspace to be as the last launch found it.
// No command may start before [View.Confirm] has agreed.
func Presume(request *Request, disownEtc func() bool) (*View, error) {
	return resolve(request, disownEtc, workspace.Presume)
}

// Confirm reports whether the view's mounts suit the workspace as it is. It changes
// only a view that was presumed.
func (v *View) Confirm() bool {
	current, serves := v.Survey.Confirm()
	if current != v.Survey && serves {
		v.Survey = current
	}
	return serves
}

func resolve(request *Request, disownEtc func() bool, take func(*workspace.Scope) *workspace.Survey) (*View, error) {
	v := &View{files: newResolver(request.Cwd), grants: map[string]*Grant{}, links: map[string]string{}}
	named, err := v.addNamed(request)
	if err != nil {
		return nil, err
	}
	v.Home = v.resolveHome(request.Home)
	for _, file := range named {
		if file.isDir() {
			v.noteWorkspace(file.path)
		}
	}
	// The order is that of precedence: each step yields to those before it.
	if err := v.addWorkingDirectory(request); err != nil {
		return nil, err
	}
	if err := v.refuseSteered(named); err != nil {
		return nil, err
	}
	v.addPrivate()
	if err := v.addLastingHome(request.LastingHome); err != nil {
		return nil, err
	}
	if err := v.addDevices(request.Devices); err != nil {
		return nil, err
	}
	v.addGitDirectories()
	v.addSystem(request)
	v.addToolchains(request)
	// From here on, steps only tighten.
	v.hideSecrets(disownEtc)
	v.protect(request.Protected)
	if len(v.Vacant) > 0 {
		take = workspace.Take // before the placeholders are there
	}
	v.guard(request, take(v.scope(request)))
	if request.AllowExec != nil {
		if err := v.limitExec(request); err != nil {
			return nil, err
		}
	}
	v.addStandIns(request)
	return v, v.settleWorkingDirectory()
}

// At returns the grant that governs an absolute path free of symbolic links.
func (v *View) At(name string) Grant { return *nearest(v.grants, name) }

var nothing = Grant{Path: "/", isDir: true}

func nearest(grants map[string]*Grant, name string) *Grant {
	for {
		if grant := grants[name]; grant != nil {
			return grant
		}
		if name == "/" {
			return &nothing
		}
		name = hostpath.Parent(name)
	}
}

// sorted returns the grants, each after those that enclose it.
func (v *View) sorted() []*Grant {
	return slices.SortedFunc(maps.Values(v.grants), func(a, b *Grant) int { return strings.Compare(a.Path, b.Path) })
}

func (v *View) add(file resolved, access Access, origin Origin) *Grant {
	grant := &Grant{Path: file.path, Access: access, Origin: origin, isDir: file.isDir()}
	v.grants[file.path] = grant
	v.addLinks(file)
	return grant
}

func (v *View) addLinks(file resolved) {
	for _, link := range file.links {
		v.links[link.path] = link.text
	}
}

func (v *View) addNamed(request *Request) (shared []namedPath, err error) {
	for _, list := range []struct {
		what   string
		names  []string
		access Access
	}{
		{"cache", request.Caches, Writable},
		{"writable path", request.Writable, Writable},
		{"read-only path", request.ReadOnly, ReadOnly},
		{"socket", request.Sockets, ReadOnly},
		{"hidden path", request.Hidden, Hidden},
	} {
		for _, name := range list.names {
			file, err := v.files.resolve(name)
			if err == nil && list.what == "socket" && !file.isSocket() {
				err = errors.New("not a socket; other files are shared read-only or writable")
			}
			if err != nil {
				return nil, fmt.Errorf("%s %q: %w", list.what, name, err)
			}
			grant := v.add(file, list.access, Named)
			grant.cache, grant.socket = list.what == "cache", file.isSocket()
			if list.access == Hidden {
				v.pinLinks(file)
			} else {
				shared = append(shared, namedPath{file, list.access})
			}
		}
	}
	return shared, nil
}

// offer shares a path that nobody named, read-only, unless that would override
// what was named or follow a link that a command could have made.
func (v *View) offer(name string) {
	if file, err := v.files.resolve(name); err == nil && v.steeredBy(file) == "" && !v.tooBroad(file.path) {
		v.offerResolved(file, ReadOnly)
	}
}

func (v *View) offerResolved(file resolved, access Access) *Grant {
	around := v.At(file.path)
	switch {
	case around.Access == Kernel, around.Origin == Named && !around.Access.shared():
	case around.Access == Writable, around.Access == ReadOnly && (access == ReadOnly || around.Origin == Named && around.Path == file.path):
		v.addLinks(file)
	default:
		return v.add(file, access, Default)
	}
	return nil
}

// tooBroad reports a directory that is only ever shared by name.
func (v *View) tooBroad(dir string) bool {
	return hostpath.Within(v.Home, dir) || hostpath.IsCommonGround(dir)
}

// WritableRoots returns the outermost writable paths, caches aside.
func (v *View) WritableRoots() (roots []string) {
	for _, p := range placements(v.sorted()) {
		if p.Access == Writable && !p.cache && !p.socket {
			roots = append(roots, p.Path)
		}
	}
	return roots
}

// DisownsEtc reports whether the mounts need the tree that disownEtc promised.
func (v *View) DisownsEtc() bool { return v.At("/etc").disowned }

// Shields reports a path that lies in a writable tree of the host, and that only
// a mount keeps from being written.
func (v *View) Shields(name string) bool {
	if v.At(name).Access == Writable {
		return false
	}
	return slices.ContainsFunc(v.sorted(), func(grant *Grant) bool { return grant.Access == Writable && hostpath.Within(name, grant.Path) })
}

// ReadOnlyIslands returns the directories that were named read-only in a writable tree.
func (v *View) ReadOnlyIslands() (dirs []string) {
	for _, grant := range v.sorted() {
		if grant.Access == ReadOnly && grant.Origin == Named && grant.isDir && v.At(hostpath.Parent(grant.Path)).Access == Writable {
			dirs = append(dirs, grant.Path)
		}
	}
	return dirs
}
