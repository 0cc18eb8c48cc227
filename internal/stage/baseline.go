package stage

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A baseline holds the state of every real file when its layer began, by path.
// On disk each is "MODE INODE SIZE MTIME CTIME PATH" in decimal, and a NUL.
type baseline map[string]state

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
	b.outwaitClock()
	return b
}

// outwaitClock lets the kernel's coarse clock pass the newest file's time, so
// that an edit made straight after this gets a later one.
func (b baseline) outwaitClock() {
	var newest int64
	for _, s := range b {
		if !s.isDir() {
			newest = max(newest, s.ctime)
		}
	}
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
