package stage

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A baseline holds the state of real files before they were staged, by path.
// On disk each is "MODE INODE SIZE MTIME CTIME PATH" in decimal, and a NUL.
type baseline map[string]state

// tellsChanges reports a file system whose change times follow this machine's
// clock closely, and so say whether a file has changed since a given moment.
func tellsChanges(dir string) bool {
	const zfs = 0x2fc12fc1
	var filesystem unix.Statfs_t
	var stat unix.Stat_t
	if unix.Statfs(dir, &filesystem) != nil || unix.Stat(dir, &stat) != nil || stat.Ctim.Nsec == 0 {
		return false
	}
	switch filesystem.Type {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.BCACHEFS_SUPER_MAGIC, unix.TMPFS_MAGIC, zfs:
		return true
	}
	return false
}

// noteBaseline records the real files that the stage now stands for, and no others.
func (s *Stage) noteBaseline(l *layer) error {
	if l.Since == 0 {
		return nil
	}
	c, err := s.compare(l)
	if err != nil {
		return err
	}
	defer c.close()
	if maps.Equal(c.began, c.visited) {
		return s.loans.repay()
	}
	return errors.Join(s.replaceFile(l.baseline(), c.visited.encode()), s.loans.repay())
}

// before returns what a real path, which is now as from, was before it was staged.
// If that is unknown because it has changed since, the state matches no file.
func (c *comparison) before(name string, from state) state {
	if c.began == nil {
		return from
	}
	began, noted := c.began[name]
	if noted || c.Since == 0 {
		return began
	}
	parent, _ := c.live.stat(path.Dir(name))
	switch {
	case from.isDir() && c.movedIn(from):
		return state{mode: unix.S_IFDIR}
	case from.isDir():
		return from
	case !from.exists() && (parent.ctime >= c.Since || !parent.exists() && c.visited[path.Dir(name)].exists()) && c.staged.isCopy(name):
		return state{mode: unix.S_IFREG}
	case from.exists() && (cmp.Or(from.ctime, from.mtime) >= c.Since || isBelow(name, c.swapped)):
		return state{mode: from.mode}
	}
	return from
}

// movedIn reports a directory that may have been renamed into place during the
// run, with files older than that. A change to its entries would set both times.
func (c *comparison) movedIn(dir state) bool {
	return c.Since != 0 && dir.ctime >= c.Since && dir.ctime != dir.mtime
}

func (s *Stage) snapshot(l *layer, live *tree) baseline {
	b := baseline{}
	var visit func(name string)
	visit = func(name string) {
		// What cannot be read is left out, and so is never overwritten.
		found, err := live.stat(name)
		if err != nil || !found.exists() {
			return
		}
		b[name] = found
		if found.isDir() && path.Join(l.Root, name) != s.dir {
			children, _, _ := live.list(name)
			for _, child := range children {
				visit(path.Join(name, child))
			}
		}
	}
	visit(path.Join(".", l.File))
	outwaitClock(b.newest())
	return b
}

func (b baseline) newest() (newest int64) {
	for _, s := range b {
		if !s.isDir() {
			newest = max(newest, s.ctime)
		}
	}
	return newest
}

func (b baseline) childrenFirst() []string {
	return slices.SortedFunc(maps.Keys(b), func(x, y string) int { return strings.Compare(y, x) })
}

// outwaitClock lets the kernel's coarse clock pass a time, so that an edit made
// straight after this gets a later one.
func outwaitClock(newest int64) {
	for range 20 {
		var now unix.Timespec
		if unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) != nil || now.Nano() > newest {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

func (b baseline) encode() []byte {
	var data []byte
	for name, s := range b {
		for _, number := range []int64{int64(s.mode), int64(s.inode), s.size, s.mtime, s.ctime} {
			data = append(strconv.AppendInt(data, number, 10), ' ')
		}
		data = append(append(data, name...), 0)
	}
	return data
}

func decodeBaseline(data string) (baseline, error) {
	b := baseline{}
	for data != "" {
		record, rest, ended := strings.Cut(data, "\x00")
		var numbers [5]int64
		for i := range numbers {
			var digits string
			var err error
			digits, record, _ = strings.Cut(record, " ")
			if numbers[i], err = strconv.ParseInt(digits, 10, 64); err != nil || !ended {
				return nil, errors.New("damaged")
			}
		}
		b[record] = state{mode: uint32(numbers[0]), inode: uint64(numbers[1]), size: numbers[2], mtime: numbers[3], ctime: numbers[4]}
		data = rest
	}
	return b, nil
}

func (l *layer) readBaseline() (baseline, error) {
	data, err := os.ReadFile(l.baseline())
	if err != nil {
		return nil, err
	}
	b, err := decodeBaseline(string(data))
	if err != nil {
		return nil, fmt.Errorf("%s is %w", l.baseline(), err)
	}
	return b, nil
}
