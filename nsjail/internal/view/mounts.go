package view

import (
	"maps"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/homes"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// A placement is a grant that changes something, and the one it lies in.
type placement struct {
	*Grant
	in *Grant
}

// placements returns the grants that need a mount, outermost first.
func placements(sorted []*Grant) (placed []placement) {
	kept := make(map[string]*Grant, len(sorted))
	for _, grant := range sorted {
		in := nearest(kept, grant.Path)
		switch {
		case grant.Access == Hidden && !in.Access.shared() && in.Access != Kernel:
		case grant.Access.shared() && grant.Access == in.Access && grant.noExec == in.noExec &&
			!grant.disowned && (!in.disowned || grant.Origin != Named) && (!grant.cache || in.cache) && !hostpath.Within(grant.Path, "/dev"):
		default:
			kept[grant.Path] = grant
			placed = append(placed, placement{grant, in})
		}
	}
	return placed
}

// MountOptions are what differs between sandboxes with one view.
type MountOptions struct {
	// Etc is the mount of /etc, if the view disowns it.
	Etc plan.Attachment
	// Owner holds the uid and gid options for private directories, if needed.
	Owner []plan.Option
	// PrivateBytes bounds each private directory.
	PrivateBytes int64
	// Layer, if set, gives the overlay directories for a writable root, or as
	// upper the copy of one that is a file.
	Layer func(root string) (upper, work string)
	// Files are to be created read-only, or to cover the host's, by path.
	Files map[string]string
	// Kept has the content that private copies start with, by their real paths.
	Kept map[string]homes.Version
	// OpenProc leaves /proc writable and whole. The kernel mounts another only for one
	// who sees such a one.
	OpenProc bool
}

const (
	inert      = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	inertData  = inert | unix.MOUNT_ATTR_NOEXEC
	frozenData = inertData | unix.MOUNT_ATTR_RDONLY
)

// Mounts returns the steps that build the view in a mount namespace.
func (v *View) Mounts(options MountOptions) []plan.Mount {
	grants, staged := v.sorted(), options.Layer != nil
	if staged {
		grants = slices.DeleteFunc(grants, v.isStagedCopy)
	}
	placed := placements(grants)
	// The store is in /dev, and must come before all that it serves.
	if i := slices.IndexFunc(placed, func(p placement) bool { return p.Path == "/dev" }); i > 0 {
		dev, first := placed[i], 0
		if placed[0].Path == "/" {
			first = 1
		}
		placed = slices.Insert(slices.Delete(placed, i, i+1), first, dev)
	}
	mounts := make([]plan.Mount, 0, len(placed)+40)
	if len(placed) == 0 || placed[0].Path != "/" {
		mounts = append(mounts, skeleton("/"))
	}
	pins := v.pins(placed)
	for _, p := range placed {
		m := p.mount(options)
		if p.Path == v.Home && v.LastingHome != "" {
			m = plan.Mount{Kind: plan.Bind, Source: v.LastingHome, Attr: m.Attr}
		}
		if p.copied != 0 && !staged {
			var steps []plan.Mount
			m, steps = v.copyOf(p.Grant, m.Attr)
			mounts = append(mounts, steps...)
			for name, kept := range options.Kept {
				if place := v.CopyOf(name); place != "" && kept.Text != "" && hostpath.Within(name, p.Path) {
					mounts = append(mounts, plan.Mount{Kind: plan.File, Source: kept.Text, Mode: 0o644, Target: Store + "/" + place})
				}
			}
		}
		m.Target, m.Pins = p.Path, pins[p.Path]
		// What lies on the host is never created, and may be replaced there.
		onHost := p.in.Access.shared() || p.in.Path == "/proc"
		m.Create = !onHost && p.Path != "/"
		m.Guard = onHost && p.tightens()
		m.Optional = onHost && (p.Origin == Secret || staged && p.in.Access == Writable)
		mounts = append(mounts, m)
		if p.Access == Kernel && (p.Path != "/proc" || !options.OpenProc) {
			mounts = append(mounts, furnishings(p.Path)...)
		}
		if p.Path == "/dev" && !staged && v.HasStore() {
			store := placement{Grant: &Grant{Path: Store}}.private(options, inertData)
			store.Target, store.Create = Store, true
			mounts = append(mounts, store)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(v.links)) {
		if access := v.At(name).Access; !access.shared() && !hostpath.Within(name, "/proc") && v.grants[name] == nil {
			mounts = append(mounts, plan.Mount{Kind: plan.Symlink, Source: v.links[name], Target: name})
		}
	}
	addFile := func(name, content string) {
		if in := v.At(name); !in.Access.shared() && in.isDir && in.Access != Kernel && v.grants[name] == nil {
			mounts = append(mounts, plan.Mount{Kind: plan.File, Source: content, Target: name})
		}
	}
	for name, content := range options.Files {
		addFile(name, content)
	}
	mounts = append(mounts, standInMounts(slices.Concat(v.standIns, v.covering(options.Files)))...)
	for _, stub := range v.Survey.Stubs {
		addFile(stub.Path, stub.Text)
	}
	return mounts
}

func (p placement) tightens() bool {
	return p.Access == Hidden || p.Access == Private || p.Access == ReadOnly && p.in.Access == Writable
}

// pins returns, for each writable mount, the paths in it whose renaming would
// carry something guarded out from under its guard.
func (v *View) pins(placed []placement) map[string][]string {
	mounted := make(map[string]*Grant, len(placed))
	starts := slices.Clone(v.pinned)
	for _, p := range placed {
		mounted[p.Path] = p.Grant
		if p.tightens() {
			starts = append(starts, hostpath.Parent(p.Path))
		}
	}
	pins := map[string][]string{}
	for _, name := range starts {
		for in := nearest(mounted, name); in.Access == Writable && name != in.Path; name = hostpath.Parent(name) {
			pins[in.Path] = append(pins[in.Path], name)
		}
	}
	for root, names := range pins {
		slices.Sort(names)
		pins[root] = slices.Compact(names)
	}
	return pins
}

func (p placement) mount(options MountOptions) plan.Mount {
	var attr uint64 = inert
	if hostpath.Within(p.Path, "/dev") {
		attr = unix.MOUNT_ATTR_NOSUID
	}
	if p.noExec {
		attr |= unix.MOUNT_ATTR_NOEXEC
	}
	if p.Access == ReadOnly {
		attr |= unix.MOUNT_ATTR_RDONLY
	}
	staged := options.Layer != nil
	switch {
	case p.Path == "/proc" && p.Access == Kernel && options.OpenProc:
		return plan.Mount{Kind: plan.Filesystem, Source: "proc", Attr: inertData}
	case p.Path == "/proc" && p.Access == Kernel:
		// All of it is read-only: uid 0 could write /proc/sys, and chmod the rest,
		// with no capability.
		return plan.Mount{Kind: plan.Filesystem, Source: "proc", Attr: frozenData}
	case p.Access == Kernel && p.in.Access == Absent:
		return plan.Mount{Kind: plan.Directory}
	case p.Access == Kernel, p.Access == Hidden && p.isDir:
		return skeleton(p.Path)
	case p.Access == Hidden:
		return plan.Mount{Kind: plan.Mask}
	case p.Access == Private:
		return p.private(options, attr)
	case p.disowned:
		return plan.Mount{Kind: plan.Attach, Tree: options.Etc}
	case p.Access == ReadOnly && p.in.Access == Writable && (p.noExec || !p.in.noExec):
		return plan.Mount{Kind: plan.Rebind, Attr: attr}
	case staged && p.Access == Writable && !p.cache && !p.socket:
		upper, work := options.Layer(p.Path)
		if !p.isDir {
			return plan.Mount{Kind: plan.Bind, Source: upper, Attr: attr}
		}
		layers := []plan.Option{{Key: "upperdir", Value: upper}, {Key: "workdir", Value: work}}
		return plan.Mount{Kind: plan.Overlay, Source: p.Path, Options: layers, Attr: attr}
	default:
		return plan.Mount{Kind: plan.Bind, Source: p.Path, Attr: attr}
	}
}

// skeleton is a tmpfs that holds only mount points, and ends up read-only.
func skeleton(target string) plan.Mount {
	options := []plan.Option{{Key: "mode", Value: "755"}}
	return plan.Mount{Kind: plan.Filesystem, Source: "tmpfs", Target: target, Options: options, Attr: inertData, Seal: true}
}

func (p placement) private(options MountOptions, attr uint64) plan.Mount {
	settings := slices.Clone(options.Owner)
	if p.Path != "/tmp" && p.Path != "/dev/shm" {
		settings = append(settings, plan.Option{Key: "mode", Value: "700"})
	}
	if options.PrivateBytes > 0 {
		settings = append(settings, plan.Option{Key: "size", Value: strconv.FormatInt(options.PrivateBytes, 10)})
	}
	return plan.Mount{Kind: plan.Filesystem, Source: "tmpfs", Options: settings, Attr: attr | inert}
}

var devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}

// furnishings returns what goes into /proc or /dev.
func furnishings(dir string) (mounts []plan.Mount) {
	if dir == "/proc" {
		// What container runtimes mask.
		for _, name := range []string{"interrupts", "kcore", "keys", "latency_stats", "sched_debug", "timer_list", "timer_stats"} {
			mounts = append(mounts, plan.Mount{Kind: plan.Mask, Target: "/proc/" + name, Optional: true})
		}
		for _, name := range []string{"acpi", "asound", "scsi"} {
			mounts = append(mounts, plan.Mount{Kind: plan.Filesystem, Source: "tmpfs", Target: "/proc/" + name, Attr: frozenData, Optional: true})
		}
		return mounts
	}
	for _, name := range devices {
		// Read-only stops chmod, not writing to the device.
		const attr = unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NOEXEC
		mounts = append(mounts, plan.Mount{Kind: plan.Bind, Source: name, Target: name, Attr: attr, Create: true})
	}
	for _, l := range []link{
		{"/dev/fd", "/proc/self/fd"}, {"/dev/stdin", "/proc/self/fd/0"}, {"/dev/stdout", "/proc/self/fd/1"},
		{"/dev/stderr", "/proc/self/fd/2"}, {"/dev/ptmx", "pts/ptmx"},
	} {
		mounts = append(mounts, plan.Mount{Kind: plan.Symlink, Source: l.text, Target: l.path})
	}
	// The host has a few thousand terminals for everyone.
	options := []plan.Option{{Key: "ptmxmode", Value: "666"}, {Key: "mode", Value: "620"}, {Key: "max", Value: "256"}}
	const attr = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NOEXEC
	return append(mounts, plan.Mount{Kind: plan.Filesystem, Source: "devpts", Target: "/dev/pts", Options: options, Attr: attr, Create: true})
}
