package profiles

import (
	"fmt"
	"slices"

	"github.com/spawnguard/spawnguard/nsjail"
)

// Extend returns what more adds for a command that is running under g. It is an error
// if more holds anything but paths to share and hosts to allow.
func Extend(g, more Grant, call Call) (nsjail.Extension, error) {
	for _, entry := range Entries(more) {
		if !slices.Contains([]string{"--ro", "--rw", "--allow-host"}, entry.Flag) {
			return nsjail.Extension{}, fmt.Errorf("%s cannot be given to a command that is running, as --ro, --rw and --allow-host can; start it again with that", entry.Flag)
		}
	}
	if i := slices.IndexFunc(more.Writable, func(path string) bool { return slices.Contains(more.ReadOnly, path) }); i >= 0 {
		return nsjail.Extension{}, fmt.Errorf("%s is given with both --ro and --rw; choose one", more.Writable[i])
	}
	// What g hides is hidden in the new paths too.
	more.from = origin{}
	spec, err := Resolve(Merge(Grant{Hidden: g.Hidden, globs: g.globs, from: g.from, parts: g.parts}, more), call)
	return nsjail.Extension{ReadOnly: more.ReadOnly, Writable: more.Writable, Hidden: spec.Hidden, AllowHosts: spec.AllowHosts}, err
}
