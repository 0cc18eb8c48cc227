package profiles

import (
	"fmt"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// workspace returns the real paths that some command of the policy may write,
// or that hold a project's own files.
func (p *Policy) workspace() []string {
	paths := append([]string{}, p.Roots...)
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
		return fmt.Errorf("%s goes through the symlink %s, which a command could have planted; name the real path", path, link)
	}
	return nil
}
