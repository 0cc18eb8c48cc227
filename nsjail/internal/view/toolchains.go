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
	case v.files.exists(prefix+"/VERSION") && v.files.exists(prefix+"/pkg/tool"):
		v.offer(prefix) // a GOROOT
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
		prefix := v.offerLinkedProgram(dir.path, entry.Name())
		// A virtual environment links to its interpreter. In a project, a command may have chosen where.
		if prefix != "" && v.files.exists(prefix+"/pyvenv.cfg") {
			if repository := v.enclosingRepository(prefix); repository == "" || v.tooBroad(repository) {
				v.offerLinkedProgram(prefix+"/bin", "python")
			}
		}
	}
}

// offerLinkedProgram shares a program, and the prefix that it is installed in, which it returns.
func (v *View) offerLinkedProgram(dir, name string) (prefix string) {
	program, err := v.files.resolveIn(dir, name)
	if err != nil || !program.isRegular() || program.mode&0o111 == 0 || v.steeredBy(program) != "" || secret.Is(program.path) {
		return ""
	}
	for _, ending := range installers {
		if before, _, found := strings.Cut(program.path, ending+"/"); found {
			v.offer(before + ending)
		}
	}
	if bin := hostpath.Parent(program.path); bin != dir && path.Base(bin) == "bin" && v.isInstallation(hostpath.Parent(bin)) {
		v.offerProgramDirectory(bin)
		prefix = hostpath.Parent(bin)
	}
	v.offerResolved(program, ReadOnly)
	return prefix
}

// isInstallation tells a prefix from a directory of personal scripts. It may lie in
// another project, so none of its parts may lead out of it.
func (v *View) isInstallation(prefix string) bool {
	return !hostpath.IsSystem(prefix) && !v.tooBroad(prefix) && v.files.exists(prefix+"/lib") && !slices.ContainsFunc(besideBin, func(name string) bool {
		part, err := v.files.resolveIn(prefix, name)
		return err == nil && !hostpath.Within(part.path, prefix)
	})
}
