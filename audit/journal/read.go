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
	"slices"

	"golang.org/x/sys/unix"
)

// maxLineBytes is far above any record's size.
const maxLineBytes = 16 << 20

const lineTooLong = "the line is too long to be a record"

// Records yields the records in dir from the oldest, as they stood when it was
// called. It passes over lines that are not records, and checks nothing: see
// [Verify]. An error ends the sequence.
func Records(dir string) iter.Seq2[Record, error] {
	return withOverflow(dir, forward, func(refusal, main *Record) bool { return refusal.After < main.Seq })
}

func recordsBackward(dir string) iter.Seq2[Record, error] {
	return withOverflow(dir, backward, func(refusal, main *Record) bool { return refusal.After >= main.Seq })
}

// withOverflow merges the main chain's records with the refusals that overflowed.
func withOverflow(dir string, read func(string) iter.Seq2[[]byte, error], precedes func(refusal, main *Record) bool) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		next, stop := iter.Pull2(parse(read(filepath.Join(dir, overflowDir))))
		defer stop()
		refusal, refusalErr, more := next()
		more = more && !errors.Is(refusalErr, fs.ErrNotExist)
		yieldRefusals := func(before *Record) bool {
			for ; more && (refusalErr != nil || before == nil || precedes(&refusal, before)); refusal, refusalErr, more = next() {
				if !yield(refusal, refusalErr) || refusalErr != nil {
					return false
				}
			}
			return true
		}
		for record, err := range parse(read(dir)) {
			if err != nil {
				yield(Record{}, err)
				return
			}
			if !yieldRefusals(&record) || !yield(record, nil) {
				return
			}
		}
		yieldRefusals(nil)
	}
}

func parse(lines iter.Seq2[[]byte, error]) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for line, err := range lines {
			var record Record
			if (err != nil || json.Unmarshal(line, &record) == nil && !record.At.IsZero()) && !yield(record, err) {
				return
			}
		}
	}
}

func forward(dir string) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for line, err := range lines(dir) {
			if !yield(line.text, err) {
				return
			}
		}
	}
}

// backward yields the lines of every file from the newest. An error ends the
// sequence.
func backward(dir string) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		files, err := snapshot(dir)
		defer closeAll(files)
		if err != nil {
			yield(nil, err)
			return
		}
		for _, file := range slices.Backward(files) {
			for line, err := range file.backward() {
				if !yield(line, err) || err != nil {
					return
				}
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
		defer closeAll(files)
		if err != nil {
			yield(line{}, err)
			return
		}
		linesOf(files)(yield)
	}
}

func linesOf(files []snapshotFile) iter.Seq2[line, error] {
	return func(yield func(line, error) bool) {
		for _, file := range files {
			scanner := bufio.NewScanner(io.NewSectionReader(file, 0, file.size))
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
				yield(line{}, &Fault{File: next.file, Line: next.number, Problem: lineTooLong})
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

func closeAll(files []snapshotFile) {
	for _, file := range files {
		_ = file.Close()
	}
}

// backward yields the file's lines from the last, reading no more than it must.
func (f snapshotFile) backward() iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		var unread []byte // from offset up to the last line yielded
		for offset := f.size; offset > 0; {
			if len(unread) > maxLineBytes {
				yield(nil, &Fault{File: f.Name(), Problem: lineTooLong})
				return
			}
			more := min(offset, max(8<<10, int64(len(unread))))
			offset -= more
			unread = append(make([]byte, more, int(more)+len(unread)), unread...)
			if _, err := f.ReadAt(unread[:more], offset); err != nil {
				yield(nil, err)
				return
			}
			for len(unread) > 0 {
				i := bytes.LastIndexByte(unread, '\n')
				if i < 0 && offset > 0 {
					break
				}
				if line := unread[i+1:]; len(line) > 0 && !yield(line, nil) {
					return
				}
				unread = unread[:max(i, 0)]
			}
		}
	}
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
