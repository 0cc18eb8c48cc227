package bwrap

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// What a mount allows.
const (
	withDevices = unix.MOUNT_ATTR_NOSUID
	writable    = withDevices | unix.MOUNT_ATTR_NODEV
	readOnly    = writable | unix.MOUNT_ATTR_RDONLY
)

// addStep gives missing parents no permission for the group or for others if
// mode has none, which is so for every option that takes no mode.
func (r *request) addStep(mount plan.Mount, fd int, mode uint32) {
	parentMode := uint32(0o700)
	for _, class := range []uint32{0o070, 0o007} {
		if mode&class != 0 {
			parentMode |= class & 0o555
		}
	}
	r.plan.Steps = append(r.plan.Steps, plan.Step{Mount: mount, FD: fd, Mode: mode, ParentMode: parentMode})
}

func (r *request) addMount(mount plan.Mount) error {
	r.addStep(mount, plan.NoFD, 0)
	return nil
}

func parseMode(text string) (int, error) { return parseNumber(text, 8, 12) }

func (r *request) setMode(operands []string) (err error) {
	if r.mode != unset {
		return errors.New("given twice for one option")
	}
	r.mode, err = parseMode(operands[0])
	return err
}

func (r *request) takeMode(usual uint32) uint32 {
	if r.mode != unset {
		usual, r.mode = uint32(r.mode), unset
	}
	return usual
}

func (r *request) setSize(operands []string) error {
	if r.size != unset {
		return errors.New("given twice for one option")
	}
	size, err := strconv.ParseUint(operands[0], 10, 63)
	if err != nil || size == 0 {
		return fmt.Errorf("%q is not a number of bytes above 0 and below 2^63", operands[0])
	}
	r.size = int(size)
	return nil
}

func (r *request) bind(attr uint64, optional bool) action {
	return func(operands []string) error {
		return r.addMount(plan.Mount{Kind: plan.Bind, Source: operands[0], Target: operands[1], Attr: attr, Optional: optional})
	}
}

func (r *request) bindFD(attr uint64) action {
	return func(operands []string) error {
		fd, err := parseNumber(operands[0], 10, 31)
		r.addStep(plan.Mount{Kind: plan.Bind, Target: operands[1], Attr: attr}, fd, 0)
		return err
	}
}

func (r *request) data(kind plan.MountKind, attr uint64, usualMode uint32) action {
	return func(operands []string) error {
		fd, err := parseNumber(operands[0], 10, 31)
		r.addStep(plan.Mount{Kind: kind, Target: operands[1], Attr: attr}, fd, r.takeMode(usualMode))
		return err
	}
}

func (r *request) remountReadOnly(operands []string) error {
	return r.addMount(plan.Mount{Kind: plan.ReadOnly, Target: operands[0], Attr: readOnly})
}

func (r *request) directory(operands []string) error {
	r.addStep(plan.Mount{Kind: plan.Directory, Target: operands[0]}, plan.NoFD, r.takeMode(0o755))
	return nil
}

func (r *request) symlink(operands []string) error {
	return r.addMount(plan.Mount{Kind: plan.Symlink, Source: operands[0], Target: operands[1]})
}

func (r *request) chmod(operands []string) error {
	mode, err := parseMode(operands[0])
	r.addStep(plan.Mount{Kind: plan.Chmod, Target: operands[1]}, plan.NoFD, uint32(mode))
	return err
}

func tmpfsMount(target string, mode uint32) plan.Mount {
	options := []plan.Option{{Key: "mode", Value: strconv.FormatUint(uint64(mode), 8)}}
	return plan.Mount{Kind: plan.Filesystem, Source: "tmpfs", Target: target, Options: options, Attr: writable}
}

func (r *request) tmpfs(operands []string) error {
	mode := r.takeMode(0o755)
	mount := tmpfsMount(operands[0], mode)
	if r.size != unset {
		mount.Options = append(mount.Options, plan.Option{Key: "size", Value: strconv.Itoa(r.size)})
		r.size = unset
	}
	r.addStep(mount, plan.NoFD, mode)
	return nil
}

func (r *request) mqueue(operands []string) error {
	return r.addMount(plan.Mount{Kind: plan.Filesystem, Source: "mqueue", Target: operands[0]})
}

func (r *request) proc(operands []string) error {
	r.addStep(plan.Mount{Kind: plan.Proc, Target: operands[0], Attr: writable | unix.MOUNT_ATTR_NOEXEC}, plan.NoFD, 0)
	// Through these, uid 0 acts on the host without any capability.
	for _, name := range []string{"sys", "sysrq-trigger", "irq", "bus"} {
		r.addStep(plan.Mount{Kind: plan.Rebind, Target: operands[0] + "/" + name, Attr: readOnly}, plan.NoFD, 0)
	}
	return nil
}

func (r *request) dev(operands []string) error {
	r.mountsDev = true
	dir := operands[0] + "/"
	mounts := []plan.Mount{tmpfsMount(operands[0], 0o755)}
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		mounts = append(mounts, plan.Mount{Kind: plan.Bind, Source: "/dev/" + name, Target: dir + name, Attr: withDevices})
	}
	for _, link := range [][2]string{
		{"stdin", "/proc/self/fd/0"}, {"stdout", "/proc/self/fd/1"}, {"stderr", "/proc/self/fd/2"},
		{"fd", "/proc/self/fd"}, {"core", "/proc/kcore"}, {"ptmx", "pts/ptmx"},
	} {
		mounts = append(mounts, plan.Mount{Kind: plan.Symlink, Source: link[1], Target: dir + link[0]})
	}
	mounts = append(mounts, plan.Mount{
		Kind: plan.Filesystem, Source: "devpts", Target: dir + "pts", Attr: withDevices | unix.MOUNT_ATTR_NOEXEC,
		Options: []plan.Option{{Key: "ptmxmode", Value: "0666"}, {Key: "mode", Value: "620"}},
	})
	if terminal := outputTerminal(); terminal != "" {
		mounts = append(mounts, plan.Mount{Kind: plan.Bind, Source: terminal, Target: dir + "console", Attr: withDevices})
	}
	for _, mount := range mounts {
		r.addStep(mount, plan.NoFD, 0)
	}
	r.addStep(plan.Mount{Kind: plan.Directory, Target: dir + "shm"}, plan.NoFD, 0o755)
	return nil
}

// outputTerminal returns the path of standard output, if that is a terminal
// which has one in this mount namespace.
func outputTerminal() string {
	if _, err := unix.IoctlGetTermios(unix.Stdout, unix.TCGETS); err != nil {
		return ""
	}
	name, _ := os.Readlink("/proc/self/fd/1")
	named, err := os.Stat(name)
	if open, _ := os.Stdout.Stat(); err != nil || !os.SameFile(named, open) {
		return ""
	}
	return name
}

func (r *request) addLayer(operands []string) error {
	r.layers = append(r.layers, plan.Option{Key: "lowerdir", Value: operands[0]})
	return nil
}

func (r *request) overlay(operands []string) error {
	return r.addOverlay(operands[2], 1, plan.Option{Key: "upperdir", Value: operands[0]}, plan.Option{Key: "workdir", Value: operands[1]})
}

func (r *request) temporaryOverlay(operands []string) error {
	return r.addOverlay(operands[0], 1, plan.Option{Key: plan.TemporaryLayer})
}

func (r *request) readOnlyOverlay(operands []string) error { return r.addOverlay(operands[0], 2) }

func (r *request) addOverlay(target string, fewestLayers int, upper ...plan.Option) error {
	if len(r.layers) < fewestLayers {
		return fmt.Errorf("needs at least %d --overlay-src just before it", fewestLayers)
	}
	layers := append(r.layers, upper...)
	r.layers = nil
	return r.addMount(plan.Mount{Kind: plan.Overlay, Target: target, Options: layers})
}
