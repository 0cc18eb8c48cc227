package view

import (
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/denial"
	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// StandInHome is the home directory of a caller who has none.
const StandInHome = "/home/sandbox"

func (v *View) resolveHome(home string) string {
	file, err := v.files.resolve(home)
	if err != nil {
		return home
	}
	if !file.isDir() || file.path == "/" || isSystemPlace(file.path) {
		return StandInHome // a daemon's /usr/sbin must not be covered
	}
	v.addLinks(file)
	return file.path
}

func (v *View) addLastingHome(dir string) error {
	if dir == "" {
		return nil
	}
	if v.At(v.Home).Access != Private {
		return fmt.Errorf("a command has one home: share %s with it, or give it one that lasts, not both", v.Home)
	}
	v.LastingHome = dir // if it is missing, the mount says so
	if file, err := v.files.resolve(dir); err == nil {
		if link := v.steeredBy(file); link != "" {
			return steeringError(link, file.path)
		}
		v.LastingHome = file.path
	}
	return nil
}

// isSystemPlace reports directories that are no one's workspace.
func isSystemPlace(dir string) bool {
	return slices.Contains(hostpath.SystemDirectories, dir) || slices.Contains(programDirectories, dir) ||
		hostpath.Within(dir, "/proc") || hostpath.Within(dir, "/sys") || dir == "/dev"
}

func (v *View) addWorkingDirectory(request *Request) error {
	name := request.Dir
	if name == "" {
		if request.NamedOnly {
			v.Dir = v.Home
			return nil
		}
		name = "."
	}
	dir, err := v.files.resolve(name)
	if err == nil && !dir.isDir() {
		err = unix.ENOTDIR
	}
	if err != nil {
		return fmt.Errorf("working directory %q: %w", name, err)
	}
	v.Dir = dir.path
	v.addLinks(dir)

	if request.NamedOnly {
		return nil
	}
	if request.Cwd != "" {
		v.noteWorkspace(request.Cwd)
	}
	link := v.steeredBy(dir)
	v.noteWorkspace(dir.path)

	around := v.At(dir.path)
	switch {
	case link != "" && around.Origin != Named:
		return steeringError(link, dir.path)
	case around.Origin == Named && (request.Dir != "" || around.Path == dir.path):
	case dir.path == v.Home || hostpath.IsCommonGround(dir.path) || isSystemPlace(dir.path):
		if request.Dir == "" || dir.path != "/" && dir.path != "/tmp" {
			v.Unshared = dir.path
		}
		return nil
	default:
		v.add(dir, Writable, Default)
	}
	if repository := v.enclosingRepository(dir.path); repository != "" {
		v.offer(repository)
	}
	return nil
}

// settleWorkingDirectory moves to the empty home from a directory that turned
// out not to be shared.
func (v *View) settleWorkingDirectory() error {
	access := v.At(v.Dir).Access
	switch {
	case access.shared():
		v.Unshared = ""
	case v.Unshared != "":
		v.Dir = v.Home
	case v.Dir != "/" && v.grants[v.Dir] == nil, access == Hidden:
		return denial.Wanting(denial.Share, v.Dir, fmt.Errorf("working directory %q is not shared with the sandbox", v.Dir))
	}
	return nil
}

// enclosingRepository returns the top of the work tree that start is in, or "".
func (v *View) enclosingRepository(start string) string {
	for dir := start; !v.tooBroad(dir); dir = hostpath.Parent(dir) {
		if git := v.files.lstat(hostpath.Child(dir, ".git")); git.err == nil {
			// Like git itself, do not trust a repository that someone else put there.
			if owner := v.files.lstat(start).uid; git.uid == owner || int(git.uid) == os.Geteuid() {
				return dir
			}
			break
		}
	}
	return ""
}
