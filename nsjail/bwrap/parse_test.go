package bwrap

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// FuzzParse takes a command line and what every descriptor holds, both with NULs
// between their words.
func FuzzParse(f *testing.F) {
	for _, o := range new(request).allOptions() {
		f.Add(o.name+strings.Repeat("\x007", len(strings.Fields(o.operands)))+"\x00true", "--dir\x00/a\x00")
	}
	f.Add("--args\x003\x00--\x00--help", "--perms\x000700\x00--size\x001\x00--tmpfs\x00/a")
	f.Add("--overlay-src\x00a\x00--overlay-src\x00b\x00--ro-overlay\x00c\x00d", "--args\x003")
	f.Fuzz(func(t *testing.T, line, file string) {
		args := strings.Split(line, "\x00")
		given := slices.Clone(args)
		r := newRequest([]string{"A=1"}, 0)
		r.readFD = func(int) ([]byte, error) { return []byte(file), nil }
		r.warn = func(string) {}
		err := r.parse(args)
		if !slices.Equal(args, given) {
			t.Errorf("the arguments became %q", args)
		}
		if err != nil {
			return
		}
		command := append([]string{r.handover.Program}, r.handover.Args[1:]...)
		if !slices.Equal(command, args[len(args)-len(command):]) {
			t.Errorf("the command %q is not the end of the command line", command)
		}
		for _, step := range r.plan.Mounts {
			if step.Mode > 0o7777 || step.ParentMode&^0o055 != 0o700 || int(step.Tree) > len(r.handover.Attachments) {
				t.Errorf("out of range: %+v", step)
			}
			if (step.Kind == plan.Bind || step.Kind == plan.Data) && step.Attr&unix.MOUNT_ATTR_NOSUID == 0 {
				t.Errorf("allows set-uid: %+v", step)
			}
		}
		for _, entry := range r.handover.Env {
			if strings.Index(entry, "=") < 1 {
				t.Errorf("the environment holds %q", entry)
			}
		}
	})
}

func TestCapabilityNames(t *testing.T) {
	for name, number := range map[string]int{
		"CAP_CHOWN": unix.CAP_CHOWN, "cap_setpcap": unix.CAP_SETPCAP, "CAP_SYS_MODULE": unix.CAP_SYS_MODULE, "CAP_SYS_ADMIN": unix.CAP_SYS_ADMIN,
		"CAP_SETFCAP": unix.CAP_SETFCAP, "CAP_CHECKPOINT_RESTORE": unix.CAP_LAST_CAP,
	} {
		if set, err := parseCapabilities(name); err != nil || set != 1<<number {
			t.Errorf("%s: got %#x, %v; want bit %d", name, set, err, number)
		}
	}
}
