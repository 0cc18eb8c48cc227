package stage

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

// loans let an ordinary user work in files of their own whose modes shut them
// out. Each mode is written down before it is widened, as "MODE PATH" and a NUL,
// so that it is put back even after a crash.
type loans struct {
	path string // empty if nothing may be changed
	file *os.File
}

// promise notes the mode that a path must have in the end.
func (l *loans) promise(t *tree, name string, mode uint32) (err error) {
	if l.file == nil {
		if l.file, err = os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
			return err
		}
	}
	_, err = fmt.Fprintf(l.file, "%o %s\x00", mode, path.Join(t.root, name))
	return err
}

// borrow adds the needed owner's bits to a path that is in state s.
func (l *loans) borrow(t *tree, name string, s state, needed uint32) error {
	if s.mode&needed == needed || os.Geteuid() == 0 || s.uid != os.Geteuid() || l.path == "" {
		return nil
	}
	if err := l.promise(t, name, s.mode); err != nil {
		return err
	}
	return t.chmod(name, s.mode|needed)
}

func (l *loans) repay() error {
	if l.file != nil {
		_ = l.file.Close()
		l.file = nil
	}
	data, err := os.ReadFile(l.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	root, err := openTree("/")
	if err != nil {
		return err
	}
	defer root.close()
	// The last promise for a path counts, and children come before their parents.
	modes := map[string]uint32{}
	var names []string
	records := strings.Split(string(data), "\x00")
	for _, record := range records[:len(records)-1] {
		digits, name, _ := strings.Cut(record, " /")
		if mode, err := strconv.ParseUint(digits, 8, 32); err == nil {
			modes[name], names = uint32(mode), append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range slices.Backward(slices.Compact(names)) {
		// A path that is gone needs nothing, and one behind a closed directory was
		// repaid before a crash.
		if err := root.chmod(name, modes[name]); err != nil && !isAbsent(err) && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return os.Remove(l.path)
}
