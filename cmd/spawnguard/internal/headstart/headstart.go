// Package headstart starts a sandbox's init as soon as this program can tell that
// it will want one, so that the two boot side by side. It imports so little that
// it runs before most other packages, and reaches the runner by name for the same
// reason. The runner starts another init if this one does not suit.
package headstart

import (
	"os"
	"path"
	_ "unsafe" // for go:linkname
)

//go:linkname startSpare github.com/spawnguard/spawnguard/nsjail/internal/launch.startSpare
func startSpare(inherits bool)

// End reaps the init if it went unused.
//
//go:linkname End github.com/spawnguard/spawnguard/nsjail/internal/launch.DropSpare
func End()

func init() {
	if args, isBwrap := BwrapArguments(); isBwrap {
		// Root's options decide whether it gets a user namespace.
		if len(args) > 1 && os.Getuid() != 0 && os.Getuid() == os.Geteuid() {
			startSpare(true)
		}
	} else if len(os.Args) > 2 && os.Args[1] == "run" {
		startSpare(false)
	}
}

// BwrapArguments returns bubblewrap's command line, if this program was started
// under that name, with that subcommand, or by a bwrap sandbox as its own program.
func BwrapArguments() (args []string, isBwrap bool) {
	if len(os.Args) == 0 {
		return nil, false
	}
	name := os.Args[0]
	switch isOwnProgram := len(name) > 6 && name[:6] == "/proc/" && path.Base(name) == "exe"; {
	case path.Base(name) == "bwrap":
		return os.Args[1:], true
	case len(os.Args) > 1 && os.Args[1] == "bwrap":
		return os.Args[2:], true
	default:
		return os.Args[1:], isOwnProgram
	}
}
