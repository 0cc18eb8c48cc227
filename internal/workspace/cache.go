package workspace

import (
	"encoding/binary"
	"os"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// What a large workspace took long to read is kept for its next launch, which
// then only checks the stamps. The cache is never needed.
const (
	// cacheHeader changes with the format, and with the names that are protected.
	cacheHeader = "spawnguard survey 1\n"
	// A workspace below both of these is read sooner than a cache is.
	cachedRecords, cachedBytes = 96, 128 << 10
	maxCaches                  = 200
	cacheLife                  = 30 * 24 * time.Hour
)

func (s *Scope) cacheFile() string {
	if dir := StateDir(); dir != "" && len(s.Roots) > 0 {
		return dir + "/surveys/" + hostpath.Digest(strings.Join(s.Roots, "\x00"))
	}
	return ""
}

// loadCache returns a reader that already has the records whose stamps hold.
func loadCache(name string) *reader {
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return newReader(nil)
	}
	defer closeAll(fd)
	file, _ := stampAt(fd, "")
	if int(file.uid) != os.Geteuid() {
		return newReader(nil)
	}
	data, _ := readAll(fd, file.size)
	r, records := decodeRecords(data)
	eachShared(len(records), func(i int) bool {
		old := &records[i]
		if now := r.stat(old.name); now != old.stamp || old.recent {
			*old = record{name: old.name, stamp: now}
		}
		return true
	})
	return r
}

// save keeps the records, if they are worth it and differ from those kept.
func (r *reader) save(name string) {
	if r.fresh == 0 || name == "" {
		return
	}
	var size int64
	for _, file := range r.order {
		if file.how != "" && file.size > 4096 {
			size += file.size
		}
	}
	if len(r.order) < cachedRecords && size < cachedBytes || os.MkdirAll(parentOf(name), 0o700) != nil {
		return
	}
	if _, err := os.Lstat(name); err != nil {
		sweep(parentOf(name), cacheLife, maxCaches)
	}
	if file, err := os.CreateTemp(parentOf(name), "new-"); err == nil {
		_, err = file.Write(r.encode())
		if file.Close() != nil || err != nil || os.Rename(file.Name(), name) != nil {
			_ = os.Remove(file.Name())
		}
	}
}

func (r *reader) encode() []byte {
	data := binary.AppendUvarint([]byte(cacheHeader), uint64(len(r.order)))
	for _, f := range r.order {
		var recent uint64
		if f.recent {
			recent = 1
		}
		for _, n := range [...]uint64{uint64(f.mode), uint64(f.uid), uint64(f.links), f.inode, uint64(f.size), uint64(f.changed), uint64(f.born), recent} {
			data = binary.AppendUvarint(data, n)
		}
		for _, text := range [...]string{f.name, f.how, f.value} {
			data = append(binary.AppendUvarint(data, uint64(len(text))), text...)
		}
	}
	return data
}

// decodeRecords takes over data. It gives no records at all for a damaged one.
func decodeRecords(data []byte) (*reader, []record) {
	broken := len(data) < len(cacheHeader) || string(data[:len(cacheHeader)]) != cacheHeader
	data = data[min(len(data), len(cacheHeader)):]
	number := func() uint64 {
		n, size := binary.Uvarint(data)
		broken, data = broken || size <= 0, data[max(size, 0):]
		return n
	}
	text := func() string {
		n := number()
		if broken = broken || n > uint64(len(data)); broken {
			return ""
		}
		value := unsafe.String(unsafe.SliceData(data), n) // a copy would double the page faults
		data = data[n:]
		return value
	}
	records := make([]record, min(number(), uint64(len(data)/11)))
	r := newReader(nil)
	r.records, r.order = make(map[string]*record, len(records)), make([]*record, 0, len(records))
	for i := range records {
		f := &records[i]
		f.stamp = stamp{uint32(number()), uint32(number()), uint32(number()), number(), int64(number()), int64(number()), int64(number())}
		f.recent, f.name, f.how, f.value = number() == 1, text(), text(), text()
		r.records[f.name] = f
	}
	if broken || len(data) > 0 {
		return newReader(nil), nil
	}
	return r, records
}
