package nsjail

import (
	"github.com/spawnguard/spawnguard/nsjail/internal/view"
	"golang.org/x/sys/unix"
)

// Defaults are the paths on which a sandbox decides though its Spec does not name
// them. The more specific path wins.
type Defaults struct {
	// Writable is the working directory, and what git needs of its repository.
	Writable []string
	// ReadOnly are the system's directories, the programs on PATH and the repository.
	ReadOnly []string
	// Private are empty directories that pass with the sandbox.
	Private []string
	// Hidden are the host's secrets, and Protected is what would later run outside.
	Hidden, Protected []string
}

// Defaults looks at the host as a start would, and changes nothing.
func (spec *Spec) Defaults() (d Defaults, err error) {
	if err := new(network).open(&Cmd{Spec: Spec{AllowHosts: spec.AllowHosts, Credentials: spec.Credentials}}); err != nil {
		return d, err
	}
	cwd, _ := unix.Getwd()
	v, err := view.Resolve(&newLayout(spec, cwd, "").view, canDisownEtc)
	if err != nil {
		return d, err
	}
	lists := map[view.Access]*[]string{view.Writable: &d.Writable, view.ReadOnly: &d.ReadOnly, view.Private: &d.Private, view.Hidden: &d.Hidden}
	for _, grant := range v.Grants() {
		if grant.Origin == view.Protected || grant.Origin == view.Vital {
			d.Protected = append(d.Protected, grant.Path)
		} else if list := lists[grant.Access]; list != nil && grant.Origin != view.Named && (grant.Path != v.Home || spec.Home == "") {
			*list = append(*list, grant.Path)
		}
	}
	return d, nil
}
