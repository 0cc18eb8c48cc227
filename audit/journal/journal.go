// Package journal keeps the record of calls: append-only JSON Lines, chained by
// hash across rotations, in a directory that several processes can share.
package journal

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Options bound a journal's size. When they are reached, the oldest file goes.
type Options struct {
	// MaxFiles counts the file being written too. Zero means 10.
	MaxFiles int
	// MaxBytes is for all files together. Zero means 100 MiB.
	MaxBytes int64
}

// A Journal appends records to a directory. It is safe for concurrent use.
type Journal struct {
	path      string
	maxFiles  int
	fileBytes int64

	mu     sync.Mutex
	closed bool
	dir    *os.File // its flock orders the processes
	line   bytes.Buffer
	// The active file as this process last left it.
	file    *os.File
	info    fs.FileInfo
	size    int64
	midLine bool
	head    link
}

// Open opens the journal in dir, creating both if need be.
func Open(dir string, options Options) (*Journal, error) {
	if dir == "" || options.MaxFiles < 0 || options.MaxBytes < 0 {
		return nil, errors.New("a journal needs a directory, and bounds that are not negative")
	}
	path, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	j := &Journal{path: path, maxFiles: cmp.Or(options.MaxFiles, 10)}
	j.fileBytes = max(1, cmp.Or(options.MaxBytes, 100<<20)/int64(j.maxFiles))
	if err := j.acquire(); err != nil {
		j.forget()
		return nil, fmt.Errorf("cannot open the journal in %s: %w", path, err)
	}
	unlock(j.dir)
	return j, nil
}

// Dir returns the journal's directory.
func (j *Journal) Dir() string { return j.path }

// Append adds a record and returns its Seq. The record then survives the end of
// any process, but is not flushed against a loss of power. After an error, such
// as a full disk, the journal is intact and a later Append tries afresh.
func (j *Journal) Append(record Record) (uint64, error) {
	record.clip()
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.closed {
		return 0, fmt.Errorf("the journal in %s: %w", j.path, fs.ErrClosed)
	}
	err := j.acquire()
	if err == nil {
		err = j.write(&record)
	}
	if err != nil {
		j.forget()
		return 0, fmt.Errorf("cannot write the journal in %s: %w", j.path, err)
	}
	unlock(j.dir)
	return record.Seq, nil
}

// Close flushes the journal to disk and closes it.
func (j *Journal) Close() (err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.file != nil {
		err = j.file.Sync()
	}
	j.forget()
	j.closed = true
	return err
}

// forget drops the lock and the descriptors, so that the next append starts
// from what is on disk.
func (j *Journal) forget() {
	if j.dir != nil {
		// Closing alone would leave the lock with a child between fork and exec.
		unlock(j.dir)
	}
	_, _ = j.dir.Close(), j.file.Close()
	j.dir, j.file = nil, nil
}

// acquire takes the lock and catches up with what other processes have done.
func (j *Journal) acquire() (err error) {
	if j.dir != nil {
		if err := lock(j.dir, unix.LOCK_EX); err != nil {
			return err
		}
		if now, err := os.Lstat(j.activePath()); err == nil && os.SameFile(now, j.info) {
			if now.Size() == j.size {
				return nil
			}
			return j.readHead(now.Size())
		}
		// Rotated or deleted, perhaps along with the directory that is locked.
		j.forget()
	}
	if err := os.MkdirAll(j.path, 0o700); err != nil {
		return err
	}
	if j.dir, err = os.Open(j.path); err != nil {
		return err
	}
	if err := lock(j.dir, unix.LOCK_EX); err != nil {
		return err
	}
	return j.openActive()
}

func (j *Journal) activePath() string { return filepath.Join(j.path, activeName) }

func (j *Journal) openActive() (err error) {
	if j.file, j.info, err = openRegular(j.activePath(), os.O_RDWR|os.O_APPEND|os.O_CREATE); err != nil {
		return err
	}
	if j.info.Mode().Perm() != 0o600 {
		if err := j.file.Chmod(0o600); err != nil {
			return err
		}
	}
	return j.readHead(j.info.Size())
}

func (j *Journal) readHead(size int64) error {
	j.size, j.midLine = size, false
	if size > 0 {
		var last [1]byte
		if _, err := j.file.ReadAt(last[:], size-1); err != nil {
			return err
		}
		j.midLine = last[0] != '\n'
	}
	head, err := lastLink(j.file, size)
	if err == nil && head.Seq == 0 {
		var files []rotatedFile
		if files, err = rotatedFiles(j.path); err == nil {
			head, err = lastRotatedLink(j.path, files)
		}
	}
	// A chain never gets shorter. Going on from the head that this process knows
	// leaves a gap where records were removed.
	if head.Seq > j.head.Seq {
		j.head = head
	}
	return err
}

func (j *Journal) write(record *Record) (err error) {
	if j.size >= j.fileBytes {
		if err := j.rotate(); err != nil {
			return err
		}
	}
	record.Version, record.Seq, record.Prev, record.Oldest = formatVersion, j.head.Seq+1, j.head.Hash, 0
	record.At = time.Now().UTC().Truncate(time.Millisecond)
	var expired []rotatedFile
	if j.size == 0 {
		if expired, record.Oldest, err = j.expiredFiles(); err != nil {
			return err
		}
	}
	j.line.Reset()
	if j.midLine {
		j.line.WriteByte('\n')
	}
	if err := record.encode(&j.line); err != nil {
		return err
	}
	if _, err := j.file.Write(j.line.Bytes()); err != nil {
		// If this fails too, what was written counts as a torn line.
		_ = j.file.Truncate(j.size)
		return err
	}
	j.size, j.midLine, j.head = j.size+int64(j.line.Len()), false, link{record.Seq, record.Hash}
	// Files go only once the chain says so. One that stays is tried again at the
	// next rotation, and the newer ones wait for it, so as to leave no gap.
	for _, file := range expired {
		if os.Remove(filepath.Join(j.path, file.name())) != nil {
			break
		}
	}
	return nil
}

func (j *Journal) rotate() error {
	files, err := rotatedFiles(j.path)
	if err != nil {
		return err
	}
	next := rotatedFile(time.Now().UnixMilli())
	if len(files) > 0 {
		next = max(next, files[len(files)-1]+1)
	}
	if err := os.Rename(j.activePath(), filepath.Join(j.path, next.name())); err != nil {
		return err
	}
	_ = j.file.Close()
	return j.openActive()
}

// expiredFiles returns the files beyond MaxFiles, and the first Seq after them.
func (j *Journal) expiredFiles() (expired []rotatedFile, oldest uint64, err error) {
	files, err := rotatedFiles(j.path)
	if err != nil || len(files) < j.maxFiles {
		return nil, 0, err
	}
	expired = files[:len(files)-j.maxFiles+1]
	last, err := lastRotatedLink(j.path, expired)
	return expired, last.Seq + 1, err
}
