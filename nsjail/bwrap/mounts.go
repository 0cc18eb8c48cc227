package bwrap

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// What a mount allows.
const (
	withDevices = unix.MOUNT_ATTR_NOSUID
	writable    = withDevices | unix.MOUNT_ATTR_NODEV
	readOnly    = writable | unix.MOUNT_ATTR_RDONLY
)

// addMount gives missing parents no permission for the group or for others if
// the mode has none, which is so for every option that takes no mode.
func (r *request) addMount(mounts ...plan.Mount) error {
	for _, m := range mounts {
		m.Create, m.ParentMode = m.Kind != plan.Chmod && m.Kind != plan.Rebind, 0o700
		for _, class := range []uint32{0o070, 0o007} {
			if m.Mode&class != 0 {
				m.ParentMode |= class & 0o555
			}
		}
		r.plan.Mounts = append(r.plan.Mounts, m)
	}
	return nil
}

// addMountFrom is for a mount that uses up a descriptor.
func (r *request) addMountFrom(number string, m plan.Mount) error {
	fd, err := parseID("fd", number)
	if m.Kind == plan.Bind {
		m.Source = fmt.Sprint("/proc/self/fd/", fd)
	}
	r.handover.Attachments = append(r.handover.Attachments, fd)
	m.Tree = plan.Attachment(len(r.handover.Attachments))
	return cmp.Or(err, r.addMount(m))
}

func parseMode(option, text string) (int, error) {
	if mode, valid := parseNumber(text, 8, 12); valid {
		return mode, nil
	}
	return 0, complain("%s takes an octal argument <= 07777", option)
}

func (r *request) setMode(operands []string) (err error) {
	if r.mode != unset {
		return complaint("--perms given twice for the same action")
	}
	r.mode, err = parseMode("--perms", operands[0])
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
		return complaint("--size given twice for the same action")
	}
	// C reads 0x and 0 as Go does, and has none of Go's other spellings.
	size, err := strconv.ParseUint(operands[0], 0, 64)
	if text := strings.ToLower(operands[0]); err != nil || size == 0 || strings.ContainsAny(text, "_o") || strings.HasPrefix(text, "0b") {
		return complaint("--size takes a non-zero number of bytes")
	} else if size > math.MaxInt {
		return complain("--size (for tmpfs) is limited to %d", math.MaxInt)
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
		return r.addMountFrom(operands[0], plan.Mount{Kind: plan.Bind, Target: operands[1], Attr: attr})
	}
}

func (r *request) data(kind plan.MountKind, attr uint64, usualMode uint32) action {
	return func(operands []string) error {
		return r.addMountFrom(operands[0], plan.Mount{Kind: kind, Target: operands[1], Attr: attr, Mode: r.takeMode(usualMode)})
	}
}

func (r *request) remountReadOnly(operands []string) error {
	return r.addMount(plan.Mount{Kind: plan.ReadOnly, Target: operands[0], Attr: readOnly})
}

func (r *request) directory(operands []string) error {
	return r.addMount(plan.Mount{Kind: plan.Directory, Target: operands[0], Mode: r.takeMode(0o755)})
}

func (r *request) symlink(operands []string) error {
	return r.addMount(plan.Mount{Kind: plan.Symlink, Source: operands[0], Target: operands[1]})
}

func (r *request) chmod(operands []string) error {
	mode, err := parseMode("--chmod", operands[0])
	return cmp.Or(err, r.addMount(plan.Mount{Kind: plan.Chmod, Target: operands[1], Mode: uint32(mode)}))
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
	mount.Mode = mode
	return r.addMount(mount)
}

func (r *request) mqueue(operands []string) error {
	return r.addMount(plan.Mount{Kind: plan.Filesystem, Source: "mqueue", Target: operands[0]})
}

func (r *request) proc(operands []string) error {
	mounts := []plan.Mount{{Kind: plan.Proc, Source: "proc", Target: operands[0], Attr: writable | unix.MOUNT_ATTR_NOEXEC}}
	// Through these, uid 0 acts on the host without any capability.
	for _, name := range []string{"sys", "sysrq-trigger", "irq", "bus"} {
		mounts = append(mounts, plan.Mount{Kind: plan.Rebind, Target: operands[0] + "/" + name, Attr: readOnly, Optional: true})
	}
	return r.addMount(mounts...)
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
	return r.addMount(append(mounts, plan.Mount{Kind: plan.Directory, Target: dir + "shm", Mode: 0o755})...)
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
	return r.addOverlay("--overlay", operands[2], plan.Option{Key: "upperdir", Value: operands[0]}, plan.Option{Key: "workdir", Value: operands[1]})
}

func (r *request) temporaryOverlay(operands []string) error {
	return r.addOverlay("--tmp-overlay", operands[0], plan.Option{Key: plan.TemporaryLayer})
}

func (r *request) readOnlyOverlay(operands []string) error {
	if len(r.layers) < 2 {
		return complaint("--ro-overlay requires at least two --overlay-src")
	}
	return r.addOverlay("--ro-overlay", operands[0])
}

func (r *request) addOverlay(option, target string, upper ...plan.Option) error {
	if len(r.layers) == 0 {
		return complain("%s requires at least one --overlay-src", option)
	}
	layers := append(r.layers, upper...)
	r.layers = nil
	return r.addMount(plan.Mount{Kind: plan.Overlay, Source: layers[0].Value, Target: target, Options: layers[1:], Attr: writable})
}
