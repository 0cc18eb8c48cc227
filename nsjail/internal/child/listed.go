package child

import (
	"github.com/spawnguard/spawnguard/internal/kernel"
	"golang.org/x/sys/unix"
)

// measureListed notes the sizes of the plan's listed directories, before the
// command can write there. On a tmpfs, that counts the entries.
func (s *sandbox) measureListed() {
	for _, name := range s.plan.Listed {
		s.listedSizes = append(s.listedSizes, sizeOf(name))
	}
}

func sizeOf(name string) int64 {
	var stat unix.Stat_t
	_ = unix.Lstat(name, &stat)
	return stat.Size
}

// listEntries returns the paths in the listed directories that may have gained
// any, or the first few.
func (s *sandbox) listEntries() (paths string) {
	const most = 64
	for i, name := range s.plan.Listed {
		if s.plan.Namespaces && sizeOf(name) == s.listedSizes[i] {
			continue
		}
		if dir, err := unix.Open(name, unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err == nil {
			names := readNames(dir)
			for _, entry := range names[:min(len(names), most)] {
				paths += name + "/" + entry + "\x00"
			}
			kernel.CloseAll(dir)
		}
	}
	return paths
}
