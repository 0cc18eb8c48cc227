package view

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/secret"
)

// besideBin is what a toolchain keeps beside its bin directory. The rest of a
// prefix stays out, since that is where ~/.cargo keeps its credentials.
var besideBin = []string{"lib", "lib32", "lib64", "libexec", "include", "share", "pyvenv.cfg"}

func (v *View) addToolchains(request *Request) {
	for _, dir := range request.SearchPath {
		if path.IsAbs(dir) {
			v.offerProgramDirectory(dir)
			v.offerLinkTargets(dir)
		}
	}
	if request.NamedOnly || request.Program == "" {
		return
	}
	program, err := v.files.resolveIn(v.Dir, request.Program)
	if err != nil || !program.isRegular() || program.mode&0o111 == 0 || v.steeredBy(program) != "" {
		return
	}
	if len(program.links) > 0 && path.Base(hostpath.Parent(program.path)) == "bin" {
		v.offerProgramDirectory(hostpath.Parent(program.path)) // as pipx links its tools
	}
	v.offerResolved(program, ReadOnly)
}

func (v *View) offerProgramDirectory(name string) {
	dir, err := v.files.resolve(name)
	if err != nil || !dir.isDir() || v.steeredBy(dir) != "" || v.tooBroad(dir.path) {
		return
	}
	prefix := hostpath.Parent(dir.path)
	skipPrefix := path.Base(dir.path) != "bin" || v.tooBroad(prefix) || v.At(prefix).Access.shared() || v.At(dir.path).Access == Writable
	v.offerResolved(dir, ReadOnly)
	switch {
	case skipPrefix:
	case v.isGoRoot(prefix):
		v.offer(prefix)
	default:
		for _, sibling := range besideBin {
			// ~/.local/share holds keyrings and browser profiles.
			if sibling != "share" || path.Base(prefix) != ".local" {
				v.offer(hostpath.Child(prefix, sibling))
			}
		}
	}
}

// installers end the paths of directories in which an installer keeps a tool in
// each subdirectory, and no credentials. It links their programs onto PATH.
var installers = []string{"/pipx/venvs", "/uv/tools", "/node_modules", "/Cellar"}

// offerLinkTargets shares the programs that the links in a directory on PATH lead to.
func (v *View) offerLinkTargets(name string) {
	dir, err := v.files.resolve(name)
	if err != nil || hostpath.IsSystem(dir.path) || v.At(dir.path).Access != ReadOnly {
		return
	}
	entries, _ := v.files.list(dir.path)
	for _, entry := range entries {
		if entry.Type() != os.ModeSymlink {
			continue
		}
		program, found := v.linkedProgram(dir.path, entry.Name())
		if !found {
			continue
		}
		if prefix := v.offerLinkedProgram(program); prefix != "" && v.files.exists(prefix+"/pyvenv.cfg") {
			if python, found := v.linkedProgram(prefix+"/bin", "python"); found && v.isPython(python.path) {
				v.offerLinkedProgram(python)
			}
		}
	}
}

func (v *View) linkedProgram(dir, name string) (resolved, bool) {
	program, err := v.files.resolveIn(dir, name)
	return program, err == nil && program.isRegular() && program.mode&0o111 != 0 && v.steeredBy(program) == "" && !secret.Is(program.path)
}

// offerLinkedProgram shares a program, and the prefix that it is installed in, which it returns.
func (v *View) offerLinkedProgram(program resolved) (prefix string) {
	for _, ending := range installers {
		if before, _, found := strings.Cut(program.path, ending+"/"); found {
			v.offer(before + ending)
		}
	}
	if v.isInstalled(program) {
		v.offerProgramDirectory(hostpath.Parent(program.path))
		prefix = hostpath.Parent(hostpath.Parent(program.path))
	}
	v.offerResolved(program, ReadOnly)
	return prefix
}

// isInstalled tells a program with a prefix of its own from a personal script. An
// earlier command may have run anywhere on the way, so a link beyond the first directory may
// not lead out of its own, and nothing may pose as Go to have all of it shared.
func (v *View) isInstalled(program resolved) bool {
	bin := hostpath.Parent(program.path)
	prefix := hostpath.Parent(bin)
	if path.Base(bin) != "bin" || hostpath.IsSystem(prefix) || v.tooBroad(prefix) || !v.files.exists(prefix+"/lib") || v.enclosingRepository(prefix) != "" ||
		v.isGoRoot(prefix) && !slices.Contains([]string{"go", "gofmt"}, path.Base(program.path)) {
		return false
	}
	leadsOut := func(l link) bool {
		return !hostpath.Within(program.path, hostpath.Parent(l.path)) && hostpath.Parent(l.path) != hostpath.Parent(program.links[0].path)
	}
	return len(program.links) > 0 && !slices.ContainsFunc(program.links, leadsOut) && !slices.ContainsFunc(besideBin, func(name string) bool {
		part, err := v.files.resolveIn(prefix, name)
		return err == nil && !hostpath.Within(part.path, prefix)
	})
}

func (v *View) isGoRoot(prefix string) bool {
	return v.files.exists(prefix+"/VERSION") && v.files.exists(prefix+"/pkg/tool")
}

// isPython reports an interpreter that has its standard library beside it.
func (v *View) isPython(program string) bool {
	return v.files.exists(path.Join(program, "../../lib", path.Base(program), "os.py"))
}
