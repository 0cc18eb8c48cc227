package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail"
)

// A reportFile is where --report goes. The command may be able to write there,
// so the place is fixed before it runs, and what it left under that name is
// replaced, never followed. A nil one discards the report.
type reportFile struct {
	path   string
	dir    *os.Root
	stream *os.File // for /dev/stderr, a pipe and the like
}

func openReport(path string) (_ *reportFile, err error) {
	if path == "" {
		return nil, nil
	}
	r := &reportFile{path: path}
	info, statErr := os.Lstat(path)
	switch {
	case statErr == nil && info.IsDir():
		err = unix.EISDIR
	case statErr == nil && info.Mode()&os.ModeNamedPipe != 0:
		r.stream, err = os.OpenFile(path, os.O_RDWR, 0) // which does not wait for a reader
	case statErr == nil && !info.Mode().IsRegular() && (strings.HasPrefix(path, "/dev/") || strings.HasPrefix(path, "/proc/")):
		r.stream, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	default:
		if err = unix.Access(filepath.Dir(path), unix.W_OK); err == nil {
			r.dir, err = os.OpenRoot(filepath.Dir(path))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("--report %s: %w", path, err)
	}
	return r, nil
}

func (r *reportFile) write(report *nsjail.Report) error {
	if r == nil {
		return nil
	}
	text, err := json.MarshalIndent(report, "", "  ")
	if err == nil && r.stream == nil {
		name := filepath.Base(r.path)
		_ = r.dir.Remove(name) // what cannot be removed fails the exclusive create
		r.stream, err = r.dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	}
	if err == nil {
		_, err = r.stream.Write(append(text, '\n'))
		err = errors.Join(err, r.stream.Close())
	}
	if err != nil {
		return fmt.Errorf("--report %s: %w", r.path, err)
	}
	return nil
}
