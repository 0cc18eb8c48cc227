package journal

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// maxLineBytes is far above any record's size.
const maxLineBytes = 16 << 20

// Records yields the records in dir from the oldest, as they stood when it was
// called. It passes over lines that are not records, and checks nothing: see
// [Verify]. An error ends the sequence.
func Records(dir string) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for line, err := range lines(dir) {
			if err != nil {
				yield(Record{}, err)
				return
			}
			var record Record
			if json.Unmarshal(line.text, &record) == nil && !record.At.IsZero() && !yield(record, nil) {
				return
			}
		}
	}
}

type line struct {
	file   string
	number int
	text   []byte // valid until the next line is read
	ended  bool   // by a newline
}

// lines yields the lines of every file. An error ends the sequence.
func lines(dir string) iter.Seq2[line, error] {
	return func(yield func(line, error) bool) {
		files, err := snapshot(dir)
		defer func() {
			for _, file := range files {
				_ = file.Close()
			}
		}()
		if err != nil {
			yield(line{}, err)
			return
		}
		for _, file := range files {
			scanner := bufio.NewScanner(io.LimitReader(file, file.size))
			scanner.Buffer(nil, maxLineBytes)
			scanner.Split(scanWholeLines)
			next := line{file: file.Name(), number: 1}
			for ; scanner.Scan(); next.number++ {
				next.text, next.ended = bytes.CutSuffix(scanner.Bytes(), []byte("\n"))
				if !yield(next, nil) {
					return
				}
			}
			if err := scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
				yield(line{}, &Fault{File: next.file, Line: next.number, Problem: "the line is too long to be a record"})
				return
			} else if err != nil {
				yield(line{}, err)
				return
			}
		}
	}
}

// scanWholeLines splits like bufio.ScanLines, but drops no byte.
func scanWholeLines(data []byte, atEOF bool) (int, []byte, error) {
	if i := bytes.IndexByte(data, '\n'); i >= 0 {
		return i + 1, data[:i+1], nil
	}
	if atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
}

type snapshotFile struct {
	*os.File
	size int64
}

// snapshot opens the files between two appends, so that neither a rotation nor
// a half-written line disturbs the reader. The caller closes them, error or not.
func snapshot(path string) (files []snapshotFile, err error) {
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if errors.Is(err, unix.ENOTDIR) {
		return nil, fmt.Errorf("%s is not a directory: name the one that holds %s", path, activeName)
	} else if err != nil {
		return nil, fmt.Errorf("no journal: %w", err)
	}
	defer func() { _ = dir.Close() }()
	if err := lock(dir, unix.LOCK_SH); err != nil {
		return nil, fmt.Errorf("the journal in %s: %w", path, err)
	}
	defer unlock(dir)
	rotated, err := rotatedFiles(path)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, file := range rotated {
		names = append(names, file.name())
	}
	for _, name := range append(names, activeName) {
		file, info, err := openRegular(filepath.Join(path, name), os.O_RDONLY)
		switch {
		case err == nil:
			files = append(files, snapshotFile{file, info.Size()})
		case !errors.Is(err, fs.ErrNotExist):
			return files, err
		case len(files) == 0:
			return nil, fmt.Errorf("no journal: %w", err)
		}
	}
	return files, nil
}
