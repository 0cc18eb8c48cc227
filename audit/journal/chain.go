package journal

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// bounds say when a file is full, and how many are kept.
type bounds struct {
	MaxFiles  int   `json:"maxFiles"`
	FileBytes int64 `json:"fileBytes"`
}

// A chain writes the files of one directory.
type chain struct {
	path string
	bounds
	// With a refusalShare, refusals take up to that much more of a file, and do
	// not count towards FileBytes.
	refusalShare int64

	dir  *os.File // its flock orders the processes
	line bytes.Buffer
	// The active file as this process last left it.
	file               *os.File
	info               fs.FileInfo
	size, refusedBytes int64
	midLine            bool
	head               link
}

// append writes the record, unless it is a refusal beyond the file's share. The
// line that it returns is valid until the next call.
func (c *chain) append(record *Record) (line []byte, err error) {
	err = c.acquire()
	if err == nil && (record.Decision != Refused || c.refusalShare == 0 || c.refusedBytes < c.refusalShare) {
		err = c.write(record)
		line = bytes.TrimPrefix(c.line.Bytes(), []byte("\n"))
	}
	if err != nil {
		c.forget()
		return nil, err
	}
	unlock(c.dir)
	return line, nil
}

func (c *chain) close() (err error) {
	if c.file != nil {
		err = c.file.Sync()
	}
	c.forget()
	return err
}

// forget drops the lock and the descriptors, so that the next append starts
// from what is on disk.
func (c *chain) forget() {
	if c.dir != nil {
		// Closing alone would leave the lock with a child between fork and exec.
		unlock(c.dir)
	}
	_, _ = c.dir.Close(), c.file.Close()
	c.dir, c.file = nil, nil
}

// acquire takes the lock and catches up with what other processes have done.
func (c *chain) acquire() (err error) {
	if c.dir != nil {
		if err := lock(c.dir, unix.LOCK_EX); err != nil {
			return err
		}
		if now, err := os.Lstat(c.activePath()); err == nil && os.SameFile(now, c.info) {
			if now.Size() == c.size {
				return nil
			}
			return c.readHead(now.Size())
		}
		// Rotated or deleted, perhaps along with the directory that is locked.
		c.forget()
	}
	if err := os.MkdirAll(c.path, 0o700); err != nil {
		return err
	}
	if c.dir, err = os.Open(c.path); err != nil {
		return err
	}
	if err := lock(c.dir, unix.LOCK_EX); err != nil {
		return err
	}
	return c.openActive()
}

func (c *chain) activePath() string { return filepath.Join(c.path, activeName) }

func (c *chain) openActive() (err error) {
	if c.file, c.info, err = openRegular(c.activePath(), os.O_RDWR|os.O_APPEND|os.O_CREATE); err != nil {
		return err
	}
	if c.info.Mode().Perm() != 0o600 {
		if err := c.file.Chmod(0o600); err != nil {
			return err
		}
	}
	return c.readHead(c.info.Size())
}

func (c *chain) readHead(size int64) error {
	c.size, c.midLine = size, false
	if size > 0 {
		var last [1]byte
		if _, err := c.file.ReadAt(last[:], size-1); err != nil {
			return err
		}
		c.midLine = last[0] != '\n'
	}
	head, refusedBytes, err := lastLink(snapshotFile{c.file, size})
	c.refusedBytes = refusedBytes
	if err == nil && head.Seq == 0 {
		var files []rotatedFile
		if files, err = rotatedFiles(c.path); err == nil {
			head, err = lastRotatedLink(c.path, files)
		}
	}
	// A chain never gets shorter. Going on from the head that this process knows
	// leaves a gap where records were removed.
	if head.Seq > c.head.Seq {
		c.head = head
	}
	return err
}

func (c *chain) write(record *Record) (err error) {
	refused, full := record.Decision == Refused, c.size >= c.FileBytes
	if c.refusalShare > 0 {
		full = !refused && c.size-c.refusedBytes >= c.FileBytes
	}
	if full {
		if err := c.rotate(); err != nil {
			return err
		}
	}
	record.Version, record.Seq, record.Prev, record.Oldest = formatVersion, c.head.Seq+1, c.head.Hash, 0
	record.RefusedBytes = c.refusedBytes
	record.At = time.Now().UTC().Truncate(time.Millisecond)
	var expired []rotatedFile
	if c.size == 0 {
		if expired, record.Oldest, err = c.expiredFiles(); err != nil {
			return err
		}
	}
	c.line.Reset()
	if c.midLine {
		c.line.WriteByte('\n')
	}
	if err := record.encode(&c.line); err != nil {
		return err
	}
	if _, err := c.file.Write(c.line.Bytes()); err != nil {
		// If this fails too, what was written counts as a torn line.
		_ = c.file.Truncate(c.size)
		return err
	}
	c.size, c.midLine, c.head = c.size+int64(c.line.Len()), false, link{record.Seq, record.Hash}
	if refused {
		c.refusedBytes += int64(c.line.Len())
	}
	// Files go only once the chain says so. One that stays is tried again at the
	// next rotation, and the newer ones wait for it, so as to leave no gap.
	for _, file := range expired {
		if os.Remove(filepath.Join(c.path, file.name())) != nil {
			break
		}
	}
	return nil
}

func (c *chain) rotate() error {
	files, err := rotatedFiles(c.path)
	if err != nil {
		return err
	}
	next := rotatedFile(time.Now().UnixMilli())
	if len(files) > 0 {
		next = max(next, files[len(files)-1]+1)
	}
	if err := os.Rename(c.activePath(), filepath.Join(c.path, next.name())); err != nil {
		return err
	}
	_ = c.file.Close()
	return c.openActive()
}

// expiredFiles returns the files beyond MaxFiles, and the first Seq after them.
func (c *chain) expiredFiles() (expired []rotatedFile, oldest uint64, err error) {
	files, err := rotatedFiles(c.path)
	if err != nil || len(files) < c.MaxFiles {
		return nil, 0, err
	}
	expired = files[:len(files)-c.MaxFiles+1]
	last, err := lastRotatedLink(c.path, expired)
	return expired, last.Seq + 1, err
}
