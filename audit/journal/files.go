package journal

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// activeName is the file being written. It and the rotated files have the names
// that mac-shell-mcp gives them.
const activeName = "audit.jsonl"

// overflowDir is a journal within the journal, for refusals beyond their share.
const overflowDir = "refused"

// A rotatedFile is known by the time of its rotation, in epoch milliseconds.
type rotatedFile int64

func (f rotatedFile) name() string { return fmt.Sprintf("audit-%d.jsonl", f) }

// rotatedFiles lists them from the oldest.
func rotatedFiles(dir string) ([]rotatedFile, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var files []rotatedFile
	for _, entry := range entries {
		stamp, err := strconv.ParseInt(strings.TrimSuffix(strings.TrimPrefix(entry.Name(), "audit-"), ".jsonl"), 10, 64)
		if file := rotatedFile(stamp); err == nil && file.name() == entry.Name() {
			files = append(files, file)
		}
	}
	slices.Sort(files)
	return files, nil
}

// lockPatience bounds the wait for a holder that has been stopped.
const lockPatience = 10 * time.Second

func lock(dir *os.File, how int) error {
	waited := time.Duration(0)
	for pause := 20 * time.Microsecond; waited < lockPatience; pause = min(2*pause, 2*time.Millisecond) {
		err := unix.Flock(int(dir.Fd()), how|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) && !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("flock", err)
		}
		time.Sleep(pause)
		waited += pause
	}
	return fmt.Errorf("another process has held its lock for %v", lockPatience)
}

func unlock(dir *os.File) { _ = unix.Flock(int(dir.Fd()), unix.LOCK_UN) }

// A link is the end of a chain. The zero link is an empty one's.
type link struct {
	Seq  uint64 `json:"seq"`
	Hash string `json:"hash"`
}

// A mark is what a writer needs to know of a record in order to follow it.
type mark struct {
	link
	Prev         string   `json:"prev"`
	Decision     Decision `json:"decision"`
	RefusedBytes int64    `json:"refusedBytes"`
}

func parseMark(line []byte) (m mark, chained bool) {
	err := json.Unmarshal(line, &m)
	return m, err == nil && m.Seq > 0 && m.Hash != ""
}

// lastLink finds the last chained record of a file, and how much of the file
// refusals take. It does not check the hash: writing goes on after damage, for
// Verify to report.
func lastLink(file snapshotFile) (last link, refusedBytes int64, err error) {
	for line, err := range file.backward() {
		if _, tooLong := errors.AsType[*Fault](err); tooLong {
			break
		} else if err != nil {
			return link{}, 0, err
		}
		if m, chained := parseMark(line); chained {
			if m.Decision == Refused {
				m.RefusedBytes += int64(len(line)) + 1
			}
			return m.link, m.RefusedBytes, nil
		}
	}
	return link{}, 0, nil
}

// lastRotatedLink finds the last chained record in any of the files.
func lastRotatedLink(dir string, files []rotatedFile) (link, error) {
	for _, rotated := range slices.Backward(files) {
		file, info, err := openRegular(filepath.Join(dir, rotated.name()), os.O_RDONLY)
		if err != nil {
			return link{}, err
		}
		last, _, err := lastLink(snapshotFile{file, info.Size()})
		if err := cmp.Or(err, file.Close()); err != nil || last.Seq > 0 {
			return last, err
		}
	}
	return link{}, nil
}

// openRegular follows no symlink and waits for no FIFO.
func openRegular(path string, flag int) (*os.File, fs.FileInfo, error) {
	file, err := os.OpenFile(path, flag|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0o600)
	if errors.Is(err, unix.ELOOP) {
		return nil, nil, fmt.Errorf("%s is a symlink", path)
	} else if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", path)
	}
	if err != nil {
		_ = file.Close()
		return nil, nil, err
	}
	return file, info, nil
}
