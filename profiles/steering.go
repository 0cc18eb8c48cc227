package profiles

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/spawnguard/spawnguard/internal/denial"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/nsjail"
)

// workspace returns the real paths that some command of the policy may write,
// or that hold a project's own files.
func (p *Policy) workspace() []string {
	paths := slices.Concat(p.Roots, p.people.ground)
	add := func(writable []string) {
		for _, path := range writable {
			paths = append(paths, hostpath.Real(path))
		}
	}
	add(p.Writable)
	add(p.beside.Writable)
	for _, command := range p.Commands {
		add(command.Writable)
	}
	return paths
}

// checkNotSteered refuses a granted path that a symlink in the workspace leads
// elsewhere: whoever can write there would choose what is granted.
func checkNotSteered(path string, workspace []string) error {
	if _, link, _ := hostpath.Follow(path, workspace); link != "" {
		return steeringError(path, link)
	}
	return nil
}

func steeringError(path, link string) error {
	return fmt.Errorf("%s goes through the symlink %s, which a command could have planted; name the real path", path, link)
}

// checkStoredPaths is for paths that outlast a run. Any earlier run, in this project
// or another, could have planted a link on the way to one.
func (g *Grant) checkStoredPaths(spec *nsjail.Spec) error {
	for access, paths := range map[denial.Access][]string{denial.Read: spec.ReadOnly, denial.Write: spec.Writable, denial.Socket: spec.Sockets, denial.Device: spec.Devices} {
		for _, path := range paths {
			if from := g.originOf(fieldFor(access), path); from.lenient {
				if link := hostpath.PlantedLink(path); link != "" {
					return fmt.Errorf("%s%w, %s", from.prefix(), steeringError(path, link), hostpath.Real(path))
				}
			}
		}
	}
	return nil
}

// configurationPlaces are where a later start may find what to grant, whatever
// this one found. A directory counts before it exists.
func configurationPlaces() []string {
	places := []string{hostpath.Config(), under(hostpath.Home(), ".config/spawnguard"), under(hostpath.Home(), ".mac-shell-mcp")}
	for _, variable := range []string{"SPAWNGUARD_POLICY", "MAC_SHELL_MCP_CONFIG"} {
		if path := os.Getenv(variable); filepath.IsAbs(path) && hostpath.Exists(path) {
			places = append(places, path)
		}
	}
	// People link these to a repository of dotfiles, and then work in that.
	for _, dir := range []string{hostpath.Config(), hostpath.Config(setupsName)} {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if entry.Type() == fs.ModeSymlink {
				places = append(places, filepath.Join(dir, entry.Name()))
			}
		}
	}
	return slices.Compact(slices.DeleteFunc(places, func(path string) bool { return path == "" }))
}
